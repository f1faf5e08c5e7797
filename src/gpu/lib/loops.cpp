#include "gpu/lib/loops.hpp"

#include <cstdlib>

#include "gpu/lib/arguments.hpp"

namespace lamina::gpu {

IndexFields& IndexFields::add(std::initializer_list<int64_t> values) {
  for (const int64_t value : values) {
    words_.push_back(static_cast<uint32_t>(value));
    if (wide_) words_.push_back(static_cast<uint32_t>(value >> 32));
  }
  return *this;
}

IndexFields& IndexFields::divisor(int64_t value) {
  const Reciprocal reciprocal = reciprocal_of(wide_ ? 1 : value);
  return add({value, reciprocal.multiplier, reciprocal.shift});
}

Loops::Loops(const Views& views, bool wide_indices)
    : IndexFields(wide_indices), count_(views.front().count()) {
  const Dims& shape = views.front().shape;
  add({count_, shape.size() - 1});
  for (const Layout& view : views) add({view.strides[0]});
  for (int depth = 1; depth < max_rank; ++depth) {
    const int axis = shape.size() - depth;  // not positive for the loops left unused
    divisor(axis > 0 ? shape[axis] : 1);
    for (const Layout& view : views) add({axis > 0 ? view.strides[axis] : 0});
  }
}

Layout nowhere(const Dims& shape) {
  Layout view{.shape = shape, .strides = {}};
  for (int axis = 0; axis < shape.size(); ++axis) view.strides.push_back(0);
  return view;
}

Layout coordinate(const Dims& shape, int axis) {
  Layout view = nowhere(shape);
  view.strides[axis] = shape[axis] > 1 ? 1 : 0;
  return view;
}

Views stepped(Views views, int axis, int64_t step) {
  for (Layout& view : views) {
    view.shape[axis] = ceil_div(view.shape[axis], step);
    view.strides[axis] *= view.shape[axis] > 1 ? step : 0;
  }
  return views;
}

Views without_axis(Views views, int axis) { return stepped(std::move(views), axis, max_elements); }

int finest_axis(const Layout& view) {
  int finest = -1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t stride = std::abs(view.strides[axis]);
    if (stride != 0 && (finest < 0 || stride <= std::abs(view.strides[finest]))) finest = axis;
  }
  return finest;
}

bool need_wide_indices(const Views& views) {
  return std::ranges::any_of(views, [](const Layout& view) {
    const auto [lowest, highest] = view.reach();
    return std::max(highest - lowest, view.count()) > (int64_t{1} << 30);
  });
}

}  // namespace lamina::gpu
