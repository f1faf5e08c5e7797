// A device tensor in a buffer of its own, in which every other byte is poison.
#pragma once

#include <lamina/cpp/stream.hpp>

#include "support/array.hpp"

namespace lamina::test {

// Where a tensor's elements lie in memory.
struct View {
  AxisOrder order{};      // axes past the rank are ignored; those left out go outermost
  int64_t offset = 0;     // elements past an aligned address
  int64_t step = 1;       // the stride of the innermost axis
  int64_t gap = 0;        // unused elements after each run of every axis
  bool reversed = false;  // every stride is negative
  AxisOrder repeated{};   // axes of stride 0, for inputs

  // Makes values constant along the repeated axes.
  Array constrain(const Array& values) const;
};

using Bytes = std::vector<std::byte>;

class GuardedTensor {
 public:
  static constexpr int64_t default_guard_bytes = 4096;

  GuardedTensor(Stream stream, const Shape& shape, lamina_dtype dtype, const View& view = {},
                int64_t guard_bytes = default_guard_bytes);

  const Tensor& tensor() const { return tensor_; }

  // Poison reads as NaN in every floating-point type.
  void poison();
  void write(const Array& values);
  // The whole buffer, as it is on the device.
  Bytes download();
  Array read() { return decode(download()); }
  Array decode(const Bytes& image) const;

  // Each says where image first differs from what was last written, or is empty.
  std::string change_anywhere(const Bytes& image) const;
  std::string change_outside_elements(Bytes image) const;

 private:
  template <class Visit>
  void for_each_element(const Visit& visit) const;
  void fill_with_poison();

  Stream stream_;
  Tensor buffer_;
  Tensor tensor_;
  int64_t origin_ = 0;  // the byte at which index 0 lies
  Bytes written_;
  uint16_t poison_;
};

}  // namespace lamina::test
