#include "bench/bench.hpp"

#include <atomic>
#include <cstdio>
#include <thread>

#include "bench/report.hpp"
#include "bench/timer.hpp"

namespace lamina::cli {
namespace {

struct Contest {
  ConvJob job;
  double flops = 0;
  double bytes = 0;
  std::vector<Outcome> outcomes{};
  std::vector<std::optional<Plan>> plans{};  // for the outcomes that compiled
  std::vector<Sample> samples{};
};

using Tasks = std::vector<std::function<void()>>;

void run_in_parallel(const Tasks& tasks) {
  int32_t count = 1;
  check(lamina_get_num_threads(&count));
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(std::min<size_t>(count, tasks.size()));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t task = next++; task < tasks.size(); task = next++) tasks[task]();
    });
  }
}

template <class Body>
void record_failure(Outcome& outcome, const Body& body) {
  try {
    body();
  } catch (const std::exception& error) {
    outcome.failure = error.what();
  }
}

bool is_wanted(const Candidate& candidate, double best_estimate, const BenchOptions& options) {
  const auto named = [&](const std::string& part) {
    return candidate.name.find(part) != std::string::npos;
  };
  if (!options.candidates.empty() && std::ranges::none_of(options.candidates, named)) return false;
  if (!candidate.refusal.empty()) return !options.hide_refusals;
  return options.within == 0 || candidate.estimated_seconds <= options.within * best_estimate;
}

void list_candidates(const Device& device, const BenchOptions& options, Contest& contest) {
  Outcome planner{{"planner", "", 0, 0}};
  record_failure(planner, [&] {
    const Plan chosen(device, contest.job.operation(contest.job.tensors));
    contest.flops = chosen.flops();
    contest.bytes = chosen.bytes();
    const std::vector<Candidate> all = chosen.candidates();
    const double best = std::ranges::find(all, chosen.name(), &Candidate::name)->estimated_seconds;
    for (const Candidate& candidate : all) {
      if (is_wanted(candidate, best, options))
        contest.outcomes.push_back({candidate, candidate.name == chosen.name()});
    }
  });
  if (!planner.failure.empty()) contest.outcomes.push_back(planner);
  contest.plans.resize(contest.outcomes.size());
}

void prepare(const Device& device, const BenchOptions& options, const std::optional<Timer>& timer,
             std::vector<Contest>& contests) {
  Tasks tasks;
  for (Contest& contest : contests)
    tasks.emplace_back([&] { list_candidates(device, options, contest); });
  run_in_parallel(tasks);

  tasks.clear();
  for (Contest& contest : contests) {
    for (size_t i = 0; i < contest.outcomes.size(); ++i) {
      Outcome& outcome = contest.outcomes[i];
      if (!outcome.candidate.refusal.empty() || !outcome.failure.empty()) continue;
      tasks.emplace_back([&, i] {
        record_failure(outcome, [&] {
          contest.plans[i] =
              Plan(device, contest.job.operation(contest.job.tensors), {outcome.candidate.name});
        });
      });
    }
    if (timer) tasks.emplace_back([&] { contest.samples = timer->expected_samples(contest.job); });
  }
  run_in_parallel(tasks);
}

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

void time_candidates(Timer& timer, Contest& contest) {
  for (size_t i = 0; i < contest.outcomes.size(); ++i) {
    const std::optional<Plan>& plan = contest.plans[i];
    if (!plan) continue;
    record_failure(contest.outcomes[i], [&] {
      timer.check(contest.job, *plan, contest.samples);
      contest.outcomes[i].seconds = timer.seconds(contest.job, *plan);
    });
  }
}

}  // namespace

bool run_bench(const Device& device, const std::vector<ConvJob>& jobs, BenchOptions options) {
  std::fprintf(stderr, "%s: %s\n", device.name().c_str(), device.description().c_str());
  std::optional<Timer> timer;
  if (!options.compile_only)
    timer.emplace(device, jobs, options.milliseconds / 1e3, options.rotation_megabytes << 20);
  std::vector<Contest> contests;
  contests.reserve(jobs.size());
  for (const ConvJob& job : jobs) contests.push_back({job});
  prepare(device, options, timer, contests);
  if (timer) measure_missing_ceilings(*timer, jobs, options);

  if (options.csv) print_csv_heading();
  bool passed = true;
  for (Contest& contest : contests) {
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
