#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/product/product.hpp"

namespace lamina::gpu {
namespace {

constexpr int run = 4;

struct Tiling {
  int rows, columns;
  int item_rows, item_columns;
  int reduction = 8;

  int group_size() const { return rows / item_rows * (columns / item_columns); }
};

// Larger tiles were no faster on an H100. The last fits any device.
constexpr std::array<Tiling, 10> tilings = {{{128, 64, 8, 8, 16},
                                             {128, 64, 8, 8},
                                             {128, 48, 8, 12},
                                             {128, 32, 8, 8},
                                             {64, 64, 8, 8, 16},
                                             {64, 64, 8, 4},
                                             {32, 64, 4, 8, 16},
                                             {128, 16, 8, 4},
                                             {64, 16, 4, 4},
                                             {32, 32, 4, 4}}};

int width_of(const Access& access) { return std::min(access.width, run); }

// Of a work-item: its sums, the next step's operands, and the sites of a's rows.
int64_t registers(const Product& product, const Tiling& tiling) {
  const int64_t words = size_of(accumulator_of(product.conv.dtype())) / 4;
  const int a_values = tiling.rows * tiling.reduction / tiling.group_size();
  const int b_values = tiling.columns * tiling.reduction / tiling.group_size();
  const int64_t site_words =
      (product.wide_indices(1) ? 4 : 3) + (product.conv.on_volumes() ? 1 : 0);
  return words * (tiling.item_rows * tiling.item_columns + a_values + b_values +
                  2 * (tiling.item_rows + tiling.item_columns)) +
         site_words * a_values / width_of(product.a) + b_values / width_of(product.b);
}

bool fits(const Product& product, const Tiling& tiling, const Capabilities& device) {
  const int64_t real_bytes = size_of(accumulator_of(product.conv.dtype()));
  return tiling.group_size() <= device.max_group_size && registers(product, tiling) <= 220 &&
         real_bytes * 2 * tiling.reduction * (tiling.rows + tiling.columns + 8) <=
             device.local_memory_bytes;
}

// These leave 168 or 255 registers, of which addresses and counters take about 25.
int resident_items(const Product& product, const Tiling& tiling) {
  return registers(product, tiling) <= 143 ? 384 : 256;
}

// Issue slots of one multiprocessor for one step of one tile, less the share of steps skipped.
// Fitted to timings on an H100.
double step_cycles(const Product& product, const Tiling& tiling) {
  const auto fetch = [](const Access& access) {
    if (!access.contiguous) return 48;
    return 10 + (run / width_of(access) - 1) * (access.along_first ? 8 : 5);
  };
  const int multiplies = tiling.rows * tiling.columns;
  const int fetches = tiling.rows * fetch(product.a) + tiling.columns * fetch(product.b);
  const int local_loads = tiling.group_size() * (tiling.item_rows + tiling.item_columns) / run;
  const int slots =
      tiling.reduction * (multiplies + fetches + local_loads) + 70 * tiling.group_size();
  const double stalls = resident_items(product, tiling) < 384 ? 1.1 : 1;
  return product.share_kept * stalls * slots / 128;
}

Candidate make_candidate(const Product& product, const Tiling& tiling, Accelerator& device) {
  const int resident_groups = resident_items(product, tiling) / tiling.group_size();
  const Product::Schedule schedule =
      product.schedule(device.capabilities(), {.rows = tiling.rows,
                                               .columns = tiling.columns,
                                               .reduction = tiling.reduction,
                                               .group_size = tiling.group_size(),
                                               .resident_groups = resident_groups,
                                               .step_cycles = step_cycles(product, tiling),
                                               .step_latency = 700,
                                               .busy_groups = 200.0 / tiling.group_size()});
  const auto prepare = [=, &device] {
    Program program = product.program(device, "gpu/conv/product/fma.cl", "conv_fma", schedule);
    program.define("RESIDENT_GROUPS", resident_groups)
        .define("ITEM_ROWS", tiling.item_rows)
        .define("ITEM_COLUMNS", tiling.item_columns)
        .define("A_WIDTH", width_of(product.a))
        .define("B_WIDTH", width_of(product.b))
        .define("RESULT_WIDTH", width_of(product.result));
    return product.executor(device, program, schedule);
  };
  return {concat("fma/", tiling.rows, "x", tiling.columns, "x", tiling.reduction), schedule.seconds,
          product.partial_bytes(schedule.splits), prepare};
}

}  // namespace

Candidates fma_candidates(const ops::Conv& conv, Accelerator& device) {
  const Product product(conv);
  Candidates all;
  for (const Tiling& tiling : tilings) {
    if (fits(product, tiling, device.capabilities()))
      all.push_back(make_candidate(product, tiling, device));
  }
  if (all.empty()) return {Candidate::refused("fma", "needs work-groups of 64 items")};
  return shortlist(all, conv);
}

}  // namespace lamina::gpu
