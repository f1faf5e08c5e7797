// The validated problems, by name alone, so that a change to one does not rebuild the others.
#pragma once

namespace lamina::ops {

struct Conv;
struct Elementwise;
struct EpiloguePass;
struct Fft;
struct FftShift;
struct Lrn;
struct NllLoss;
struct Norm;
struct Patches;
struct Pool;
struct Reduce;
struct Resize;
struct ResponseNorm;
struct Softmax;

}  // namespace lamina::ops
