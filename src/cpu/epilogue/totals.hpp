// An epilogue's moments or sums. Each box of the result leaves a part in the workspace, and the
// parts are joined in order and in double precision, so the bits do not depend on who took which.
#pragma once

#include "cpu/epilogue/kernel.hpp"
#include "cpu/lib/images.hpp"
#include "ops/epilogue.hpp"

namespace lamina::cpu {

template <class T>
class Totals {
 public:
  // The result is cut evenly into boxes of this size, whatever their channels.
  Totals(Method& method, const Operand& result, const ops::Epilogue& epilogue, BoxSize box);

  // Clears a box's part. Where the epilogue goes by image, the box must keep to one.
  PartSums<T> start_part(const Call& call, const Box& box) const;
  void join(const Call& call) const;

 private:
  PartSums<T> part(const Call& call, int64_t index, int64_t channel) const;
  void join(const Call& call, int64_t image, Range channels) const;

  const Method& method_;
  Operand totals_;
  bool moments_;
  bool has_second_;
  BoxSize whole_;
  BoxTiling boxes_;
  Scratch<T> parts_;
};

}  // namespace lamina::cpu
