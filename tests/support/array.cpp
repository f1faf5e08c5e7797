#include "support/array.hpp"

#include <cmath>

namespace lamina::test {
namespace {

Array gather(const Array& source, const Shape& shape, const Shape& strides) {
  Array result(shape);
  for_each_offset(shape, strides, [&](int64_t i, int64_t offset) { result[i] = source[offset]; });
  return result;
}

}  // namespace

int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

Shape row_major_strides(const Shape& shape) { return Tensor::wrap(nullptr, shape).strides(); }

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides = row_major_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Shape unravel(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape)
    text.append(text.empty() ? "" : ", ").append(std::to_string(size));
  return "(" + text + ")";
}

Array Array::permuted(const AxisOrder& order) const {
  const Tensor view = Tensor::wrap(nullptr, shape).permute(order);
  return gather(*this, view.shape(), view.strides());
}

Array Array::broadcast_to(const Shape& wider) const {
  return gather(*this, wider, broadcast_strides(shape, wider));
}

Array Array::absolute() const {
  Array result = *this;
  for (double& value : result.values) value = std::abs(value);
  return result;
}

double Array::largest_finite_magnitude() const {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

}  // namespace lamina::test
