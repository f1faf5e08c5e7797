// A task owns a box of the result, and gathers it from the box of the source that bears on it.
#include "cpu/candidates.hpp"
#include "cpu/pool/kernel.hpp"
#include "cpu/pool/scatter.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/resize/separable.hpp"
#include "ops/planes.hpp"

namespace lamina::cpu {
namespace {

using ops::Pool;
using ops::PoolAxis;
using ops::PoolTask;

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
  int64_t& columns = result.shape[ops::column_axis];
  const Range regular = Windows(pool, pool.columns, 0).regular();
  const int64_t regulars =
      std::max<int64_t>(std::min(regular.end, columns) - std::max<int64_t>(regular.begin, 0), 0);
  const double done_singly = along == Along::columns
                                 ? 1 - static_cast<double>(regulars) / static_cast<double>(columns)
                                 : 0;
  columns = regulars / (pool.is_gradient() ? pool.columns.stride : 1);
  auto visits = static_cast<double>(pool.y.count());
  for (const PoolAxis& axis : pool.axes())
    visits *= static_cast<double>(std::min(axis.taps, axis.input));
  // A result costs about as much as two taps.
  const double operations = 2 * visits + 4 * static_cast<double>(pool.result().count());
  return cycles_of_runs(isa, along, {pool.x, pool.y, pool.window_keys(), pool.x_values}, result,
                        (1 - done_singly) * operations) +
         done_singly * visits * 2;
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
    frame_table_.forget(call);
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
        volume_(!pool.frames.is_trivial()),
        frames_(pool, pool.frames, 0),
        rows_(pool, pool.rows, pool.first_index()),
        columns_(pool, pool.columns, 0),
        boxes_(tile_result(pool, along, wanted_tasks())),
        result_size_(boxes_.box_size()),
        source_size_{result_size_.n, rows_.longest(result_size_.h),
                     columns_.longest(result_size_.w), result_size_.c,
                     frames_.longest(result_size_.d)},
        source_(*this, along, roles.source, source_size_, Access::read),
        tap_keys_(*this, along, roles.tap_keys, source_size_, Access::read),
        result_(*this, along, roles.result, result_size_, Access::write),
        result_keys_(*this, along, roles.result_keys, result_size_,
                     writes_keys_ ? Access::write : Access::read),
        frame_table_(*this, result_size_.d, pool.is_gradient() ? source_size_.d : result_size_.d),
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

  void run(const Call& call, int worker, const Box& results) const {
    const auto find = [&](const RunTable<T>& table, const Windows& windows, Range range) {
      return table.find(call, worker, range,
                        [&](Run* runs, T* weights) { return windows.fill(range, runs, weights); });
    };
    const auto frames = find(frame_table_, frames_, results.d);
    const auto rows = find(row_table_, rows_, results.h);
    const auto columns = find(column_table_, columns_, results.w);
    const Box sources{results.n, rows.sources, columns.sources, results.c, frames.sources};

    PoolBox<T> box = options_;
    static_cast<RunBox<T>&>(box) = {results.n.size(),
                                    results.c.size(),
                                    frames.axis,
                                    rows.axis,
                                    columns.axis,
                                    source_.input(call, worker, sources),
                                    result_.output(call, worker, results, scale_of(call)),
                                    volume_};
    box.tap_keys = tap_keys_.input(call, worker, sources);
    box.result_keys = writes_keys_ ? result_keys_.output(call, worker, results, unscaled)
                                   : result_keys_.input(call, worker, results);
    kernel_(box);
    result_.commit(call, box.result, results, scale_of(call));
    if (writes_keys_) result_keys_.commit(call, box.result_keys, results, unscaled);
  }

  typename PoolKernels<T>::Kernel kernel_;
  bool writes_keys_;
  bool volume_;
  PoolBox<T> options_{};
  Windows frames_;
  Windows rows_;
  Windows columns_;
  BoxTiling boxes_;
  BoxSize result_size_;
  BoxSize source_size_;
  PlaneStage<T> source_;
  PlaneStage<T> tap_keys_;
  PlaneStage<T> result_;
  PlaneStage<T> result_keys_;
  RunTable<T> frame_table_;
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

// Resizing's kernel puts vectors along the columns at any stride, but needs a table entry for each
// tap. That suits windows that overlap little, in rows of a few columns or more.
bool spreads_like_resizing(const Pool& pool) {
  const PoolAxis& columns = pool.columns;
  const auto is_dense = [](const PoolAxis& axis) { return axis.dilation == 1; };
  return pool.task == PoolTask::to_all && std::ranges::all_of(pool.axes(), is_dense) &&
         columns.input >= 4 &&
         (columns.adaptive || (columns.stride > 2 && columns.taps <= 4 * columns.stride));
}

Separable<Windows> spreading(const Pool& pool) {
  return {pool.y,
          pool.x,
          {pool, pool.frames, 0},
          {pool, pool.rows, 0},
          {pool, pool.columns, 0},
          true,
          4 * static_cast<double>(pool.x.count())};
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
  if (problem.task == PoolTask::to_winners)
    offer(all, "scatter", [&](Isa isa) { return make_scattering(problem, isa, compute); });
  if (spreads_like_resizing(problem))
    offer_separable(all, "spread", spreading(problem), Along::columns);
  return all;
}

}  // namespace lamina::cpu
