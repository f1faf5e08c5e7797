// A method is one way to run one problem on one instruction set. Its constructor cuts the problem
// into tasks, estimates their cost and lays out the workspace; each becomes a candidate.
#pragma once

#include <memory>
#include <utility>

#include "core/parallel.hpp"
#include "core/plan.hpp"
#include "cpu/processor.hpp"

namespace lamina::cpu {

inline constexpr int64_t cache_line = 64;

// An array in the workspace, aligned to a cache line.
template <class T>
struct Scratch {
  int64_t offset = 0;
  int64_t worker_stride = 0;

  T* in(const Call& call, int worker = 0) const {
    const auto misalignment = reinterpret_cast<uintptr_t>(pointer_to(call.workspace)) % cache_line;
    const auto skip = static_cast<int64_t>((cache_line - misalignment) % cache_line);
    return pointer_to<T>(call.workspace + (skip + offset + worker * worker_stride));
  }
};

class Method {
 public:
  // cycles is the whole job's cost on one core; it also decides how many threads are worth waking.
  Method(Isa isa, double cycles);
  Method(const Method&) = delete;
  Method& operator=(const Method&) = delete;
  virtual ~Method() = default;

  virtual void run(const Call& call) const = 0;

  Isa isa() const { return isa_; }
  int workers() const { return workers_; }
  double cycles() const { return cycles_; }
  double seconds() const;
  // How long the workers take over tasks whose costs have this largest value and this sum.
  double time_for(int64_t tasks, double largest, double total) const;
  virtual int64_t workspace_bytes() const { return reserved_ > 0 ? reserved_ + cache_line : 0; }

  template <class T>
  Scratch<T> reserve_shared(int64_t count, int64_t copies = 1) {
    return {reserve(capped_product(capped_product(count, copies), sizeof(T))), 0};
  }
  template <class T>
  Scratch<T> reserve_per_worker(int64_t count) {
    const int64_t bytes = round_up(capped_product(count, sizeof(T)), cache_line);
    return {reserve(capped_product(bytes, workers_)), bytes};
  }

  // Calls body(task, worker). Workers take runs of neighbouring tasks, which share cache lines.
  template <class Body>
  void for_each_task(int64_t tasks, const Body& body) const {
    const int64_t run = std::max<int64_t>(1, tasks / (16 * int64_t{workers_}));
    parallel_for(workers_, ceil_div(tasks, run), [&](int64_t index, int worker) {
      const int64_t end = std::min(tasks, (index + 1) * run);
      for (int64_t task = index * run; task < end; ++task) body(task, worker);
    });
  }

 protected:
  // Enough tasks that a slow worker holds up little.
  int64_t wanted_tasks() const { return workers_ > 1 ? 4 * workers_ : 1; }

 private:
  // No machine has this much, so a workspace's size may stop here rather than overflow.
  static constexpr int64_t unattainable_bytes = int64_t{1} << 60;

  static int64_t capped_product(int64_t a, int64_t b) {
    return b > 0 && a > unattainable_bytes / b ? unattainable_bytes : a * b;
  }
  int64_t reserve(int64_t bytes);

  Isa isa_;
  double cycles_;
  int workers_;
  int64_t reserved_ = 0;
};

template <class T>
constexpr int64_t lanes_of(Isa isa) {
  return vector_bytes_of(isa) / int64_t{sizeof(T)};
}

// The cost of a pass that memory limits, with a little arithmetic on each vector.
double streaming_cycles(Isa isa, int64_t bytes);

using MethodPointer = std::shared_ptr<const Method>;
using MakeMethod = std::function<MethodPointer(Isa)>;

// Kind<double> when compute is float64, and otherwise Kind<float>.
template <template <class> class Kind, class Problem, class... Options>
MethodPointer make_method(const Problem& problem, Isa isa, DType compute, Options... options) {
  if (compute == DType::float64) return std::make_shared<Kind<double>>(problem, isa, options...);
  return std::make_shared<Kind<float>>(problem, isa, options...);
}

Candidate candidate_of(std::string name, const MethodPointer& method);

inline constexpr const char* lacks_instructions = "this processor lacks the instruction set";

// Adds the candidates "name/avx512", "name/avx2" and "name/baseline". A refusal applies to all.
void offer(Candidates& candidates, const char* name, const MakeMethod& make,
           const char* refusal = nullptr);

template <template <class> class Kind, class Problem>
void offer(Candidates& candidates, const char* name, const Problem& problem, DType compute,
           const char* refusal = nullptr) {
  offer(
      candidates, name, [&](Isa isa) { return make_method<Kind>(problem, isa, compute); }, refusal);
}

}  // namespace lamina::cpu
