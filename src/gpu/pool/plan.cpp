#include "core/error.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/plane_tiles.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/planes.hpp"
#include "ops/pool.hpp"

namespace lamina::gpu {
namespace {

using ops::column_axis;
using ops::frame_axis;
using ops::Pool;
using ops::PoolAxis;
using ops::PoolTask;
using ops::row_axis;

constexpr int pack_axis = 1;
// The tiled kernels hold all that they load in registers.
constexpr int64_t max_tiled_taps = 7;
constexpr int64_t max_tiled_words = 128;
constexpr int64_t max_tiled_stride = 4;
// Enough columns to share the search for their windows.
constexpr int64_t ragged_run = 4;
// Small groups leave fewer of a multiprocessor's registers unused.
constexpr int group_size = 128;

// In the order of window.cl's views.
std::array<Operand, 4> operands_of(const Pool& pool) {
  return {pool.x, pool.y, pool.window_keys(), pool.x_values};
}

Views present(std::span<const Operand> operands) {
  Views views;
  for (const Operand& operand : operands) {
    if (operand) views.push_back(operand);
  }
  return views;
}

Views tensors_of(const Pool& pool) { return present(operands_of(pool)); }

int widest_pack(const Pool& pool) { return pack_width(tensors_of(pool), pack_axis, pool.x.dtype); }

bool is_adaptive(const Pool& pool) { return std::ranges::any_of(pool.axes(), &PoolAxis::adaptive); }

// Whether a pixel of the padding, or of a tile's overhang, could be past 32 bits of offset or
// index, or the product that places an adaptive window could be.
bool has_far_pixels(const Pool& pool) {
  double farthest = 0, index = 1, offset = 0;
  int axis = frame_axis;
  for (const PoolAxis& windows : pool.axes()) {
    const auto extent =
        static_cast<double>(windows.input + std::abs(windows.pad) + windows.span() +
                            (windows.is_trivial() ? -1 : (windows.output + 16) * windows.stride));
    const bool is_placed = is_adaptive(pool) && windows.input != windows.output;
    farthest = std::max(
        {farthest, extent, is_placed ? static_cast<double>(windows.input * windows.output) : 0});
    if (windows.index_step != 0) index *= extent;
    offset += static_cast<double>(std::abs(pool.x.strides[axis++]) * max_tiled_stride);
  }
  return std::max({farthest, index, offset}) > 0x1p30;
}

// With all that window.cl and search.cl need.
StreamingKernel start_kernel(const Pool& pool, Accelerator& device, const char* path,
                             const char* entry) {
  const bool wide = need_wide_indices(tensors_of(pool)) || has_far_pixels(pool);
  const Operand& keys = pool.window_keys();
  StreamingKernel kernel(device, path, entry, pool.x.dtype, wide,
                         std::min(streaming_group_size(device), group_size));
  kernel.program.define("T", pool.x.dtype)
      .define("KEY", keys ? keys.dtype : DType::uint8)
      .define("TASK", static_cast<int>(pool.task))
      .define("NAN_WINS", pool.nan_wins)
      .define("DIVIDE_EMPTY", pool.divide_empty && !pool.is_gradient())
      .define("HAS_KEYS", static_cast<bool>(keys))
      .define("FLOAT_INDICES", pool.first_index())
      .define("WIDTH", widest_pack(pool))
      .define("VOLUME", !pool.frames.is_trivial())
      .define("ADAPTIVE", is_adaptive(pool))
      .define("DILATED",
              pool.frames.dilation > 1 || pool.rows.dilation > 1 || pool.columns.dilation > 1);
  if (!pool.is_gradient()) kernel.arguments.real(pool.lowest);
  return kernel;
}

// A team of work-items for each pack of planes in each of deep x down x across tiles.
Executor over_tiles(const Pool& pool, const StreamingKernel& kernel, int64_t deep, int64_t down,
                    int64_t across, int64_t team = 1) {
  Views tensors;
  for (const Operand& operand : operands_of(pool)) {
    tensors.push_back(operand ? Layout{operand} : nowhere(pool.x.shape));
  }
  const Loops tiles = plane_tiles(pool.result(), stepped(tensors, pack_axis, widest_pack(pool)),
                                  deep, down, across, kernel.wide);
  const auto fields_of = [&](const PoolAxis& windows, int axis) {
    IndexFields fields(kernel.wide);
    fields.divisor(windows.input).divisor(windows.output).divisor(windows.stride);
    fields.add({windows.taps, windows.dilation, windows.pad, windows.index_step,
                windows.fixed_extent, windows.counted_begin, windows.counted_end});
    for (const Layout& tensor : tensors) fields.add({tensor.strides[axis]});
    return fields;
  };
  const IndexFields frames = fields_of(pool.frames, frame_axis);
  const IndexFields rows = fields_of(pool.rows, row_axis);
  const IndexFields columns = fields_of(pool.columns, column_axis);
  return [=, launch = kernel.compile(tiles.count() * team)](Stream& stream, const Call& call) {
    const Address x = call[pool.x];
    const Address y = call[pool.y];
    const Address keys = call[pool.window_keys()];
    if (pool.is_gradient()) {
      launch(stream, {x, y, keys, call[pool.x_values], tiles, frames, rows, columns}, call.alpha,
             call.beta);
    } else {
      launch(stream, {x, y, keys, tiles, frames, rows, columns}, call.alpha, call.beta);
    }
  };
}

// Whether these, or those of them that there are, lie in aligned runs of this many columns.
bool lie_in_runs(const Operand& first, const Operand& second, int64_t run) {
  return lie_in_packs(present(std::array{first, second}), column_axis, static_cast<int>(run));
}

Executor prepare_direct(const Pool& pool, Accelerator& device) {
  const Dims& shape = pool.result().shape;
  int64_t run = pool.is_gradient() && widest_pack(pool) == 1 ? 16 / size_of(pool.x.dtype) : 1;
  while (run > 1 && !lie_in_runs(pool.x, pool.x_values, run)) run /= 2;
  const bool ragged = pool.task == PoolTask::to_all && run * widest_pack(pool) == 1;
  if (ragged) run = ragged_run;
  StreamingKernel kernel = start_kernel(pool, device, "gpu/pool/direct.cl", "pool_direct");
  kernel.program.define("RUN", run).define("RAGGED", ragged);
  return over_tiles(pool, kernel, shape[frame_axis], shape[row_axis],
                    ceil_div(shape[column_axis], run));
}

// The pixels of the image that a window can meet along an axis.
int64_t reach_of(const PoolAxis& axis) { return std::min(axis.taps, axis.input); }

// Each member should have a few loads to make. 1 says that teams do not suit.
int64_t team_size(const Pool& pool, const Accelerator& device) {
  constexpr int64_t fewest_loads = 4, warp = 32;
  const bool pools = pool.task == PoolTask::maximum || pool.task == PoolTask::average;
  if (!pools || widest_pack(pool) > 1) return 1;
  const int64_t pixels = reach_of(pool.frames) * reach_of(pool.rows) * reach_of(pool.columns);
  // Single work-items would read whole sectors too, if their windows started close together.
  const bool lie_apart = pool.x.strides[column_axis] == 1 && pool.columns.stride >= warp / 2;
  const int64_t wanted = std::max(saturating_items(device) / pool.y.count(), lie_apart ? warp : 1);
  const int64_t most = std::min<int64_t>(streaming_group_size(device), group_size);
  return team_within(std::min({wanted, pixels / fewest_loads, most}));
}

Executor prepare_teams(const Pool& pool, Accelerator& device) {
  const Dims& shape = pool.y.shape;
  const int64_t team = team_size(pool, device);
  StreamingKernel kernel = start_kernel(pool, device, "gpu/pool/teams.cl", "pool_teams");
  kernel.program.define("TEAM_LOG2", log2_of(team))
      .define("COLUMN_LOG2", log2_of(std::min(team, power_of_two_above(reach_of(pool.columns)))));
  return over_tiles(pool, kernel, shape[frame_axis], shape[row_axis], shape[column_axis], team);
}

// The most columns of x, in whole strides, that one access can take and that suit; or 1.
template <class Suits>
int64_t longest_run(const Pool& pool, const Suits& suits) {
  const PoolAxis& columns = pool.columns;
  if (widest_pack(pool) > 1 || columns.pad < 0 || columns.pad >= columns.taps) return 1;
  int64_t run = max_alignment / size_of(pool.x.dtype);
  while (run > 1 &&
         !(run % columns.stride == 0 && lie_in_runs(pool.x, pool.x_values, run) && suits(run)))
    run /= 2;
  return run;
}

// Whether the windows that start in a run of x are such a run too.
bool has_windows_in_runs(const Pool& pool, int64_t run) {
  return run == pool.columns.stride ||
         lie_in_runs(pool.y, pool.window_keys(), run / pool.columns.stride);
}

// The part of the result that a work-item of a tiled kernel takes.
struct Tile {
  int64_t frames;
  int64_t rows;
  int64_t columns;
  int64_t run;    // columns of x in one access
  int64_t words;  // of all that it loads for one frame of windows
};

int64_t words_in_pack(const Pool& pool, const Operand& operand) {
  return operand ? ceil_div(widest_pack(pool) * size_of(operand.dtype), 4) : 0;
}

// The tallest tile, of the wanted rows or fewer, whose loads fit the registers, or else the lowest.
template <class MakeTile>
Tile tallest_tile(int64_t wanted_rows, const MakeTile& tile_of) {
  while (wanted_rows > 1 && tile_of(wanted_rows).words > max_tiled_words) wanted_rows /= 2;
  return tile_of(wanted_rows);
}

// The words that a forward tile loads from one row of x: its runs, and single pixels beside them.
int64_t words_in_row(const Pool& pool, int64_t run) {
  const PoolAxis& columns = pool.columns;
  if (run == 1) return columns.taps * words_in_pack(pool, pool.x);
  const int64_t span = std::max(run - columns.stride + columns.taps, columns.pad + run);
  const int64_t runs = columns.has_whole_windows() ? span / run : 1;
  return runs * ceil_div(run * size_of(pool.x.dtype), 4) +
         (span - runs * run) * words_in_pack(pool, pool.x);
}

Tile forward_tile(const Pool& pool) {
  const PoolAxis& frames = pool.frames;
  const PoolAxis& rows = pool.rows;
  const PoolAxis& columns = pool.columns;
  const int64_t run = longest_run(pool, [&](int64_t length) {
    return columns.output * columns.stride <= columns.input && has_windows_in_runs(pool, length) &&
           frames.taps * rows.taps * words_in_row(pool, length) <= max_tiled_words;
  });
  const int64_t width = run > 1 ? run / columns.stride : 1;
  const bool packed = widest_pack(pool) > 1;
  // Enough words in flight to cover the latency of memory, and enough rows to share most of them.
  const int64_t words = packed || width > 1       ? 32
                        : is_16_bit(pool.x.dtype) ? 24
                                                  : 12 * words_in_pack(pool, pool.x);
  const int64_t wanted_rows =
      std::max(words / (frames.taps * rows.stride * words_in_row(pool, run)),
               rows.taps / rows.stride - (packed ? 1 : 0));
  // Two windows pool the frames that they share only once. Packs leave no registers for that.
  const int64_t depth = !packed && frames.taps > frames.stride && frames.output > 1 ? 2 : 1;
  return tallest_tile(
      std::clamp<int64_t>(std::min(wanted_rows, rows.output), 1, 4), [&](int64_t height) {
        const int64_t lines = frames.taps * ((height - 1) * rows.stride + rows.taps);
        return Tile{depth, height, width, run, lines * words_in_row(pool, run)};
      });
}

Tile backward_tile(const Pool& pool, int64_t run) {
  const PoolAxis& rows = pool.rows;
  const PoolAxis& columns = pool.columns;
  const bool packed = widest_pack(pool) > 1;
  const int64_t width = packed ? columns.stride : run;
  const int64_t phase = run > 1 ? columns.pad % columns.stride : 0;
  const int64_t wanted_rows =
      (packed ? (columns.taps > 1 ? 4 : 8) : 16) / (width * pool.frames.stride);
  return tallest_tile(
      std::clamp<int64_t>(std::min(wanted_rows, rows.input), 1, 8), [&](int64_t wanted) {
        const int64_t height = round_up(wanted, rows.stride);
        const int64_t windows =
            ceil_div(pool.frames.taps, pool.frames.stride) *
            ceil_div(rows.taps + height - rows.stride, rows.stride) *
            ((columns.taps - 1) / columns.stride + ceil_div(phase + width, columns.stride));
        return Tile{
            pool.frames.stride, height, width, run,
            windows * (words_in_pack(pool, pool.y) + words_in_pack(pool, pool.window_keys())) +
                pool.frames.stride * height * width * words_in_pack(pool, pool.x_values)};
      });
}

Tile backward_tile(const Pool& pool) {
  const auto fits = [&](int64_t run) { return backward_tile(pool, run).words <= max_tiled_words; };
  return backward_tile(pool, longest_run(pool, fits));
}

StreamingKernel start_tiled_kernel(const Pool& pool, Accelerator& device, const char* path,
                                   const Tile& tile) {
  StreamingKernel kernel = start_kernel(pool, device, path, "pool_tiled");
  kernel.program.define("FRAME_TAPS", pool.frames.taps)
      .define("ROW_TAPS", pool.rows.taps)
      .define("COLUMN_TAPS", pool.columns.taps)
      .define("FRAME_STRIDE", pool.frames.stride)
      .define("ROW_STRIDE", pool.rows.stride)
      .define("COLUMN_STRIDE", pool.columns.stride)
      .define("COLUMN_PAD", tile.run > 1 ? pool.columns.pad : 0)
      .define("RUN", tile.run)
      .define("TILE_FRAMES", tile.frames)
      .define("TILE_ROWS", tile.rows)
      .define("TILE_COLUMNS", tile.columns);
  return kernel;
}

Executor prepare_tiled_forward(const Pool& pool, Accelerator& device) {
  const Tile tile = forward_tile(pool);
  StreamingKernel kernel = start_tiled_kernel(pool, device, "gpu/pool/tiled_forward.cl", tile);
  kernel.program.define("WHOLE_FRAMES", pool.frames.has_whole_windows())
      .define("WHOLE_ROWS", pool.rows.has_whole_windows())
      .define("WHOLE_COLUMNS", pool.columns.has_whole_windows())
      .define("MAY_PAIR", is_16_bit(pool.x.dtype) && pool.nan_wins && pool.indexes_taps());
  return over_tiles(pool, kernel, ceil_div(pool.frames.output, tile.frames),
                    ceil_div(pool.rows.output, tile.rows), pool.columns.output / tile.columns);
}

Executor prepare_tiled_backward(const Pool& pool, Accelerator& device) {
  const PoolAxis& frames = pool.frames;
  const PoolAxis& rows = pool.rows;
  const PoolAxis& columns = pool.columns;
  const Tile tile = backward_tile(pool);
  StreamingKernel kernel = start_tiled_kernel(pool, device, "gpu/pool/tiled_backward.cl", tile);
  const bool loads_runs = tile.run > 1 && columns.output * columns.stride >= columns.input &&
                          has_windows_in_runs(pool, tile.run);
  kernel.program.define("WINDOW_RUN", loads_runs ? tile.run / columns.stride : 1);

  // The image starts this far into a stride. Tiles of one store can start there too.
  const int64_t frame_phase = floor_mod(frames.pad, frames.stride);
  const int64_t row_phase = floor_mod(rows.pad, rows.stride);
  const int64_t column_phase = floor_mod(columns.pad, columns.stride);
  const int64_t origin_phase = tile.columns > tile.run ? 0 : column_phase;
  kernel.arguments.index(floor_div(frames.pad, frames.stride))
      .index(floor_div(rows.pad, rows.stride))
      .index(floor_div(columns.pad, columns.stride))
      .index(origin_phase);
  return over_tiles(pool, kernel, ceil_div(frame_phase + frames.input, frames.stride),
                    ceil_div(row_phase + rows.input, tile.rows),
                    ceil_div(column_phase - origin_phase + columns.input, tile.columns));
}

std::string why_not_tiled(const Pool& pool) {
  if (pool.task == PoolTask::find_winners) return "does not search by value";
  for (const PoolAxis& axis : pool.axes()) {
    if (axis.adaptive) return "takes no windows of different sizes";
    if (axis.dilation > 1 && axis.taps > 1) return "takes no dilation";
    const int64_t last_start = (axis.output - 1) * axis.stride - axis.pad;
    if (!pool.is_gradient() && (axis.pad >= axis.taps || last_start >= axis.input)) {
      return "takes no window that lies wholly in the padding";
    }
    if (axis.taps > max_tiled_taps)
      return concat("takes at most ", max_tiled_taps, " taps along an axis");
    if (axis.stride > max_tiled_stride)
      return concat("takes strides of at most ", max_tiled_stride);
  }
  const Tile tile = pool.is_gradient() ? backward_tile(pool) : forward_tile(pool);
  return tile.words > max_tiled_words ? "has too few registers for this window" : "";
}

// A tile runs down the rows, so where each plane is one row, the planes take their place.
Pool with_rows(Pool pool) {
  const Dims& strides = pool.result().strides;
  if (!pool.frames.is_trivial() || !pool.rows.is_trivial() ||
      std::abs(strides[pack_axis]) <= std::abs(strides[column_axis]))
    return pool;
  ops::permute({&pool.x, &pool.y, &pool.indices, &pool.x_values, &pool.y_values},
               {0, row_axis, frame_axis, pack_axis, column_axis});
  pool.rows = PoolAxis::unpooled(pool.x.shape[row_axis]);
  return pool;
}

}  // namespace

Candidates candidates(const Pool& given, Accelerator& device) {
  const Pool problem = with_rows(given);
  int64_t bytes = 0;
  for (const Layout& tensor : tensors_of(problem)) bytes += tensor.bytes();
  const auto prepare_tiled = problem.is_gradient() ? prepare_tiled_backward : prepare_tiled_forward;
  return {{.name = "tiled",
           .seconds = streaming_seconds(device, bytes),
           .prepare = [=, &device] { return prepare_tiled(problem, device); },
           .refusal = why_not_tiled(problem)},
          {.name = "teams",
           .seconds = streaming_seconds(device, 2 * bytes),
           .prepare = [=, &device] { return prepare_teams(problem, device); },
           .refusal = team_size(problem, device) > 1 ? "" : "takes only wide or few windows"},
          {.name = "direct",
           .seconds = streaming_seconds(device, 4 * bytes),
           .prepare = [=, &device] { return prepare_direct(problem, device); }}};
}

}  // namespace lamina::gpu
