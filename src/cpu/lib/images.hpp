// Boxes of images and volumes, which kernels see channels-last whatever the layout in memory.
#pragma once

#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "ops/axes.hpp"
#include "ops/window.hpp"

namespace lamina::cpu {

struct BoxSize {
  int64_t n, h, w, c;
  int64_t d = 1;

  int64_t pixels() const { return n * d * h * w; }
};

struct Box {
  Range n, h, w, c;
  Range d = {0, 1};

  BoxSize size() const { return {n.size(), h.size(), w.size(), c.size(), d.size()}; }
  bool operator==(const Box&) const = default;
};

inline BoxSize extent_of(const Layout& images) {
  const auto [n, c, d, h, w] = ops::sizes_of(images);
  return {n, h, w, c, d};
}

inline BoxSize with_channels(BoxSize size, int64_t channels) {
  return {size.n, size.h, size.w, channels, size.d};
}

// Of the box's first element.
inline int64_t offset_of(const Layout& images, const Box& box) {
  const auto [n, c, d, h, w] = ops::strides_of(images);
  return box.n.begin * n + box.c.begin * c + box.d.begin * d + box.h.begin * h + box.w.begin * w;
}

// The part of a range that lies in [0, size).
Range clip(Range range, int64_t size);

// An even cut into boxes of about this many pixels: whole images where they fit, else whole frames,
// whole rows or parts of rows. The rows of an image are cut at multiples of row_unit.
BoxSize box_of_pixels(BoxSize whole, int64_t pixels, int64_t channels, int64_t row_unit);

class BoxTiling {
 public:
  BoxTiling() = default;
  // The last boxes along each axis may be smaller.
  BoxTiling(BoxSize whole, BoxSize box);

  BoxSize box_size() const;
  int64_t count() const { return tiling_.count(); }
  Box operator[](int64_t index) const;

 private:
  Tiling tiling_;
};

// The inputs that a range of outputs reads, and the outputs that read a range of inputs.
Range inputs_of(const ops::Window& window, Range outputs);
Range outputs_of(const ops::Window& window, Range inputs);
// The most that they can hold for a range of this size.
int64_t most_inputs_of(const ops::Window& window, int64_t outputs);
int64_t most_outputs_of(const ops::Window& window, int64_t inputs);
// The taps of one output that land within inputs.
Range taps_within(const ops::Window& window, int64_t output, Range inputs);

// Sets a box of images to zero.
template <class T>
void clear(Pixels<T> pixels, const Box& box) {
  const bool packed = pixels.w == box.c.size();
  for (int64_t n = 0; n < box.n.size(); ++n) {
    for (int64_t h = 0; h < box.h.size(); ++h) {
      for (int64_t w = 0; w < (packed ? 1 : box.w.size()); ++w) {
        std::fill_n(pixels.data + n * pixels.n + h * pixels.h + w * pixels.w,
                    box.c.size() * (packed ? box.w.size() : 1), T{0});
      }
    }
  }
}

enum class Access {
  read,       // in place where the tensor allows
  write,      // in place where the tensor, alpha and beta allow
  read_copy,  // always through the buffer, whose pixels are padded to whole vectors
};

// One operand, and each worker's buffer for the boxes of it that cannot be used in place. In the
// Pixels returned, data is the box's first element.
template <class T>
class BoxStage {
 public:
  BoxStage(Method& method, const Operand& operand, BoxSize largest, Access access);

  // Null for an absent operand.
  Pixels<T> input(const Call& call, int worker, const Box& box) const;
  // Where to compute the box; commit then completes it.
  Pixels<T> output(const Call& call, int worker, const Box& box, Scale scale) const;
  void commit(const Call& call, Pixels<T> result, const Box& box, Scale scale) const;
  // Copies between the tensor and pixels that the caller laid out.
  void read(const Call& call, const Box& box, Pixels<T> to) const;
  void write(const Call& call, Pixels<T> from, const Box& box, Scale scale) const;

  static bool is_direct(const Operand& operand) {
    return operand.dtype == dtype_of<T> && (operand.strides[1] == 1 || operand.shape[1] == 1);
  }

 private:
  Place origin(const Call& call, const Box& box) const;
  Pixels<T> in_place(const Call& call, const Box& box) const;
  Pixels<T> in_buffer(const Call& call, int worker, const Box& box) const;
  int64_t pixel_stride(int64_t channels) const;

  Operand operand_;
  Transfer<T> transfer_;
  bool direct_;
  int64_t channel_unit_;
  Scratch<T> buffer_;
};

}  // namespace lamina::cpu
