#include "bench/contest.hpp"

#include <atomic>
#include <thread>

namespace lamina::cli {
namespace {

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

bool is_wanted(const Candidate& candidate, double best_estimate, const ContestOptions& options) {
  const auto named = [&](const std::string& part) {
    return candidate.name.find(part) != std::string::npos;
  };
  if (!options.candidates.empty() && std::ranges::none_of(options.candidates, named)) return false;
  if (!candidate.refusal.empty()) return !options.hide_refusals;
  return options.within == 0 || candidate.estimated_seconds <= options.within * best_estimate;
}

void list_candidates(const Device& device, const ContestOptions& options, Contest& contest) {
  Outcome planner{{"planner", "", 0, 0}};
  record_failure(planner, [&] {
    const Plan chosen(device, contest.job.operation());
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

}  // namespace

std::vector<Contest> prepare_contests(const Device& device, const std::vector<ConvJob>& jobs,
                                      const ContestOptions& options, const Timer* timer) {
  std::vector<Contest> contests;
  contests.reserve(jobs.size());
  for (const ConvJob& job : jobs) contests.push_back({job});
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
          contest.plans[i] = Plan(device, contest.job.operation(), {outcome.candidate.name});
        });
      });
    }
    if (timer != nullptr)
      tasks.emplace_back([&] { contest.samples = timer->expected_samples(contest.job); });
  }
  run_in_parallel(tasks);
  return contests;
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

}  // namespace lamina::cli
