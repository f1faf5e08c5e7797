#include "cpu/lib/method.hpp"

namespace lamina::cpu {
namespace {

constexpr double cycles_per_second = 3e9;
// Less work than this does not repay waking other cores. Once they are awake, each is worth having
// for less, since it also brings its own bandwidth.
constexpr double cycles_to_share = 2e4;
constexpr double cycles_per_worker = 6e3;

int workers_for(double cycles) {
  if (cycles < cycles_to_share) return 1;
  return static_cast<int>(std::min<double>(cycles / cycles_per_worker, num_threads()));
}

}  // namespace

Method::Method(Isa isa, double cycles)
    : isa_(isa), cycles_(cycles), workers_(workers_for(cycles)) {}

// Dividing by all the threads, not the workers, keeps a slow method from winning by waking more.
double Method::seconds() const { return cycles_ / cycles_per_second / num_threads(); }

// Workers are not equally fast, so even a perfect fit waits for part of a task.
double Method::time_for(int64_t tasks, double largest, double total) const {
  if (workers_ == 1) return total;
  const double in_rounds = static_cast<double>(ceil_div(tasks, workers_)) * largest;
  return std::min(in_rounds + 0.3 * largest, total / workers_ + largest);
}

int64_t Method::reserve(int64_t bytes) {
  const int64_t offset = reserved_;
  reserved_ = std::min(reserved_ + round_up(bytes, cache_line), unattainable_bytes);
  return offset;
}

double streaming_cycles(Isa isa, int64_t bytes) {
  return static_cast<double>(bytes) * (0.1 + 1.0 / static_cast<double>(vector_bytes_of(isa)));
}

Candidate candidate_of(std::string name, const MethodPointer& method) {
  const auto prepare = [method]() -> Executor {
    return [method](Stream&, const Call& call) { method->run(call); };
  };
  return {std::move(name), method->seconds(), method->workspace_bytes(), prepare};
}

void offer(Candidates& candidates, const char* name, const MakeMethod& make, const char* refusal) {
  for (const Isa isa : {Isa::avx512, Isa::avx2, Isa::baseline}) {
    const std::string full_name = std::string(name) + "/" + to_string(isa);
    if (refusal != nullptr || !is_supported(isa)) {
      candidates.push_back(
          Candidate::refused(full_name, refusal != nullptr ? refusal : lacks_instructions));
      continue;
    }
    candidates.push_back(candidate_of(full_name, make(isa)));
  }
}

}  // namespace lamina::cpu
