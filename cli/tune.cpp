#include "tune.hpp"

#include <cstdio>

namespace lamina::cli {
namespace {

// Records the fastest candidate that gave the right result, and says what it gains.
bool record_winner(const Contest& contest) {
  const std::string title = contest.job.title();
  const Outcome* winner = nullptr;
  const Outcome* estimated = nullptr;
  for (const Outcome& outcome : contest.outcomes) {
    if (!outcome.failure.empty()) {
      std::fprintf(stderr, "%s: %s: %s\n", title.c_str(), outcome.candidate.name.c_str(),
                   outcome.failure.c_str());
    }
    if (outcome.seconds <= 0) continue;
    if (winner == nullptr || outcome.seconds < winner->seconds) winner = &outcome;
    if (outcome.chosen) estimated = &outcome;
  }
  if (winner == nullptr) {
    std::fprintf(stderr, "%s: no kernel ran\n", title.c_str());
    return false;
  }
  tuning::record(contest.plans[winner - contest.outcomes.data()].value());
  std::printf("%s: %s, %.1f us", title.c_str(), winner->candidate.name.c_str(),
              winner->seconds * 1e6);
  if (estimated != nullptr && estimated != winner) {
    std::printf(", %.2fx the speed of %s", estimated->seconds / winner->seconds,
                estimated->candidate.name.c_str());
  }
  std::puts("");
  return true;
}

}  // namespace

bool run_tune(const Device& device, const std::vector<ConvJob>& jobs, const ContestOptions& options,
              const std::string& file) {
  std::fprintf(stderr, "%s: %s\n", device.name().c_str(), device.description().c_str());
  tuning::clear();
  tuning::save(file);  // so that a file that cannot be read or written is refused before the timing

  Timer timer = options.timer(device, jobs);
  bool all_won = true;
  for (Contest& contest : prepare_contests(device, jobs, options, &timer)) {
    time_candidates(timer, contest);
    all_won = record_winner(contest) && all_won;
    tuning::save(file);  // an interrupted run keeps what it has found
  }
  std::printf("saved in %s\n", (file.empty() ? tuning::info().default_file : file).c_str());
  return all_won;
}

}  // namespace lamina::cli
