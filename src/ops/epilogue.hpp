// What turns a convolution's sums into its results, before alpha and beta:
//
//   value  = scale * sum + shift + residual
//   result = activation(value), or in the mirror of a backward pass, value * activation'(z)
//
// z is what the forward pass saved, or else the output of the norm before the activation. The mean
// is subtracted first everywhere, so that a large one cancels nothing.
#pragma once

#include "core/plan.hpp"
#include "ops/activation.hpp"

namespace lamina::ops {

// z = (x - mean) * (inverse_std * scale) + bias
struct EarlierNorm {
  Operand x{};
  Operand mean{}, inverse_std{};  // (n, groups), and may repeat along n
  Operand scale{}, bias{};        // (c)

  int64_t groups() const { return mean ? mean.shape[1] : inverse_std ? inverse_std.shape[1] : 1; }
  bool varies_by_image() const { return mean.strides[0] != 0 || inverse_std.strides[0] != 0; }
};

// Every operand is optional. Those without a comment have the shape of the results.
struct Epilogue {
  Operand scale{};  // (c)
  Operand shift{};  // it varies along c, and in a plain convolution perhaps along h and w
  Operand residual{};
  Activation activation{};
  bool mirrored = false;
  // The value, or a mask of uint8 (n, c / 8, ...). It is written, or in the mirror read.
  Operand saved{};
  EarlierNorm norm{};
  // (2, 1 or n, c). The results' mean and biased variance; or in the mirror, the sums of the
  // results and of their products with norm.x - norm.mean.
  Operand totals{};

  std::vector<Operand> operands() const;
  // Whether the results are the sums themselves.
  bool empty() const { return !scale && !shift && !activation && is_simple(); }
  // Whether it is no more than a scale, a shift and an activation, which any GPU kernel applies.
  bool is_simple() const { return !residual && !saved && !totals && !(mirrored && activation); }
  // Whether it has no totals, mask or norm, and its large tensors are laid out like these results,
  // so that one offset serves them all.
  bool is_in_step_with(const Layout& result) const;
  bool changes_sums() const { return scale || shift || residual || activation; }
  // Whether the pixels of one channel read different shifts.
  bool varies_by_position() const {
    return shift && (shift.strides[2] != 0 || shift.strides[3] != 0);
  }
  bool has_mask() const { return saved && saved.dtype == DType::uint8; }
  // Whether a tile of results must keep to one image.
  bool by_image() const { return (totals && totals.shape[1] > 1) || norm.varies_by_image(); }
  // The inputs that are as large as the results.
  std::vector<Operand> streams() const;
  int64_t bytes() const;
  // Empty for a shift and ReLU, so that such a layer shares the tuning of the plain convolution.
  std::string tuning_key() const;

  // What a kernel applies, and what is left for a pass over its results. A kernel that takes the
  // activation takes the scale and the shift too.
  std::pair<Epilogue, Epilogue> split(bool takes_scale_and_shift, bool takes_activation) const;
};

// A vector of one value for each channel, if there is one, seen in the shape of the images.
Operand along_channels(const Operand& vector, const Layout& images);

// Checks an epilogue whose operands are as the caller gave them, and brings its statistics into the
// shapes above. channel_axis is that of the result.
Epilogue describe_epilogue(Epilogue epilogue, const Operand& result, int channel_axis);

// Applies an epilogue in place, to sums that a kernel has stored.
struct EpiloguePass {
  // Merges the axes of the pixels into w, as far as the tensors allow.
  EpiloguePass(const Operand& sums, const Epilogue& rest);

  // If not, the pass only reads.
  bool changes_results() const;
  // Whether neighbouring channels lie closer together than neighbouring pixels.
  bool interleaved() const;
  // The runs of images that have totals or a norm of their own.
  int64_t segments() const { return epilogue.by_image() ? result.shape[0] : 1; }
  int64_t bytes() const { return result.bytes() * (changes_results() ? 2 : 1) + epilogue.bytes(); }

  Operand result;
  Epilogue epilogue;
};

// For each convolution, a candidate that runs it and then the pass.
Candidates followed_by(const Candidates& convolutions, const Candidate& pass,
                       std::span<const Operand> signature);

}  // namespace lamina::ops
