#include "ops/conv_phases.hpp"

#include <numeric>

namespace lamina::ops {
namespace {

constexpr int64_t enough_channels = 8;

// Of the frames, the rows and the columns.
using Factors = std::array<int64_t, 3>;

int64_t factor_of(const Window& window) {
  if (window.dilation > 1) return 1;
  const int64_t stride = window.output == 1 ? window.taps : window.stride;
  const int64_t factor = std::gcd(std::gcd(window.taps, stride), window.pad);
  // A stretch must lie wholly inside the input or wholly outside, unless no window reads it.
  const int64_t end = (window.output - 1) * window.stride + window.taps - window.pad;
  return end > window.input || factor > window.input ? std::gcd(factor, window.input) : factor;
}

Window folded(const Window& window, int64_t factor, bool keeps_unread_end) {
  const int64_t input = keeps_unread_end ? ceil_div(window.input, factor) : window.input / factor;
  const int64_t stride = window.output == 1 ? 1 : window.stride / factor;
  return {input, window.output, window.taps / factor, stride, window.dilation, window.pad / factor};
}

// Images, or a filter without its axes of positions, in the two forms.
class Folding {
 public:
  Folding(const Factors& factors, const Axes& folded_sizes)
      : factors_(factors), sizes_(folded_sizes) {}

  int64_t phases() const { return factors_[0] * factors_[1] * factors_[2]; }

  Operand temporary(Steps& steps, DType dtype, const Operand& model) const {
    const auto& [n, c, d, h, w] = sizes_;
    return steps.temporary(dtype, dims_like(model, {n, c * phases(), d, h, w}),
                           channels_last(model));
  }

  // The original's shape, with whole stretches.
  Dims unfolded_shape(const Operand& model) const {
    const auto& [n, c, d, h, w] = sizes_;
    return dims_like(model, {n, c, d * factors_[0], h * factors_[1], w * factors_[2]});
  }

  // Two views of one shape, for a copy between the forms.
  Operand split_original(const Operand& original) const {
    const auto [n, c, d, h, w] = strides_of(original);
    return split(original, {n, c, d * factors_[0], d, h * factors_[1], h, w * factors_[2], w});
  }
  Operand split_folded(const Operand& folded) const {
    const auto [n, c, d, h, w] = strides_of(folded);
    return split(folded,
                 {n, c * phases(), d, c * factors_[1] * factors_[2], h, c * factors_[2], w, c});
  }

  Operand folded_copy(Steps& steps, const Operand& original) const {
    const Operand copy = temporary(steps, original.dtype, original);
    steps.then(steps.copy_step(split_original(original), split_folded(copy)));
    return copy;
  }

 private:
  Operand split(const Operand& tensor, const Dims& strides) const {
    const auto& [n, c, d, h, w] = sizes_;
    return viewed_as(tensor, {n, c, d, factors_[0], h, factors_[1], w, factors_[2]}, strides);
  }

  Factors factors_;
  Axes sizes_;
};

Operand without_positions(const Operand& w) {
  return viewed_as(w, {w.shape.begin() + 2, w.shape.end()},
                   {w.strides.begin() + 2, w.strides.end()});
}

Operand with_positions(const Conv& conv, const Operand& filter) {
  return viewed_as(filter, conv.filter_dims(1, sizes_of(filter)),
                   conv.filter_dims(0, strides_of(filter)));
}

// Each channel's value, repeated for its phases and seen in the shape of the folded images.
Operand folded_shift(Steps& steps, const Operand& shift, int64_t phases, const Operand& images) {
  const Dims pairs{shift.shape[1], phases};
  const Operand copy = steps.temporary(shift.dtype, {pairs.product()});
  steps.then(steps.copy_step(viewed_as(shift, pairs, {shift.strides[1], 0}),
                             viewed_as(copy, pairs, {phases, 1})));
  return along_channels(copy, images);
}

// If the result ends inside a stretch, it takes a second copy to cut that off.
Candidate unfolding(const Folding& folding, const Operand& folded, const Operand& result,
                    const Steps::Copier& copier) {
  const Dims whole = folding.unfolded_shape(result);
  if (whole == result.shape)
    return copier(folding.split_folded(folded), folding.split_original(result));
  Steps steps(std::array{folded, result}, copier);
  const Operand longer = steps.temporary(folded.dtype, whole);
  steps.then(copier(folding.split_folded(folded), folding.split_original(longer)));
  const Candidate cut = copier(viewed_as(longer, result.shape, longer.strides), result);
  return steps.ending_with("", {cut}).front();
}

Candidates fold(const Conv& conv, const Factors& factors, DType result_type,
                const Steps::Copier& copier, const std::function<Candidates(const Conv&)>& plan) {
  const bool writes_x = conv.pass == ConvPass::backward_data;
  const bool writes_w = conv.pass == ConvPass::backward_filter;
  Conv dense = conv;
  dense.frames = folded(conv.frames, factors[0], writes_x);
  dense.rows = folded(conv.rows, factors[1], writes_x);
  dense.columns = folded(conv.columns, factors[2], writes_x);
  const auto [frames, rows, columns] = dense.windows();
  const Operand filter = without_positions(conv.w);
  const Folding of_x(factors,
                     {conv.batch(), conv.x.shape[1], frames.input, rows.input, columns.input});
  const Folding of_w(factors,
                     {filter.shape[0], filter.shape[1], frames.taps, rows.taps, columns.taps});

  Steps steps(conv.operands(), copier);
  dense.x = writes_x ? of_x.temporary(steps, result_type, conv.x) : of_x.folded_copy(steps, conv.x);
  const Operand w =
      writes_w ? of_w.temporary(steps, result_type, filter) : of_w.folded_copy(steps, filter);
  dense.w = with_positions(conv, w);
  if (writes_w)
    return steps.ending_with("phases+", plan(dense), unfolding(of_w, w, filter, copier));
  if (!writes_x) return steps.ending_with("phases+", plan(dense));
  if (Operand& shift = dense.fused ? dense.fused->shift : dense.bias)
    shift = folded_shift(steps, shift, of_x.phases(), dense.x);
  return steps.ending_with("phases+", plan(dense), unfolding(of_x, dense.x, conv.x, copier));
}

}  // namespace

Candidates with_phases_as_channels(const Conv& conv, int64_t least_factor,
                                   const Steps::Copier& copier,
                                   const std::function<Candidates(const Conv&)>& plan) {
  const Factors factors{factor_of(conv.frames), factor_of(conv.rows), factor_of(conv.columns)};
  const bool gains = factors[0] * factors[1] * factors[2] >= least_factor;
  if (conv.local() || conv.group_inputs() >= enough_channels || !gains) return {};
  const auto with_result = [&](DType dtype) { return fold(conv, factors, dtype, copier, plan); };
  if (conv.pass == ConvPass::forward) return with_result(conv.dtype());
  // backward_data's epilogue would have to be folded too.
  const Epilogue epilogue = conv.epilogue();
  if (!epilogue.is_simple() || epilogue.scale || epilogue.varies_by_position()) return {};
  const DType dtype = conv.result().dtype;
  return conv.scalable() ? rounding_once(dtype, with_result) : with_result(dtype);
}

}  // namespace lamina::ops
