// The epilogue of a job's forward pass, or its mirror in backward_data.
#pragma once

#include <lamina/lamina.hpp>

namespace lamina::cli {

// One element of a job's output, summed directly.
struct Sample {
  int64_t offset;  // in elements
  double value;
  double tolerance;
};

struct Fusion {
  enum Slot { scale, shift, residual, saved, norm_x, totals, slots };
  using Tensors = std::array<OptionalTensor, slots>;

  // What --fuse takes.
  static std::vector<std::string> words();
  // Each pass takes the words that it has a use for. order is the result's.
  static Fusion of(const std::vector<std::string>& words, bool mirrored, const Tensor& result,
                   const AxisOrder& order);

  bool writes(int slot) const { return slot == totals || (slot == saved && !mirrored); }
  Operation operation(const ConvDesc& layer, const Tensor& source, const Tensor& w,
                      const Tensor& result, const Tensors& placed) const;
  // The result at an index, from its sum. input(slot, offset) is an element of a tensor.
  Sample finish(Sample sum, const Shape& index,
                const std::function<double(int, int64_t)>& input) const;

  bool mirrored = false;
  lamina_function activation = LAMINA_COPY;
  Tensors tensors{};  // without addresses
};

}  // namespace lamina::cli
