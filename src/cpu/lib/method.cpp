#include "cpu/lib/method.hpp"

namespace lamina::cpu {
namespace {

constexpr double cycles_per_second = 3e9;
// Less work than this does not repay handing it to another core.
constexpr double cycles_per_worker = 2e4;

}  // namespace

Method::Method(Isa isa, double cycles)
    : isa_(isa),
      cycles_(cycles),
      workers_(static_cast<int>(std::clamp<double>(cycles / cycles_per_worker, 1, num_threads()))) {
}

// Dividing by all the threads, not the workers, keeps a slow method from winning by waking more.
double Method::seconds() const { return cycles_ / cycles_per_second / num_threads(); }

int64_t Method::reserve(int64_t bytes) {
  const int64_t offset = reserved_;
  reserved_ += round_up(bytes, cache_line);
  return offset;
}

double streaming_cycles(Isa isa, int64_t bytes) {
  return static_cast<double>(bytes) * (0.1 + 1.0 / static_cast<double>(vector_bytes_of(isa)));
}

void offer(Candidates& candidates, const char* name, const MakeMethod& make, const char* refusal) {
  for (const Isa isa : {Isa::avx512, Isa::avx2, Isa::baseline}) {
    const std::string full_name = std::string(name) + "/" + to_string(isa);
    if (refusal != nullptr || !is_supported(isa)) {
      candidates.push_back(Candidate::refused(
          full_name, refusal != nullptr ? refusal : "this processor lacks the instruction set"));
      continue;
    }
    const MethodPointer method = make(isa);
    const auto prepare = [method]() -> Executor {
      return [method](Stream&, const Call& call) { method->run(call); };
    };
    candidates.push_back({full_name, method->seconds(), method->workspace_bytes(), prepare});
  }
}

}  // namespace lamina::cpu
