// Weighted sums whose weights are a product of one for each axis: resizing, and the gradient of an
// average. A task owns a box of the result, and gathers it from the box of the source that bears on
// it.
#pragma once

#include <numeric>

#include "cpu/lib/runs.hpp"
#include "cpu/resize/kernel.hpp"

namespace lamina::cpu {

// An Axis fills a table with its runs, and says how large the table of a box can be.
template <class Axis>
struct Separable {
  Operand source, result;
  Axis frames, rows, columns;
  bool volume;
  double operations;

  // On a long row of few planes, the tables cost more than the sums.
  double cycles(Isa isa, Along along) const {
    const int64_t entries = std::max(ops::sizes_of(source).w, ops::sizes_of(result).w);
    return cycles_of_runs(isa, along, {source, result}, result, operations) +
           static_cast<double>(entries) * (along == Along::columns ? 30 : 15);
  }
};

// Schedules the taps of a row as picks, and returns how many. Each starts at the first source that
// is still wanted. The last vector of results overlaps the one before it.
template <class T>
int64_t schedule(const RunAxis<T>& columns, int64_t sources, int64_t lanes, Pick<T>* picks,
                 PickPlace* places) {
  constexpr int words = sizeof(T) / 4;
  const int64_t width = std::min(lanes, columns.size);
  int64_t count = 0;
  for (int64_t next = 0; next < columns.size; next += width) {
    const int64_t first = std::min(next, columns.size - width);
    std::array<Run, Pick<T>::most_lanes> pending{};
    std::copy_n(columns.runs + first, width, pending.begin());
    const auto wanted = [](const Run& run) { return run.count > 0; };
    do {
      int64_t start = std::max<int64_t>(sources - lanes, 0);
      for (const Run& run : pending) start = wanted(run) ? std::min(start, run.first) : start;
      Pick<T>& pick = picks[count] = {};
      for (int lane = 0; lane < width; ++lane) {
        Run& run = pending[lane];
        if (wanted(columns.runs[first + lane])) pick.weights[lane] = T(-0.0);
        if (!wanted(run) || run.first >= start + lanes) continue;
        pick.weights[lane] = columns.weights[run.index];
        std::iota(pick.words + lane * words, pick.words + (lane + 1) * words,
                  (run.first - start) * words);
        run = {run.first + 1, run.count - 1, run.index + 1};
      }
      places[count++] = {start, -1};
    } while (std::ranges::any_of(pending, wanted));
    places[count - 1].result = first;
  }
  return count;
}

template <class T, class Axis>
class SeparableSums final : public Method {
 public:
  SeparableSums(const Separable<Axis>& sums, Isa isa, Along along)
      : Method(isa, sums.cycles(isa, along)),
        along_(along),
        volume_(sums.volume),
        kernels_(kernels_for<ResizeKernels<T>>(isa)),
        frames_(sums.frames),
        rows_(sums.rows),
        columns_(sums.columns),
        boxes_(tile_for_runs(
            sums.result, along, wanted_tasks(),
            static_cast<double>(sums.source.count()) / static_cast<double>(sums.result.count()),
            2)),
        result_size_(boxes_.box_size()),
        source_size_{result_size_.n, rows_.longest(result_size_.h),
                     columns_.longest(result_size_.w), result_size_.c,
                     frames_.longest(result_size_.d)},
        source_(*this, along, sums.source, source_size_, Access::read),
        result_(*this, along, sums.result, result_size_, Access::write),
        frame_table_(*this, result_size_.d, frames_.most_weights(result_size_.d, source_size_.d)),
        row_table_(*this, result_size_.h, rows_.most_weights(result_size_.h, source_size_.h)),
        column_table_(*this, result_size_.w,
                      columns_.most_weights(result_size_.w, source_size_.w)) {
    if (along != Along::columns) return;
    // A pick serves a tap or an empty vector, and only the overlap serves any twice.
    const int64_t picks = 2 * columns_.most_taps(result_size_.w, source_size_.w) + result_size_.w;
    picks_ = reserve_per_worker<Pick<T>>(picks);
    places_ = reserve_per_worker<PickPlace>(picks);
    pick_count_ = reserve_per_worker<int64_t>(1);
    between_ = reserve_per_worker<T>(std::min(source_size_.h, result_size_.h) *
                                     std::max(source_size_.w, result_size_.w));
    if (volume_) blended_ = reserve_per_worker<T>(source_size_.h * source_size_.w);
  }

  void run(const Call& call) const override {
    frame_table_.forget(call);
    row_table_.forget(call);
    column_table_.forget(call);
    for_each_task(boxes_.count(),
                  [&](int64_t task, int worker) { run(call, worker, boxes_[task]); });
  }

 private:
  void run(const Call& call, int worker, const Box& results) const {
    const auto& frames = frame_table_.find(call, worker, results.d, [&](Run* runs, T* weights) {
      return frames_.fill(results.d, runs, weights);
    });
    const auto& rows = row_table_.find(call, worker, results.h, [&](Run* runs, T* weights) {
      return rows_.fill(results.h, runs, weights);
    });
    const auto& columns = column_table_.find(call, worker, results.w, [&](Run* runs, T* weights) {
      const auto entry = columns_.fill(results.w, runs, weights);
      if (along_ == Along::columns) {
        *pick_count_.in(call, worker) =
            schedule(entry.axis, entry.sources.size(), lanes_of<T>(isa()), picks_.in(call, worker),
                     places_.in(call, worker));
      }
      return entry;
    });
    const Box sources{results.n, rows.sources, columns.sources, results.c, frames.sources};
    const RunBox<T> box{results.n.size(),
                        results.c.size(),
                        frames.axis,
                        rows.axis,
                        columns.axis,
                        source_.input(call, worker, sources),
                        result_.output(call, worker, results, scale_of(call)),
                        volume_};
    if (along_ == Along::channels) {
      kernels_.along_channels(box);
    } else {
      kernels_.along_columns(
          box, {picks_.in(call, worker), places_.in(call, worker), *pick_count_.in(call, worker),
                sources.h.size(), sources.w.size(), between_.in(call, worker),
                blended_.in(call, worker)});
    }
    result_.commit(call, box.result, results, scale_of(call));
  }

  Along along_;
  bool volume_;
  ResizeKernels<T> kernels_;
  Axis frames_;
  Axis rows_;
  Axis columns_;
  BoxTiling boxes_;
  BoxSize result_size_;
  BoxSize source_size_;
  PlaneStage<T> source_;
  PlaneStage<T> result_;
  RunTable<T> frame_table_;
  RunTable<T> row_table_;
  RunTable<T> column_table_;
  Scratch<Pick<T>> picks_;
  Scratch<PickPlace> places_;
  Scratch<int64_t> pick_count_;
  Scratch<T> between_;
  Scratch<T> blended_;
};

template <class Axis>
void offer_separable(Candidates& all, const char* name, const Separable<Axis>& sums, Along along) {
  const bool too_many_picks =
      along == Along::columns && ops::sizes_of(sums.source).w > 64 * ops::sizes_of(sums.result).w;
  const auto method = [&](Isa isa) -> MethodPointer {
    if (sums.source.dtype == DType::float64)
      return std::make_shared<SeparableSums<double, Axis>>(sums, isa, along);
    return std::make_shared<SeparableSums<float, Axis>>(sums, isa, along);
  };
  offer(all, name, method, too_many_picks ? "gathers at most 64 columns into one" : nullptr);
}

}  // namespace lamina::cpu
