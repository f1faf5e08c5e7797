// The planner's half of run_box.hpp: boxes, their tables, and tensors in either form.
#pragma once

#include "cpu/lib/images.hpp"
#include "cpu/lib/run_box.hpp"

namespace lamina::cpu {

// The axis that a kernel's vectors lie along.
enum class Along { channels, columns };

// Cuts a result into boxes for about this many tasks or more. growth is how many times larger their
// sources are, and rows are cut at multiples of row_unit.
BoxTiling tile_for_runs(const Layout& result, Along along, int64_t tasks, double growth,
                        int64_t row_unit);

// The cost of a pass over these tensors that does so many operations on single elements.
double cycles_of_runs(Isa isa, Along along, std::initializer_list<Operand> tensors,
                      const Layout& result, double operations);

// The longest that sources_of(part) is for the parts, of one size, that cover [0, total). On a
// very long axis, neighbouring parts are measured together, which can only give more.
template <class SourcesOf>
int64_t longest_source(int64_t total, int64_t part, const SourcesOf& sources_of) {
  part *= ceil_div(total, 4096 * part);
  int64_t longest = 0;
  for (int64_t begin = 0; begin < total; begin += part) {
    longest = std::max(longest, sources_of(Range{begin, std::min(begin + part, total)}).size());
  }
  return longest;
}

// A BoxStage for either form.
template <class T>
class PlaneStage {
 public:
  PlaneStage(Method& method, Along along, const Operand& operand, BoxSize largest, Access access)
      : turned_(along == Along::columns),
        present_(static_cast<bool>(operand)),
        stage_(method, turned_ && operand ? turn(operand) : operand,
               turned_ ? BoxSize{largest.n, largest.d, largest.h, largest.w, largest.c} : largest,
               access) {}

  Planes<T> input(const Call& call, int worker, const Box& box) const {
    return present_ ? planes_of(stage_.input(call, worker, turn(box))) : Planes<T>{};
  }
  Planes<T> output(const Call& call, int worker, const Box& box, Scale scale) const {
    return present_ ? planes_of(stage_.output(call, worker, turn(box), scale)) : Planes<T>{};
  }
  void commit(const Call& call, Planes<T> planes, const Box& box, Scale scale) const {
    if (!present_) return;
    const Pixels<T> pixels = turned_
                                 ? Pixels<T>{planes.data, planes.n, planes.d, planes.h, planes.c}
                                 : Pixels<T>{planes.data, planes.n, planes.h, planes.w, planes.d};
    stage_.commit(call, pixels, turn(box), scale);
  }

 private:
  // The columns take the place of the channels.
  static Operand turn(const Operand& operand) {
    return {operand.permuted({0, 4, 1, 2, 3}), operand.name, operand.slot};
  }
  Box turn(const Box& box) const { return turned_ ? Box{box.n, box.d, box.h, box.w, box.c} : box; }
  Planes<T> planes_of(Pixels<T> pixels) const {
    return turned_ ? Planes<T>{pixels.data, pixels.n, pixels.d, pixels.h, pixels.w, 1}
                   : Planes<T>{pixels.data, pixels.n, 1, pixels.d, pixels.h, pixels.w};
  }

  bool turned_;
  bool present_;
  BoxStage<T> stage_;
};

// Each worker's table for one axis of its box. Boxes that follow each other mostly share it.
template <class T>
class RunTable {
 public:
  struct Entry {
    Range results;
    Range sources;
    RunAxis<T> axis;
  };

  RunTable(Method& method, int64_t runs, int64_t weights)
      : workers_(method.workers()),
        entry_(method.reserve_per_worker<Entry>(1)),
        runs_(method.reserve_per_worker<Run>(runs)),
        weights_(method.reserve_per_worker<T>(weights)) {}

  // Before the first task of a call.
  void forget(const Call& call) const {
    for (int worker = 0; worker < workers_; ++worker) *entry_.in(call, worker) = {};
  }

  // fill(runs, weights) returns the entry.
  template <class Fill>
  const Entry& find(const Call& call, int worker, Range results, const Fill& fill) const {
    Entry& entry = *entry_.in(call, worker);
    if (entry.results != results) entry = fill(runs_.in(call, worker), weights_.in(call, worker));
    return entry;
  }

 private:
  int workers_;
  Scratch<Entry> entry_;
  Scratch<Run> runs_;
  Scratch<T> weights_;
};

}  // namespace lamina::cpu
