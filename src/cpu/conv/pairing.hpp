// A bfloat16 operand as 32-bit words, each with two of its numbers along one axis.
#pragma once

#include <optional>

#include "cpu/conv/dot_kernel.hpp"
#include "cpu/lib/tiling.hpp"

namespace lamina::cpu {

// The words are a view of images whose channels are contiguous, and otherwise a copy whose axes
// keep their order in memory. A view's words may be misaligned: only products read them, through
// memcpy.
class Pairing {
 public:
  // No pair spans two groups: an odd one ends with a zero.
  static Pairing of_neighbours(const Operand& halves, int axis, int64_t groups);
  // Word i has the numbers at positions.begin + i, and at distance from there. Those that lie
  // outside the tensor are zeros.
  static Pairing at_distance(const Operand& halves, int axis, Range positions, int64_t distance);

  const Operand& words() const { return words_; }
  int64_t copied_words() const { return parts_.empty() ? 0 : words_.count(); }
  bool has_zeros() const;

  int64_t tasks() const;
  // Returns whether the task's numbers are all finite.
  bool copy(const DotKernels& kernels, const Call& call, int64_t task, uint32_t* words) const;

 private:
  // Where a run of words has its first two numbers along the axis, unless they are zeros.
  using Start = std::optional<int64_t>;

  // Words that are made alike. Offsets count elements.
  struct Part {
    Layout to, from;
    int64_t to_offset;
    std::optional<int64_t> low_offset, high_offset;
    Tiling tiling;
  };

  Pairing(const Operand& halves, int axis, int64_t length);
  void pack_words();
  // For these words of every group. step is from one word's numbers to the next one's.
  void add_part(int64_t groups, Range words, Start low, Start high, int64_t step);

  Operand halves_;
  Operand words_;
  int axis_;
  std::vector<Part> parts_;
};

}  // namespace lamina::cpu
