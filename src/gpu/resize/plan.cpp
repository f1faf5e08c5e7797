#include <cmath>

#include "gpu/candidates.hpp"
#include "gpu/lib/plane_tiles.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/planes.hpp"
#include "ops/resize.hpp"

namespace lamina::gpu {
namespace {

using ops::column_axis;
using ops::frame_axis;
using ops::Resize;
using ops::ResizeAxis;
using ops::row_axis;

constexpr int pack_axis = 1;
constexpr int64_t max_taps = 4;

bool is_forward(const Resize& resize) { return resize.pass == ops::Pass::forward; }

bool is_wide(const Resize& resize) { return need_wide_indices({resize.x, resize.y}); }

int planes_in_pack(const Resize& resize) {
  return pack_width({resize.x, resize.y}, pack_axis, resize.x.dtype);
}

// Small groups leave fewer of a multiprocessor's registers unused.
int group_size(const Accelerator& device) { return std::min(streaming_group_size(device), 128); }

// The kernels' Axis.
IndexFields fields_of(const Resize& resize, int axis) {
  return IndexFields(is_wide(resize))
      .add({resize.x.shape[axis], resize.y.shape[axis], resize.source().strides[axis],
            resize.result().strides[axis]});
}

// ---- Any grid

// How many outputs usually read one pixel, up to what a work-item loads at a time.
int64_t usual_taps(const Resize& resize, const ResizeAxis& axis) {
  if (axis.factor != 0) return std::min(axis.factor, max_taps);
  const double reach = resize.linear ? 2 : 1;
  const double taps = reach / std::max(axis.step, reach / max_taps);
  return static_cast<int64_t>(std::ceil(taps * 0.999));  // a rounded step must not add one
}

// The strips of a forward pass run through the frames, and those of a gradient down the rows.
// Longer ones share more of what they load, while they leave several rounds of work-items. A
// work-item makes this many results at each step.
int64_t strip_length(const Resize& resize, const Accelerator& device, int64_t results) {
  const int64_t size = resize.result().shape[is_forward(resize) ? frame_axis : row_axis];
  const int64_t useful = resize.linear        ? 8
                         : is_forward(resize) ? std::max<int64_t>(resize.frames.factor, 1)
                                              : 1;
  const int64_t longest = resize.result().count() / results / (4 * saturating_items(device));
  return ceil_div(size, ceil_div(size, std::clamp<int64_t>(longest, 1, useful)));
}

// The work-items that share the rows of outputs which read one pixel, if the pixels are too few.
int64_t team_size(const Resize& resize, const Accelerator& device, int64_t results) {
  if (is_forward(resize)) return 1;
  const int64_t spare = saturating_items(device) / ceil_div(resize.x.count(), results);
  return team_within(std::min({spare, resize.rows.output / resize.rows.input, int64_t{32}}));
}

// Without packs, several planes put enough loads in flight and share the cost of the coordinates.
int64_t planes_for_scalars(const Resize& resize) {
  // Between two frames, eight planes would leave registers for too few work-items.
  if (is_forward(resize)) return resize.linear && resize.has_frames() ? 4 : 8;
  return resize.linear && !is_16_bit(resize.x.dtype) ? 2 : 4;
}

// A work-item's planes lie along an axis that neighbouring work-items do not follow.
int plane_axis(const Resize& resize) {
  const Operand& result = resize.result();
  return finest_axis(result) != pack_axis && result.shape[1] >= result.shape[0] / 4 ? 1 : 0;
}

Executor prepare_gather(const Resize& resize, Accelerator& device) {
  const Operand& source = resize.source();
  const Operand& result = resize.result();
  const int width = planes_in_pack(resize);
  const int axis = width > 1 ? 0 : plane_axis(resize);
  const int64_t wanted_planes = width > 1 ? 1 : planes_for_scalars(resize);
  const int64_t tile_planes = std::min(source.shape[axis], wanted_planes);
  const int64_t forward_rows = width > 1 && result.shape[row_axis] > 1 ? 2 : 1;
  const int64_t strip =
      strip_length(resize, device, width * tile_planes * (is_forward(resize) ? forward_rows : 1));
  const int64_t team = team_size(resize, device, width * tile_planes);
  const int64_t tile_frames = is_forward(resize) ? strip : 1;
  const int64_t tile_rows = is_forward(resize) ? forward_rows : strip;

  StreamingKernel kernel(device,
                         is_forward(resize) ? "gpu/resize/forward.cl" : "gpu/resize/backward.cl",
                         "resize", source.dtype, is_wide(resize),
                         resize.has_frames() ? group_size(device) : streaming_group_size(device));
  kernel.program.define("T", source.dtype)
      .define("LINEAR", resize.linear)
      .define("VOLUME", resize.has_frames())
      .define("FRAME_FACTOR", resize.frames.factor)
      .define("ROW_FACTOR", resize.rows.factor)
      .define("COLUMN_FACTOR", resize.columns.factor)
      .define("WIDTH", width)
      .define("TILE_PLANES", tile_planes);
  if (is_forward(resize)) {
    kernel.program.define("TILE_ROWS", tile_rows);
  } else {
    kernel.program.define("COLUMN_TAPS", usual_taps(resize, resize.columns))
        .define("TEAM_LOG2", log2_of(team));
  }
  for (const ResizeAxis& grid : {resize.frames, resize.rows, resize.columns}) {
    kernel.arguments.real(grid.shift).real(grid.step).real(grid.offset).real(grid.limit);
  }
  kernel.arguments.index(strip);

  const Views views = stepped({source, result, coordinate(result.shape, axis)}, pack_axis, width);
  const Loops tiles = plane_tiles(
      result, stepped(views, axis, tile_planes), ceil_div(result.shape[frame_axis], tile_frames),
      ceil_div(result.shape[row_axis], tile_rows), result.shape[column_axis], kernel.wide);
  return [=, planes = fields_of(resize, axis), frames = fields_of(resize, frame_axis),
          rows = fields_of(resize, row_axis), columns = fields_of(resize, column_axis),
          launch = kernel.compile(tiles.count() * team)](Stream& stream, const Call& call) {
    launch(stream, {call[source], call[result], tiles, planes, frames, rows, columns}, call.alpha,
           call.beta);
  };
}

// ---- Doubling

// On a longer axis, float32 would round the coordinates.
bool is_doubled(const Resize& resize, const ResizeAxis& axis) {
  if (!resize.linear) return axis.factor == 2;
  return axis.output == 2 * axis.input && axis.output <= 1 << 22 && axis.step == 0.5 &&
         axis.offset == -0.5 && axis.shift == 0.5;
}

// The columns of x that one access to y covers, unless the planes are in packs.
int columns_in_run(const Resize& resize) {
  return planes_in_pack(resize) > 1 ? 1 : static_cast<int>(8 / size_of(resize.x.dtype));
}

std::string why_not_doubling(const Resize& resize) {
  if (!is_doubled(resize, resize.rows) || !is_doubled(resize, resize.columns) ||
      !(is_doubled(resize, resize.frames) || resize.frames.factor == 1))
    return "takes only resizing by 2, and if linear on the default grid";
  if (!resize.linear && (planes_in_pack(resize) > 1 || !is_16_bit(resize.x.dtype)))
    return "copies pixels faster only where the gather would store 2 bytes at a time";
  const int run = columns_in_run(resize);
  const bool in_runs =
      lie_in_packs({resize.x}, column_axis, run) && lie_in_packs({resize.y}, column_axis, 2 * run);
  return planes_in_pack(resize) > 1 || in_runs ? "" : "needs planes or columns in aligned packs";
}

Executor prepare_doubling(const Resize& resize, Accelerator& device) {
  const Operand& source = resize.source();
  const Operand& result = resize.result();
  const int width = planes_in_pack(resize), run = columns_in_run(resize);
  const bool doubles_frames = is_doubled(resize, resize.frames);
  // A second row shares loads, but would leave a volume's kernel too few work-items in registers.
  const int64_t tile_rows = doubles_frames ? 1 : 2;
  // A strip loads two frames more than its own, which mostly come from the cache.
  const int64_t strip = doubles_frames && resize.linear ? 4 : 1;

  StreamingKernel kernel(device, "gpu/resize/doubling.cl", "resize_doubling", source.dtype,
                         is_wide(resize), group_size(device));
  kernel.program.define("T", source.dtype)
      .define("FORWARD", is_forward(resize))
      .define("LINEAR", resize.linear)
      .define("DOUBLES_FRAMES", doubles_frames)
      .define("WIDTH", width)
      .define("RUN", run)
      .define("TILE_ROWS", tile_rows);
  kernel.arguments.index(strip);
  const Loops tiles = plane_tiles(
      result, stepped({source, result}, pack_axis, width), ceil_div(resize.frames.input, strip),
      ceil_div(resize.rows.input, tile_rows), resize.columns.input / run, kernel.wide);
  return [=, frames = fields_of(resize, frame_axis), rows = fields_of(resize, row_axis),
          columns = fields_of(resize, column_axis),
          launch = kernel.compile(tiles.count())](Stream& stream, const Call& call) {
    launch(stream, {call[source], call[result], tiles, frames, rows, columns}, call.alpha,
           call.beta);
  };
}

// ---- Large batches

Resize first_images(Resize resize, int64_t count) {
  resize.x.shape[0] = resize.y.shape[0] = count;
  return resize;
}

// 64-bit indices cost these kernels up to half their speed, so a large batch is launched in parts.
Executor prepare_in_parts(const Resize& resize, Accelerator& device,
                          Executor (*prepare)(const Resize&, Accelerator&)) {
  if (!is_wide(resize) || is_wide(first_images(resize, 1))) return prepare(resize, device);
  const int64_t images = resize.x.shape[0];
  int64_t part = images;
  while (is_wide(first_images(resize, part))) part = ceil_div(part, 2);
  const Executor whole = prepare(first_images(resize, part), device);
  const Executor last = prepare(first_images(resize, (images - 1) % part + 1), device);
  return [=](Stream& stream, const Call& call) {
    for (int64_t first = 0; first < images; first += part) {
      std::array<Address, 2> addresses{};
      for (const Operand* operand : {&resize.x, &resize.y}) {
        addresses[operand->slot] =
            call[*operand] + first * operand->strides[0] * size_of(operand->dtype);
      }
      (first + part < images ? whole : last)(stream, {addresses, {}, call.alpha, call.beta});
    }
  };
}

}  // namespace

Candidates candidates(const Resize& problem, Accelerator& device) {
  const int64_t bytes = problem.x.bytes() + problem.y.bytes();
  return {{.name = "doubling",
           .seconds = streaming_seconds(device, bytes),
           .prepare = [=, &device] { return prepare_in_parts(problem, device, prepare_doubling); },
           .refusal = why_not_doubling(problem)},
          {.name = "gather",
           .seconds = streaming_seconds(device, 2 * bytes),
           .prepare = [=, &device] { return prepare_in_parts(problem, device, prepare_gather); }}};
}

}  // namespace lamina::gpu
