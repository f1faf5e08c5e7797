// Kernel arguments, gathered by value. A plan builds the fixed ones once, and each launch puts its
// addresses and scalars in front of them.
#pragma once

#include <cstring>

#include "device/accelerator.hpp"

namespace lamina::gpu {

// Granlund and Montgomery's round-up method: n / d = (high32(n * multiplier) + n) >> shift, exact
// for n below 2^31.
struct Reciprocal {
  uint32_t multiplier;
  int shift;
};
Reciprocal reciprocal_of(int64_t divisor);

class Arguments {
 public:
  // The same choices as the Program's compute_as and wide_indices.
  Arguments(DType dtype, bool wide_indices)
      : wide_reals_(dtype == DType::float64), wide_indices_(wide_indices) {}

  Arguments& integer(int64_t value) { return add(static_cast<int32_t>(value)); }
  Arguments& index(int64_t value) { return wide_indices_ ? add(value) : integer(value); }
  Arguments& real(double value) {
    return wide_reals_ ? add(value) : add(static_cast<float>(value));
  }
  // For a DIVISOR parameter, which divides non-negative values of index_t.
  Arguments& divisor(int64_t value);

  // The kernel's parameters are: leading, real alpha, real beta, then the fixed ones.
  void launch(const Kernel& kernel, Stream& stream, const Grid& grid,
              std::initializer_list<KernelArgument> leading, double alpha, double beta) const;

 private:
  struct Scalar {
    uint64_t bits;
    size_t size;
  };

  template <class T>
  Arguments& add(T value) {
    Scalar& scalar = scalars_.emplace_back(Scalar{0, sizeof value});
    std::memcpy(&scalar.bits, &value, sizeof value);
    return *this;
  }

  bool wide_reals_;
  bool wide_indices_;
  std::vector<Scalar> scalars_;
};

}  // namespace lamina::gpu
