#include "bench/timer.hpp"

#include <chrono>
#include <cmath>

namespace lamina::cli {
namespace {

int64_t bytes_of(const ConvJob& job, bool outputs) {
  int64_t bytes = 0;
  job.operation([&](const Tensor& tensor, bool written) {
    if (written == outputs) bytes += padded_bytes(tensor);
    return tensor;
  });
  return bytes;
}

int64_t input_bytes(const ConvJob& job) { return bytes_of(job, false); }
int64_t output_bytes(const ConvJob& job) { return bytes_of(job, true); }

}  // namespace

Timer::Timer(const Device& device, const std::vector<ConvJob>& jobs, double budget_seconds,
             int64_t rotation_bytes)
    : stream_(device),
      budget_seconds_(budget_seconds),
      rotation_bytes_(rotation_bytes),
      outputs_(stream_, nullptr) {
  for (const ConvJob& job : jobs) {
    const Pattern& pattern = patterns_.try_emplace(job.dtype(), job.dtype()).first->second;
    inputs_.try_emplace(job.dtype(), stream_, &pattern);
  }
  // Largest first, so that no arena is filled twice.
  std::vector<ConvJob> by_size = jobs;
  std::ranges::sort(by_size, std::greater{},
                    [&](const ConvJob& job) { return operand_sets(job) * input_bytes(job); });
  for (const ConvJob& job : by_size) {
    try {
      reserve(job);
    } catch (const Error& error) {
      throw Error(error.status(), job.name + ": " + error.what());
    }
  }
}

int64_t Timer::operand_sets(const ConvJob& job) const {
  constexpr int64_t most_sets = 512;
  return std::min(1 + rotation_bytes_ / (input_bytes(job) + output_bytes(job)), most_sets);
}

void Timer::reserve(const ConvJob& job) {
  inputs_.at(job.dtype()).reserve(operand_sets(job) * input_bytes(job));
  outputs_.reserve(operand_sets(job) * output_bytes(job));
}

Operation Timer::place(const ConvJob& job, int64_t set) const {
  std::array next = {set * input_bytes(job), set * output_bytes(job)};
  return job.operation([&](const Tensor& tensor, bool written) {
    const int64_t end = next[written ? 1 : 0] += padded_bytes(tensor);
    return (written ? outputs_ : inputs_.at(job.dtype())).place(tensor, end - padded_bytes(tensor));
  });
}

std::vector<Sample> Timer::expected_samples(const ConvJob& job) const {
  const Pattern& pattern = patterns_.at(job.dtype());
  std::vector<OptionalTensor> inputs = {job.tensors[0], job.tensors[1]};
  for (int slot = 0; job.fusion && slot < Fusion::slots; ++slot)
    inputs.push_back(job.fusion->writes(slot) ? std::nullopt : job.fusion->tensors[slot]);
  std::vector<int64_t> starts = {0};
  for (const OptionalTensor& tensor : inputs)
    starts.push_back(starts.back() + (tensor ? padded_bytes(*tensor) : 0));
  const int64_t size = lamina_dtype_size(job.dtype());
  return sample_output(job, [&](int input, int64_t offset) -> double {
    if (const OptionalTensor& tensor = inputs[input]; tensor && tensor->dtype() == LAMINA_UINT8)
      return std::to_integer<int>(
          pattern.bytes()[(starts[input] + offset) % pattern.bytes().size()]);
    return pattern[starts[input] / size + offset];
  });
}

void Timer::check(const ConvJob& job, const Plan& plan, const std::vector<Sample>& samples) {
  const Operation operation = place(job, 0);
  const int64_t size = lamina_dtype_size(job.dtype());
  const Tensor bytes = Tensor::wrap(nullptr, {size}, LAMINA_UINT8);
  // All ones is a NaN, which keeps an earlier candidate's result from passing for this one's.
  const std::vector<std::byte> poison(size, std::byte{0xff});
  for (const Sample& sample : samples)
    stream_.upload(outputs_.place(bytes, sample.offset * size), poison);
  stream_.run(plan, operation);
  for (const Sample& sample : samples) {
    auto element = stream_.download<std::byte>(outputs_.place(bytes, sample.offset * size));
    const double value = to_doubles(job.dtype(), element)[0];
    if (std::abs(value - sample.value) <= sample.tolerance) continue;
    throw std::runtime_error("the output at offset " + std::to_string(sample.offset) + " is " +
                             std::to_string(value) + ", expected " + std::to_string(sample.value));
  }
}

double Timer::seconds(const ConvJob& job, const Plan& plan) {
  std::vector<Operation> operations;
  for (int64_t set = operand_sets(job); set-- > 0;) operations.push_back(place(job, set));
  return median_seconds(plan, operations);
}

double Timer::median_seconds(const Plan& plan, const std::vector<Operation>& operations) {
  size_t next = 0;
  const auto time_runs = [&](int runs) {
    stream_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < runs; ++run) stream_.run(plan, operations[next++ % operations.size()]);
    stream_.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
  };
  const double once = time_runs(1);
  if (once > budget_seconds_) return once;
  std::array<double, 3> batches{};
  for (double& batch : batches)
    batch = time_runs(static_cast<int>(std::ceil(budget_seconds_ / 3 / once)));
  std::ranges::sort(batches);
  return batches[1];
}

double Timer::bytes_per_second() {
  const Shape shape = {std::max<int64_t>(rotation_bytes_, 64 << 20) / 4};
  const Tensor source = Tensor::empty(stream_.device(), shape);
  const Tensor destination = Tensor::empty(stream_.device(), shape);
  stream_.run(fill(1, source));
  const Operation operation = copy(source, destination);
  const Plan plan(stream_.device(), operation);
  stream_.run(plan, operation);
  return plan.bytes() / median_seconds(plan, {operation});
}

double Timer::flops_per_second(const std::string& type) {
  constexpr double long_enough = 1e-3;
  double best = 0;
  for (int64_t n = 1;; n *= 8) {
    const ConvJob job =
        jobs_for({.name = "", .n = n, .c = 256, .k = 256, .hw = {34}, .types = {type}})[0];
    const Plan plan(stream_.device(), job.operation());
    reserve(job);
    stream_.run(plan, place(job, 0));
    const double time = median_seconds(plan, {place(job, 0)});
    best = std::max(best, plan.flops() / time);
    if (time > long_enough) return best;
  }
}

}  // namespace lamina::cli
