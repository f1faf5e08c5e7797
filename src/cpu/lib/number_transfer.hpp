// Transfer, for blocks that may be complex.
#pragma once

#include "core/complex.hpp"
#include "cpu/lib/transfer.hpp"
#include "cpu/simd/numbers.hpp"

namespace lamina::cpu {

// The type as which dtype is copied to itself. Wide integers go as the floating-point type of their
// size, whose bits pass unchanged.
constexpr DType carrier_of(DType dtype) {
  return dtype == DType::int32 ? DType::float32 : dtype == DType::int64 ? DType::float64 : dtype;
}

// A block and its matrix are both real or both complex.
template <class T>
class NumberTransfer {
 public:
  // For kernels that use simd/real_rows.hpp, input and output leave bfloat16 where it lies.
  enum Bfloat16 { widened, in_place };

  explicit NumberTransfer(Isa isa, Bfloat16 bfloat16 = widened)
      : parts_(isa),
        pairs_(isa),
        leaves_bfloat16_(bfloat16 == in_place && takes_bfloat16<T>(isa)) {}

  static Numbers<T> packed_like(const Block& block, T* buffer) {
    return {buffer, block.columns * parts_in(block.dtype), parts_in(block.dtype)};
  }

  void read(const Block& from, Numbers<T> to) const;
  void write(Numbers<T> from, const Block& to, Scale scale) const;
  void copy(const Block& from, const Block& to, T* buffer, Scale scale) const;

  // The block itself, or else its copy in buffer.
  Numbers<T> input(const Block& block, T* buffer) const;
  // Where to compute the block: in place, or else in buffer. commit completes either.
  Numbers<T> output(const Block& block, T* buffer, Scale scale) const;
  void commit(Numbers<T> result, const Block& block, Scale scale) const {
    if (result.data != block.data) write(result, block, scale);
  }

 private:
  bool stays(const Block& block) const;

  Transfer<T> parts_;
  Transfer<double> pairs_;  // moves complex64 whole
  bool leaves_bfloat16_;
};

}  // namespace lamina::cpu
