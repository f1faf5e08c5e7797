#include "reference/pool.hpp"

#include <cmath>

#include "support/numbers.hpp"

namespace lamina::test::reference {
namespace {

// One window along one axis.
struct Span {
  std::vector<std::pair<int64_t, int64_t>> pixels;  // each with the number of its tap
  double extent = 0;                                // its factor in the divisor of an average
};

struct Slide {
  int64_t window = 1, stride = 1, pad_before = 0, pad_after = 0, dilation = 1;
};

// Along the frames, the rows and the columns.
std::array<Slide, 3> slides_of(const lamina_pool_desc& desc, const Shape& x) {
  const auto half = [&](int i) {
    return Slide{desc.window[i], desc.stride[i], desc.pad_before[i], desc.pad_after[i],
                 desc.dilation[i]};
  };
  const auto or_one = [](int64_t value) { return std::max<int64_t>(value, 1); };
  const Slide depth{or_one(desc.depth_window), or_one(desc.depth_stride), desc.depth_pad_before,
                    desc.depth_pad_after, or_one(desc.depth_dilation)};
  return {x.size() == 5 ? depth : Slide{}, half(0), half(1)};
}

// The sizes of those axes.
std::array<int64_t, 3> pooled_sizes(const lamina_pool_desc& desc, const Shape& shape) {
  if (desc.axes == LAMINA_POOL_CHANNELS) return {1, shape[1], 1};
  return {shape.size() == 5 ? shape[2] : 1, shape[shape.size() - 2], shape.back()};
}

Span span_of(const lamina_pool_desc& desc, const Slide& slide, int64_t size, int64_t outputs,
             int64_t output) {
  int64_t start = output * slide.stride - slide.pad_before, taps = slide.window;
  if (desc.rounding == LAMINA_ROUND_ADAPTIVE) {
    start = output * size / outputs;
    taps = ((output + 1) * size + outputs - 1) / outputs - start;
  }
  const int64_t dilation = slide.dilation;
  Span span;
  for (int64_t pixel = std::max<int64_t>(start, 0); pixel < std::min(start + taps * dilation, size);
       ++pixel) {
    if ((pixel - start) % dilation == 0)
      span.pixels.emplace_back(pixel, (pixel - start) / dilation);
  }
  const auto taps_before = [&](int64_t pixel) {
    return std::ceil(static_cast<double>(pixel - start) / static_cast<double>(dilation));
  };
  const bool padded = desc.mode == LAMINA_POOL_AVERAGE;
  const int64_t end = size + (padded ? std::max<int64_t>(slide.pad_after, 0) : 0);
  span.extent = std::min(static_cast<double>(taps), taps_before(end)) -
                (padded ? 0 : std::max(0.0, taps_before(0)));
  return span;
}

struct Pixel {
  int64_t position;  // in x
  double index;
};

bool is_average(const PoolDesc& desc) {
  return desc.mode == LAMINA_POOL_AVERAGE || desc.mode == LAMINA_POOL_AVERAGE_UNPADDED;
}

double no_winner(lamina_dtype index_type) {
  return index_type == LAMINA_UINT8 ? 255 : index_type == LAMINA_FLOAT32 ? 0 : -1;
}

// Calls visit(output, pixels, divisor) for each window, with its position in y.
template <class Visit>
void for_each_window(const PoolDesc& pooling, const Shape& x, const Shape& y,
                     lamina_dtype index_type, const Visit& visit) {
  const lamina_pool_desc desc = pooling.to_c();
  // The tensors as (planes, frames, rows, columns, pixels that are not pooled).
  const int64_t inner = desc.axes == LAMINA_POOL_CHANNELS ? x[2] * x[3] : 1;
  const auto slides = slides_of(desc, x);
  const auto from = pooled_sizes(desc, x), to = pooled_sizes(desc, y);
  std::array<std::vector<Span>, 3> spans;
  for (int axis = 0; axis < 3; ++axis) {
    for (int64_t i = 0; i < to[axis]; ++i)
      spans[axis].push_back(span_of(desc, slides[axis], from[axis], to[axis], i));
  }

  std::vector<Pixel> pixels;
  for (int64_t output = 0; output < count_of(y); ++output) {
    const int64_t window = output / inner, plane = window / (to[0] * to[1] * to[2]);
    const Span& deep = spans[0][window / (to[1] * to[2]) % to[0]];
    const Span &down = spans[1][window / to[2] % to[1]], &across = spans[2][window % to[2]];
    pixels.clear();
    for (const auto& [frame, t] : deep.pixels) {
      for (const auto& [row, r] : down.pixels) {
        for (const auto& [column, s] : across.pixels) {
          const int64_t pixel = (frame * from[1] + row) * from[2] + column;
          const int64_t index = index_type == LAMINA_UINT8
                                    ? (t * slides[1].window + r) * slides[2].window + s
                                    : pixel + (index_type == LAMINA_FLOAT32 ? 1 : 0);
          pixels.push_back({(plane * from[0] * from[1] * from[2] + pixel) * inner + output % inner,
                            static_cast<double>(index)});
        }
      }
    }
    const double area =
        pixels.empty() && desc.divide_empty == 0 ? 1 : deep.extent * down.extent * across.extent;
    visit(output, pixels, desc.divisor != 0 ? desc.divisor : area);
  }
}

}  // namespace

Shape pool_output_shape(const PoolDesc& desc, const Shape& x) {
  const auto slides = slides_of(desc.to_c(), x);
  const auto sizes = pooled_sizes(desc.to_c(), x);
  const auto outputs = [&](int axis) {
    const Slide& slide = slides[axis];
    const int64_t image_end = slide.pad_before + sizes[axis];
    const int64_t span = (slide.window - 1) * slide.dilation + 1;
    const double steps =
        static_cast<double>(image_end + slide.pad_after - span) / static_cast<double>(slide.stride);
    if (desc.rounding != LAMINA_ROUND_CEIL) return static_cast<int64_t>(steps) + 1;
    const auto last = static_cast<int64_t>(std::ceil(steps));
    return last * slide.stride < image_end ? last + 1 : last;
  };
  if (desc.axes == LAMINA_POOL_CHANNELS) return {x[0], outputs(1), x[2], x[3]};
  if (x.size() == 5) return {x[0], x[1], outputs(0), outputs(1), outputs(2)};
  return {x[0], x[1], outputs(1), outputs(2)};
}

Pooled pool_forward(const PoolDesc& desc, const Array& x, const Shape& y, lamina_dtype index_type) {
  const bool nan_wins = desc.mode == LAMINA_POOL_MAX;
  const double none = no_winner(index_type);
  Pooled result{Array(y, nan_wins ? -infinity : desc.lowest), Array(y, none)};
  for_each_window(desc, x.shape, y, index_type,
                  [&](int64_t output, const auto& pixels, double divisor) {
                    double sum = 0;
                    for (const auto& [position, index] : pixels) {
                      sum += x[position];
                      const bool is_first = result.indices[output] == none;
                      if (x[position] > result.y[output] ||
                          (nan_wins && (is_first || std::isnan(x[position])))) {
                        result.y[output] = x[position];
                        result.indices[output] = index;
                      }
                    }
                    if (is_average(desc)) result.y[output] = sum / divisor;
                  });
  return result;
}

Array pool_backward(const PoolDesc& desc, const Array& dy, const Array& indices,
                    lamina_dtype index_type, const Shape& x) {
  Array dx(x);
  for_each_window(desc, x, dy.shape, index_type,
                  [&](int64_t output, const auto& pixels, double divisor) {
                    for (const auto& [position, index] : pixels) {
                      if (is_average(desc)) {
                        dx[position] += dy[output] / divisor;
                      } else if (indices[output] == index) {
                        dx[position] += dy[output];
                      }
                    }
                  });
  return dx;
}

Array pool_backward_by_value(const PoolDesc& desc, const Array& x, const Array& y,
                             const Array& dy) {
  Array dx(x.shape);
  for_each_window(
      desc, x.shape, y.shape, LAMINA_INT64, [&](int64_t output, const auto& pixels, double) {
        for (const Pixel& pixel : pixels) {
          const bool both_nan = std::isnan(x[pixel.position]) && std::isnan(y[output]);
          if (x[pixel.position] != y[output] && !(both_nan && desc.mode == LAMINA_POOL_MAX))
            continue;
          dx[pixel.position] += dy[output];
          if (desc.ties == LAMINA_TIES_FIRST) break;
        }
      });
  return dx;
}

}  // namespace lamina::test::reference
