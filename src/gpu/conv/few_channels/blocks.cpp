// backward_data with a handful of channels, which alone would fill few of a tile's rows. The pixels
// of a small block of dx are treated as channels instead: that makes the pass a strided forward
// convolution of dy, with a somewhat larger filter that has zeros round each pixel's own taps.

#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {
namespace {

constexpr int64_t max_step = 8;

int group_size(const Accelerator& device) {
  return std::min(256, device.capabilities().max_group_size);
}

// Blocks of pixels along one axis. The first starts `shift` pixels before the image.
struct BlockAxis {
  ops::Window window;  // of the forward convolution over dy
  int64_t size;
  int64_t shift;

  double work() const { return static_cast<double>(window.output * window.taps); }
};

BlockAxis block_axis(const ops::Window& window, int64_t step) {
  const int64_t size = step * window.stride;
  const auto shifted_by = [&](int64_t shift) {
    const int64_t pad = window.pad - shift;
    const int64_t lowest = ceil_div(pad - (window.span() - 1), window.stride);
    const int64_t highest = std::max(lowest, floor_div(pad + size - 1, window.stride));
    const int64_t count = ceil_div(window.input + shift, size);
    return BlockAxis{{window.output, count, highest - lowest + 1, step, 1, -lowest}, size, shift};
  };
  // Blocks that start where a window does may need a tap fewer.
  const BlockAxis plain = shifted_by(0);
  const BlockAxis aligned = shifted_by(floor_mod(window.pad, window.stride));
  return aligned.work() < plain.work() ? aligned : plain;
}

struct Blocks {
  BlockAxis d, h, w;

  int64_t values(const ops::Conv& conv) const {
    return d.size * h.size * w.size * conv.group_inputs();
  }
};

// The blocks that leave the least arithmetic, in tiles of this many channels.
Blocks choose_blocks(const ops::Conv& conv, int64_t tile) {
  const auto blocks_of = [&](int64_t step_d, int64_t step_h, int64_t step_w) {
    return Blocks{block_axis(conv.frames, step_d), block_axis(conv.rows, step_h),
                  block_axis(conv.columns, step_w)};
  };
  const auto work = [&](const Blocks& blocks) {
    return static_cast<double>(round_up(blocks.values(conv), tile)) * blocks.d.work() *
           blocks.h.work() * blocks.w.work();
  };
  Blocks best = blocks_of(1, 1, 1);
  for (int64_t step_d = 1; step_d <= std::min(max_step, conv.frames.output); ++step_d) {
    for (int64_t step_h = 1; step_h <= max_step; ++step_h) {
      for (int64_t step_w = 1; step_w <= max_step; ++step_w) {
        const Blocks blocks = blocks_of(step_d, step_h, step_w);
        // Whole vectors of results are worth a few more multiplications.
        if (blocks.values(conv) % 8 == 0 && work(blocks) < work(best)) best = blocks;
      }
    }
  }
  return best;
}

Program program_for(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                    const char* path, const char* entry, Accelerator& device) {
  Program program(device, path, entry, group_size(device));
  return define_layer(program, conv)
      .compute_as(conv.dtype())
      .define("T", conv.dtype())
      .define("STAGED", forward.y.dtype)
      .define("PADDED_FILTERS",
              round_up(forward.group_inputs(), max_alignment / size_of(conv.dtype())))
      .define("BLOCK_D", blocks.d.size)
      .define("BLOCK_H", blocks.h.size)
      .define("BLOCK_W", blocks.w.size)
      .define("TAPS_D", blocks.d.window.taps)
      .define("TAPS_H", blocks.h.window.taps)
      .define("TAPS_W", blocks.w.window.taps)
      .define("LOWEST_D", -blocks.d.window.pad)
      .define("LOWEST_H", -blocks.h.window.pad)
      .define("LOWEST_W", -blocks.w.window.pad)
      .define("SHIFT_D", blocks.d.shift)
      .define("SHIFT_H", blocks.h.shift)
      .define("SHIFT_W", blocks.w.shift)
      .define("BATCH_FASTEST", batch_is_innermost(conv.x))
      .define("STAGED_PLANES", forward.y.strides[1] != 1)
      .define("PAD_D", conv.frames.pad)
      .define("PAD_H", conv.rows.pad)
      .define("PAD_W", conv.columns.pad);
}

Executor block_filter(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                      Accelerator& device) {
  const bool wide = !conv.w.fits_int32();
  Program program = program_for(conv, forward, blocks, "gpu/conv/few_channels/block_filter.cl",
                                "conv_block_filter", device);
  const auto kernel = program.wide_indices(wide).compile();
  const int64_t count = forward.w.reach().highest + 1;
  Arguments arguments(conv.dtype(), wide);
  add_filter_strides(arguments.integer(count), conv);
  const Grid grid{ceil_div(count, group_size(device)), group_size(device)};
  return [=, w = conv.w, blocked = forward.w](Stream& stream, const Call& call) {
    arguments.launch(*kernel, stream, grid, {call[w], call[blocked]}, 1, 0);
  };
}

Executor unblock(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                 Accelerator& device) {
  const int64_t pixels = conv.x.count() / conv.group_inputs();
  const bool wide = pixels > ops::max_extent || !conv.x.fits_int32() || !conv.y.fits_int32() ||
                    !conv.w.fits_int32() || !forward.y.fits_int32();
  Program program = program_for(conv, forward, blocks, "gpu/conv/few_channels/unblock.cl",
                                "conv_unblock", device);
  const EpilogueKernel kernel(program.wide_indices(wide), conv.epilogue(), conv.dtype());
  Arguments arguments(conv.dtype(), wide);
  arguments.index(pixels);
  if (batch_is_innermost(conv.x)) arguments.divisor(conv.batch());
  arguments.divisor(conv.columns.input).divisor(conv.rows.input);
  if (!batch_is_innermost(conv.x)) arguments.divisor(conv.frames.input);
  for (const ops::Window& window : conv.windows()) arguments.integer(window.output);
  for (const Operand* images : {&forward.y, &conv.x, &conv.y}) add_strides(arguments, *images);
  add_filter_strides(arguments, conv);
  const Grid grid{ceil_div(pixels, group_size(device)), group_size(device)};
  return [=, sums = forward.y](Stream& stream, const Call& call) {
    arguments.launch(kernel.in(call), stream, grid,
                     {call[sums], call[conv.y], call[conv.w], call[conv.x]}, call.alpha, call.beta);
  };
}

Candidates with_blocks(const ops::Conv& conv, const Blocks& blocks, DType staged,
                       Accelerator& device, ConvFamily family) {
  const int64_t rows = blocks.values(conv);
  if (rows * blocks.d.window.taps * blocks.h.window.taps * blocks.w.window.taps *
          conv.group_outputs() >
      ops::max_extent / 8) {
    return {Candidate::refused("blocks", "the blocked filter would be too large")};
  }

  // Tensor cores store fastest with the channels innermost.
  const Dims staged_order = family == fma_candidates && batch_is_innermost(conv.x)
                                ? ops::batch_last(conv.x)
                                : ops::channels_last(conv.x);
  Steps steps = steps_for(conv, device);
  const ops::Window &d = blocks.d.window, &h = blocks.h.window, &w = blocks.w.window;
  const Dims filter_shape =
      conv.filter_dims(1, {rows, conv.group_outputs(), d.taps, h.taps, w.taps});
  const ops::Conv forward{
      .pass = ops::ConvPass::forward,
      .x = conv.y,
      .w = steps.temporary(conv.dtype(), filter_shape, conv.filter_order({0, 1, 2, 4, 5, 3})),
      .y = steps.temporary(
          staged, ops::dims_like(conv.x, {conv.batch(), rows, d.output, h.output, w.output}),
          staged_order),
      .bias = {},
      .frames = d,
      .rows = h,
      .columns = w,
      .groups = 1,
      .relu = false,
      .allow_tf32 = conv.allow_tf32};
  steps.then({"block_filter", launch_seconds, 0,
              [=, &device] { return block_filter(conv, forward, blocks, device); }});
  const double seconds =
      launch_seconds + memory_seconds(device.capabilities(), conv.x.bytes() + forward.y.bytes());
  return steps.ending_with(
      "blocks+", family(forward, device),
      {"unblock", seconds, 0, [=, &device] { return unblock(conv, forward, blocks, device); }});
}

}  // namespace

Candidates blocked_candidates(const ops::Conv& conv, Accelerator& device, ConvFamily family) {
  const Blocks blocks = choose_blocks(conv, family == fma_candidates ? 48 : 64);
  const DType plain = conv.epilogue().empty() ? conv.dtype() : accumulator_of(conv.dtype());
  return rounding_once(
      plain, [&](DType staged) { return with_blocks(conv, blocks, staged, device, family); });
}

}  // namespace lamina::gpu
