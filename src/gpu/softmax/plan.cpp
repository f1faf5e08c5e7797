#include <bit>

#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu {
namespace {

// A work-item holds a multiple of the first, and at most the second, of a row's elements.
constexpr int64_t held_step = 8;
constexpr int64_t max_held = 24;

Executor prepare(const ops::Softmax& problem, Accelerator& device) {
  const bool forward = problem.pass == ops::Pass::forward;
  const Operand& result = problem.result();
  const Operand& input = forward ? problem.x : problem.y;
  const Operand& dy = problem.dy;
  const int axis = problem.axis;
  const Views views{result, input, dy ? dy : input};
  const bool wide = need_wide_indices(views);
  const Loops rows(simplify_loops(without_axis(views, axis)), wide);
  const int64_t length = result.shape[axis];
  const int width = pack_width(views, axis, result.dtype);

  // Neighbouring work-items must cover a 32-byte sector: members of one team when the row is the
  // finest axis, else the same member of neighbouring teams.
  const int group_size = streaming_group_size(device);
  const bool along_rows = finest_axis(result) == axis;
  const int64_t lanes = 32 / (width * size_of(result.dtype));
  const int64_t least_team = along_rows ? std::min(lanes, power_of_two_above(length / width)) : 1;
  const int64_t most_team =
      along_rows ? group_size : group_size / std::min(lanes, power_of_two_above(rows.count()));
  const int64_t team_size =
      std::clamp(power_of_two_above(ceil_div(length, max_held)), least_team, most_team);
  const int64_t held = std::min(max_held, round_up(ceil_div(length, team_size), held_step));
  const int64_t chunks = ceil_div(length, team_size * held);

  const auto kernel = Program(device, "gpu/softmax/softmax.cl", "softmax", group_size)
                          .compute_as(result.dtype)
                          .wide_indices(wide)
                          .define("T", result.dtype)
                          .define("FORWARD", forward)
                          .define("LOG", problem.log)
                          .define("WIDTH", width)
                          .define("PACKS", held / width)
                          .define("WHOLE_CHUNKS", length == chunks * team_size * held)
                          .define("LONG_ROWS", chunks > 1)
                          .compile();

  const Grid grid{ceil_div(rows.count() * team_size, group_size), group_size};
  IndexFields row(wide);
  row.add({length, chunks, std::countr_zero(static_cast<uint64_t>(team_size)), along_rows,
           team_size * width});
  for (const Layout& view : views) row.add({view.strides[axis]});
  const Arguments arguments(result.dtype, wide);
  return [=](Stream& stream, const Call& call) {
    arguments.launch(*kernel, stream, grid, {call[result], call[input], call[dy], rows, row},
                     call.alpha, call.beta);
  };
}

}  // namespace

Candidates candidates(const ops::Softmax& problem, Accelerator& device) {
  return {{.name = "team_per_row",
           .seconds = streaming_seconds(device, problem.x.bytes() * (problem.dy ? 3 : 2)),
           .prepare = [=, &device] { return prepare(problem, device); }}};
}

}  // namespace lamina::gpu
