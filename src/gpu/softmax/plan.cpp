#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/softmax.hpp"

namespace lamina::gpu {
namespace {

// A work-item holds a multiple of this many of a row's elements, or a power of two below it.
constexpr int64_t held_step = 8;
// Fewer would not pay for the work-item's start.
constexpr int64_t fewest_held = 4;
// Its team has a member for each element of its edges.
constexpr int64_t shortest_ragged_row = 512;

struct Sharing {
  int64_t team_size;
  int64_t held;
};

// Neighbouring work-items must cover whole sectors: the members of one team when the row is the
// finest axis, else the same member of neighbouring teams. Then the more teams a group has, the
// fewer sectors it shares with other groups, so each member holds more.
Sharing share_row(int64_t length, int64_t rows, bool along_rows, int width, DType dtype,
                  int group_size) {
  const int64_t pack_bytes = width * size_of(dtype);
  const bool wide = dtype == DType::float64;
  // The largest groups leave a work-item 64 registers.
  const int64_t most_held = group_size > 512 ? (wide || width == 1 ? 8 : 16)
                            : wide           ? 16
                            : along_rows     ? 32
                                             : 48;
  int64_t team_size = power_of_two_above(ceil_div(length, most_held));
  if (along_rows) {
    const int64_t busy =
        power_of_two_above(ceil_div(length, std::max<int64_t>(width, fewest_held)));
    team_size = std::clamp<int64_t>(team_size, std::min(64 / pack_bytes, busy), group_size);
  } else {
    team_size =
        std::min(team_size, group_size / std::min(32 / pack_bytes, power_of_two_above(rows)));
  }
  // A row that goes through in chunks needs registers for the loop, and gains nothing from long
  // ones.
  const int64_t needed = ceil_div(length, team_size);
  const int64_t held = std::min(round_up(needed, held_step), power_of_two_above(needed));
  return {team_size, held <= most_held ? held : std::min<int64_t>(most_held, 24)};
}

// Rows that are read twice get larger groups. Then fewer of them are under way at once, so the
// cache still has each for its second reading; and a few rows keep more of the device busy.
int group_size_for(const Accelerator& device, int64_t length, bool along_rows) {
  const int usual = streaming_group_size(device);
  const bool roomy = device.capabilities().language == Language::cuda;
  return roomy && length > (along_rows ? 32 : 6) * usual ? 1024 : usual;
}

// Explained in the kernel.
struct Packs {
  int width = 1;
  int packed = 0;
  bool ragged = false;
};

// Any view that lies in packs moves in them.
Packs packs_in(const Views& views, int axis) {
  const Layout& first = views.front();
  Packs packs;
  for (size_t i = 0; i < views.size(); ++i) {
    const int width = pack_width({views[i]}, axis, first.dtype);
    packs.width = std::max(packs.width, width);
    if (width > 1) packs.packed |= 1 << i;
  }
  const bool lie_alike = std::ranges::all_of(views, [&](const Layout& view) {
    return view.strides == first.strides && view.alignment == max_alignment;
  });
  if (packs.width > 1 || !lie_alike || first.strides[axis] != 1 ||
      first.shape[axis] < shortest_ragged_row)
    return packs;
  return {static_cast<int>(max_alignment / size_of(first.dtype)), (1 << views.size()) - 1, true};
}

Executor prepare(const ops::Softmax& problem, Accelerator& device) {
  const bool forward = problem.pass == ops::Pass::forward;
  const Operand& result = problem.result();
  const Operand& input = forward ? problem.x : problem.y;
  const Operand& dy = problem.dy;
  const int axis = problem.axis;
  const Views views{result, input, dy ? dy : input};
  const int64_t length = result.shape[axis];
  // The work-items are arranged for the stores.
  const bool along_rows = finest_axis(result) == axis;
  StreamingKernel kernel(device, "gpu/softmax/softmax.cl", "softmax", result.dtype,
                         need_wide_indices(views), group_size_for(device, length, along_rows));
  const Loops rows(simplify_loops(without_axis(views, axis)), kernel.wide);
  const auto [width, packed, ragged] = packs_in(views, axis);
  const auto [team_size, wanted] =
      share_row(length, rows.count(), along_rows, packed % 2 == 1 ? width : 1, result.dtype,
                kernel.group_size);
  const int64_t held = round_up(wanted, width);
  const int64_t chunks = ceil_div(length, team_size * held);
  kernel.program.define("T", result.dtype)
      .define("FORWARD", forward)
      .define("LOG", problem.log)
      .define("WIDTH", width)
      .define("PACKED", packed)
      .define("PACKS", held / width)
      .define("RAGGED", ragged)
      .define("WHOLE_CHUNKS", !ragged && length == chunks * team_size * held)
      .define("LONG_ROWS", chunks > 1);

  IndexFields row(kernel.wide);
  row.add({length, chunks, log2_of(team_size), along_rows, team_size * width});
  for (const Layout& view : views) row.add({view.strides[axis]});
  StreamingLaunch launch = kernel.compile(rows.count() * team_size);
  start_early_and_apart(launch.grid, device);
  return [=](Stream& stream, const Call& call) {
    launch(stream, {call[result], call[input], call[dy], rows, row}, call.alpha, call.beta);
  };
}

}  // namespace

Candidates candidates(const ops::Softmax& problem, Accelerator& device) {
  return {{.name = "team_per_row",
           .seconds = streaming_seconds(device, problem.x.bytes() * (problem.dy ? 3 : 2)),
           .prepare = [=, &device] { return prepare(problem, device); }}};
}

}  // namespace lamina::gpu
