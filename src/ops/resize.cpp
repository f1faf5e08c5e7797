#include "ops/resize.hpp"

#include <cmath>

#include "ops/planes.hpp"

namespace lamina::ops {
namespace {

// The arithmetic is PyTorch's, in its precision: a rounding can decide the nearest pixel.
template <class Real>
ResizeAxis place_outputs(const lamina_resize_desc& desc, double given_step, int64_t input,
                         int64_t output) {
  const bool linear = desc.mode == LAMINA_RESIZE_BILINEAR;
  const auto ratio = [](int64_t a, int64_t b) {
    return b > 0 ? static_cast<Real>(a) / static_cast<Real>(b) : 0;
  };
  ResizeAxis axis{.input = input, .output = output, .single = sizeof(Real) == 4};
  axis.step = given_step > 0 ? static_cast<Real>(given_step) : ratio(input, output);
  const bool fills_output = axis.step == ratio(input, output) ||
                            given_step == static_cast<double>(input) / static_cast<double>(output);
  auto limit = static_cast<double>(input - 1);
  if (desc.grid == LAMINA_GRID_ALIGN_CORNERS) {
    axis.step = ratio(input - 1, output - 1);
  } else if (desc.grid == LAMINA_GRID_CENTERED) {
    const double margin = static_cast<double>(input) - static_cast<double>(output) * axis.step;
    axis.offset = static_cast<Real>(margin / 2);
    limit = std::max(0.0, static_cast<double>(input) - 1.01);
  } else if (linear || desc.grid == LAMINA_GRID_EXACT) {
    axis.shift = 0.5;
    axis.offset = linear ? -0.5 : 0;
  }
  // On a long axis, rounding could carry the limit past the last pixel.
  const auto rounded = static_cast<Real>(limit);
  axis.limit =
      rounded > static_cast<double>(input - 1) ? std::nextafter(rounded, Real{0}) : rounded;

  const bool repeats_pixels =
      linear ? output == input && desc.grid != LAMINA_GRID_CENTERED : output % input == 0;
  if (repeats_pixels && fills_output) axis.factor = output / input;
  return axis;
}

void check_step(const char* name, double step) {
  require(step >= 0 && step <= max_extent, name, ": must be from 0 to ", max_extent, ", got ",
          step);
}

void check_descriptor(const lamina_resize_desc& desc) {
  require_in_range("mode", desc.mode, LAMINA_RESIZE_NEAREST, LAMINA_RESIZE_BILINEAR);
  require_in_range("grid", desc.grid, LAMINA_GRID_DEFAULT, LAMINA_GRID_CENTERED);
  const bool nearest = desc.mode == LAMINA_RESIZE_NEAREST;
  require(desc.grid == LAMINA_GRID_DEFAULT || (desc.grid == LAMINA_GRID_EXACT) == nearest,
          "grid: this one is only for ", nearest ? "bilinear" : "nearest", " resizing");
  for (const double step : desc.step) check_step("step", step);
  check_step("depth_step", desc.depth_step);
}

}  // namespace

double ResizeAxis::coordinate(int64_t t) const {
  if (factor != 0) return static_cast<double>(floor_div(t, factor));
  const auto in = [&]<class Real>(Real position) -> double {
    return std::fma(position + static_cast<Real>(shift), static_cast<Real>(step),
                    static_cast<Real>(offset));
  };
  return std::clamp(single ? in(static_cast<float>(t)) : in(static_cast<double>(t)), 0.0, limit);
}

Resize describe_resize(Pass pass, const lamina_resize_desc& desc, const Operand& x,
                       const Operand& y) {
  require_images_or_volumes(x);
  require_type_of(y, x);
  require_rank_of(y, x);
  require_images_or_volumes(y);
  const Axes from = sizes_of(x), to = sizes_of(y);
  require_shape(y, dims_like(x, {from.n, from.c, to.d, to.h, to.w}));
  check_descriptor(desc);

  const bool linear = desc.mode == LAMINA_RESIZE_BILINEAR;
  const auto place =
      linear && x.dtype == DType::float64 ? place_outputs<double> : place_outputs<float>;
  Resize resize{pass,
                x,
                y,
                linear,
                place(desc, desc.depth_step, from.d, to.d),
                place(desc, desc.step[0], from.h, to.h),
                place(desc, desc.step[1], from.w, to.w)};
  if (!resize.has_frames()) resize.frames.factor = 1;
  make_volumes({&resize.y, &resize.x});
  make_channels_finer({&resize.y, &resize.x});
  return resize;
}

}  // namespace lamina::ops
