#include "gpu/fft/router.hpp"

#include <numeric>
#include <utility>

namespace lamina::gpu::fft {
namespace {

// A pass over columns is faster if its tiles hold whole cache lines, or at least whole sectors.
int64_t padded_width(int64_t width, DType dtype) {
  for (const int bytes : {cache_line_bytes, sector_bytes}) {
    const int64_t padded = round_up(width, bytes / size_of(dtype));
    if (padded - width <= width / 16) return padded;
  }
  return width;
}

Sizes joined(const Dims& batch, const Dims& frame) {
  Sizes all(batch.begin(), batch.end());
  all.insert(all.end(), frame.begin(), frame.end());
  return all;
}

}  // namespace

Tensor tensor_of(const ops::FftOperand& operand) {
  return {{operand.slot}, joined(operand.batch_strides, operand.frame_strides)};
}

Leg leg_between(const std::vector<int>& axes, const Tensor& from, const Tensor& to, bool inverse) {
  return {axes, {to, from}, {.conjugated = inverse}, {.conjugated = inverse}};
}

Router::Router(const ops::Fft& problem, const Capabilities& device, Span span)
    : problem_(problem),
      device_(device),
      span_(span),
      shape_(joined(problem.batch, problem.bins())) {
  for (int axis = problem.batch.size(); std::cmp_less(axis, shape_.size()); ++axis) {
    legs_.push_back({axis});
  }
  if (span != Span::lines) {
    legs_.pop_back();
    legs_.back().push_back(legs_.back()[0] + 1);
  }
}

Tensor Router::with_strides(const Sizes& shape) const {
  const bool summed = problem_.pass == ops::FftPass::filter_gradient;
  const Sizes model = tensor_of(summed ? problem_.dy : problem_.y).strides;
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  // The coils of one image go together, so that they find it in the cache.
  int64_t summed_stride = problem_.weights ? 0 : max_elements;
  for (const int64_t stride : problem_.y.frame_strides)
    summed_stride = std::max(summed_stride, std::abs(stride));
  std::ranges::stable_sort(order, {}, [&](int axis) {
    return model[axis] == 0 ? summed_stride : std::abs(model[axis]);
  });
  Tensor tensor{{.workspace_offset = route_.workspace_bytes}, Sizes(shape.size())};
  int64_t count = 1;
  for (const int axis : order) {
    tensor.strides[axis] = count;
    count *= shape[axis];
  }
  return tensor;
}

Tensor Router::temporary(const Sizes& shape) {
  const Tensor tensor = with_strides(shape);
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
  route_.workspace_bytes += round_up(count * size_of(problem_.complex_type()), 256);
  return tensor;
}

const Tensor& Router::spectrum_of(View view) {
  Tensor& tensor = view == source ? source_spectrum_ : other_spectrum_;
  if (tensor.location) return tensor;
  const Sizes packed = with_strides(shape_).strides, strides = tensor_of(problem_.y).strides;
  bool fits = problem_.pass == ops::FftPass::transform && is_complex(problem_.y.dtype);
  for (size_t axis = 0; axis < shape_.size(); ++axis)
    fits = fits && (shape_[axis] == 1 || strides[axis] == packed[axis]);
  Sizes shape = shape_;
  if (!fits && legs_.size() > 1 && packed.back() == 1)
    shape.back() = padded_width(shape.back(), problem_.complex_type());
  tensor = temporary(shape);
  if (shape != shape_) tensor.padded_width = shape.back();
  // Passes that work in place find more of their points in the cache.
  if (fits) tensor.location.slot = problem_.y.slot;
  return tensor;
}

const Tensor& Router::scratch_along(int axis, int64_t padded_length) {
  Tensor& scratch = scratch_[axis];
  Sizes shape = shape_;
  shape[axis] = padded_length;
  if (!scratch.location) scratch = temporary(shape);
  return scratch;
}

End Router::end_at(const ops::FftOperand& operand, bool conjugated) const {
  End end{.conjugated = conjugated, .weighs = static_cast<bool>(problem_.weights)};
  if (is_complex(operand.dtype)) return end;
  end.real_type = operand.dtype;
  end.modulates = problem_.signal == ops::FftSignal::modulated;
  if (end.modulates && operand.length < shape_.back()) end.limit = operand.length;
  return end;
}

Sizes Router::shape_of(const Leg& leg) const {
  Sizes shape = shape_;
  if (leg.real_length > 0) shape.back() = leg.real_length;
  return shape;
}

Pass Router::pass_of(Leg leg) const {
  if (leg.in.weighs || leg.out.weighs) leg.tensors[weights] = tensor_of(problem_.weights);
  const Sizes shape = shape_of(leg);
  Pass pass{problem_.complex_type(), {}, {}, {}, leg.in, leg.out, leg.operation, problem_.conjugate,
            problem_.scale};
  if (leg.tensors[factor].location) pass.factor_type = problem_.factor.dtype;
  pass.residual = problem_.residual && leg.operation != Operation::none;
  pass.clustered = span_ == Span::cluster_frames && leg.axes.size() == 2;
  for (int view = 0; view < tensor_count; ++view) pass.tensors[view] = leg.tensors[view].location;
  for (int index = 0; std::cmp_less(index, shape_.size()); ++index) {
    Axis axis{shape[index]};
    for (int view = 0; view < tensor_count; ++view) {
      if (pass.tensors[view]) axis.strides[view] = leg.tensors[view].strides[index];
    }
    (std::ranges::count(leg.axes, index) > 0 ? pass.points : pass.lines).push_back(axis);
  }
  const int64_t width = leg.tensors[result].padded_width;
  if (width > 0 && leg.axes.back() + 1 < std::ssize(shape_)) {
    pass.columns = std::exchange(pass.lines.back().size, width);
    pass.lines.back().strides[column] = 1;
  }
  pass.length = pass.points.back().size;
  // Taking the real part of a result leaves out the conjugate of each inner bin.
  pass.inner_weight = problem_.inner_weight * (leg.in.halved ? 2 : 1);
  return pass;
}

bool Router::add(const Pass& pass) {
  const std::optional<Tile> tile = pass.tile(device_);
  if (tile) route_.passes.emplace_back(pass, *tile);
  return tile.has_value();
}

bool Router::add(const std::vector<Pass>& passes) {
  const auto before = std::ssize(route_.passes);
  if (std::ranges::all_of(passes, [&](const Pass& pass) { return add(pass); })) return true;
  route_.passes.erase(route_.passes.begin() + before, route_.passes.end());
  return false;
}

}  // namespace lamina::gpu::fft
