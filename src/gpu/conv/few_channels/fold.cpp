// forward and backward_filter with a handful of channels. Once the images are folded into padded
// lines, a whole filter row is a contiguous run, and a view whose windows overlap presents that run
// as channels: an R x S layer becomes an R x 1 layer that is S times as wide. Folding the R rows
// too makes it 1 x 1, which wastes fewer lanes but copies more. A volume's frames of taps are
// always folded.
#include <numeric>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"
#include "gpu/conv/layer_constants.hpp"

namespace lamina::gpu {
namespace {

constexpr int group_size = 128;
constexpr int64_t most_folded_values = 64;

// How the lines of one tensor are made.
struct Fold {
  ops::Window frames;
  int64_t rows;  // folded into one line
  int64_t lanes;
  int64_t lines, pixels;
  int64_t line_step = 1, dilation = 1, pad_h = 0, pad_w = 0;
};

Operand add_fold(Steps& steps, const Operand& source, const Fold& fold, Accelerator& device) {
  const int64_t width = max_alignment / size_of(source.dtype);
  const int64_t line_pixels = round_up(fold.pixels, width / std::gcd(width, fold.lanes));
  const Operand lines = steps.temporary(
      source.dtype, {source.shape[0], fold.frames.output, fold.lines, line_pixels * fold.lanes});
  const auto prepare = [=, &device]() -> Executor {
    const bool wide = !source.fits_int32() || lines.count() > ops::max_extent;
    const int64_t burst = fold.lanes <= 8 ? 4 : 1;
    const auto kernel = Program(device, "gpu/conv/few_channels/fold.cl", "conv_fold", group_size)
                            .wide_indices(wide)
                            .define("T", source.dtype)
                            .define("CHANNELS", source.shape[1])
                            .define("BURST", burst)
                            .define("VOLUMES", ops::is_volume(source))
                            .define("FRAMES", fold.frames.taps)
                            .define("FRAME_STEP", fold.frames.stride)
                            .define("DILATION_D", fold.frames.dilation)
                            .define("FOLD", fold.rows)
                            .define("LANES", fold.lanes)
                            .define("WIDTH", std::gcd(width, fold.lanes))
                            .define("LINE_STEP", fold.line_step)
                            .define("DILATION_H", fold.dilation)
                            .compile();
    const int64_t pixels = lines.count() / fold.lanes;
    Arguments arguments(source.dtype, wide);
    arguments.index(pixels).divisor(line_pixels).divisor(fold.lines).divisor(fold.frames.output);
    const ops::Axes size = ops::sizes_of(source);
    for (const int64_t value : {size.d, size.h, size.w, fold.frames.pad, fold.pad_h, fold.pad_w})
      arguments.integer(value);
    add_strides(arguments, source);
    return [=](Stream& stream, const Call& call) {
      arguments.launch(*kernel, stream, {ceil_div(pixels, burst * group_size), group_size},
                       {call[source], call[lines]}, 1, 0);
    };
  };
  steps.then(
      {"fold",
       launch_seconds + 1.1 * memory_seconds(device.capabilities(), source.bytes() + lines.bytes()),
       0, prepare});
  return lines;
}

Candidates with_rows_folded(const ops::Conv& conv, int64_t rows, Accelerator& device,
                            ConvFamily family) {
  const ops::Window& h = conv.rows;
  const ops::Window& w = conv.columns;
  const int64_t channels = conv.group_inputs();
  const int64_t filters = conv.group_outputs();
  // Every window must start on a 16-byte boundary.
  const int64_t width = max_alignment / size_of(conv.dtype());
  const int64_t lanes =
      round_up(conv.frames.taps * rows * channels, width / std::gcd(width, w.stride));
  const int64_t run = w.taps * lanes;

  ops::Conv wide = conv;
  wide.rows = rows == 1 ? ops::Window{(h.output - 1) * h.stride + h.span(),
                                      h.output,
                                      h.taps,
                                      h.stride,
                                      h.dilation,
                                      0}
                        : ops::pointwise(h.output);
  wide.frames = ops::pointwise(conv.frames.output);
  wide.columns = ops::pointwise(w.output);

  Steps steps = steps_for(conv, device);
  const Fold image_fold{conv.frames,
                        rows,
                        lanes,
                        wide.rows.input,
                        (w.output - 1) * w.stride + w.taps,
                        rows == 1 ? 1 : h.stride,
                        h.dilation,
                        h.pad,
                        w.pad};
  const Operand images = batch_is_innermost(conv.x) ? steps.copy_of(conv.x, {}) : conv.x;
  const Operand x = add_fold(steps, images, image_fold, device);
  wide.x = viewed_as(
      x, ops::dims_like(conv.x, {conv.batch(), run, conv.frames.output, wide.rows.input, w.output}),
      ops::dims_like(conv.x, {x.strides[0], 1, x.strides[1], x.strides[2], w.stride * lanes}));

  const auto plain = [](const Dims& filter) { return Dims(filter.begin() + 2, filter.end()); };
  const bool forward = conv.pass == ops::ConvPass::forward;
  const int64_t frames = conv.frames.taps;
  const Operand filter =
      forward
          ? add_fold(steps, viewed_as(conv.w, plain(conv.w.shape), plain(conv.w.strides)),
                     {{frames, 1, frames, 1, 1, 0}, rows, lanes, wide.rows.taps, w.taps}, device)
          : steps.temporary(DType::float32, {filters, 1, wide.rows.taps, run});
  const int64_t filter_stride = filter.strides[0], line_stride = filter.strides[2];
  wide.w = viewed_as(filter, conv.filter_dims(1, {filters, run, 1, wide.rows.taps, 1}),
                     conv.filter_dims(0, {filter_stride, 1, 0, line_stride, 0}));
  wide = wide.on_images().value_or(wide);

  const std::string name = rows == 1 ? "fold+" : "fold_rows+";
  if (forward) return steps.ending_with(name, family(wide, device));
  const Operand unfolded = viewed_as(
      filter, conv.w.shape,
      conv.filter_dims(
          0, {filter_stride, 1, rows * channels, rows == 1 ? line_stride : channels, lanes}));
  return steps.ending_with(name, family(wide, device), steps.copy_step(unfolded, conv.w));
}

}  // namespace

Candidates folded_candidates(const ops::Conv& conv, Accelerator& device, ConvFamily family) {
  if (conv.columns.dilation > 1)
    return {Candidate::refused("fold", "needs filter rows without gaps")};
  const int64_t row_values = conv.frames.taps * conv.group_inputs();
  if (row_values > most_folded_values)
    return {Candidate::refused("fold", "the filter has too many frames")};
  Candidates all = with_rows_folded(conv, 1, device, family);
  if (conv.rows.taps > 1 && conv.rows.taps * row_values <= most_folded_values) {
    append(all, with_rows_folded(conv, conv.rows.taps, device, family));
  }
  return all;
}

}  // namespace lamina::gpu
