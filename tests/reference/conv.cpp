// The three passes visit the same products, and differ only in which factor they sum into.
// Channels go innermost, so that layers of a realistic size take about a second.
#include "reference/reference.hpp"

namespace lamina::test::reference {
namespace {

// To (n, d, h, w, c). An image gets a depth of 1.
Array channels_last(Array images) {
  if (images.shape.size() == 4) images.shape.insert(images.shape.begin() + 2, 1);
  return images.permuted(ndhwc);
}

Array channels_first(const Array& images, const Shape& shape) {
  return {shape, images.permuted({0, 4, 1, 2, 3}).values};
}

// To (p, q, t, r, s, k, c), with 1 for the axes that the layer lacks.
Array taps_first(Array w) {
  if (w.shape.size() != 5) w.shape.insert(w.shape.end() - 2, 1);
  if (w.shape.size() == 5) w.shape.insert(w.shape.begin(), {1, 1});
  return w.permuted({0, 1, 4, 5, 6, 2, 3});
}

// The descriptor, with its defaults for the depth written out.
ConvDesc with_depth(ConvDesc desc, const Shape& x) {
  desc.pad_after = desc.pad_after.value_or(desc.padding);
  if (x.size() == 4) desc.padding.depth = desc.pad_after->depth = 0;
  desc.stride.depth = std::max<int64_t>(desc.stride.depth, 1);
  desc.dilation.depth = std::max<int64_t>(desc.dilation.depth, 1);
  return desc;
}

// Calls visit(x, w, y, channels) for each run of products that make y[0] += x[c] * w[c].
template <class Visit>
void for_each_run(const ConvDesc& desc, Array& x, Array& w, Array& y, const Visit& visit) {
  const int64_t rows = w.shape[3], columns = w.shape[4], taps = w.shape[2] * rows * columns;
  const int64_t filters = w.shape[5], channels = w.shape[6];
  const int64_t group_filters = filters / desc.groups;
  const bool local = w.shape[0] * w.shape[1] > 1;
  const int64_t tile_rows = std::max<int64_t>(desc.filter_tile.height, 1);
  const int64_t tile_columns = std::max<int64_t>(desc.filter_tile.width, 1);
  const int64_t pixels = x.shape[1] * x.shape[2] * x.shape[3];
  const int64_t positions = y.shape[1] * y.shape[2] * y.shape[3];

  const auto visit_tap = [&](double* pixel, double* tap, double* outputs) {
    for (int64_t group = 0, k = 0; group < desc.groups; ++group) {
      for (; k < (group + 1) * group_filters; ++k) {
        visit(pixel + group * channels, tap + k * channels, outputs + k, channels);
      }
    }
  };
  for (int64_t position = 0; position < positions; ++position) {
    const int64_t z = position / y.shape[3] / y.shape[2], p = position / y.shape[3] % y.shape[2];
    const int64_t q = position % y.shape[3];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t t = tap / columns / rows, r = tap / columns % rows, s = tap % columns;
      const int64_t frame = z * desc.stride.depth + t * desc.dilation.depth - desc.padding.depth;
      const int64_t row = p * desc.stride.height + r * desc.dilation.height - desc.padding.height;
      const int64_t column = q * desc.stride.width + s * desc.dilation.width - desc.padding.width;
      if (std::min({frame, row, column}) < 0 || frame >= x.shape[1] || row >= x.shape[2] ||
          column >= x.shape[3])
        continue;
      const int64_t pixel = (frame * x.shape[2] + row) * x.shape[3] + column;
      const int64_t bank = local ? p / tile_rows * w.shape[1] + q / tile_columns : 0;
      double* weights = &w[(bank * taps + tap) * filters * channels];
      for (int64_t n = 0; n < x.shape[0]; ++n) {
        visit_tap(&x[(n * pixels + pixel) * x.shape[4]], weights,
                  &y[(n * positions + position) * filters]);
      }
    }
  }
}

}  // namespace

Shape conv_output_shape(const ConvDesc& given, const Shape& x, const Shape& w) {
  const ConvDesc desc = with_depth(given, x);
  const HeightWidth after = desc.pad_after.value_or(desc.padding);
  const Shape filter(w.end() - std::ssize(x), w.end());
  constexpr std::array names = {&HeightWidth::depth, &HeightWidth::height, &HeightWidth::width};
  Shape y = {x[0], filter[0]};
  for (size_t i = 2; i < x.size(); ++i) {
    const auto axis = names.at(i + 3 - x.size());
    const int64_t padded = desc.padding.*axis + x[i] + after.*axis;
    y.push_back((padded - (filter[i] - 1) * desc.dilation.*axis - 1) / desc.stride.*axis + 1);
  }
  return y;
}

Array conv_forward(const ConvDesc& desc, const Array& x, const Array& w) {
  const Shape shape = conv_output_shape(desc, x.shape, w.shape);
  Array images = channels_last(x), filters = taps_first(w), y = channels_last(Array(shape));
  for_each_run(with_depth(desc, x.shape), images, filters, y,
               [](double* xs, double* ws, double* out, int64_t count) {
                 *out += std::transform_reduce(xs, xs + count, ws, 0.0);
               });
  return channels_first(y, shape);
}

Array conv_backward_data(const ConvDesc& desc, const Array& dy, const Array& w, const Shape& x) {
  Array dx = channels_last(Array(x)), filters = taps_first(w), gradients = channels_last(dy);
  for_each_run(with_depth(desc, x), dx, filters, gradients,
               [](double* xs, const double* ws, const double* gradient, int64_t count) {
                 const double factor = *gradient;
                 for (int64_t c = 0; c < count; ++c) xs[c] += ws[c] * factor;
               });
  return channels_first(dx, x);
}

Array conv_backward_filter(const ConvDesc& desc, const Array& x, const Array& dy, const Shape& w) {
  Array images = channels_last(x), dw = taps_first(Array(w)), gradients = channels_last(dy);
  for_each_run(with_depth(desc, x.shape), images, dw, gradients,
               [](const double* xs, double* ws, const double* gradient, int64_t count) {
                 const double factor = *gradient;
                 for (int64_t c = 0; c < count; ++c) ws[c] += xs[c] * factor;
               });
  return {w, dw.permuted({0, 1, 5, 6, 2, 3, 4}).values};
}

}  // namespace lamina::test::reference
