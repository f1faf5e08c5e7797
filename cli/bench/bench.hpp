// `lamina bench conv`: compiles, checks and times each candidate for some jobs.
#pragma once

#include <map>

#include "bench/conv_job.hpp"

namespace lamina::cli {

struct BenchOptions {
  std::vector<std::string> candidates;  // parts of names; empty means all
  double within = 0;                    // of the best estimate; 0 means any
  double milliseconds = 15;
  int64_t rotation_megabytes = 160;
  double gigabytes_per_second = 0;          // 0: measure it
  std::map<std::string, double> teraflops;  // by type; those left out are measured
  bool compile_only = false;
  bool hide_refusals = false;
  bool csv = false;
};

// Returns whether every candidate compiled and passed its check.
bool run_bench(const Device& device, const std::vector<ConvJob>& jobs, BenchOptions options);

}  // namespace lamina::cli
