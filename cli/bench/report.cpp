#include "bench/report.hpp"

#include <cstdio>

namespace lamina::cli {
namespace {

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\n") == std::string::npos) return text;
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

std::string status_of(const Outcome& outcome) {
  if (!outcome.candidate.refusal.empty()) return "refused: " + outcome.candidate.refusal;
  if (!outcome.failure.empty()) return "FAILED: " + outcome.failure;
  return outcome.seconds > 0 ? "ok" : "compiled";
}

}  // namespace

void print_csv_heading() {
  std::puts(
      "name,type,layout,pass,candidate,chosen,time_us,estimate_us,floor_us,tflops,workspace_bytes,"
      "status");
}

void print_csv(const ConvJob& job, const JobCost& cost, const std::vector<Outcome>& outcomes) {
  for (const Outcome& outcome : outcomes) {
    std::printf("%s,%s,%s,%s,%s,%d,", csv_field(job.name).c_str(), job.type.c_str(),
                job.layout.c_str(), job.pass.c_str(), csv_field(outcome.candidate.name).c_str(),
                outcome.chosen ? 1 : 0);
    if (outcome.seconds > 0) {
      std::printf("%.2f,%.2f,%.2f,%.4g,", outcome.seconds * 1e6,
                  outcome.candidate.estimated_seconds * 1e6, cost.floor_seconds * 1e6,
                  cost.flops / outcome.seconds / 1e12);
    } else {
      std::printf(",%.2f,,,", outcome.candidate.estimated_seconds * 1e6);
    }
    std::printf("%s,%s\n", std::to_string(outcome.candidate.workspace_bytes).c_str(),
                csv_field(status_of(outcome)).c_str());
  }
  std::fflush(stdout);
}

void print_table(const ConvJob& job, const JobCost& cost, const std::vector<Outcome>& outcomes) {
  std::printf("\n%s: %.3g GFLOP", job.title().c_str(), cost.flops / 1e9);
  if (cost.floor_seconds > 0) std::printf(", floor %.1f us", cost.floor_seconds * 1e6);
  std::puts("");
  int width = 0;
  for (const Outcome& outcome : outcomes)
    width = std::max(width, static_cast<int>(outcome.candidate.name.size()));
  for (const Outcome& outcome : outcomes) {
    std::printf("%c %-*s  ", outcome.chosen ? '*' : ' ', width, outcome.candidate.name.c_str());
    if (outcome.seconds > 0) {
      std::printf(
          "%10.1f us  estimate %10.1f  %7.4g TFLOP/s  %3.0f%% of floor  workspace %.1f MB\n",
          outcome.seconds * 1e6, outcome.candidate.estimated_seconds * 1e6,
          cost.flops / outcome.seconds / 1e12, 100 * cost.floor_seconds / outcome.seconds,
          static_cast<double>(outcome.candidate.workspace_bytes) / 1e6);
    } else {
      std::puts(status_of(outcome).c_str());
    }
  }
  std::fflush(stdout);
}

}  // namespace lamina::cli
