// The benchmark's results, as a table for people or as CSV.
#pragma once

#include "bench/conv_job.hpp"

namespace lamina::cli {

struct Outcome {
  Candidate candidate;
  bool chosen = false;  // by the planner
  double seconds = 0;   // 0: not timed
  std::string failure{};
};

struct JobCost {
  double flops = 0;
  double floor_seconds = 0;
};

void print_csv_heading();
void print_csv(const ConvJob& job, const JobCost& cost, const std::vector<Outcome>& outcomes);
void print_table(const ConvJob& job, const JobCost& cost, const std::vector<Outcome>& outcomes);

}  // namespace lamina::cli
