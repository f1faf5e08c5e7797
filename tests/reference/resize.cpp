#include "reference/resize.hpp"

#include <cmath>

namespace lamina::test::reference {
namespace {

template <class Real>
double source_coordinate(const ResizeDesc& desc, double given_step, int64_t h, int64_t p,
                         int64_t output) {
  const auto t = static_cast<Real>(output), inputs = static_cast<Real>(h),
             outputs = static_cast<Real>(p);
  const Real step = given_step > 0 ? static_cast<Real>(given_step) : inputs / outputs, half = 0.5;
  if (desc.mode == LAMINA_RESIZE_NEAREST) {
    if (p % h == 0 && step == inputs / outputs)
      return std::floor(static_cast<double>(output * h) / static_cast<double>(p));
    return std::floor((desc.grid == LAMINA_GRID_EXACT ? t + half : t) * step);
  }
  if (desc.grid == LAMINA_GRID_ALIGN_CORNERS) return p > 1 ? t * ((inputs - 1) / (outputs - 1)) : 0;
  if (desc.grid == LAMINA_GRID_DEFAULT) return std::fma(t + half, step, -half);
  const auto margin = static_cast<Real>((inputs - static_cast<double>(outputs) * step) / 2);
  return std::min(std::fma(t, step, margin), static_cast<Real>(inputs - 1.01));
}

// For each output of an axis, the pixels that it reads and their weights.
std::vector<std::vector<std::pair<int64_t, double>>> weights_along(const ResizeDesc& desc,
                                                                   lamina_dtype dtype, double step,
                                                                   int64_t h, int64_t p) {
  const bool in_double = dtype == LAMINA_FLOAT64 && desc.mode == LAMINA_RESIZE_BILINEAR;
  const auto coordinate = in_double ? source_coordinate<double> : source_coordinate<float>;
  std::vector<std::vector<std::pair<int64_t, double>>> weights(p);
  for (int64_t t = 0; t < p; ++t) {
    const double u = std::clamp(coordinate(desc, step, h, p, t), 0.0, static_cast<double>(h - 1));
    const double fraction = u - std::floor(u);
    weights[t].emplace_back(static_cast<int64_t>(u), 1 - fraction);
    if (fraction > 0) weights[t].emplace_back(static_cast<int64_t>(u) + 1, fraction);
  }
  return weights;
}

// Calls visit(output, input, weight) with row-major positions in y and x.
template <class Visit>
void for_each_weight(const ResizeDesc& desc, lamina_dtype dtype, const Shape& x, const Shape& y,
                     const Visit& visit) {
  const auto sizes_of = [](const Shape& shape) {
    return std::array{shape.size() == 5 ? shape[2] : 1, shape[shape.size() - 2], shape.back()};
  };
  const auto [d, h, w] = sizes_of(x);
  const auto [o, p, q] = sizes_of(y);
  const auto frames = weights_along(desc, dtype, desc.depth_step, d, o);
  const auto rows = weights_along(desc, dtype, desc.step[0], h, p);
  const auto columns = weights_along(desc, dtype, desc.step[1], w, q);
  for (int64_t output = 0; output < count_of(y); ++output) {
    const int64_t plane = output / (o * p * q);
    for (const auto& [frame, frame_weight] : frames[output / (p * q) % o]) {
      for (const auto& [row, row_weight] : rows[output / q % p]) {
        for (const auto& [column, column_weight] : columns[output % q]) {
          visit(output, ((plane * d + frame) * h + row) * w + column,
                frame_weight * row_weight * column_weight);
        }
      }
    }
  }
}

}  // namespace

Array resize_forward(const ResizeDesc& desc, lamina_dtype dtype, const Array& x, const Shape& y) {
  Array result(y);
  for_each_weight(desc, dtype, x.shape, y, [&](int64_t output, int64_t input, double weight) {
    result[output] += weight * x[input];
  });
  return result;
}

Array resize_backward(const ResizeDesc& desc, lamina_dtype dtype, const Array& dy, const Shape& x) {
  Array dx(x);
  for_each_weight(desc, dtype, x, dy.shape, [&](int64_t output, int64_t input, double weight) {
    dx[input] += weight * dy[output];
  });
  return dx;
}

}  // namespace lamina::test::reference
