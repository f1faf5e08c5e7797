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

Executor prepare(const Resize& resize, Accelerator& device) {
  const Operand& source = resize.source();
  const Operand& result = resize.result();
  const Views tensors{source, result};
  const int width = pack_width(tensors, pack_axis, source.dtype);
  const int axis = width > 1 ? 0 : plane_axis(resize);
  const int64_t wanted_planes = width > 1 ? 1 : planes_for_scalars(resize);
  const int64_t tile_planes = std::min(source.shape[axis], wanted_planes);
  const int64_t forward_rows = width > 1 && result.shape[row_axis] > 1 ? 2 : 1;
  const int64_t strip =
      strip_length(resize, device, width * tile_planes * (is_forward(resize) ? forward_rows : 1));
  const int64_t tile_frames = is_forward(resize) ? strip : 1;
  const int64_t tile_rows = is_forward(resize) ? forward_rows : strip;

  StreamingKernel kernel(device,
                         is_forward(resize) ? "gpu/resize/forward.cl" : "gpu/resize/backward.cl",
                         "resize", source.dtype, need_wide_indices(tensors));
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
    kernel.program.define("COLUMN_TAPS", usual_taps(resize, resize.columns));
  }
  for (const ResizeAxis& grid : {resize.frames, resize.rows, resize.columns}) {
    kernel.arguments.real(grid.shift).real(grid.step).real(grid.offset).real(grid.limit);
  }
  kernel.arguments.index(strip);

  const Views views = stepped({source, result, coordinate(result.shape, axis)}, pack_axis, width);
  const Loops tiles = plane_tiles(
      result, stepped(views, axis, tile_planes), ceil_div(result.shape[frame_axis], tile_frames),
      ceil_div(result.shape[row_axis], tile_rows), result.shape[column_axis], kernel.wide);
  const auto fields_of = [&](int index) {
    return IndexFields(kernel.wide)
        .add({resize.x.shape[index], resize.y.shape[index], source.strides[index],
              result.strides[index]});
  };
  return [=, planes = fields_of(axis), frames = fields_of(frame_axis), rows = fields_of(row_axis),
          columns = fields_of(column_axis),
          launch = kernel.compile(tiles.count())](Stream& stream, const Call& call) {
    launch(stream, {call[source], call[result], tiles, planes, frames, rows, columns}, call.alpha,
           call.beta);
  };
}

Resize first_images(Resize resize, int64_t count) {
  resize.x.shape[0] = resize.y.shape[0] = count;
  return resize;
}

bool is_wide(const Resize& resize) { return need_wide_indices({resize.x, resize.y}); }

// 64-bit indices cost these kernels up to half their speed, so a large batch is launched in parts.
Executor prepare_in_parts(const Resize& resize, Accelerator& device) {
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
  return {{.name = "gather",
           .seconds = streaming_seconds(device, problem.x.bytes() + problem.y.bytes()),
           .prepare = [=, &device] { return prepare_in_parts(problem, device); }}};
}

}  // namespace lamina::gpu
