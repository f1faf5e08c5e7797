#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/product/product.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu {
namespace {

constexpr int site_bytes = 16;

// bench/survey/fit.py fits these to an H100's times.
constexpr double warp_load_cycles = 8.4;
// Single elements mostly hit L1; half vectors make twice the requests to L2.
constexpr double element_bytes_per_cycle = 27.3;
constexpr double half_vector_bytes_per_cycle = 10.9;
constexpr double vector_bytes_per_cycle = 26.8;
constexpr double skipped_pixel_cost = 0.286;       // a stride passes over it, in the same sectors
constexpr double filter_gradient_slowness = 1.35;  // each step must locate new pixels
constexpr double step_latency = 500;
constexpr double narrow_step_latency = 900;

struct Tiling {
  int rows, columns;
  int warps_down, warps_across;

  int warps() const { return warps_down * warps_across; }
};

constexpr std::array<Tiling, 8> tilings = {{{128, 128, 2, 4},
                                            {128, 64, 2, 2},
                                            {64, 64, 2, 2},
                                            {128, 32, 4, 1},
                                            {64, 32, 2, 2},
                                            {128, 16, 4, 1},
                                            {64, 16, 4, 1},
                                            {32, 32, 2, 2}}};

// Narrow gathers need registers for each vector of a step, and room for L1 beside the ring.
bool is_narrow(const Product& product) {
  return std::min(product.a.width, product.b.width) * size_of(product.conv.dtype()) < 8;
}

// On one multiprocessor: 16 warps have 128 registers a thread, 12 have 168 and 8 have 255.
int resident_warps(const Product& product, const Tiling& tiling) {
  if (tiling.warps() == 8) return is_narrow(product) ? 8 : 16;
  const bool many_sums = tiling.rows * tiling.columns > 32 * 32 * tiling.warps();
  return 16 - (many_sums ? 4 : 0) - (is_narrow(product) ? 4 : 0);
}

struct Ring {
  int reduction;
  int stages;
  int shared_bytes;
};

Ring fit_ring(const Product& product, const Tiling& tiling, const Capabilities& device) {
  const int size = static_cast<int>(size_of(product.conv.dtype()));
  const int sites = (tiling.rows + tiling.columns) * site_bytes;
  const int results = 4 * (product.result.along_first ? (tiling.rows + 4) * tiling.columns
                                                      : tiling.rows * (tiling.columns + 8));
  const auto ring = [&](int step_bytes, int stages) {
    const int stage = (tiling.rows + tiling.columns) * step_bytes;
    return Ring{step_bytes / size, stages, sites + std::max(stages * stage, results)};
  };
  const Ring deep = ring(128, product.reduction * size <= 256 ? 2 : 3);
  const bool two_fit = 2 * (deep.shared_bytes + 1024) <= device.local_memory_bytes + 1024;
  return two_fit && !is_narrow(product) && product.reduction * size > 64 ? deep : ring(64, 3);
}

double step_cycles(const Product& product, const Tiling& tiling, int reduction) {
  const ops::Conv& conv = product.conv;
  const auto size = static_cast<double>(size_of(conv.dtype()));
  const double instructions = reduction * size / 32;
  const double multiply =
      instructions * tiling.rows * tiling.columns / 128 * (size == 4 ? 3.2 : 2.2);
  const double fragments =
      instructions * (tiling.rows * tiling.warps_across + tiling.columns * tiling.warps_down) / 4;
  const auto gather = [&](const Access& access, int sides) {
    const double vectors = static_cast<double>(sides) * reduction / access.width;
    // In planar images, a locally connected layer finds only one filter row in each sector.
    const bool scattered = &access == &product.a && conv.local() && access.width == 1;
    const double bytes = access.contiguous && !scattered ? sides * reduction * size : vectors * 32;
    // Whole vectors are slower where no other tile asks for the same filter.
    const double bytes_per_cycle = access.width * size == 8 ? half_vector_bytes_per_cycle
                                   : access.width == 1      ? element_bytes_per_cycle
                                   : conv.local()           ? 21
                                                            : vector_bytes_per_cycle;
    return std::max(vectors / 32 * warp_load_cycles, bytes / bytes_per_cycle);
  };
  const bool skips = conv.pass != ops::ConvPass::backward_data && conv.x.strides[1] != 1;
  const auto skipped =
      static_cast<double>(skips ? std::min<int64_t>(conv.columns.stride, 4) - 1 : 0);
  const double loads = gather(product.a, tiling.rows) * (1 + skipped * skipped_pixel_cost) +
                       gather(product.b, tiling.columns);
  const bool sums_pixels = conv.pass == ops::ConvPass::backward_filter && !conv.local();
  return overlapped(std::max(multiply, fragments), loads) *
         (sums_pixels ? filter_gradient_slowness : 1);
}

Candidate make_candidate(const Product& product, const Tiling& tiling, Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  const Ring ring = fit_ring(product, tiling, limits);
  const int64_t resident = std::clamp<int64_t>(limits.local_memory_bytes / ring.shared_bytes, 1,
                                               resident_warps(product, tiling) / tiling.warps());
  Product::Schedule schedule = product.schedule(
      limits, {.rows = tiling.rows,
               .columns = tiling.columns,
               .reduction = ring.reduction,
               .group_size = 32 * tiling.warps(),
               .resident_groups = resident,
               .step_cycles = step_cycles(product, tiling, ring.reduction),
               .step_latency = is_narrow(product) ? narrow_step_latency : step_latency});
  // A wide offset doubles the size of a site.
  const int more_sites = product.wide_indices(schedule.splits) ? tiling.rows + tiling.columns : 0;
  schedule.grid.dynamic_shared_bytes = ring.shared_bytes + more_sites * site_bytes;
  start_early_and_apart(schedule.grid, device);
  const auto prepare = [=, &device] {
    Program program = product.program(device, "gpu/conv/product/mma.cu", "conv_mma", schedule);
    program.define("FORMAT", tensor_core_format(product.conv.dtype()))
        .define("RESIDENT_GROUPS", resident)
        .define("WARPS_DOWN", tiling.warps_down)
        .define("STAGES", ring.stages)
        .define("A_WIDTH", product.a.width)
        .define("B_WIDTH", product.b.width)
        .define("RESULT_WIDTH", product.result.width);
    return product.executor(device, program, schedule);
  };
  return {concat("mma/", tiling.rows, "x", tiling.columns), schedule.seconds,
          product.partial_bytes(schedule.splits), prepare};
}

}  // namespace

Candidates mma_candidates(const ops::Conv& conv, Accelerator& device) {
  if (std::string why = tensor_core_refusal(conv, device.capabilities()); !why.empty()) {
    return {Candidate::refused("mma", why)};
  }
  const Product product(conv);
  Candidates all;
  for (const Tiling& tiling : tilings) all.push_back(make_candidate(product, tiling, device));
  return shortlist(all, conv);
}

}  // namespace lamina::gpu
