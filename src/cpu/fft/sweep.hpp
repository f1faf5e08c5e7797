// Runs one sweep of a schedule on the strips of a group.
#pragma once

#include <memory>

#include "cpu/fft/line.hpp"
#include "cpu/fft/schedule.hpp"
#include "cpu/lib/tiling.hpp"

namespace lamina::cpu {

// One group of frames in one call.
template <class T>
struct FrameGroup {
  int64_t frames;
  std::array<T*, static_cast<size_t>(Memory::table)> memory;
  std::vector<T> const* tables;
  T alpha, beta;  // for y; alpha includes the problem's scale
  T scale;

  T*& operator[](Memory which) { return memory[static_cast<size_t>(which)]; }
  T* start_of(const GroupView& view) const {
    // Tables are only read.
    return view.memory == Memory::table ? const_cast<T*>(tables[view.table].data())
                                        : memory[static_cast<size_t>(view.memory)];
  }
};

// The elements of scratch memory that a worker needs for a sweep's strips.
int64_t strip_memory(const Sweep& sweep, const GroupDims& shape, int64_t lanes);

template <class T>
class SweepRunner {
 public:
  SweepRunner(Sweep sweep, GroupDims shape, std::shared_ptr<const LineTransform<T>> line, Isa isa);

  int64_t strip_count(int64_t frames) const;
  void run(const FrameGroup<T>& group, Range strips, T* scratch) const;

 private:
  class Strip;

  int64_t size_along(int axis, int64_t frames) const { return axis == 0 ? frames : shape_[axis]; }
  void run(const Strip& strip, T* scratch) const;
  void run_real(const Strip& strip, T* scratch) const;

  Sweep sweep_;
  GroupDims shape_;
  int64_t lanes_;
  int64_t width_;   // how many lines a strip holds
  int64_t points_;  // of the complex transform
  int64_t strip_size_;
  int64_t butterflies_;  // for each strip
  std::shared_ptr<const LineTransform<T>> line_;
  StripKernels<T> kernels_;
  Transfer<T> transfer_;
  std::vector<T> roots_;  // to mirror or to modulate
  Slots input_slots_, output_slots_, return_slots_;
};

}  // namespace lamina::cpu
