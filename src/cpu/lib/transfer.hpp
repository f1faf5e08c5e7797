// Brings parts of tensors into the form that kernels need, and takes results back. So kernels need
// not know about 16-bit types, odd strides, alpha and beta.
#pragma once

#include "core/plan.hpp"
#include "cpu/lib/transfer_kernel.hpp"

namespace lamina::cpu {

template <class T>
inline constexpr DType dtype_of = sizeof(T) == 4 ? DType::float32 : DType::float64;

inline constexpr Scale unscaled{1, 0};
inline Scale scale_of(const Call& call) { return {call.alpha, call.beta}; }
inline bool is_unscaled(Scale scale) { return scale.alpha == 1 && scale.beta == 0; }

// The address of one element of a tensor.
struct Place {
  void* data;
  DType dtype;
};

inline Place place_in(const Call& call, const Operand& operand, int64_t offset) {
  return {pointer_to(call[operand] + offset * size_of(operand.dtype)), operand.dtype};
}

// One axis of a copy between a tensor and a buffer.
struct CopyAxis {
  int64_t count;
  int64_t tensor_stride;
  int64_t buffer_stride;
};
// At most max_rank axes, in any order. Buffer strides are positive.
using CopyAxes = std::initializer_list<CopyAxis>;

template <class T>
class Transfer {
 public:
  explicit Transfer(Isa isa) : kernels_(kernels_for<TransferKernels<T>>(isa)) {}

  void read(const Block& from, Matrix<T> to) const { kernels_.read(from, to); }
  void write(Matrix<T> from, const Block& to, Scale scale) const {
    kernels_.write(from, to, scale);
  }
  void read(Place from, CopyAxes axes, T* to) const;
  void write(T* from, CopyAxes axes, Place to, Scale scale) const;

  // to += from
  void add(T* from, T* to, int64_t count) const {
    write({from, 0}, {to, dtype_of<T>, 1, count, 0, 1}, {1, 1});
  }

  bool all_finite(const T* values, int64_t count) const {
    return kernels_.all_finite(values, count);
  }

  // Whether kernels can use the block where it lies.
  static bool is_direct(const Block& block) {
    return block.dtype == dtype_of<T> && (block.column_stride == 1 || block.columns == 1);
  }
  // The block itself, or else its copy in buffer.
  Matrix<T> input(const Block& block, T* buffer) const;
  // Where to compute the block: in place, or else in buffer. commit completes either.
  Matrix<T> output(const Block& block, T* buffer, Scale scale) const;
  void commit(Matrix<T> result, const Block& block, Scale scale) const {
    if (result.data != block.data) write(result, block, scale);
  }

 private:
  TransferKernels<T> kernels_;
};

}  // namespace lamina::cpu
