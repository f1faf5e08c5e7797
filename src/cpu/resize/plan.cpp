// A task owns a box of the result, and gathers it from the box of the source that bears on it.
#include <numeric>

#include "cpu/candidates.hpp"
#include "cpu/lib/runs.hpp"
#include "cpu/resize/kernel.hpp"
#include "ops/resize.hpp"

namespace lamina::cpu {
namespace {

using ops::Resize;

// One axis of a problem, as runs.
class Samples {
 public:
  Samples(const Resize& resize, const ops::ResizeAxis& axis)
      : axis_(axis), linear_(resize.linear), gradient_(resize.pass == ops::Pass::backward) {}

  Range sources_of(Range results) const {
    if (!gradient_) return {pixels_of(results.begin).begin, pixels_of(results.end - 1).end};
    return {first_output([&](Range pixels) { return pixels.end > results.begin; }),
            first_output([&](Range pixels) { return pixels.begin >= results.end; })};
  }
  int64_t longest(int64_t part) const {
    return longest_source(gradient_ ? axis_.input : axis_.output, part,
                          [&](Range results) { return sources_of(results); });
  }
  // For a box of these sizes.
  int64_t most_taps(int64_t results, int64_t sources) const {
    return (linear_ ? 2 : 1) * (gradient_ ? sources : results);
  }
  int64_t most_weights(int64_t results, int64_t sources) const {
    return most_taps(results, sources) + (gradient_ && linear_ ? sources : 0);
  }

  // Either way, it works out each output's coordinate once.
  template <class T>
  typename RunTable<T>::Entry fill(Range results, Run* runs, T* weights) const {
    const Range sources = sources_of(results);
    gradient_ ? fill_gradient(results, sources, runs, weights)
              : fill_forward(results, sources, runs, weights);
    return {results, sources, {runs, weights, results.size(), 1, 1, 0, 0}};
  }

 private:
  // An output reads pixel `first`, and the next one if its fraction is not 0.
  struct Sample {
    int64_t first;
    double fraction;
  };

  Sample sample_of(int64_t output) const {
    const double coordinate = axis_.coordinate(output);
    const auto first = static_cast<int64_t>(coordinate);
    return {first, linear_ ? coordinate - static_cast<double>(first) : 0};
  }

  Range pixels_of(int64_t output) const {
    const auto [first, fraction] = sample_of(output);
    return {first, first + (fraction > 0 ? 2 : 1)};
  }

  template <class T>
  void fill_forward(Range outputs, Range pixels, Run* runs, T* weights) const {
    int64_t taps = 0;
    for (int64_t output = outputs.begin; output < outputs.end; ++output) {
      const auto [first, fraction] = sample_of(output);
      *runs++ = {first - pixels.begin, fraction > 0 ? 2 : 1, taps};
      weights[taps++] = static_cast<T>(1 - fraction);
      if (fraction > 0) weights[taps++] = static_cast<T>(fraction);
    }
  }

  // A pixel's run is the outputs that end with it, and then those that start with it.
  template <class T>
  void fill_gradient(Range pixels, Range outputs, Run* runs, T* weights) const {
    const auto sample_or_end = [&](int64_t output) {
      return output < outputs.end ? sample_of(output) : Sample{pixels.end, 0};
    };
    int64_t taps = 0, output = outputs.begin;
    Sample sample = sample_or_end(output);
    for (; sample.first < pixels.begin; sample = sample_or_end(++output))
      weights[taps++] = static_cast<T>(sample.fraction);
    int64_t ending = taps;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      Run run{output - ending - outputs.begin, ending, taps - ending};
      // The fractions wait at the far end of the table, from where they pass to the next run.
      ending = 0;
      for (; sample.first == pixel; sample = sample_or_end(++output), ++run.count) {
        weights[taps++] = static_cast<T>(1 - sample.fraction);
        if (sample.fraction > 0)
          weights[2 * outputs.size() + ending++] = static_cast<T>(sample.fraction);
      }
      for (int64_t i = 0; i < ending; ++i) weights[taps++] = weights[2 * outputs.size() + i];
      *runs++ = run.count > 0 ? run : Run{0, 0, 0};
    }
  }

  // The first output whose pixels pass a test, which those of all later ones pass too.
  template <class Test>
  int64_t first_output(const Test& test) const {
    Range open{0, axis_.output};
    while (!open.empty()) {
      const int64_t middle = std::midpoint(open.begin, open.end);
      open = test(pixels_of(middle)) ? Range{open.begin, middle} : Range{middle + 1, open.end};
    }
    return open.begin;
  }

  ops::ResizeAxis axis_;
  bool linear_;
  bool gradient_;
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

// On a long row of few planes, the tables cost more than the sums.
double cycles_of(const Resize& resize, Isa isa, Along along) {
  const double operations = resize.linear ? (resize.has_frames() ? 8 : 4) : 2;
  const double cycles_per_entry = along == Along::columns ? 30 : 15;
  return cycles_of_runs(isa, along, {resize.x, resize.y}, resize.result(),
                        static_cast<double>(resize.y.count()) * operations) +
         static_cast<double>(resize.columns.output) * cycles_per_entry;
}

template <class T>
class Resizing final : public Method {
 public:
  Resizing(const Resize& resize, Isa isa, Along along)
      : Method(isa, cycles_of(resize, isa, along)),
        along_(along),
        volume_(resize.has_frames()),
        kernels_(kernels_for<ResizeKernels<T>>(isa)),
        frames_(resize, resize.frames),
        rows_(resize, resize.rows),
        columns_(resize, resize.columns),
        boxes_(tile_for_runs(resize.result(), along, wanted_tasks(),
                             static_cast<double>(resize.source().count()) /
                                 static_cast<double>(resize.result().count()),
                             2)),
        result_size_(boxes_.box_size()),
        source_size_{result_size_.n, rows_.longest(result_size_.h),
                     columns_.longest(result_size_.w), result_size_.c,
                     frames_.longest(result_size_.d)},
        source_(*this, along, resize.source(), source_size_, Access::read),
        result_(*this, along, resize.result(), result_size_, Access::write),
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
  Samples frames_;
  Samples rows_;
  Samples columns_;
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

}  // namespace

Candidates candidates(const Resize& problem) {
  const auto method = [&](Along along) {
    return
        [&, along](Isa isa) { return make_method<Resizing>(problem, isa, problem.x.dtype, along); };
  };
  const bool too_many_picks =
      ops::sizes_of(problem.source()).w > 64 * ops::sizes_of(problem.result()).w;
  Candidates all;
  offer(all, "channels", method(Along::channels));
  offer(all, "columns", method(Along::columns),
        too_many_picks ? "gathers at most 64 columns into one" : nullptr);
  return all;
}

}  // namespace lamina::cpu
