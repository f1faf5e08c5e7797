// Turns a problem into sweeps over a group of frames. A sweep transforms every line along one axis,
// a strip at a time, and does the products and projections while the strip is in cache. Between
// sweeps, the group waits in a buffer.
#pragma once

#include "ops/fft.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::cpu {

// A number for each axis of a group. Axis 0 counts its frames. The others are the frames' axes,
// and one that is long or has few lines beside it is cut into two, which fill each other's lanes.
using GroupDims = std::vector<int64_t>;

enum class Memory { none, x, factor, dy, y, dmodulus, weights, x_buffer, dy_buffer, sums, table };

struct GroupView {
  Memory memory = Memory::none;
  DType dtype{};
  GroupDims strides{};
  int table = 0;
  bool conjugate = false;  // for a factor
  // Unless 0: the swept line is padded, and only this many of its points exist. If it is cut, the
  // swept axis is its outer part, and the lanes take this one.
  int64_t limit = 0;
  int inner_part = 0;

  bool cached = false;  // so not worth prefetching

  explicit operator bool() const { return memory != Memory::none; }
};

// What happens to the transformed lines.
enum class Step {
  none,
  multiply,          // by factor
  correlate,         // multiply by the conjugated transform of other
  project,           // onto the moduli in factor
  project_gradient,  // the same, for the gradient that is the transform of other
};

// target = transform back(step(transform(source * weights))) * final_weights
// A real source or target is a modulated signal, unless the sweep has a real_length.
struct Sweep {
  int axis;
  GroupView source;
  GroupView target;
  bool inverse = false;
  int64_t input_origin = 0;
  int64_t output_origin = 0;
  GroupView weights{};
  Step step = Step::none;
  GroupView factor{};
  GroupView other{};
  GroupView dmodulus{};
  bool residual = false;  // a projection's result is taken from its input
  bool transforms_back = false;
  GroupView final_weights{};
  // Along the axis of a real signal, whose bins the group's shape counts.
  int64_t real_length = 0;
  double inner_weight = 1;
  int lane_axis = 0;

  // Of the complex transform. An even real line is transformed as pairs.
  int64_t line_length(const GroupDims& shape) const {
    return real_length == 0 ? shape[axis] : real_length / (2 - real_length % 2);
  }
  // Odd real lines of one frame go two to a lane, as its real and imaginary parts. Lines of
  // different frames cannot, since a huge value in one would spoil the other.
  bool has_twins() const { return real_length % 2 == 1 && lane_axis > 0; }
  int64_t lines_in_strip(int64_t lanes) const { return has_twins() ? 2 * lanes : lanes; }
  int transforms() const { return 1 + (other ? 1 : 0) + (transforms_back ? 1 : 0); }
};

struct Schedule {
  GroupDims shape;
  std::vector<Sweep> sweeps;
  // The same with y's own memory for x_buffer, where that is possible and faster; else empty.
  std::vector<Sweep> sweeps_within_y;
  // Made only for the plan that is chosen.
  std::vector<std::function<ops::FftTable()>> tables;
  GroupDims buffer_strides;
  int64_t buffer_size = 0;  // in complex elements
  // Where the last sweep adds to Memory::sums, which is laid out as a buffer, these are y's.
  GroupDims result_strides;

  bool uses(Memory memory) const;
  double cycles_per_group(int64_t lanes) const;
};

// A strip of longer lines leaves the second-level cache.
inline constexpr int64_t longest_line = 4096;

// The axis of a real signal is never cut.
Schedule schedule_of(const ops::Fft& problem, int64_t lanes);

}  // namespace lamina::cpu
