#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/numbers.hpp"
#include "gpu/lib/shifts.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/elementwise.hpp"

namespace lamina::gpu {
namespace {

DType arithmetic_of(const ops::Elementwise& problem) {
  for (const Operand& input : problem.inputs) {
    if (input && part_of(input.dtype) == DType::float64) return DType::float64;
  }
  return accumulator_of(part_of(problem.y.dtype));
}

int64_t bytes_moved(const ops::Elementwise& problem) {
  int64_t bytes = problem.y.bytes();
  for (const Operand& input : problem.inputs) bytes += input ? input.bytes() : 0;
  return bytes;
}

// Why the first input is not to be read in another order than y's; empty when it is.
std::string why_not_transposing(const ops::Elementwise& problem) {
  if (problem.function != LAMINA_COPY || is_integer(problem.y.dtype)) {
    return "is only for copies to a floating-point or complex type";
  }
  if (is_complex(problem.inputs[0].dtype) != is_complex(problem.y.dtype)) {
    return "does not make real numbers complex";
  }
  const int x_axis = finest_axis(problem.inputs[0]);
  if (x_axis < 0 || x_axis == problem.y.rank() - 1) return "both views have the same finest axis";
  return "";
}

// Eight bytes filled with copies of an integer.
uint64_t repeated_bits(double scalar, DType dtype) {
  if (!is_integer(dtype)) return 0;
  const auto bits = static_cast<uint64_t>(static_cast<int64_t>(scalar));
  if (dtype == DType::uint8) return bits * 0x0101010101010101;
  return dtype == DType::int32 ? (bits & 0xffffffff) * 0x100000001 : bits;
}

Executor prepare_map(const ops::Elementwise& problem, Accelerator& device) {
  const Operand& y = problem.y;
  const int axis = y.rank() - 1;
  const bool integer = is_integer(y.dtype);
  const auto is_spread = [&](const Operand& input) {
    return !input || (input.strides[axis] == 0 && y.count() > 1 && !integer);
  };

  Views views{y};
  Views packed{y};
  DType widest = y.dtype;
  for (const Operand& input : problem.inputs) {
    views.push_back(input ? Layout(input) : nowhere(y.shape));
    if (!is_spread(input)) packed.push_back(input);
    if (input && size_of(input.dtype) > size_of(widest)) widest = input.dtype;
  }
  const int width = pack_width(packed, axis, widest);
  const int packs = width > 1 ? 1 : static_cast<int>(std::min<int64_t>(4, 32 / size_of(widest)));
  StreamingKernel kernel(device, "gpu/elementwise/map.cl", "map", arithmetic_of(problem),
                         need_wide_indices(views));
  define_numbers(kernel.program, "Y", y.dtype)
      .define("FUNCTION_ID", problem.function)
      .define("INTEGER", integer)
      .define("WIDTH", width)
      .define("PACKS", packs);
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    const Operand& input = problem.inputs[i];
    const std::string name(1, "ABC"[i]);
    define_numbers(kernel.program, name, input ? input.dtype : y.dtype)
        .define(name + "_PRESENT", input ? 1 : 0)
        .define(name + "_WIDTH", input && is_spread(input) ? 1 : width);
  }
  const auto bits = static_cast<int64_t>(repeated_bits(problem.scalar, y.dtype));
  kernel.arguments.real(problem.scalar).real(problem.scalar_imag).integer(bits).integer(bits >> 32);

  const Loops loops(simplify_loops(stepped(views, axis, width)), kernel.wide);
  return [=, inputs = problem.inputs, launch = kernel.compile(ceil_div(loops.count(), packs))](
             Stream& stream, const Call& call) {
    launch(stream, {call[y], call[inputs[0]], call[inputs[1]], call[inputs[2]], loops}, call.alpha,
           call.beta);
  };
}

// A long line of odd length goes in two launches, so that all but its end can move in packs.
Executor prepare_map_and_tail(const ops::Elementwise& problem, Accelerator& device) {
  constexpr int64_t widest_pack = 8;
  constexpr int64_t worth_a_launch = int64_t{1} << 22;
  const int64_t length = problem.y.count();
  const int64_t body = length - length % widest_pack;
  // Wider types reach memory speed one element at a time.
  if (problem.y.rank() > 1 || length < worth_a_launch || body == length ||
      size_of(problem.y.dtype) > 2) {
    return prepare_map(problem, device);
  }
  const auto part = [&](int64_t first, int64_t count) {
    ops::Elementwise piece = problem;
    piece.y.shape = {count};
    std::vector<Shift> shifts{{piece.y, first * piece.y.strides[0]}};
    for (Operand& input : piece.inputs) {
      input.shape = {count};
      if (input) shifts.push_back({input, first * input.strides[0]});
    }
    return shifted(prepare_map(piece, device), shifts);
  };
  return [first = part(0, body), second = part(body, length - body)](Stream& stream,
                                                                     const Call& call) {
    first(stream, call);
    second(stream, call);
  };
}

int64_t tile_columns(int64_t columns) {
  if (columns <= 32) return std::max<int64_t>(4, power_of_two_above(columns));
  return round_up(columns, 64) - columns < 32 || columns > 256 ? 64 : 32;
}

constexpr int64_t per_item = 16;  // real numbers of a tile

// The largest power of two up to wanted whose tile, with its padding, fits in static local memory.
int tile_group_size(const Accelerator& device, int wanted, DType arithmetic) {
  const Capabilities& limits = device.capabilities();
  const int64_t room = std::min<int64_t>(limits.local_memory_bytes, 48 << 10);
  const int64_t most =
      std::min<int64_t>(limits.max_group_size, room / (per_item * size_of(arithmetic) * 3 / 2));
  while (wanted > most) wanted /= 2;
  return wanted;
}

// The rows of view: every axis but the columns, with first_axis innermost.
Views rows_of(const Layout& view, int column_axis, int first_axis) {
  Layout rows{view.dtype, {}, {}};
  const auto add = [&](int axis) {
    const int last = rows.rank() - 1;
    if (last >= 0 && rows.strides[last] == view.shape[axis] * view.strides[axis]) {
      rows.shape[last] *= view.shape[axis];
      rows.strides[last] = view.strides[axis];
    } else {
      rows.shape.push_back(view.shape[axis]);
      rows.strides.push_back(view.strides[axis]);
    }
  };
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (axis != column_axis && axis != first_axis) add(axis);
  }
  add(first_axis);
  return {rows};
}

Executor prepare_transpose(const ops::Elementwise& problem, Accelerator& device) {
  const Operand& x = problem.inputs[0];
  const Operand& y = problem.y;
  const int x_axis = finest_axis(x);
  const int y_axis = y.rank() - 1;
  const int x_width = pack_width({x}, x_axis, x.dtype);
  const int y_width = pack_width({y}, y_axis, y.dtype);

  // Flattening wastes nothing of the rows, so the columns are the axis that fills tiles better. One
  // of a few elements must be the columns, though: as rows it would scatter each access.
  const auto merit = [&](int axis) {
    const int64_t size = y.shape[axis];
    if (size <= 4) return 2.0;
    return static_cast<double>(size) / static_cast<double>(round_up(size, tile_columns(size)));
  };
  const bool reads_rows =
      std::pair(merit(x_axis), y.shape[y_axis]) > std::pair(merit(y_axis), y.shape[x_axis]);
  const int column_axis = reads_rows ? x_axis : y_axis;
  const int first_axis = reads_rows ? y_axis : x_axis;
  const int64_t columns = y.shape[column_axis];

  // Writes that miss the sector boundaries cost least in long runs: a narrow tile, of a large
  // group.
  const bool ragged_writes = reads_rows && y_width == 1;
  const int64_t tile_width = std::min<int64_t>(tile_columns(columns), ragged_writes ? 32 : 64);
  const bool long_runs = ragged_writes && y.shape[y_axis] > 128;
  const DType arithmetic = arithmetic_of(problem);
  const int group_size = tile_group_size(device, long_runs ? 512 : 256, arithmetic);
  const int64_t tile_height = per_item / parts_in(y.dtype) * group_size / tile_width;
  StreamingKernel kernel(device, "gpu/elementwise/transpose.cl", "transpose", arithmetic,
                         need_wide_indices({x, y}), group_size);
  define_numbers(kernel.program, "X", x.dtype);
  define_numbers(kernel.program, "Y", y.dtype)
      .define("READS_ROWS", reads_rows)
      .define("X_WIDTH", x_width)
      .define("Y_WIDTH", y_width)
      .define("ROWS", tile_height)
      .define("COLUMNS", tile_width);
  const int64_t column_tiles = ceil_div(columns, tile_width);
  kernel.arguments.index(columns)
      .index(x.strides[column_axis])
      .index(y.strides[column_axis])
      .divisor(column_tiles);

  const Loops x_rows(rows_of(x, column_axis, first_axis), kernel.wide);
  const Loops y_rows(rows_of(y, column_axis, first_axis), kernel.wide);
  const int64_t tiles = ceil_div(x_rows.count(), tile_height) * column_tiles;
  StreamingLaunch launch = kernel.compile(tiles * group_size);
  launch.grid.starts_early = device.capabilities().can_start_early();
  return [=](Stream& stream, const Call& call) {
    launch(stream, {call[x], call[y], x_rows, y_rows}, call.alpha, call.beta);
  };
}

}  // namespace

Candidates candidates(const ops::Elementwise& problem, Accelerator& device) {
  const int64_t bytes = bytes_moved(problem);
  const std::string refusal = why_not_transposing(problem);
  // Reading against the grain uses a fraction of each access.
  const int64_t waste = refusal.empty() ? 3 : 1;
  return {{.name = "map",
           .seconds = streaming_seconds(device, waste * bytes),
           .prepare = [=, &device] { return prepare_map_and_tail(problem, device); }},
          {.name = "transpose",
           .seconds = streaming_seconds(device, bytes + bytes / 16),
           .prepare = [=, &device] { return prepare_transpose(problem, device); },
           .refusal = refusal}};
}

}  // namespace lamina::gpu
