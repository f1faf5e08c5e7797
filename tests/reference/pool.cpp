#include <cmath>
#include <cstdlib>

#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test::reference {
namespace {

// Calls visit(output, input, index) for each pixel of each window, with row-major positions in y
// and x, and the index that stands for that pixel.
template <class Visit>
void for_each_pixel(const PoolDesc& desc, const Shape& x, const Shape& y, lamina_dtype index_type,
                    const Visit& visit) {
  const HeightWidth stride = desc.stride.value_or(desc.window);
  for (int64_t output = 0; output < count_of(y); ++output) {
    const int64_t plane = output / (y[2] * y[3]), p = output / y[3] % y[2], q = output % y[3];
    const int64_t top = p * stride.height - desc.padding.height;
    const int64_t left = q * stride.width - desc.padding.width;
    const int64_t bottom = std::min(top + desc.window.height * desc.dilation.height, x[2]);
    const int64_t right = std::min(left + desc.window.width * desc.dilation.width, x[3]);
    for (int64_t row = std::max<int64_t>(top, 0); row < bottom; ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < right; ++column) {
        const auto r = std::div(row - top, desc.dilation.height);
        const auto s = std::div(column - left, desc.dilation.width);
        if (r.rem != 0 || s.rem != 0) continue;
        const int64_t index =
            index_type == LAMINA_UINT8 ? r.quot * desc.window.width + s.quot : row * x[3] + column;
        visit(output, (plane * x[2] + row) * x[3] + column, static_cast<double>(index));
      }
    }
  }
}

}  // namespace

Shape pool_output_shape(const PoolDesc& desc, const Shape& x) {
  const lamina_pool_desc window = desc.to_c();
  const auto outputs = [&](int axis) {
    const int64_t image_end = window.pad_before[axis] + x[2 + axis];
    const int64_t span = (window.window[axis] - 1) * window.dilation[axis] + 1;
    const double steps = static_cast<double>(image_end + window.pad_after[axis] - span) /
                         static_cast<double>(window.stride[axis]);
    if (desc.rounding != LAMINA_ROUND_CEIL) return static_cast<int64_t>(steps) + 1;
    const auto last = static_cast<int64_t>(std::ceil(steps));
    return last * window.stride[axis] < image_end ? last + 1 : last;
  };
  return {x[0], x[1], outputs(0), outputs(1)};
}

Pooled pool_forward(const PoolDesc& desc, const Array& x, const Shape& y, lamina_dtype index_type) {
  const double none = index_type == LAMINA_UINT8 ? 255 : -1;
  Pooled result{Array(y, -infinity), Array(y, none)};
  for_each_pixel(desc, x.shape, y, index_type, [&](int64_t output, int64_t input, double index) {
    const double best = result.y[output];
    const bool wins = x[input] > best || (std::isnan(x[input]) && !std::isnan(best));
    if (wins || result.indices[output] == none) {
      result.y[output] = x[input];
      result.indices[output] = index;
    }
  });
  return result;
}

Array pool_backward(const PoolDesc& desc, const Array& dy, const Array& indices,
                    lamina_dtype index_type, const Shape& x) {
  Array dx(x);
  for_each_pixel(desc, x, dy.shape, index_type, [&](int64_t output, int64_t input, double index) {
    if (indices[output] == index) dx[input] += dy[output];
  });
  return dx;
}

}  // namespace lamina::test::reference
