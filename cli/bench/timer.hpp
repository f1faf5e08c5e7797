// Runs jobs on a device: checks them, times them, and measures the ceilings to compare them with.
#pragma once

#include <map>

#include "bench/arena.hpp"
#include "bench/conv_job.hpp"

namespace lamina::cli {

class Timer {
 public:
  // Each timing takes about budget_seconds, and cycles through rotation_bytes of operands.
  Timer(const Device& device, const std::vector<ConvJob>& jobs, double budget_seconds,
        int64_t rotation_bytes);

  // Safe from several threads at once.
  std::vector<Sample> expected_samples(const ConvJob& job) const;
  // Throws, and says where, if the plan gives a wrong result.
  void check(const ConvJob& job, const Plan& plan, const std::vector<Sample>& samples);
  double seconds(const ConvJob& job, const Plan& plan);

  // The best that Lamina's own kernels reach on a long copy, and on a dense convolution.
  double bytes_per_second();
  double flops_per_second(const std::string& type);

 private:
  int64_t operand_sets(const ConvJob& job) const;
  void reserve(const ConvJob& job);
  Operation place(const ConvJob& job, int64_t set) const;
  double median_seconds(const Plan& plan, const std::vector<Operation>& operations);

  Stream stream_;
  double budget_seconds_;
  int64_t rotation_bytes_;
  std::map<lamina_dtype, Pattern> patterns_;
  std::map<lamina_dtype, Arena> inputs_;
  Arena outputs_;
};

}  // namespace lamina::cli
