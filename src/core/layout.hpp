// Strided views without their memory: all that a plan knows about a tensor.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"

namespace lamina {

inline constexpr int max_rank = LAMINA_MAX_RANK;
// Caps a tensor's element count and its reach in memory, so that size arithmetic cannot overflow.
inline constexpr int64_t max_elements = int64_t{1} << 48;
// No kernel gains from more.
inline constexpr int max_alignment = 16;

// A shape or a list of strides.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.end()) {}
  Dims(const int64_t* first, const int64_t* last) : size_(static_cast<int>(last - first)) {
    std::copy(first, last, values_.begin());
  }

  int size() const { return size_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  const int64_t& operator[](int axis) const { return values_[axis]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  void push_back(int64_t value) { values_.at(size_++) = value; }
  int64_t product() const;
  bool operator==(const Dims&) const = default;

 private:
  std::array<int64_t, max_rank> values_{};
  int size_ = 0;
};

std::string to_string(const Dims& dims);

// Element offsets from the element at index 0; both ends are included.
struct Reach {
  int64_t lowest = 0;
  int64_t highest = 0;
};

struct Layout {
  DType dtype = DType::float32;
  Dims shape;
  // In elements. An axis of size 1 has stride 0, so that equal views compare equal.
  Dims strides;
  // A power of two, in bytes, that divides the address of the element at index 0.
  int alignment = max_alignment;

  // order lists the axes from outermost to innermost: {0, 2, 3, 1} is NHWC. Empty is row-major.
  static Layout packed(DType dtype, const Dims& shape, const Dims& order = {});

  int rank() const { return shape.size(); }
  int64_t count() const { return shape.product(); }
  int64_t bytes() const { return count() * size_of(dtype); }
  bool empty() const { return count() == 0; }
  Reach reach() const;
  // Whether every element offset, and the element count, fits in a signed 32-bit integer.
  bool fits_int32() const;
  bool is_packed(const Dims& order = {}) const;
  // The most elements, a power of two within 16 bytes, that one aligned access along axis can move
  // at every index that is a multiple of it. It divides the size of that axis.
  int vector_width(int axis) const;
  // The view of NumPy's broadcasting, which must be possible.
  Layout broadcast_to(const Dims& target) const;
  bool broadcasts_to(const Dims& target) const;
  Layout permuted(const Dims& order) const;

  bool operator==(const Layout&) const = default;
};

std::string to_string(const Layout& layout);

}  // namespace lamina
