// backward_data with a handful of channels, which alone would fill few of a tile's rows. The pixels
// of a small block of dx are treated as channels instead: that makes the pass a strided forward
// convolution of dy, with a somewhat larger filter that has zeros round each pixel's own taps.

#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/conv/steps.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"

namespace lamina::gpu {
namespace {

constexpr int64_t max_step = 8;
constexpr int64_t tile_rows = 64;

int group_size(const Accelerator& device) {
  return std::min(256, device.capabilities().max_group_size);
}

// The forward window over dy for blocks of `step` strides.
ops::Window block_window(const ops::Window& window, int64_t step) {
  const int64_t block = step * window.stride;
  const int64_t lowest = ceil_div(window.pad - (window.span() - 1), window.stride);
  const int64_t highest = std::max(lowest, floor_div(window.pad + block - 1, window.stride));
  return {window.output, ceil_div(window.input, block), highest - lowest + 1, step, 1, -lowest};
}

struct Blocks {
  ops::Window h, w;
  int64_t height, width;
};

// The blocks that leave the least arithmetic.
Blocks choose_blocks(const ops::Conv& conv) {
  const auto blocks_of = [&](int64_t step_h, int64_t step_w) {
    return Blocks{block_window(conv.rows, step_h), block_window(conv.columns, step_w),
                  step_h * conv.rows.stride, step_w * conv.columns.stride};
  };
  const auto work = [&](const Blocks& blocks) {
    return static_cast<double>(
               round_up(blocks.height * blocks.width * conv.group_inputs(), tile_rows)) *
           static_cast<double>(blocks.h.output * blocks.h.taps) *
           static_cast<double>(blocks.w.output * blocks.w.taps);
  };
  Blocks best = blocks_of(1, 1);
  for (int64_t step_h = 1; step_h <= max_step; ++step_h) {
    for (int64_t step_w = 1; step_w <= max_step; ++step_w) {
      const Blocks blocks = blocks_of(step_h, step_w);
      // Whole vectors of results are worth a few more multiplications.
      const bool whole_vectors = blocks.height * blocks.width * conv.group_inputs() % 8 == 0;
      if (whole_vectors && work(blocks) < work(best)) best = blocks;
    }
  }
  return best;
}

Program program_for(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                    const char* entry, Accelerator& device) {
  Program program(device, "gpu/conv/few_channels/blocks.cl", entry, group_size(device));
  return define_layer(program, conv)
      .compute_as(conv.dtype())
      .define("T", conv.dtype())
      .define("STAGED", forward.y.dtype)
      .define("PADDED_FILTERS",
              round_up(forward.group_inputs(), max_alignment / size_of(conv.dtype())))
      .define("BLOCK_H", blocks.height)
      .define("BLOCK_W", blocks.width)
      .define("TAPS_H", blocks.h.taps)
      .define("TAPS_W", blocks.w.taps)
      .define("LOWEST_H", -blocks.h.pad)
      .define("LOWEST_W", -blocks.w.pad)
      .define("PAD_H", conv.rows.pad)
      .define("PAD_W", conv.columns.pad);
}

Executor block_filter(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                      Accelerator& device) {
  const bool wide = !conv.w.fits_int32();
  const auto kernel =
      program_for(conv, forward, blocks, "conv_block_filter", device).wide_indices(wide).compile();
  const int64_t count = forward.w.reach().highest + 1;
  Arguments arguments(conv.dtype(), wide);
  arguments.integer(count);
  for (int axis = 2; axis < 6; ++axis) arguments.index(conv.w.strides[axis]);
  const Grid grid{ceil_div(count, group_size(device)), group_size(device)};
  return [=, w = conv.w, blocked = forward.w](Stream& stream, const Call& call) {
    arguments.launch(*kernel, stream, grid, {call[w], call[blocked]}, 1, 0);
  };
}

Executor unblock(const ops::Conv& conv, const ops::Conv& forward, const Blocks& blocks,
                 Accelerator& device) {
  const int64_t pixels = conv.x.count() / conv.group_inputs();
  const bool wide = pixels > ops::max_extent || !conv.x.fits_int32() || !conv.y.fits_int32() ||
                    !conv.w.fits_int32() || !conv.bias.fits_int32() || !forward.y.fits_int32();
  const auto kernel =
      program_for(conv, forward, blocks, "conv_unblock", device).wide_indices(wide).compile();
  Arguments arguments(conv.dtype(), wide);
  arguments.index(pixels).divisor(conv.columns.input).divisor(conv.rows.input);
  arguments.integer(conv.rows.output).integer(conv.columns.output);
  for (const int axis : {0, 2, 3}) arguments.index(forward.y.strides[axis]);
  for (const int64_t stride : conv.x.strides) arguments.index(stride);
  for (const int64_t stride : conv.y.strides) arguments.index(stride);
  for (int axis = 2; axis < 6; ++axis) arguments.index(conv.w.strides[axis]);
  for (int axis = 1; axis < 4; ++axis) arguments.index(conv.bias ? conv.bias.strides[axis] : 0);
  const Grid grid{ceil_div(pixels, group_size(device)), group_size(device)};
  return [=, sums = forward.y](Stream& stream, const Call& call) {
    arguments.launch(*kernel, stream, grid,
                     {call[sums], call[conv.y], call[conv.w], call[conv.bias], call[conv.x]},
                     call.alpha, call.beta);
  };
}

Candidates with_blocks(const ops::Conv& conv, const Blocks& blocks, DType staged,
                       Accelerator& device, ConvFamily family) {
  const int64_t rows = blocks.height * blocks.width * conv.group_inputs();
  if (rows * blocks.h.taps * blocks.w.taps * conv.group_outputs() > ops::max_extent / 8) {
    return {Candidate::refused("blocks", "the blocked filter would be too large")};
  }

  Steps steps(conv, device);
  const ops::Conv forward{
      .pass = ops::ConvPass::forward,
      .x = conv.y,
      .w = steps.temporary(conv.dtype(),
                           {1, 1, rows, conv.group_outputs(), blocks.h.taps, blocks.w.taps},
                           {0, 1, 2, 4, 5, 3}),
      .y = steps.temporary(staged, {conv.batch(), rows, blocks.h.output, blocks.w.output},
                           {0, 2, 3, 1}),
      .bias = {},
      .rows = blocks.h,
      .columns = blocks.w,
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
  const Blocks blocks = choose_blocks(conv);
  return rounding_once(conv.bias ? accumulator_of(conv.dtype()) : conv.dtype(), [&](DType staged) {
    return with_blocks(conv, blocks, staged, device, family);
  });
}

}  // namespace lamina::gpu
