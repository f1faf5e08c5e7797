// A strided layer with few channels and long filters, as a dense layer with short ones.
//
// If f divides the stride and the taps, the f pixels of each stretch can stand for f channels. The
// layer then has 1 / f of the stride and of the taps, and does the very same products. A patch
// embedding becomes a 1 x 1 layer, and a short-time Fourier transform one of a few taps.
#pragma once

#include "core/steps.hpp"
#include "ops/conv.hpp"

namespace lamina::ops {

// Candidates that copy x and w into that form, and run those that `plan` lists for it. There are
// none unless the layer has under 8 channels in a group and gains at least `least_factor` times.
Candidates with_phases_as_channels(const Conv& conv, int64_t least_factor,
                                   const Steps::Copier& copier,
                                   const std::function<Candidates(const Conv&)>& plan);

}  // namespace lamina::ops
