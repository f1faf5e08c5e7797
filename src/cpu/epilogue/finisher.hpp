// The CPU's epilogue. A method hands over each box of sums while it is in cache, and the finisher
// turns them into results, a tile at a time, so that each step finds the tile in the first level.
#pragma once

#include "cpu/epilogue/totals.hpp"

namespace lamina::cpu {

template <class T>
class Finisher {
 public:
  // For totals, the result is cut evenly into boxes of this size. Their channels may be cut in any
  // way, but with a mask only at multiples of 8.
  Finisher(Method& method, const Operand& result, const ops::Epilogue& epilogue, BoxSize box = {});

  // A call starts, applies the epilogue to each box once, and ends. One that gives up part of the
  // way may start again, since nothing that a finisher writes is an input.
  void start(const Call& call) const;
  void end(const Call& call) const { totals_.join(call); }

  // To sums in the result or in a buffer, which the method goes on to commit.
  void apply(const Call& call, const Box& box, Pixels<T> sums) const;
  // To sums in the result, whatever its type and layout. A mask needs interleaved tiles.
  void apply_to_stored(const Call& call, const Box& box, bool interleaved) const;
  // To sums in any arrangement, if the epilogue is only an activation.
  void activate(Matrix<T> sums, int64_t rows, int64_t columns) const;

 private:
  struct Run;

  void read_channels(const Call& call, const Operand& operand, int64_t image, T absent,
                     T* values) const;
  ChannelLines<T> lines_of(const Call& call, int64_t image, int64_t channel) const;
  void run_box(const Call& call, const Box& box, Pixels<T> sums, bool interleaved) const;
  void run_part(const Call& call, const Box& box, Pixels<T> sums, bool interleaved) const;
  void run_tile(const Call& call, const Run& run, Matrix<T> sums, PartSums<T> part,
                bool first) const;
  void find_centres(ChannelBlock block, Matrix<T> values, PartSums<T> part) const;

  const Method& method_;
  Operand result_;
  ops::Epilogue epilogue_;
  std::vector<Operand> images_;  // the operands that have pixels
  Transfer<T> transfer_;
  EpilogueKernels<T> kernels_;
  typename EpilogueKernels<T>::Sweep sweep_;  // null if moments are all there is to do
  int64_t line_sets_;                         // none, one, or one for each image
  Scratch<T> lines_;
  Totals<T> totals_;
};

// What a finisher adds to the cost of a method.
double finishing_cycles(const Operand& result, const ops::Epilogue& epilogue, Isa isa);

}  // namespace lamina::cpu
