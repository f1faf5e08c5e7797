// Shares out the groups of frames. Where there are enough, a worker takes a group through all its
// sweeps in a buffer that stays in that core's cache. All workers share each sweep of the rest.
#include <map>

#include "cpu/candidates.hpp"
#include "cpu/fft/long_real.hpp"
#include "cpu/fft/sweep.hpp"
#include "cpu/lib/method.hpp"
#include "ops/chain.hpp"

namespace lamina::cpu {
namespace {

// A buffer for each worker would crowd the last-level cache beyond the first of these sizes. Below
// the second, a sweep is too short to share.
constexpr int64_t largest_private_bytes = 4 << 20;
constexpr int64_t smallest_shared_bytes = 256 << 10;

// The batch, counted in groups.
Dims groups_of(const ops::Fft& problem, const Schedule& schedule) {
  Dims groups = problem.batch;
  int64_t& innermost = groups[groups.size() - 1];
  innermost = ceil_div(innermost, schedule.shape[0]);
  return groups;
}

template <class T>
class FftBySweeps final : public Method {
 public:
  FftBySweeps(const ops::Fft& problem, Isa isa)
      : FftBySweeps(problem, isa, schedule_of(problem, lanes_of<T>(isa))) {}

  void make_tables() {
    for (const auto& make : schedule_.tables) tables_.push_back(pairs_of<T>(make()));
    std::map<int64_t, std::shared_ptr<const LineTransform<T>>> lines;
    const auto runner_for = [&](const Sweep& sweep) {
      const int64_t length = sweep.line_length(schedule_.shape);
      auto& line = lines[length];
      if (!line) line = std::make_shared<LineTransform<T>>(length, isa());
      return SweepRunner<T>(sweep, schedule_.shape, line, isa());
    };
    std::ranges::transform(schedule_.sweeps, std::back_inserter(runners_), runner_for);
    std::ranges::transform(schedule_.sweeps_within_y, std::back_inserter(runners_within_y_),
                           runner_for);
  }

  void run(const Call& call) const override {
    if (private_tasks_ > 0) {
      for_each_task(private_tasks_,
                    [&](int64_t task, int worker) { run_alone(call, task, worker); });
    }
    for (int64_t task = private_tasks_; task < shares_ * results_; task += together_) {
      run_together(call, {task, std::min(task + together_, shares_ * results_)});
    }
    if (summed_) add_up_sums(call);
  }

 private:
  FftBySweeps(const ops::Fft& problem, Isa isa, Schedule schedule)
      : Method(isa, schedule.cycles_per_group(lanes_of<T>(isa)) *
                        static_cast<double>(groups_of(problem, schedule).product())),
        problem_(problem),
        schedule_(std::move(schedule)),
        groups_(groups_of(problem, schedule_)),
        summed_(schedule_.uses(Memory::sums)) {
    for (int axis = 0; axis < groups_.size(); ++axis) {
      (problem.y.batch_strides[axis] == 0 ? terms_ : results_) *= groups_[axis];
    }
    const int64_t bytes = schedule_.buffer_size * size_of(problem.complex_type());
    const bool roomy = bytes <= largest_private_bytes;
    if (roomy) shares_ = std::min(terms_, ceil_div(workers(), results_));
    const int64_t tasks = shares_ * results_;
    const bool uneven =
        4 * tasks < 3 * round_up(tasks, workers()) && bytes >= smallest_shared_bytes;
    private_tasks_ = !roomy ? 0 : uneven ? tasks - tasks % workers() : tasks;
    if (roomy && uneven) together_ = tasks - private_tasks_;

    const auto reserve_buffer = [&](Memory memory) {
      const int64_t size = schedule_.uses(memory) ? 2 * schedule_.buffer_size : 0;
      return roomy ? reserve_per_worker<T>(size) : reserve_shared<T>(size);
    };
    x_buffer_ = reserve_buffer(Memory::x_buffer);
    dy_buffer_ = reserve_buffer(Memory::dy_buffer);
    sums_ = reserve_shared<T>(summed_ ? shares_ * results_ * 2 * schedule_.buffer_size : 0);
    int64_t strips = 0;
    for (const Sweep& sweep : schedule_.sweeps) {
      strips = std::max(strips, strip_memory(sweep, schedule_.shape, lanes_of<T>(isa)));
    }
    strips_ = reserve_per_worker<T>(strips);
  }

  bool works_within_y(const Call& call) const {
    return !runners_within_y_.empty() && call.beta == 0 &&
           pointer_to(call[problem_.y]) != pointer_to(call[problem_.factor]);
  }

  FrameGroup<T> group_at(const Call& call, int64_t index, int worker) const {
    const int innermost = groups_.size() - 1;
    const int64_t whole = schedule_.shape[0];
    FrameGroup<T> group{
        .frames = std::min(whole, problem_.batch[innermost] - index % groups_[innermost] * whole),
        .memory = {},
        .tables = tables_.data(),
        .alpha = static_cast<T>(call.alpha * problem_.scale),
        .beta = static_cast<T>(call.beta),
        .scale = static_cast<T>(problem_.scale)};
    const auto place = [&](Memory memory, const ops::FftOperand& operand) {
      if (!operand) return;
      Dims strides = operand.batch_strides;
      strides[innermost] *= whole;
      const int64_t offset = offset_at(index, groups_, strides);
      group[memory] = pointer_to<T>(call[operand] + offset * size_of(operand.dtype));
    };
    place(Memory::x, problem_.x);
    place(Memory::factor, problem_.factor);
    place(Memory::dy, problem_.dy);
    place(Memory::y, problem_.y);
    place(Memory::dmodulus, problem_.dmodulus);
    place(Memory::weights, problem_.weights);
    group[Memory::x_buffer] = works_within_y(call) ? group[Memory::y] : x_buffer_.in(call, worker);
    group[Memory::dy_buffer] = dy_buffer_.in(call, worker);
    return group;
  }

  T* sums_of(const Call& call, int64_t task) const {
    return sums_.in(call) + task * 2 * schedule_.buffer_size;
  }

  const std::vector<SweepRunner<T>>& runners_for(const Call& call) const {
    return works_within_y(call) ? runners_within_y_ : runners_;
  }

  // A task is one share of the groups that add up to one group of y. Unless y is a sum, that is a
  // single group.
  Range terms_of(int64_t task) const { return share_of(terms_, task / results_, shares_); }

  void clear_sums(const Call& call, int64_t task) const {
    if (summed_) std::fill_n(sums_of(call, task), 2 * schedule_.buffer_size, T{0});
  }

  FrameGroup<T> term_of(const Call& call, int64_t task, int64_t term, int buffer) const {
    FrameGroup<T> group = group_at(call, term * results_ + task % results_, buffer);
    if (summed_) group[Memory::sums] = sums_of(call, task);
    return group;
  }

  void run_alone(const Call& call, int64_t task, int worker) const {
    clear_sums(call, task);
    for (int64_t term = terms_of(task).begin; term < terms_of(task).end; ++term) {
      const FrameGroup<T> group = term_of(call, task, term, worker);
      for (const SweepRunner<T>& runner : runners_for(call)) {
        runner.run(group, {0, runner.strip_count(group.frames)}, strips_.in(call, worker));
      }
    }
  }

  // The tasks, which are fewer than the workers, go through each sweep at once.
  void run_together(const Call& call, Range tasks) const {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) clear_sums(call, task);
    const int64_t parts = ceil_div(wanted_tasks(), tasks.size());
    for (int64_t step = 0; step < ceil_div(terms_, shares_); ++step) {
      for (const SweepRunner<T>& runner : runners_for(call)) {
        for_each_task(tasks.size() * parts, [&](int64_t index, int worker) {
          const int64_t task = tasks.begin + index / parts;
          const Range terms = terms_of(task);
          if (step >= terms.size()) return;
          const FrameGroup<T> group =
              term_of(call, task, terms.begin + step, static_cast<int>(index / parts));
          runner.run(group, share_of(runner.strip_count(group.frames), index % parts, parts),
                     strips_.in(call, worker));
        });
      }
    }
  }

  // Adds up the shares, and the axes of a group along which y is broadcast, in a fixed order.
  void add_up_sums(const Call& call) const {
    Layout terms{.shape = {shares_}, .strides = {results_ * schedule_.buffer_size}};
    Layout from{.shape = {1}, .strides = {0}};
    Layout to = from;
    for (size_t axis = 0; axis < schedule_.shape.size(); ++axis) {
      const bool kept = schedule_.result_strides[axis] != 0;
      (kept ? from : terms).shape.push_back(schedule_.shape[axis]);
      (kept ? from : terms).strides.push_back(schedule_.buffer_strides[axis]);
      if (kept) to.strides.push_back(schedule_.result_strides[axis]);
    }
    constexpr int64_t longest_run = 256;
    const int last = from.rank() - 1;
    const int64_t runs = ceil_div(from.shape[last], longest_run);
    const int64_t tasks = from.count() / from.shape[last] * runs;
    for_each_task(results_ * tasks, [&](int64_t task, int) {
      FrameGroup<T> group = group_at(call, task / tasks, 0);
      Dims shape = from.shape;
      if (schedule_.result_strides[0] != 0) shape[1] = group.frames;
      const int64_t start = task % runs * longest_run;
      const int64_t index = task % tasks / runs * shape[last] + start;
      const int64_t count = std::min(longest_run, shape[last] - start);
      if (index >= shape.product() || count <= 0) return;

      std::array<std::complex<double>, longest_run> totals{};
      const T* sums = sums_of(call, task / tasks) + 2 * offset_at(index, shape, from.strides);
      for (int64_t term = 0, total = terms.count(); term < total; ++term) {
        const T* run = sums + 2 * offset_at(term, terms.shape, terms.strides);
        for (int64_t i = 0; i < count; ++i, run += 2 * from.strides[last]) {
          totals[i] += std::complex<double>(run[0], run[1]);
        }
      }
      T* y = group[Memory::y] + 2 * offset_at(index, shape, to.strides);
      for (int64_t i = 0; i < count; ++i, y += 2 * to.strides[last]) {
        std::complex<double> value = call.alpha * problem_.scale * totals[i];
        if (call.beta != 0) value += call.beta * std::complex<double>(y[0], y[1]);
        y[0] = static_cast<T>(value.real());
        y[1] = static_cast<T>(value.imag());
      }
    });
  }

  ops::Fft problem_;
  Schedule schedule_;
  Dims groups_;
  bool summed_;
  int64_t results_ = 1;        // groups of y
  int64_t terms_ = 1;          // groups that add up to each of them
  int64_t shares_ = 1;         // into which those are split
  int64_t private_tasks_ = 0;  // the first ones, each of which one worker takes alone
  int64_t together_ = 1;       // how many of the others share each sweep
  Scratch<T> x_buffer_, dy_buffer_, sums_, strips_;
  std::vector<std::vector<T>> tables_;
  std::vector<SweepRunner<T>> runners_, runners_within_y_;
};

// Tables can take long to make, so they wait until a candidate is chosen.
template <class T>
Candidates candidates_in(const ops::Fft& problem) {
  Candidates all;
  std::vector<std::shared_ptr<FftBySweeps<T>>> methods;
  offer(all, "sweeps", [&](Isa isa) -> MethodPointer {
    return methods.emplace_back(std::make_shared<FftBySweeps<T>>(problem, isa));
  });
  auto method = methods.begin();
  for (Candidate& candidate : all) {
    if (!candidate.applies()) continue;
    candidate.prepare = [chosen = *method++, prepare = candidate.prepare] {
      chosen->make_tables();
      return prepare();
    };
  }
  return all;
}

}  // namespace

Candidates candidates(const ops::Fft& problem) {
  if (problem.pass == ops::FftPass::filter && !is_complex(problem.factor.dtype)) {
    return ops::with_packed_factor(problem, problem.complex_type())
        .candidates([](const auto& step) { return candidates(step); });
  }
  const bool real = problem.signal == ops::FftSignal::real;
  const int64_t length = problem.lengths[problem.lengths.size() - 1];
  Candidates all;
  if (!real || length <= 2 * longest_line) {
    all = problem.real_type() == DType::float64 ? candidates_in<double>(problem)
                                                : candidates_in<float>(problem);
  }
  if (real && length >= shortest_long_real) all.push_back(long_real_candidate(problem));
  return all;
}

}  // namespace lamina::cpu
