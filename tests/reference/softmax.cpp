#include <cmath>

#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test::reference {
namespace {

// Calls visit with the row-major positions of each line along the axis.
template <class Visit>
void for_each_line(const Shape& shape, int axis, const Visit& visit) {
  if (axis < 0) axis += static_cast<int>(shape.size());
  const Shape strides = row_major_strides(shape);
  Shape starts = shape;
  starts[axis] = 1;
  std::vector<int64_t> line(shape[axis]);
  for_each_offset(starts, strides, [&](int64_t, int64_t start) {
    for (int64_t i = 0; i < shape[axis]; ++i) line[i] = start + i * strides[axis];
    visit(line);
  });
}

}  // namespace

Array softmax_forward(const SoftmaxDesc& desc, const Array& x) {
  Array y(x.shape);
  for_each_line(x.shape, desc.axis, [&](const std::vector<int64_t>& line) {
    double largest = -infinity;
    for (const int64_t i : line) largest = std::max(largest, x[i]);
    double total = 0;
    for (const int64_t i : line) total += std::exp(x[i] - largest);
    for (const int64_t i : line) {
      y[i] = desc.log ? x[i] - largest - std::log(total) : std::exp(x[i] - largest) / total;
    }
  });
  return y;
}

Sums softmax_backward(const SoftmaxDesc& desc, const Array& y, const Array& dy) {
  Sums dx{Array(y.shape), Array(y.shape)};
  for_each_line(y.shape, desc.axis, [&](const std::vector<int64_t>& line) {
    const auto direct = [&](int64_t i) { return desc.log ? dy[i] : dy[i] * y[i]; };
    double total = 0;
    double magnitude = 0;
    for (const int64_t i : line) {
      total += direct(i);
      magnitude += std::abs(direct(i));
    }
    for (const int64_t i : line) {
      const double probability = desc.log ? std::exp(y[i]) : y[i];
      dx.values[i] = direct(i) - probability * total;
      dx.magnitudes[i] = std::abs(direct(i)) + probability * magnitude;
    }
  });
  return dx;
}

}  // namespace lamina::test::reference
