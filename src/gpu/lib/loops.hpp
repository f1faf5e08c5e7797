// The host's half of loops.cl: views of one shape, as a kernel argument.
#pragma once

#include "device/accelerator.hpp"

namespace lamina::gpu {

using Views = std::vector<Layout>;

// A kernel parameter that is a struct of index_t. One of these is quicker to pass than many
// scalars.
class IndexFields {
 public:
  explicit IndexFields(bool wide_indices) : wide_(wide_indices) {}

  IndexFields& add(std::initializer_list<int64_t> values);
  // For a member that DIVISOR_FIELDS declares.
  IndexFields& divisor(int64_t value);
  operator KernelArgument() const { return {words_.data(), words_.size() * sizeof words_[0]}; }

 private:
  bool wide_;
  std::vector<uint32_t> words_;
};

class Loops : public IndexFields {
 public:
  // There are LOOP_VIEWS views, and their last axis is the innermost loop.
  Loops(const Views& views, bool wide_indices);

  int64_t count() const { return count_; }

 private:
  int64_t count_;
};

// A view whose offset is the index along axis, by which a kernel learns where it is.
Layout coordinate(const Dims& shape, int axis);
// Stands for an absent operand.
Layout nowhere(const Dims& shape);
// Each view at every step-th index of axis.
Views stepped(Views views, int axis, int64_t step);
// Each view at index 0 of axis, which keeps its place with size 1.
Views without_axis(Views views, int axis);
// The axis with the shortest stride other than 0, or -1 when there is none.
int finest_axis(const Layout& view);

// Whether offsets need 64 bits. It leaves room for the indices of a tile that overhangs a view.
bool need_wide_indices(const Views& views);

}  // namespace lamina::gpu
