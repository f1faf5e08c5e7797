// forward and backward_filter with a handful of channels. Once the images are folded into padded
// lines, a whole filter row is a contiguous run, and a view whose windows overlap presents that run
// as channels: an R x S layer becomes an R x 1 layer that is S times as wide. Folding the R rows
// too makes it 1 x 1, which wastes fewer lanes but copies more.
#include <numeric>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"

namespace lamina::gpu {
namespace {

constexpr int group_size = 128;
constexpr int64_t most_folded_values = 64;

// How the lines of one (n, c, h, w) tensor are made.
struct Fold {
  int64_t rows;  // folded into one line
  int64_t lanes;
  int64_t lines, pixels;
  int64_t line_step = 1, dilation = 1, pad_h = 0, pad_w = 0;
};

Operand add_fold(Steps& steps, const Operand& source, const Fold& fold, Accelerator& device) {
  const int64_t width = max_alignment / size_of(source.dtype);
  const int64_t line_pixels = round_up(fold.pixels, width / std::gcd(width, fold.lanes));
  const Operand lines =
      steps.temporary(source.dtype, {source.shape[0], fold.lines, line_pixels * fold.lanes});
  const auto prepare = [=, &device]() -> Executor {
    const bool wide = !source.fits_int32() || lines.count() > ops::max_extent;
    const int64_t burst = fold.lanes <= 8 ? 4 : 1;
    const auto kernel = Program(device, "gpu/conv/few_channels/fold.cl", "conv_fold", group_size)
                            .wide_indices(wide)
                            .define("T", source.dtype)
                            .define("CHANNELS", source.shape[1])
                            .define("BURST", burst)
                            .define("FOLD", fold.rows)
                            .define("LANES", fold.lanes)
                            .define("WIDTH", std::gcd(width, fold.lanes))
                            .define("LINE_STEP", fold.line_step)
                            .define("DILATION_H", fold.dilation)
                            .compile();
    const int64_t pixels = lines.count() / fold.lanes;
    Arguments arguments(source.dtype, wide);
    arguments.index(pixels).divisor(line_pixels).divisor(fold.lines);
    arguments.integer(source.shape[2])
        .integer(source.shape[3])
        .integer(fold.pad_h)
        .integer(fold.pad_w);
    for (const int64_t stride : source.strides) arguments.index(stride);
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
  const int64_t lanes = round_up(rows * channels, width / std::gcd(width, w.stride));
  const int64_t run = w.taps * lanes;

  ops::Conv wide = conv;
  wide.rows = rows == 1 ? ops::Window{(h.output - 1) * h.stride + h.span(),
                                      h.output,
                                      h.taps,
                                      h.stride,
                                      h.dilation,
                                      0}
                        : ops::Window{h.output, h.output, 1, 1, 1, 0};
  wide.columns = {w.output, w.output, 1, 1, 1, 0};

  Steps steps = steps_for(conv, device);
  const Fold image_fold{rows,
                        lanes,
                        wide.rows.input,
                        (w.output - 1) * w.stride + w.taps,
                        rows == 1 ? 1 : h.stride,
                        h.dilation,
                        h.pad,
                        w.pad};
  const Operand images = batch_is_innermost(conv.x) ? steps.copy_of(conv.x, {0, 1, 2, 3}) : conv.x;
  const Operand x = add_fold(steps, images, image_fold, device);
  wide.x = viewed_as(x, {conv.batch(), run, wide.rows.input, w.output},
                     {x.strides[0], 1, x.strides[1], w.stride * lanes});

  const bool forward = conv.pass == ops::ConvPass::forward;
  const Operand filter =
      forward ? add_fold(steps, {conv.w.permuted({2, 3, 4, 5}), conv.w.name, conv.w.slot},
                         {rows, lanes, wide.rows.taps, w.taps}, device)
              : steps.temporary(DType::float32, {filters, wide.rows.taps, run});
  wide.w = viewed_as(filter, {1, 1, filters, run, wide.rows.taps, 1},
                     {0, 0, filter.strides[0], 1, filter.strides[1], 0});

  const std::string name = rows == 1 ? "fold+" : "fold_rows+";
  if (forward) return steps.ending_with(name, family(wide, device));
  const Operand unfolded =
      viewed_as(filter, conv.w.shape,
                {0, 0, filter.strides[0], 1, rows == 1 ? filter.strides[1] : channels, lanes});
  return steps.ending_with(name, family(wide, device), steps.copy_step(unfolded, conv.w));
}

}  // namespace

Candidates folded_candidates(const ops::Conv& conv, Accelerator& device, ConvFamily family) {
  if (conv.columns.dilation > 1)
    return {Candidate::refused("fold", "needs filter rows without gaps")};
  Candidates all = with_rows_folded(conv, 1, device, family);
  if (conv.rows.taps > 1 && conv.rows.taps * conv.group_inputs() <= most_folded_values) {
    append(all, with_rows_folded(conv, conv.rows.taps, device, family));
  }
  return all;
}

}  // namespace lamina::gpu
