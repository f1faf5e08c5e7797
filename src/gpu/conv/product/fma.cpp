#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/product/product.hpp"

namespace lamina::gpu {
namespace {

constexpr int tile_depth = 8;

struct Tiling {
  int rows, columns;
  int item_rows, item_columns;

  int group_size() const { return rows / item_rows * (columns / item_columns); }
};

// The last fits any device.
constexpr std::array<Tiling, 7> tilings = {{{128, 128, 8, 8},
                                            {128, 64, 8, 8},
                                            {64, 64, 8, 4},
                                            {128, 32, 8, 4},
                                            {128, 16, 8, 4},
                                            {64, 16, 4, 4},
                                            {32, 32, 4, 4}}};

bool fits(const Tiling& tiling, const Capabilities& device, DType dtype) {
  const int64_t real_bytes = size_of(accumulator_of(dtype));
  const bool too_many_registers = tiling.item_rows * tiling.item_columns * real_bytes > 256;
  return tiling.group_size() <= device.max_group_size && !too_many_registers &&
         real_bytes * 2 * tile_depth * (tiling.rows + tiling.columns + 8) <=
             device.local_memory_bytes;
}

// Issue slots of one multiprocessor for one step of one tile.
double step_cycles(const Product& product, const Tiling& tiling) {
  const auto fetch = [](const Access& access) { return access.contiguous ? 8 : 32; };
  const int multiplies = tiling.rows * tiling.columns;
  const int fetches = tiling.rows * fetch(product.a) + tiling.columns * fetch(product.b);
  const int local_loads = tiling.group_size() * (tiling.item_rows + tiling.item_columns) * 3 / 4;
  return (tile_depth * (multiplies + fetches + local_loads) + 50 * tiling.group_size()) / 128.0;
}

Candidate make_candidate(const Product& product, const Tiling& tiling, Accelerator& device) {
  // These leave 255, 128 and 168 registers. Small groups need more, as each item fetches more.
  const bool wide = product.conv.dtype() == DType::float64;
  const int resident_items = wide ? 256 : tiling.group_size() == 256 ? 512 : 384;
  const int resident_groups = resident_items / tiling.group_size();
  const Product::Schedule schedule =
      product.schedule(device.capabilities(), {.rows = tiling.rows,
                                               .columns = tiling.columns,
                                               .depth = tile_depth,
                                               .group_size = tiling.group_size(),
                                               .resident_groups = resident_groups,
                                               .step_cycles = step_cycles(product, tiling),
                                               .step_latency = 700});
  const auto prepare = [=, &device] {
    Program program = product.program(device, "gpu/conv/product/fma.cl", "conv_fma", schedule);
    program.define("RESIDENT_GROUPS", resident_groups);
    program.define("ITEM_ROWS", tiling.item_rows).define("ITEM_COLUMNS", tiling.item_columns);
    return product.executor(device, program, schedule);
  };
  return {concat("fma/", tiling.rows, "x", tiling.columns), schedule.seconds,
          product.partial_bytes(schedule.splits), prepare};
}

}  // namespace

Candidates fma_candidates(const ops::Conv& conv, Accelerator& device) {
  const Product product(conv);
  Candidates all;
  for (const Tiling& tiling : tilings) {
    if (fits(tiling, device.capabilities(), conv.dtype()))
      all.push_back(make_candidate(product, tiling, device));
  }
  if (all.empty()) return {Candidate::refused("fma", "needs work-groups of 64 items")};
  return shortlist(all, conv);
}

}  // namespace lamina::gpu
