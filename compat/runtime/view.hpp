// Strided views of up to 25 dimensions, and how they are brought down to the engine's 8.
#pragma once

#include <algorithm>
#include <span>

#include "runtime/element.hpp"
#include "runtime/state.hpp"

#pragma GCC visibility push(default)
namespace lamina::compat {

// Sizes or strides.
class Dims {
 public:
  Dims() {}  // leaves the values unset
  Dims(const long* values, int rank) : rank_(rank) { std::copy_n(values, rank, values_); }
  Dims(std::initializer_list<long> values)
      : Dims(values.begin(), static_cast<int>(values.size())) {}

  int rank() const { return rank_; }
  const long* begin() const { return values_; }
  const long* end() const { return values_ + rank_; }
  long operator[](int axis) const { return values_[axis]; }
  long& operator[](int axis) { return values_[axis]; }
  long& back() { return values_[rank_ - 1]; }
  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

  void insert(int axis, long value);
  void push_back(long value) { insert(rank_, value); }
  void erase(int axis);
  // Of the axes from first up to last.
  long product(int first, int last) const;

 private:
  int rank_ = 0;
  long values_[TH_MAX_DIMENSIONS];
};

std::string to_string(const Dims& dims);
// Refuses a shape too large to count.
Dims row_major_strides(const Dims& shape);

// Bytes from first up to end.
struct Range {
  long first;
  long end;
};

enum Part { real_part, imaginary_part };

// As in Torch7, rank 0 means empty.
struct View {
  static View packed(Device& device, void* const* base, DType dtype, const Dims& shape) {
    return {&device, base, 0, dtype, shape, row_major_strides(shape)};
  }

  int rank() const { return shape.rank(); }
  long count() const { return rank() == 0 ? 0 : shape.product(0, rank()); }
  long bytes() const { return count() * size_of(dtype); }
  lamina_address address() const { return {*base, offset}; }
  // Where the device has pointers.
  char* pointer() const { return static_cast<char*>(*base) + offset; }
  bool is_contiguous() const;
  Range range() const;

  // Only for a contiguous view.
  View reshape(const Dims& new_shape) const;
  // Makes axis into several, whose sizes multiply to its own.
  View split(int axis, const Dims& sizes) const;
  // Axis i of the result is axis order[i] of this view.
  View permute(const Dims& order) const;
  View with_unit_axis(int axis) const;
  View without_axis(int axis) const;
  // Repeats the axes of size 1 to the given sizes.
  View expanded(const Dims& new_shape) const;
  // Of a complex view.
  View component(Part part) const;
  // The same elements in the same order, on as few axes as can be.
  View merged() const;

  Device* device;
  // Where the storage keeps its pointer, which changes when it grows.
  void* const* base;
  long offset;  // in bytes
  DType dtype;
  Dims shape;
  Dims strides;
};

// Errs towards true.
bool may_overlap(const View& a, const View& b);
bool same_view(const View& a, const View& b);

// Gives views of one count, above 0, one shape too, and keeps the row-major order of each. Their
// strides may not allow that, and then nothing changes. A contiguous view suits any other.
bool share_axes(std::span<View> views);

}  // namespace lamina::compat
#pragma GCC visibility pop
