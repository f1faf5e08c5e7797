#include "runtime/view.hpp"

#include <numeric>
#include <vector>

namespace lamina::compat {

void Dims::insert(int axis, long value) {
  require(rank_ < TH_MAX_DIMENSIONS, "a tensor has at most 25 dimensions");
  std::copy_backward(values_ + axis, values_ + rank_, values_ + rank_ + 1);
  values_[axis] = value;
  ++rank_;
}

void Dims::erase(int axis) {
  std::copy(values_ + axis + 1, values_ + rank_, values_ + axis);
  --rank_;
}

long Dims::product(int first, int last) const {
  long result = 1;
  for (int axis = first; axis < last; ++axis) {
    require(!__builtin_mul_overflow(result, values_[axis], &result) && result < 1L << 56,
            "the size ", *this, " is too large");
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const long value : dims) text += concat(text.empty() ? "" : " x ", value);
  return text.empty() ? "empty" : text;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  long stride = shape.product(0, shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = stride /= shape[axis];
  return strides;
}

bool View::is_contiguous() const {
  long expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= shape[axis--]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

Range View::range() const {
  if (rank() == 0) return {offset, offset};
  const long size = size_of(dtype);
  Range range{offset, offset + size};
  for (int axis = 0; axis < rank(); ++axis) {
    long& side = strides[axis] < 0 ? range.first : range.end;
    long reach = 0;
    require(!__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) &&
                !__builtin_mul_overflow(reach, size, &reach) &&
                !__builtin_add_overflow(side, reach, &side),
            "the size ", shape, " with the strides ", strides, " is too large");
  }
  return range;
}

View View::reshape(const Dims& new_shape) const {
  return {device, base, offset, dtype, new_shape, row_major_strides(new_shape)};
}

View View::split(int axis, const Dims& sizes) const {
  View result = without_axis(axis);
  long stride = strides[axis];
  for (int part = sizes.rank() - 1; part >= 0; stride *= sizes[part--]) {
    result.shape.insert(axis, sizes[part]);
    result.strides.insert(axis, stride);
  }
  return result;
}

View View::permute(const Dims& order) const {
  View result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[static_cast<int>(order[axis])];
    result.strides[axis] = strides[static_cast<int>(order[axis])];
  }
  return result;
}

View View::with_unit_axis(int axis) const {
  View result = *this;
  result.shape.insert(axis, 1);
  result.strides.insert(axis, 0);
  return result;
}

View View::without_axis(int axis) const {
  View result = *this;
  result.shape.erase(axis);
  result.strides.erase(axis);
  return result;
}

View View::expanded(const Dims& new_shape) const {
  View result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) result.strides[axis] = 0;
  }
  result.shape = new_shape;
  return result;
}

View View::component(Part part) const {
  View result = *this;
  result.dtype = DType::float32;
  result.offset += part * size_of(result.dtype);
  for (int axis = 0; axis < rank(); ++axis) result.strides[axis] *= 2;
  return result;
}

View View::merged() const {
  View result{device, base, offset, dtype, {}, {}};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (result.rank() > 0 && result.strides.back() == shape[axis] * strides[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result.rank() == 0 && rank() > 0 ? result.with_unit_axis(0) : result;
}

bool may_overlap(const View& a, const View& b) {
  // Two storages can wrap the same memory.
  const bool by_pointer = a.base != b.base;
  if (by_pointer && (*a.base == nullptr || *b.base == nullptr)) return false;
  if (by_pointer && !a.device->has_pointers && *a.base != *b.base) return false;
  const long distance = reinterpret_cast<long>(*b.base) - reinterpret_cast<long>(*a.base);
  const Range in_a = a.range();
  const Range in_b = b.range();
  return in_a.first < in_b.end + distance && in_b.first + distance < in_a.end;
}

bool same_view(const View& a, const View& b) {
  return a.base == b.base && a.offset == b.offset && a.dtype == b.dtype && a.shape == b.shape &&
         a.strides == b.strides;
}

// Peels off, from the inside, the longest run that every view walks with a single stride.
bool share_axes(std::span<View> views) {
  if (std::ranges::all_of(views, &View::is_contiguous)) {
    for (View& view : views) view = view.reshape({view.count()});
    return true;
  }
  std::vector<View> rest;
  for (const View& view : views) rest.push_back(view.merged());
  std::vector<Dims> strides(views.size());
  Dims shape;
  while (rest[0].rank() > 0) {
    long run = 0;
    for (View& view : rest) run = std::gcd(run, view.shape.back());
    if (run == 1 || shape.rank() == TH_MAX_DIMENSIONS) return false;
    shape.insert(0, run);
    for (size_t i = 0; i < rest.size(); ++i) {
      View& view = rest[i];
      strides[i].insert(0, view.strides.back());
      view.strides.back() *= run;
      if ((view.shape.back() /= run) == 1) view = view.without_axis(view.rank() - 1);
    }
  }
  for (size_t i = 0; i < views.size(); ++i) {
    views[i].shape = shape;
    views[i].strides = strides[i];
  }
  return true;
}

}  // namespace lamina::compat
