// A filter that overhangs its input, as one without the taps that only ever meet the padding.
// Widely dilated layers on small images keep little but their centre.
#include <numeric>

#include "gpu/candidates.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/lib/shifts.hpp"
#include "ops/elementwise.hpp"

namespace lamina::gpu {
namespace {

// Cropping costs a copy of the filter, so it must save at least a quarter of the products.
constexpr double most_kept = 0.75;

// Returns the first tap that is left.
int64_t crop(ops::Window& window) {
  const int64_t last_start = (window.output - 1) * window.stride - window.pad;
  const int64_t first = ceil_div(std::max<int64_t>(-last_start, 0), window.dilation);
  const int64_t last = floor_div(window.input - 1 + window.pad, window.dilation);
  window.taps = std::max<int64_t>(std::min(window.taps, last + 1) - first, 0);
  window.pad -= first * window.dilation;
  return first;
}

struct Cropping {
  ops::Conv live;     // but for its filter
  ops::Axes first{};  // of the live taps

  explicit Cropping(const ops::Conv& conv) : live(conv) {
    first = {0, 0, crop(live.frames), crop(live.rows), crop(live.columns)};
  }

  Dims shape() const {
    return live.filter_dims(1, {live.y.shape[1], live.group_inputs(), live.frames.taps,
                                live.rows.taps, live.columns.taps});
  }

  // The step that `of` makes for a view of a whole filter's live taps.
  Candidate copy(const Operand& whole, const std::function<Candidate(const Operand&)>& of) const {
    const Dims start = live.filter_dims(0, first);
    const int64_t skipped =
        std::inner_product(start.begin(), start.end(), whole.strides.begin(), int64_t{0});
    Operand taps = viewed_as(whole, shape(), whole.strides);
    taps.alignment = static_cast<int>(std::gcd(skipped * size_of(whole.dtype), taps.alignment));
    Candidate step = of(taps);
    step.prepare = [=, prepare = step.prepare] { return shifted(prepare(), {{whole, skipped}}); };
    return step;
  }
};

Candidates cropped(const ops::Conv& conv, DType filter_type, Accelerator& device) {
  Cropping cropping(conv);
  Steps steps = steps_for(conv, device);
  const Dims order = conv.filter_order({0, 1, 2, 4, 5, 3});
  const Operand w = cropping.live.w = steps.temporary(filter_type, cropping.shape(), order);
  const Candidate product = choose(candidates(cropping.live, device));
  if (conv.pass != ops::ConvPass::backward_filter) {
    steps.then(
        cropping.copy(conv.w, [&](const Operand& taps) { return steps.copy_step(taps, w); }));
    return steps.ending_with("live_taps+", {product});
  }
  const Operand whole = steps.temporary(filter_type, conv.w.shape, order);
  steps.then(choose(candidates(ops::describe_zero_fill(whole), device)));
  steps.then(product);
  steps.then(cropping.copy(whole, [&](const Operand& taps) { return steps.copy_step(w, taps); }));
  return steps.ending_with("live_taps+" + product.name + "+", {steps.copy_step(whole, conv.w)});
}

}  // namespace

Candidates live_tap_candidates(const ops::Conv& conv, Accelerator& device) {
  const auto kept = static_cast<double>(Cropping(conv).live.taps());
  if (conv.local() || kept == 0 || kept > most_kept * static_cast<double>(conv.taps())) return {};
  const auto with_filter = [&](DType dtype) { return cropped(conv, dtype, device); };
  const bool is_scaled = conv.pass == ops::ConvPass::backward_filter && conv.scalable();
  return is_scaled ? rounding_once(conv.w.dtype, with_filter) : with_filter(conv.w.dtype);
}

}  // namespace lamina::gpu
