// Batch, instance, group, layer and RMS normalisation.
#pragma once

#include <lamina/c/norm.h>

#include "core/steps.hpp"
#include "ops/activation.hpp"
#include "ops/checks.hpp"
#include "ops/pass.hpp"

namespace lamina::ops {

// With r = 1 / sqrt(variance + epsilon), and means taken over the elements that share r:
//
//   z         = (x - mean) * r * scale + bias + residual
//   y         = activation(z)
//   dresidual = g = dy * activation'(z)
//   dbias     = sum of g
//   dscale    = sum of g * (x - mean) * r
//   dx        = r * scale * g, and in training less
//               r * (mean of scale * g) + (x - mean) * r^3 * (mean of scale * g * (x - mean))
//
// The mean is subtracted first everywhere, so that a large one cancels nothing.
//
// Every kind is seen as samples of values of channels, with a scale for each channel. In batch,
// instance and group norm, a sample's values in `members` neighbouring channels share statistics;
// batch norm has one sample. Layer and RMS norm go by rows: the features are the channels, and
// those of one value share statistics.
struct Norm {
  Pass pass;
  // These have the samples on their first axis, if there are several, and the channels on their
  // last. The axes between run over the values, and have been through simplify_loops. All operands
  // but x are optional.
  Operand x;
  Operand dy{};
  Operand output{};  // y, or dx
  Operand residual{};
  Operand saved_output{};  // forward's y, for backward
  Operand mask{};          // has an eighth of the channels
  Operand dresidual{};
  // (channels)
  Operand scale{};
  Operand bias{};
  Operand dscale{};
  Operand dbias{};
  Operand running_mean{};
  Operand running_variance{};
  // (samples, groups); by rows, the axes of the values and then one of size 1.
  Operand saved_mean{};
  Operand saved_inverse_std{};
  // (2, samples, channels): forward's moments or backward's sums, when the caller has them.
  Operand totals{};

  lamina_norm_kind kind = LAMINA_BATCH_NORM;
  int64_t samples = 1;
  int64_t members = 1;
  // Over 1 only where the features' axes do not merge. The operands are then as the caller gave
  // them, and only norm_candidates sees the problem.
  int feature_axes = 1;
  bool training = false;
  Activation activation{};
  double epsilon = 0;
  double momentum = 0;

  bool forward() const { return pass == Pass::forward; }
  bool by_rows() const { return kind == LAMINA_LAYER_NORM || kind == LAMINA_RMS_NORM; }
  bool centred() const { return kind != LAMINA_RMS_NORM; }
  int first_value_axis() const { return samples > 1 ? 1 : 0; }
  int channel_axis() const { return x.rank() - 1; }
  int64_t channels() const { return x.shape[channel_axis()]; }
  // A unit is one channel of one sample.
  int64_t units() const { return samples * channels(); }
  int64_t values() const { return x.count() / units(); }
  // Whether neighbouring channels lie closer together than a channel's neighbouring values.
  bool interleaved() const;

  // Whether the pass needs each unit's moments or sums, and whether it has to find them.
  bool needs_totals() const {
    return forward() ? training : (training && output) || dscale || dbias;
  }
  bool measures() const { return needs_totals() && !totals; }
  // Whether it writes a tensor as large as x.
  bool applies() const { return output || dresidual; }
  bool recomputes_gate() const { return !forward() && activation && !mask && !saved_output; }
  // The unbiased variance over the biased one. A single value has the variance 0.
  double unbiasing() const;

  const Operand& result() const { return output ? output : x; }
  std::vector<Operand> operands() const;
  double flops() const;
};

// Completes a problem that has only its pass, and its operands as the caller gave them.
Norm describe_norm(const lamina_norm_desc& desc, Norm problem);

// A back end's candidates. `direct` gets only problems whose features are one axis and whose
// backward pass has its statistics; a forward one may then lack its output. The others take more
// steps.
Candidates norm_candidates(const Norm& problem, const Steps::Copier& copier,
                           const std::function<Candidates(const Norm&)>& direct);

}  // namespace lamina::ops
