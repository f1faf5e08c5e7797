// A task owns a box of the result, and gathers it from the box of the source that bears on it.
#include <numeric>

#include "cpu/candidates.hpp"
#include "cpu/lib/runs.hpp"
#include "cpu/pool/kernel.hpp"
#include "ops/pool.hpp"

namespace lamina::cpu {
namespace {

using ops::Pool;
using ops::PoolAxis;
using ops::PoolTask;

// One axis of a problem, as runs.
class Windows {
 public:
  Windows(const Pool& pool, const PoolAxis& axis, int64_t first_index)
      : axis_(axis),
        gradient_(pool.is_gradient()),
        averages_(pool.task == PoolTask::average || pool.task == PoolTask::to_all),
        indexes_taps_(pool.indexes_taps()),
        divide_empty_(pool.divide_empty && !gradient_),
        first_index_(first_index),
        common_(std::gcd(axis.stride, axis.dilation)) {}

  int64_t results() const { return gradient_ ? axis_.input : axis_.output; }

  Range sources_of(Range results) const {
    if (!axis_.adaptive) return gradient_ ? outputs_of(axis_, results) : inputs_of(axis_, results);
    const int64_t sources = gradient_ ? axis_.output : axis_.input;
    return {results.begin * sources / this->results(),
            ceil_div(results.end * sources, this->results())};
  }

  // The results whose runs are whole.
  Range regular() const {
    if (gradient_)
      return {axis_.span() - axis_.stride - axis_.pad, axis_.output * axis_.stride - axis_.pad};
    return {ceil_div(axis_.pad, axis_.stride),
            floor_div(axis_.input + axis_.pad - axis_.span(), axis_.stride) + 1};
  }

  template <class T>
  typename RunTable<T>::Entry fill(Range results, Run* runs, T* weights) const {
    const Range sources = sources_of(results);
    for (int64_t i = 0; i < results.size(); ++i) {
      Run& run = runs[i] = gradient_ ? windows_over(results.begin + i) : window(results.begin + i);
      run.first = run.count > 0 ? run.first - sources.begin : 0;
      run.index = averages_ ? run.first : run.index * axis_.index_step + first_index_;
    }
    const Range outputs = gradient_ ? sources : results;
    for (int64_t i = 0; averages_ && i < outputs.size(); ++i) {
      const auto extent = static_cast<T>(extent_of(outputs.begin + i));
      weights[i] = gradient_ ? 1 / extent : extent;
    }

    const int64_t step = gradient_ ? axis_.dilation / common_ : axis_.dilation;
    const int64_t per_tap = indexes_taps_ ? (gradient_ ? -axis_.stride / common_ : 1)
                                          : (gradient_ ? 0 : axis_.dilation);
    const int64_t begin = std::clamp(regular().begin, results.begin, results.end);
    const int64_t end = std::clamp(regular().end, begin, results.end);
    return {results,
            sources,
            {runs, weights, results.size(), step, averages_ ? step : per_tap * axis_.index_step,
             begin - results.begin, end - results.begin}};
  }

 private:
  // These two give runs in the whole source, with the first tap's or pixel's number as the index.
  Run window(int64_t output) const {
    if (axis_.adaptive) {
      const Range pixels = sources_of({output, output + 1});
      return {pixels.begin, pixels.size(), 0};
    }
    const Range taps = whole_ ? Range{0, axis_.taps} : taps_within(axis_, output, {0, axis_.input});
    const int64_t first = output * axis_.stride - axis_.pad + taps.begin * axis_.dilation;
    return {first, taps.size(), indexes_taps_ ? taps.begin : first};
  }

  Run windows_over(int64_t input) const {
    Range outputs = sources_of({input, input + 1});
    const auto distance = [&] { return input + axis_.pad - outputs.begin * axis_.stride; };
    if (axis_.dilation == 1)
      return {outputs.begin, outputs.size(), indexes_taps_ ? distance() : input};
    while (!outputs.empty() && distance() % axis_.dilation != 0) ++outputs.begin;
    return {outputs.begin, ceil_div(outputs.size(), axis_.dilation / common_),
            indexes_taps_ ? distance() / axis_.dilation : input};
  }

  int64_t extent_of(int64_t output) const {
    if (axis_.fixed_extent != 0) return axis_.fixed_extent;
    if (axis_.adaptive) {
      return ceil_div((output + 1) * axis_.input, axis_.output) -
             output * axis_.input / axis_.output;
    }
    const int64_t start = output * axis_.stride - axis_.pad;
    const int64_t extent =
        std::min(axis_.taps, ceil_div(axis_.counted_end - start, axis_.dilation)) -
        std::max<int64_t>(0, ceil_div(axis_.counted_begin - start, axis_.dilation));
    return divide_empty_ ? extent : std::max<int64_t>(extent, 1);
  }

  PoolAxis axis_;
  bool gradient_;
  bool averages_;
  bool indexes_taps_;
  bool divide_empty_;
  bool whole_ = axis_.has_whole_windows();
  int64_t first_index_;
  int64_t common_;
};

// The operands, by the part they play in a PoolBox.
struct Roles {
  Operand source, result, tap_keys, result_keys;
};

Roles roles_in(const Pool& pool) {
  if (pool.is_gradient()) return {pool.y, pool.x, pool.window_keys(), pool.x_values};
  if (pool.task == PoolTask::find_winners) return {pool.x, pool.indices, {}, pool.y};
  return {pool.x, pool.y, {}, pool.indices};
}

template <class T>
typename PoolKernels<T>::Kernel kernel_for(const Pool& pool, Isa isa, Along along) {
  const auto kernels = kernels_for<PoolKernels<T>>(isa);
  const std::array by_task = {pool.indices ? kernels.indexed_maximum : kernels.maximum,
                              kernels.average,
                              kernels.find_winners,
                              kernels.to_winners,
                              kernels.to_equals,
                              kernels.to_all};
  const auto& forms = by_task[static_cast<int>(pool.task)];
  return along == Along::channels ? forms.along_channels
                                  : forms.along_columns[pool.columns.stride - 1];
}

double cycles_of(const Pool& pool, Isa isa, Along along) {
  // Only the regular columns count towards a vector, and in a gradient only one of each stride.
  Layout result = pool.result();
  const Range regular = Windows(pool, pool.columns, 0).regular();
  result.shape[3] = (std::min(regular.end, result.shape[3]) - std::max<int64_t>(regular.begin, 0)) /
                    (pool.is_gradient() ? pool.columns.stride : 1);
  const auto taps = [](const PoolAxis& axis) {
    return static_cast<double>(std::min(axis.taps, axis.input));
  };
  const double visits = static_cast<double>(pool.y.count()) * taps(pool.rows) * taps(pool.columns);
  return cycles_of_runs(isa, along, {pool.x, pool.y, pool.window_keys(), pool.x_values}, result,
                        2 * visits);
}

BoxTiling tile_result(const Pool& pool, Along along, int64_t tasks) {
  const double shrinkage =
      static_cast<double>(pool.x.count()) / static_cast<double>(pool.y.count());
  return pool.is_gradient()
             ? tile_for_runs(pool.x, along, tasks, 1 / shrinkage, 2 * pool.rows.span())
             : tile_for_runs(pool.y, along, tasks, shrinkage, 2);
}

template <class T>
class Pooling final : public Method {
 public:
  Pooling(const Pool& pool, Isa isa, Along along) : Pooling(pool, isa, along, roles_in(pool)) {}

  void run(const Call& call) const override {
    row_table_.forget(call);
    column_table_.forget(call);
    for_each_task(boxes_.count(),
                  [&](int64_t task, int worker) { run(call, worker, boxes_[task]); });
  }

 private:
  Pooling(const Pool& pool, Isa isa, Along along, const Roles& roles)
      : Method(isa, cycles_of(pool, isa, along)),
        kernel_(kernel_for<T>(pool, isa, along)),
        writes_keys_(pool.task == PoolTask::maximum),
        rows_(pool, pool.rows, pool.first_index()),
        columns_(pool, pool.columns, 0),
        boxes_(tile_result(pool, along, wanted_tasks())),
        result_size_(boxes_.box_size()),
        source_size_{result_size_.n, longest(rows_, result_size_.h),
                     longest(columns_, result_size_.w), result_size_.c},
        source_(*this, along, roles.source, source_size_, Access::read),
        tap_keys_(*this, along, roles.tap_keys, source_size_, Access::read),
        result_(*this, along, roles.result, result_size_, Access::write),
        result_keys_(*this, along, roles.result_keys, result_size_,
                     writes_keys_ ? Access::write : Access::read),
        row_table_(*this, result_size_.h, pool.is_gradient() ? source_size_.h : result_size_.h),
        column_table_(*this, result_size_.w, pool.is_gradient() ? source_size_.w : result_size_.w) {
    options_.row_stride = std::min(pool.rows.stride, pool.rows.taps);
    options_.nan_wins = pool.nan_wins;
    options_.lowest = static_cast<T>(pool.lowest);
    options_.no_winner =
        static_cast<T>(pool.indexes_taps() ? ops::no_winner_in_window : pool.first_index() - 1);
    options_.index_per_column =
        static_cast<T>(pool.indexes_taps() ? 0 : pool.columns.stride * pool.columns.index_step);
  }

  static int64_t longest(const Windows& windows, int64_t part) {
    return longest_source(windows.results(), part,
                          [&](Range results) { return windows.sources_of(results); });
  }

  void run(const Call& call, int worker, const Box& results) const {
    const auto find = [&](const RunTable<T>& table, const Windows& windows, Range range) {
      return table.find(call, worker, range,
                        [&](Run* runs, T* weights) { return windows.fill(range, runs, weights); });
    };
    const auto rows = find(row_table_, rows_, results.h);
    const auto columns = find(column_table_, columns_, results.w);
    const Box sources{results.n, rows.sources, columns.sources, results.c};

    PoolBox<T> box = options_;
    static_cast<RunBox<T>&>(box) = {results.n.size(),
                                    results.c.size(),
                                    rows.axis,
                                    columns.axis,
                                    source_.input(call, worker, sources),
                                    result_.output(call, worker, results, scale_of(call))};
    box.tap_keys = tap_keys_.input(call, worker, sources);
    box.result_keys = writes_keys_ ? result_keys_.output(call, worker, results, unscaled)
                                   : result_keys_.input(call, worker, results);
    kernel_(box);
    result_.commit(call, box.result, results, scale_of(call));
    if (writes_keys_) result_keys_.commit(call, box.result_keys, results, unscaled);
  }

  typename PoolKernels<T>::Kernel kernel_;
  bool writes_keys_;
  PoolBox<T> options_{};
  Windows rows_;
  Windows columns_;
  BoxTiling boxes_;
  BoxSize result_size_;
  BoxSize source_size_;
  PlaneStage<T> source_;
  PlaneStage<T> tap_keys_;
  PlaneStage<T> result_;
  PlaneStage<T> result_keys_;
  RunTable<T> row_table_;
  RunTable<T> column_table_;
};

const char* why_not_along_columns(const Pool& pool) {
  if (pool.task == PoolTask::find_winners || pool.task == PoolTask::to_equals) {
    return "does not compare values";
  }
  return pool.columns.adaptive || pool.columns.stride > 2 ? "takes only column strides of 1 and 2"
                                                          : nullptr;
}

}  // namespace

Candidates candidates(const Pool& problem) {
  // A stray index just past the last must not round to it.
  const bool float_counts = problem.indexes_taps() || problem.pixels_indexed() < (1 << 24);
  const DType compute = float_counts ? problem.x.dtype : DType::float64;
  const auto method = [&](Along along) {
    return [&, along](Isa isa) { return make_method<Pooling>(problem, isa, compute, along); };
  };
  Candidates all;
  offer(all, "channels", method(Along::channels));
  offer(all, "columns", method(Along::columns), why_not_along_columns(problem));
  return all;
}

}  // namespace lamina::cpu
