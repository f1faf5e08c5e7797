#include "bench/bench.hpp"

#include <cstdio>

namespace lamina::cli {
namespace {

void measure_missing_ceilings(Timer& timer, const std::vector<ConvJob>& jobs,
                              BenchOptions& options) {
  if (options.gigabytes_per_second == 0) {
    options.gigabytes_per_second = timer.bytes_per_second() / 1e9;
    std::fprintf(stderr, "ceiling: %.4g GB/s, measured on a copy\n", options.gigabytes_per_second);
  }
  for (const ConvJob& job : jobs) {
    if (options.teraflops.contains(job.type)) continue;
    options.teraflops[job.type] = timer.flops_per_second(job.type) / 1e12;
    std::fprintf(stderr, "ceiling: %.4g TFLOP/s in %s, measured on Lamina's own 3x3 convolution\n",
                 options.teraflops[job.type], job.type.c_str());
  }
}

}  // namespace

bool run_bench(const Device& device, const std::vector<ConvJob>& jobs, BenchOptions options) {
  std::fprintf(stderr, "%s: %s\n", device.name().c_str(), device.description().c_str());
  std::optional<Timer> timer;
  if (!options.compile_only) timer.emplace(options.timer(device, jobs));
  std::vector<Contest> contests =
      prepare_contests(device, jobs, options, timer ? &*timer : nullptr);
  if (timer) measure_missing_ceilings(*timer, jobs, options);

  if (options.csv) print_csv_heading();
  bool passed = true;
  for (Contest& contest : contests) {
    if (contest.outcomes.empty()) {
      std::fprintf(stderr, "%s: no kernel that applies matches --candidate and --within\n",
                   contest.job.title().c_str());
    }
    JobCost cost{contest.flops};
    if (timer) {
      time_candidates(*timer, contest);
      cost.floor_seconds = std::max(contest.bytes / options.gigabytes_per_second / 1e9,
                                    contest.flops / options.teraflops[contest.job.type] / 1e12);
    }
    std::ranges::stable_sort(contest.outcomes, {}, [](const Outcome& outcome) {
      return std::tuple(!outcome.candidate.refusal.empty(), !outcome.failure.empty(),
                        outcome.seconds);
    });
    (options.csv ? print_csv : print_table)(contest.job, cost, contest.outcomes);
    for (const Outcome& outcome : contest.outcomes) passed = passed && outcome.failure.empty();
  }
  return passed;
}

}  // namespace lamina::cli
