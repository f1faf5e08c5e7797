#include "ops/epilogue.hpp"

#include <cstdlib>
#include <utility>

#include "core/steps.hpp"
#include "ops/axes.hpp"
#include "ops/checks.hpp"

namespace lamina::ops {
namespace {

void require_accumulator(const Operand& operand, const Operand& result) {
  if (operand.dtype == accumulator_of(result.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected ", accumulator_of(result.dtype), ", got ",
       operand.dtype);
}

void require_by_channel(const Operand& vector, const Operand& result, int64_t channels) {
  if (!vector) return;
  if (vector.dtype != accumulator_of(result.dtype)) require_type_of(vector, result);
  require_shape(vector, {channels});
}

void check_mask(const Epilogue& epilogue, const Operand& result, int channel_axis) {
  const Operand& mask = epilogue.saved;
  require(epilogue.activation.has_two_slopes(), mask.name,
          ": a mask serves only ReLU, ReLU6 and leaky ReLU");
  Dims shape = result.shape;
  require(shape[channel_axis] % 8 == 0, mask.name, ": a mask needs a multiple of 8 channels, got ",
          shape[channel_axis]);
  shape[channel_axis] /= 8;
  require_shape(mask, shape);
}

// images is negative for a linear layer, which has none.
Operand by_image_and_group(const Operand& statistic, const Operand& result, int64_t images,
                           int64_t channels) {
  if (!statistic) return statistic;
  require_accumulator(statistic, result);
  const Dims& shape = statistic.shape;
  if (shape == Dims{channels})
    return viewed_as(statistic, {1, channels}, {0, statistic.strides[0]});
  if (images < 0) require_shape(statistic, {channels});
  require(shape.size() == 2 && shape[0] == images && shape[1] > 0 && channels % shape[1] == 0,
          statistic.name, ": expected the shape ", Dims{channels}, ", or (", images,
          ", g) where g divides ", channels, ", got ", shape);
  return statistic;
}

EarlierNorm describe_norm(const Epilogue& epilogue, const Operand& result, int64_t images,
                          int64_t channels) {
  EarlierNorm norm = epilogue.norm;
  for (const Operand* part : {&norm.mean, &norm.inverse_std, &norm.scale, &norm.bias})
    require(norm.x || !*part, part->name, ": is of no use without the norm's input");
  require_like(norm.x, result);
  require_by_channel(norm.scale, result, channels);
  require_by_channel(norm.bias, result, channels);
  if (norm.mean && norm.inverse_std) require_shape(norm.inverse_std, norm.mean.shape);
  norm.mean = by_image_and_group(norm.mean, result, images, channels);
  norm.inverse_std = by_image_and_group(norm.inverse_std, result, images, channels);

  // What the formula does not read must not decide the kernel.
  if (epilogue.activation && !epilogue.saved) return norm;
  return epilogue.totals ? EarlierNorm{norm.x, norm.mean} : EarlierNorm{};
}

Operand describe_totals(const Operand& totals, const Operand& result, int64_t images,
                        int64_t channels) {
  if (!totals) return totals;
  require_accumulator(totals, result);
  const Dims overall{2, channels};
  if (totals.shape == overall)
    return viewed_as(totals, {2, 1, channels}, {totals.strides[0], 0, totals.strides[1]});
  if (images < 0) require_shape(totals, overall);
  const Dims each{2, images, channels};
  require(totals.shape == each, totals.name, ": expected the shape ", overall, " or ", each,
          ", got ", totals.shape);
  return totals;
}

}  // namespace

std::vector<Operand> Epilogue::operands() const {
  return {scale,      shift,     residual, saved, norm.x, norm.mean, norm.inverse_std,
          norm.scale, norm.bias, totals};
}

bool Epilogue::is_in_step_with(const Layout& result) const {
  const auto alike = [&](const Operand& tensor) {
    return !tensor || (tensor.strides == result.strides && tensor.alignment >= result.alignment);
  };
  return is_simple() || (!totals && !has_mask() && !norm.x && alike(residual) && alike(saved));
}

std::vector<Operand> Epilogue::streams() const {
  std::vector<Operand> present = {residual, mirrored && !has_mask() ? saved : Operand{}, norm.x};
  std::erase_if(present, std::logical_not());
  return present;
}

int64_t Epilogue::bytes() const {
  int64_t total = 0;
  for (const Operand* images : {&residual, &saved, &norm.x}) total += *images ? images->bytes() : 0;
  return total;
}

std::string Epilogue::tuning_key() const {
  const bool plain = !activation || activation.function == LAMINA_RELU;
  if (plain && !scale && is_simple()) return "";
  std::string key = concat(mirrored ? " gate=" : " activation=", activation.function);
  if (scale) key += " scale";
  if (residual) key += " residual";
  if (saved) key += has_mask() ? " mask" : " saved";
  if (norm.x) key += " norm";
  if (totals) key += " totals";
  return by_image() ? key + " by_image" : key;
}

std::pair<Epilogue, Epilogue> Epilogue::split(bool takes_scale_and_shift,
                                              bool takes_activation) const {
  Epilogue first, rest = *this;
  if (!takes_scale_and_shift) return {first, rest};
  std::swap(first.scale, rest.scale);
  std::swap(first.shift, rest.shift);
  if (takes_activation && !mirrored && !residual && !saved)
    std::swap(first.activation, rest.activation);
  return {first, rest};
}

Operand along_channels(const Operand& vector, const Layout& images) {
  if (!vector) return vector;
  return viewed_as(vector, images.shape, dims_like(images, {0, vector.strides[0], 0, 0, 0}));
}

Epilogue describe_epilogue(Epilogue epilogue, const Operand& result, int channel_axis) {
  const int64_t channels = result.shape[channel_axis];
  const int64_t images = channel_axis == result.rank() - 1 ? -1 : result.shape[0];
  require_by_channel(epilogue.scale, result, channels);
  require_by_channel(epilogue.shift, result, channels);
  require_like(epilogue.residual, result);
  if (epilogue.has_mask()) {
    check_mask(epilogue, result, channel_axis);
  } else {
    require_like(epilogue.saved, result);
  }
  if (epilogue.mirrored) {
    require(!epilogue.activation || epilogue.saved || epilogue.norm.x,
            "activation: its gradient needs what the forward pass saved, or the norm's input");
    require(epilogue.activation || !epilogue.saved, epilogue.saved.name,
            ": is of no use without an activation");
  }
  epilogue.norm = describe_norm(epilogue, result, images, channels);
  epilogue.totals = describe_totals(epilogue.totals, result, images, channels);
  return epilogue;
}

EpiloguePass::EpiloguePass(const Operand& sums, const Epilogue& rest)
    : result(sums), epilogue(rest) {
  std::vector<Operand*> tensors = {&result, &epilogue.residual, &epilogue.saved, &epilogue.norm.x};
  std::erase_if(tensors, [](const Operand* tensor) { return !*tensor; });
  const int w = result.rank() - 1;
  for (int axis = w - 1; axis >= 0; --axis) {
    if (axis == 1) continue;
    const auto continues_rows = [&](const Operand* tensor) {
      return tensor->shape[axis] == 1 || tensor->shape[w] == 1 ||
             tensor->strides[axis] == tensor->shape[w] * tensor->strides[w];
    };
    if ((axis == 0 && epilogue.by_image()) || !std::ranges::all_of(tensors, continues_rows) ||
        result.shape[axis] * result.shape[w] > max_extent)
      continue;
    for (Operand* tensor : tensors) {
      if (tensor->shape[w] == 1) tensor->strides[w] = tensor->strides[axis];
      tensor->shape[w] *= std::exchange(tensor->shape[axis], 1);
      tensor->strides[axis] = 0;
    }
  }
}

bool EpiloguePass::changes_results() const { return epilogue.changes_sums(); }

bool EpiloguePass::interleaved() const {
  if (result.shape[1] == 1 || sizes_of(result).w == 1) return result.shape[1] > 1;
  return std::abs(result.strides[1]) < std::abs(strides_of(result).w);
}

Candidates followed_by(const Candidates& convolutions, const Candidate& pass,
                       std::span<const Operand> signature) {
  Candidates all = Steps(signature, nullptr).ending_with("", convolutions, pass);
  for (Candidate& candidate : all) candidate.name += "+epilogue";
  return all;
}

}  // namespace lamina::ops
