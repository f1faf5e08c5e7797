// The forms in which the kernels of a locally connected layer see its images and its filter.
#pragma once

#include "cpu/conv/local_kernel.hpp"
#include "cpu/lib/images.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

// Boxes of images as (chunk of the batch, h, w, c, sample). In their Pixels, n steps over a chunk.
// Each chunk ends with a spare channel, which stands for all the padding.
template <class T>
class BatchLast {
 public:
  // A chunk is width samples, in whole vectors.
  BatchLast(Isa isa, int64_t width) : transfer_(isa), width_(width) {}

  int64_t width() const { return width_; }
  // Enough for any box up to this size.
  int64_t size(BoxSize box) const;
  Pixels<T> lay_out(T* data, BoxSize box) const;
  int64_t spare_channel(Pixels<T> pixels) const { return pixels.n - width_; }

  // Spare channels and lanes become zero, and so does everything if the operand is absent.
  Pixels<T> read(const Call& call, const Operand& images, const Box& box, T* data) const;
  void write(const Call& call, Pixels<T> from, const Operand& images, const Box& box) const;
  // to += from, where their boxes meet. They must have the same samples.
  void add(Pixels<T> from, const Box& from_box, Pixels<T> to, const Box& to_box) const;

 private:
  Transfer<T> transfer_;
  int64_t width_;
};

// Rows of one group's filter at one position.
struct FilterPart {
  int64_t p, q;
  Range channels;  // of y
};

// The filter as rows, one for each channel of y, whose weights keep the order that they have in
// memory. A part is used where it lies if it can be, and otherwise passes through a buffer.
template <class T>
class LocalFilter {
 public:
  LocalFilter(Method& method, const ops::Conv& conv, int64_t most_rows);

  // Rows are padded to the least that the kernel takes.
  int64_t reduction() const { return reduction_; }
  // Where a weight lies in its row.
  int64_t column_of(int64_t c, int64_t r, int64_t s) const {
    return c * in_row_[0] + r * in_row_[1] + s * in_row_[2];
  }

  FilterRows<T> input(const Call& call, int worker, const FilterPart& part) const;
  // Where to compute the part; commit then completes it.
  FilterRows<T> output(const Call& call, int worker, const FilterPart& part) const;
  void commit(const Call& call, FilterRows<T> result, const FilterPart& part) const;
  // Has no bytes if the part has gaps.
  Upcoming memory_of(const Call& call, const FilterPart& part) const;

 private:
  Place origin(const Call& call, const FilterPart& part) const;
  FilterRows<T> in_place(const Call& call, const FilterPart& part) const {
    return {static_cast<T*>(origin(call, part).data), w_.strides[2], step_};
  }

  Operand w_;
  Transfer<T> transfer_;
  std::array<int64_t, 3> in_row_{};  // the strides of c, r and s
  int64_t weights_ = 1;              // in a row
  int64_t reduction_;
  int64_t step_ = 0;  // between the weights of a row, if they are evenly spaced
  bool direct_;
  Scratch<T> buffer_;
};

}  // namespace lamina::cpu
