#include "gpu/conv/local/timing.hpp"

#include <cmath>
#include <numeric>

#include "gpu/conv/cost.hpp"

namespace lamina::gpu::local {
namespace {

// bench/survey/fit.py fits these to an H100's times.
constexpr double product_cycles_16_bit = 1.8;
constexpr double product_cycles_tf32 = 2.6;  // with the rounding of its operands
constexpr double l2_bytes_per_cycle = 90;
constexpr double stored_byte_cycles = 0.037;
constexpr double stored_element_cycles = 0.23;
constexpr double partial_sector_cycles = 2.6;
constexpr double early_launch_seconds = 1.2e-6;
constexpr double start_cycles = 520;
constexpr double barrier_cycles = 120;
constexpr double fetch_latency = 640;
constexpr double copy_setup_cycles = 110;
constexpr double copy_issue_cycles = 5;
constexpr double serial_factor = 1.15;
constexpr double exposed_share = 0.38;     // of a block's busy time, which its waits do not overlap
constexpr double uncached_share = 0.55;    // of the tensors, since copies leave images in the cache
constexpr double run_overhead_bytes = 30;  // what memory loses on each run of the filter
constexpr double scatter_factor = 0.87;
constexpr double gather_factor = 0.78;
constexpr double backward_filter_factor = 1;
constexpr std::array form_factors = {1.0, scatter_factor, gather_factor, backward_filter_factor};

}  // namespace

double store_cycles(int64_t bytes) { return real(bytes) * stored_byte_cycles; }

double store_cycles(const ops::Conv& conv, const Tiling& tiling, int64_t channels) {
  constexpr int64_t sector = 32;
  const int64_t size = size_of(conv.dtype());
  const Dims& strides = conv.result().strides;
  const int64_t elements = channels * tiling.height * tiling.width * tiling.batch;
  if (strides[0] == 1) return store_cycles(elements * size);

  // The elements go out one by one, and the sectors that a run only partly fills cost most.
  const bool interleaved = strides[1] == 1;
  const int64_t run = size * (interleaved ? channels : strides[3] == 1 ? tiling.width : 1);
  const int64_t grain = std::gcd(std::gcd(run, sector), size * strides[interleaved ? 3 : 2]);
  const int64_t partial_bytes = run + sector - grain - std::max<int64_t>(0, run - sector + grain);
  const double partial_sectors = real(elements * size * partial_bytes) / real(run * sector);
  return store_cycles(elements * size) + real(elements) * stored_element_cycles +
         partial_sectors * partial_sector_cycles;
}

// Costs that mostly overlap are added as squares.
double seconds(const ops::Conv& conv, const Tiling& tiling, const Work& work,
               const Capabilities& device) {
  const double product_cycles =
      is_16_bit(conv.dtype()) ? product_cycles_16_bit : product_cycles_tf32;
  const double step =
      std::hypot(work.shared_cycles + work.fetched_bytes / bank_bytes,
                 work.products * product_cycles, work.fetched_bytes / l2_bytes_per_cycle);
  const double busy = work.steps * step + work.store_cycles;
  const double step_wait =
      std::hypot(serial_factor * real(work.serial_cycles) + real(work.copies) * copy_issue_cycles +
                     barrier_cycles,
                 tiling.stages > 1 ? fetch_latency / real(tiling.stages - 1) : 0);
  const double wait = start_cycles + real(work.copies) * copy_setup_cycles +
                      work.steps * step_wait + exposed_share * busy;

  // Blocks that share a multiprocessor fill one another's waits.
  const auto together = [&](int64_t blocks) {
    return blocks > 0 ? std::hypot(real(blocks) * busy, wait) : 0;
  };
  const int64_t turns = ceil_div(tiling.blocks(conv), device.compute_units);
  const int64_t resident = tiling.resident_groups;
  const double cycles = form_factors.at(static_cast<size_t>(tiling.form)) *
                        (real(turns / resident) * together(resident) + together(turns % resident));

  const double run_bytes = real(tiling.chunk.channels * conv.taps() * size_of(conv.dtype()));
  const double memory =
      memory_seconds(device, conv) * uncached_share * (1 + run_overhead_bytes / run_bytes);
  return (device.can_start_early() ? early_launch_seconds : launch_seconds) +
         std::hypot(cycles / cycles_per_second, memory);
}

}  // namespace lamina::gpu::local
