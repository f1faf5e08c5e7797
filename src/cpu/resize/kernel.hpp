#pragma once

#include "cpu/lib/run_box.hpp"

namespace lamina::cpu {

// One vector of a row's sources gives at most one tap to each lane of a vector of its results.
template <class T>
struct alignas(64) Pick {
  static constexpr int most_lanes = 64 / sizeof(T);

  std::int32_t words[16];  // for each 32 bits of the result, where in that vector they come from
  T weights[most_lanes];   // in lanes that take nothing -0, or 0 if they never do
};

// The picks of one vector of results follow those of the one before it.
struct PickPlace {
  int64_t source;
  int64_t result;  // the vector's first, in its last pick; -1 in the others
};

template <class T>
struct ColumnPicks {
  const Pick<T>* picks;
  const PickPlace* places;
  int64_t count;
  int64_t source_rows, source_columns;
  T* between;  // room for a plane that is resized along one axis only
  T* blended;  // and for a frame of the source's size, made of several
};

template <class T>
struct ResizeKernels {
  void (*along_channels)(const RunBox<T>&);
  void (*along_columns)(const RunBox<T>&, const ColumnPicks<T>&);

  template <Isa>
  static ResizeKernels built_for();
};

}  // namespace lamina::cpu
