// Chooses the tiling of sweep.cl, which explains the words.
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/loop_nest.hpp"
#include "gpu/response_norm/tensors.hpp"

namespace lamina::gpu::response_norm {
namespace {

using ops::ResponseNorm;

constexpr int64_t warp_size = 32;
constexpr int64_t unit_registers = 65536;
// A work-item's registers: for what it carries from row to row, and for all else.
constexpr int64_t most_carried = 120;  // by a single cell
constexpr int64_t usual_carried = 96;  // by several
constexpr int64_t working_values_per_cell = 2;
constexpr int64_t working_registers = 40;
constexpr int64_t scattered_gradient_registers = 8;  // more for a cell, in contrast's gradient
constexpr int64_t usual_warps = 16;                  // of a unit, which leave 128 registers

constexpr int64_t largest_group = 512;
constexpr double instructions_per_second = 128 * 1.75e9;  // of one unit
constexpr int64_t prefetched_rows = 2;
constexpr int64_t longest_pitch = 1 << 18;
constexpr int64_t most_turns = 7;
constexpr int64_t longest_side = 25;  // of a window, whose rows are summed in unrolled code

// What one work-item takes.
struct Cells {
  int64_t run = 1;
  int64_t lanes = 1;
  int64_t width = 1;
  bool abreast = false;
  int64_t registers = 0;
};

// What one group takes.
struct Strip {
  int64_t planes;  // in units of a work-item's lanes
  int64_t runs;
  int64_t halo;
  int64_t width;
  int64_t group_size;
  int64_t slots;
  int64_t height = 0;  // of a band
};

// The views of the images and channels alone, with the finer axis last.
Views planes_of(const Tensors& t) {
  return simplify_loops(without_axis(without_axis(t.views(), h_axis), w_axis));
}

// For one cell: the histories, the pending gradients, and the inputs on their way.
int64_t carried_registers(const ResponseNorm& p) {
  const int64_t histories = std::min(p.window_sums(), 3);
  const int64_t pending = p.dx ? p.rows.before * (p.contrast ? 2 : 1) : 0;
  const int64_t inputs = p.from_output() ? 4 : p.dx || p.v ? 2 : 1;
  const int64_t values = histories * (p.rows.size() - 1) + pending + inputs;
  return values * size_of(accumulator_of(p.result().dtype)) / 4;
}

Cells choose_cells(const ResponseNorm& p) {
  const Tensors t(p);
  const Views planes = planes_of(t);
  const int lane_axis = planes[0].rank() - 1;
  const int64_t element = size_of(t.result.dtype);
  const int64_t carried =
      carried_registers(p) + working_values_per_cell * size_of(accumulator_of(t.result.dtype)) / 4;
  const auto fitting =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(1, usual_carried / carried)));
  const int64_t count = std::min(16 / element, fitting);

  Cells cells;
  cells.abreast = finest_axis(t.result) < h_axis && finest_axis(t.result) >= 0;
  if (cells.abreast) {
    const int64_t pair = std::min<int64_t>(count, element == 2 ? 2 : 1);
    const bool paired = lie_in_packs(t.views(), finest_axis(t.result), static_cast<int>(pair)) &&
                        planes[0].strides[lane_axis] == 1;
    cells.lanes = cells.width = paired ? pair : 1;
    cells.run = std::min<int64_t>(count / cells.lanes, 4);
  } else if (count > 1 && lie_in_packs(t.views(), w_axis, static_cast<int>(count))) {
    cells.run = cells.width = count;
  } else {
    // Runs would leave gaps in each access.
    cells.lanes = std::gcd(std::min<int64_t>(count, 4), planes[0].shape[lane_axis]);
  }
  const bool scattered_gradient = p.contrast && p.dx && cells.lanes > cells.width;
  const int64_t per_cell = carried + (scattered_gradient ? scattered_gradient_registers : 0);
  cells.registers = round_up(working_registers + per_cell * cells.run * cells.lanes, 8);
  return cells;
}

// Each of a unit's four schedulers has a quarter of the registers.
int64_t resident_warps(const Cells& cells) {
  return unit_registers / 4 / (cells.registers * warp_size) * 4;
}

// For so many planes side by side, if that leaves room for enough columns.
std::optional<Strip> strip_for(const ResponseNorm& p, const Cells& cells, int64_t planes,
                               const Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  const int64_t slot_bytes =
      2 * cells.run * cells.lanes * size_of(accumulator_of(p.result().dtype));
  const int64_t local_slots = std::min<int64_t>(limits.local_memory_bytes, 48 << 10) / slot_bytes;
  const int64_t margin = ceil_div(p.columns.before, cells.run);
  const int64_t items =
      std::min<int64_t>({limits.max_group_size, resident_warps(cells) * warp_size, largest_group});
  const int64_t most_runs = items / planes;
  const int64_t width = p.result().shape[w_axis];

  Strip strip{.planes = planes,
              .runs = ceil_div(width, cells.run),
              .halo = 0,
              .width = width,
              .group_size = 0,
              .slots = 0};
  if (strip.runs > most_runs) {
    strip.halo = round_up(p.window_sums() * p.columns.before, cells.run);
    const int64_t widest = most_runs * cells.run - 2 * strip.halo;
    if (widest < strip.halo || widest <= 0) return std::nullopt;
    strip.width = round_up(ceil_div(width, ceil_div(width, widest)), cells.run);
    strip.runs = (strip.width + 2 * strip.halo) / cells.run;
  }
  strip.group_size = std::min(round_up(strip.runs * planes, warp_size), items);
  const int64_t margins = cells.abreast ? 2 * planes : ceil_div(strip.group_size, strip.runs) + 1;
  strip.slots = round_up(strip.group_size + margins * margin, warp_size);
  return strip.slots <= local_slots ? std::optional(strip) : std::nullopt;
}

int64_t groups_of(const ResponseNorm& p, const Cells& cells, const Strip& strip) {
  const Dims& shape = p.result().shape;
  return ceil_div(shape[n_axis] * shape[c_axis] / cells.lanes, strip.planes) *
         ceil_div(shape[w_axis], strip.width) * ceil_div(shape[h_axis], strip.height);
}

// Fitted to an H100. The busiest unit's instructions and the memory traffic overlap, but not fully.
double seconds_for(const ResponseNorm& p, const Cells& cells, const Strip& strip,
                   const Accelerator& device) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int sums = p.window_sums();
  const int64_t height = p.result().shape[h_axis];
  const int64_t priming = sums * (p.rows.size() - 1);
  const int64_t steps = strip.height + (strip.height < height ? priming : priming / 2);
  const int64_t instructions =
      cells.run * cells.lanes * (8 + sums * (3 + p.rows.size() + p.columns.size())) +
      16 * (1 + sums);

  // A lone group idles its unit at each barrier, and so do the few that are left at the end.
  const int64_t resident =
      std::max<int64_t>(1, resident_warps(cells) * warp_size / strip.group_size);
  const int64_t on_unit = ceil_div(groups_of(p, cells, strip), device.capabilities().compute_units);
  const int64_t last = (on_unit - 1) % resident + 1;
  const double groups = real(on_unit - last) + std::max(real(last), 0.7 * real(resident));
  const double efficiency = 0.84 - 0.2 / real(resident);
  const double issuing =
      groups * real(strip.group_size * steps * instructions) / efficiency / instructions_per_second;

  // Memory likes long accesses, and between planes few rows at a time.
  const int64_t access_bytes = strip.planes * cells.lanes * size_of(p.result().dtype);
  const double scattering = cells.abreast
                                ? std::max(1 + 12 / real(access_bytes), 60 / real(access_bytes))
                                : 1.1 + real(strip.group_size) / 2000;
  const double repeats =
      real(steps) / real(strip.height) * real(strip.width + strip.halo) / real(strip.width);
  const double moving =
      streaming_seconds(device, Tensors(p).bytes()) * scattering * (1 + repeats) / 2;
  return std::pow(std::pow(issuing, 4) + std::pow(moving, 4), 0.25);
}

// More bands fill the device, but each repeats the rows that prime the chain.
std::optional<Strip> choose_strip(const ResponseNorm& p, const Cells& cells,
                                  const Accelerator& device) {
  const int64_t height = p.result().shape[h_axis];
  std::optional<Strip> best;
  double best_seconds = 0;
  for (int64_t planes = 1; planes <= 64; planes += cells.abreast ? planes : 1) {
    std::optional<Strip> strip = strip_for(p, cells, planes, device);
    // Cutting a contiguous row would split the sectors that it is stored in.
    if (!strip || (!cells.abreast && planes > 1 && strip->halo > 0)) break;
    for (int64_t bands = 1; bands <= height; bands += 1 + bands / 4) {
      strip->height = ceil_div(height, bands);
      const double seconds = seconds_for(p, cells, *strip, device);
      if (best && seconds >= best_seconds) continue;
      best = strip;
      best_seconds = seconds;
    }
  }
  return best;
}

// A constant saves an instruction and two registers for each pack. The batch is never made one.
int64_t pitch_of(const Tensors& t, const Cells& cells) {
  if (cells.width == cells.run * cells.lanes || finest_axis(t.result) == n_axis) return 0;
  const Views views = cells.abreast ? t.views() : planes_of(t);
  const int axis = cells.abreast ? w_axis : views[0].rank() - 1;
  const int64_t pitch = views[0].strides[axis];
  const bool shared =
      std::ranges::all_of(views, [&](const Layout& view) { return view.strides[axis] == pitch; });
  return shared && std::abs(pitch) < longest_pitch ? pitch : 0;
}

Executor prepare(const ResponseNorm& p, const Cells& cells, const Strip& strip,
                 Accelerator& device) {
  const Tensors t(p);
  const Views planes = planes_of(t);
  const int lane_axis = planes[0].rank() - 1;
  StreamingKernel kernel = start_kernel(p, device, "gpu/response_norm/sweep.cl",
                                        "response_norm_sweep", static_cast<int>(strip.group_size));
  // A processor's compiler is slow with many barriers.
  const bool unrolls = device.capabilities().is_gpu && p.rows.size() <= most_turns;
  // The estimate for a single cell of a large window is too rough to cap its registers by.
  const int64_t warps = std::min(resident_warps(cells), usual_warps);
  if (warps == usual_warps || cells.run * cells.lanes > 1) {
    kernel.program.define("RESIDENT_GROUPS",
                          std::max<int64_t>(1, warps * warp_size / strip.group_size));
  }
  kernel.program.define("UP", p.rows.before)
      .define("DOWN", p.rows.after)
      .define("LEFT", p.columns.before)
      .define("RIGHT", p.columns.after)
      .define("RUN", cells.run)
      .define("LANES", cells.lanes)
      .define("WIDTH", cells.width)
      .define("ABREAST", cells.abreast ? strip.planes : 0)
      .define("PITCH", pitch_of(t, cells))
      .define("TURNS", unrolls ? p.rows.size() : 1)
      .define("AHEAD", prefetched_rows)
      .define("SLOTS", strip.slots);

  const Loops loops(stepped(planes, lane_axis, cells.lanes), kernel.wide);
  IndexFields strides(kernel.wide);
  for (const int axis : {h_axis, w_axis}) {
    for (const Layout& view : t.views()) strides.add({view.strides[axis]});
  }
  for (const Layout& view : planes) strides.add({view.strides[lane_axis]});
  const int64_t sets = ceil_div(loops.count(), strip.planes);
  const int64_t strips = ceil_div(t.result.shape[w_axis], strip.width);
  kernel.arguments.integer(strip.halo)
      .integer(strip.width)
      .integer(strip.height)
      .integer(strip.planes);
  kernel.arguments.divisor(strip.runs).divisor(sets).divisor(strips);
  const int64_t groups = groups_of(p, cells, strip);
  return [=, launch = kernel.compile(groups * strip.group_size)](Stream& stream, const Call& call) {
    launch(stream,
           {call[t.result], call[t.x], call[t.v], call[t.y], call[t.dy], call[t.denominator], loops,
            strides},
           call.alpha, call.beta);
  };
}

}  // namespace

Candidate sweep_candidate(const ResponseNorm& problem, Accelerator& device) {
  constexpr const char* name = "sweep";
  if (carried_registers(problem) > most_carried || problem.columns.size() > longest_side) {
    return Candidate::refused(name, "the window is too large for the registers");
  }
  const Cells cells = choose_cells(problem);
  const std::optional<Strip> strip = choose_strip(problem, cells, device);
  if (!strip) return Candidate::refused(name, "the window is too wide for a work-group");
  return {.name = name,
          .seconds = seconds_for(problem, cells, *strip, device),
          .prepare = [=, &device] { return prepare(problem, cells, *strip, device); }};
}

}  // namespace lamina::gpu::response_norm
