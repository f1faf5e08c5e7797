#include "gpu/conv/narrow/sweep.hpp"

#include "core/error.hpp"
#include "core/steps.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::narrow {
namespace {

constexpr int64_t widest_group = 32;
constexpr int64_t longest_window = 1 << 16;

int64_t extent_of(const ops::Window& window) {
  return std::max(window.span(), std::abs(window.pad));
}

// How far outside a tensor a kernel may calculate: past a window, its padding and a tile.
int64_t overhang(const ops::Window& window) {
  return std::max<int64_t>(2048, 8 * extent_of(window));
}

bool windows_within(const ops::Conv& conv, int64_t stride, int64_t extent) {
  return std::ranges::all_of(conv.windows(), [=](const ops::Window& window) {
    return window.stride <= stride && extent_of(window) <= extent;
  });
}

Axis axis_of(const ops::Window& window, ops::ConvPass pass) {
  if (pass == ops::ConvPass::backward_data) {
    return {window.output, window.input, window.taps,     1,
            window.stride, window.pad,   -window.dilation};
  }
  return {window.input, window.output, window.taps, window.stride, 1, -window.pad, window.dilation};
}

bool needs_wide_indices(const ops::Conv& conv, const Layout& images) {
  // Frames outside are never located.
  const Dims extra =
      ops::dims_like(images, {4, 256, 0, overhang(conv.rows), overhang(conv.columns)});
  double reach = 0;
  for (int axis = 0; axis < images.rank(); ++axis) {
    reach += static_cast<double>(images.shape[axis] + extra[axis]) *
             static_cast<double>(std::abs(images.strides[axis]));
  }
  return reach > INT32_MAX || images.count() > ops::max_extent;
}

bool needs_wide_indices(const Sweep& sweep) {
  return needs_wide_indices(sweep.conv, sweep.conv.x) ||
         needs_wide_indices(sweep.conv, sweep.conv.y);
}

Executor launcher(const Sweep& sweep, const Launch& launch, const TileSize& tile) {
  Arguments arguments(sweep.conv.dtype(), needs_wide_indices(sweep));
  arguments.integer(sweep.conv.batch());
  for (const Operand* images : {&sweep.source(), &sweep.target()}) {
    const ops::Axes size = ops::sizes_of(*images);
    add_strides(arguments.integer(size.d).integer(size.h).integer(size.w), *images);
  }
  arguments.divisor(ceil_div(sweep.columns.target, tile.columns));
  arguments.divisor(ceil_div(sweep.rows.target, tile.rows)).divisor(sweep.frames.target);
  arguments.index(launch.tiles).integer(launch.splits);
  const EpilogueKernel kernel(launch.program, sweep.conv.epilogue(), sweep.conv.dtype());
  return [sweep, arguments, grid = launch.grid, kernel](Stream& stream, const Call& call) {
    const Address source = call[sweep.source()];
    const Address target = call[sweep.target()];
    const Address filter = call[sweep.conv.w];
    if (sweep.gradient()) {
      arguments.launch(kernel.in(call), stream, grid, {source, target, call.workspace, filter},
                       call.alpha, call.beta);
    } else {
      arguments.launch(kernel.in(call), stream, grid, {source, filter, target}, call.alpha,
                       call.beta);
    }
  };
}

Executor sum_parts(const Sweep& sweep, int64_t parts) {
  constexpr TileSize pixel{1, 1, 1, 1};
  const int group_size = sweep.device->capabilities().max_group_size >= 256 ? 256 : 32;
  const int64_t results = sweep.conv.w.count();
  const int slices = results < 8192 ? 32 : results < 32768 ? 8 : 4;
  Program program =
      sweep.program("gpu/conv/narrow/sum_parts.cl", "narrow_sum_parts", group_size, pixel);
  program.define("SLICES", slices).define("WIDTH", 1);
  return launcher(sweep, {program, {ceil_div(results, group_size / slices), group_size}, 0, parts},
                  pixel);
}

}  // namespace

std::string to_string(const TileSize& tile) {
  return concat(tile.images, "x", tile.channels, "x", tile.rows, "x", tile.columns);
}

Sweep::Sweep(const ops::Conv& conv, Accelerator& device)
    : conv(conv),
      device(&device),
      frames(axis_of(conv.frames, conv.pass)),
      rows(axis_of(conv.rows, conv.pass)),
      columns(axis_of(conv.columns, conv.pass)) {}

std::string Sweep::refusal() const {
  if (conv.local()) return "needs one filter for all positions";
  if (!few_targets() &&
      (conv.groups == 1 || std::max(source_group(), target_group()) > widest_group)) {
    return concat("needs several groups of at most ", widest_group,
                  " channels, or a result with at most 4");
  }
  if (!windows_within(conv, 32, longest_window))
    return concat("needs strides up to 32, and a filter and padding up to ", longest_window);
  if (conv.result().dtype != conv.dtype()) return "needs a result of the inputs' type";
  if (conv.epilogue().varies_by_position()) return "needs a bias that depends on the channel alone";
  const Reach filter = conv.w.reach();
  if (std::max({filter.highest - filter.lowest, conv.w.count(), conv.batch() * channels()}) >
          1 << 28 ||
      frames.target > (1 << 28) / (conv.batch() * channels())) {
    return "has too many channels or frames";
  }
  return "";
}

bool Sweep::is_compact() const { return windows_within(conv, 4, 256); }

int64_t Sweep::tiles(const TileSize& tile) const {
  return ceil_div(conv.batch(), tile.images) * frames.target * ceil_div(rows.target, tile.rows) *
         ceil_div(columns.target, tile.columns);
}

Program Sweep::program(const char* path, const char* entry, int64_t group_size,
                       const TileSize& tile, int64_t lead) const {
  Program program(*device, path, entry, static_cast<int>(group_size));
  program.compute_as(conv.dtype()).wide_indices(needs_wide_indices(*this));
  program.define("ELEMENT", conv.dtype())
      .define("GRADIENT", gradient())
      .define("VOLUMES", conv.on_volumes());
  program.define("GROUPS", conv.groups)
      .define("SOURCE_GROUP", source_group())
      .define("TARGET_GROUP", target_group());
  program.define("TILE_IMAGES", tile.images).define("TILE_CHANNELS", tile.channels);
  program.define("TILE_ROWS", tile.rows).define("TILE_COLUMNS", tile.columns);

  const auto define_axis = [&](const std::string& name, const Axis& axis, int64_t count,
                               int64_t before) {
    program.define(name + "_TAPS", axis.taps)
        .define(name + "_DOWN", axis.down)
        .define(name + "_UP", axis.up);
    program.define(name + "_FIRST", axis.first).define(name + "_STEP", axis.step);
    program.define(name + "_LOWEST", axis.lowest() - before)
        .define(name + "_SPAN", axis.span(count) + before);
  };
  define_axis("FRAME", frames, 1, 0);
  define_axis("ROW", rows, tile.rows, 0);
  define_axis("COLUMN", columns, tile.columns, lead);

  const ops::ConvFilterStrides strides = conv.filter_strides();
  const bool transposed = conv.pass == ops::ConvPass::backward_data;
  program.define("FILTER_GROUP", conv.group_outputs() * strides.k);
  program.define("FILTER_TARGET", transposed ? strides.c : strides.k);
  program.define("FILTER_SOURCE", transposed ? strides.k : strides.c);
  program.define("FILTER_FRAME", strides.t);
  program.define("FILTER_ROW", strides.r).define("FILTER_COLUMN", strides.s);
  return program;
}

Executor Sweep::executor(const Launch& launch, const TileSize& tile) const {
  const Executor sweep = launcher(*this, launch, tile);
  return gradient() ? in_turn(sweep, sum_parts(*this, launch.parts)) : sweep;
}

Candidate Sweep::candidate(std::string name, double seconds, int64_t parts,
                           std::function<Executor()> prepare) const {
  Candidate result{
      .name = std::move(name), .seconds = launch_seconds + seconds, .prepare = std::move(prepare)};
  if (gradient()) {
    result.workspace_bytes = parts * conv.w.count() * size_of(accumulator_of(conv.dtype()));
    result.seconds +=
        launch_seconds + 1.6 * memory_seconds(device->capabilities(), result.workspace_bytes);
  }
  return result;
}

}  // namespace lamina::gpu::narrow
