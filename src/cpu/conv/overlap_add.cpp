// The second step of ops/conv_products.hpp, on products in planes. A task takes a piece of one
// plane of the result, which stays in the first-level cache while each tap's plane is added to it.
#include "cpu/conv/direction.hpp"
#include "cpu/conv/methods.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t piece_pixels = 4096;
constexpr double tap_cycles = 100;  // to start on a tap, in one piece
constexpr double row_cycles = 15;
constexpr double strided_cycles = 2;  // for a product whose neighbour's result is not the next

// Where one tap's products fall, along one axis of a piece.
struct Overlap {
  int64_t count;
  int64_t source;  // the first product's position in its plane
  int64_t result;  // that of its result in the piece
  int64_t result_step;
};

Overlap overlap_of(const ops::Window& window, int64_t tap, Range results, bool backward) {
  const int64_t shift = tap * window.dilation - window.pad;
  const Range inputs = backward ? results : Range{0, window.input};
  const Range outputs = backward ? Range{0, window.output} : results;
  const int64_t first = std::max(outputs.begin, ceil_div(inputs.begin - shift, window.stride));
  const int64_t end = std::min(outputs.end, ceil_div(inputs.end - shift, window.stride));
  const int64_t input = first * window.stride + shift;
  if (backward) return {end - first, first, input - results.begin, window.stride};
  return {end - first, input, first - results.begin, 1};
}

double overlap_add_cycles(const ops::Conv& conv, const Operand& products, Isa isa) {
  const auto count = static_cast<double>(products.count());
  const BoxSize result = extent_of(conv.result());
  const double pieces = static_cast<double>(result.n * result.c * result.d) *
                        static_cast<double>(ceil_div(result.h * result.w, piece_pixels));
  return streaming_cycles(isa, products.bytes() + 2 * conv.result().bytes()) +
         count * (row_cycles / static_cast<double>(extent_of(products).w) +
                  (conv.columns.stride > 1 ? strided_cycles : 0)) +
         tap_cycles * pieces * static_cast<double>(conv.taps());
}

template <class T>
class OverlapAdd final : public Method {
 public:
  OverlapAdd(const ops::Conv& conv, Isa isa, const Operand& products)
      : Method(isa, overlap_add_cycles(conv, products, isa)),
        direction_(conv),
        products_(products),
        pieces_(cut_pieces()),
        finisher_(*this, conv.result(), {.activation = conv.epilogue().activation}) {}

  void run(const Call& call) const override {
    for_each_task(pieces_.count(), [&](int64_t task, int) { sum_piece(call, pieces_[task]); });
  }

 private:
  BoxTiling cut_pieces() const {
    const BoxSize whole = extent_of(direction_.result());
    const int64_t columns = even_part(whole.w, piece_pixels);
    return {whole, {1, even_part(whole.h, piece_pixels / columns), columns, 1, 1}};
  }

  void sum_piece(const Call& call, const Box& box) const {
    const ops::Conv& conv = direction_.conv;
    alignas(cache_line) T sums[piece_pixels];
    const int64_t height = box.h.size(), width = box.w.size();
    if (const Operand shift = conv.epilogue().shift) {
      transfer_.read(plane_of(call, shift, box), {sums, width});
    } else {
      std::fill_n(sums, height * width, T{0});
    }

    const ops::Axes from = ops::strides_of(products_);
    const int64_t targets = direction_.results();
    const int64_t first_plane =
        box.c.begin / targets * conv.taps() * targets + box.c.begin % targets;
    T* plane = pointer_to<T>(call[products_]) + box.n.begin * from.n + first_plane * from.c;
    const bool backward = direction_.backward();
    for (int64_t t = 0; t < conv.frames.taps; ++t) {
      const Overlap deep = overlap_of(conv.frames, t, box.d, backward);
      for (int64_t r = 0; r < conv.rows.taps; ++r) {
        const Overlap down = overlap_of(conv.rows, r, box.h, backward);
        for (int64_t s = 0; s < conv.columns.taps; ++s, plane += targets * from.c) {
          const Overlap across = overlap_of(conv.columns, s, box.w, backward);
          if (std::min({deep.count, down.count, across.count}) <= 0) continue;
          transfer_.write({plane + deep.source * from.d + down.source * from.h + across.source,
                           from.h * (backward ? 1 : conv.rows.stride)},
                          {sums + down.result * width + across.result, dtype_of<T>, down.count,
                           across.count, down.result_step * width, across.result_step},
                          {1, 1});
        }
      }
    }
    finisher_.activate({sums, width}, height, width);
    transfer_.write({sums, width}, plane_of(call, direction_.result(), box), scale_of(call));
  }

  static Block plane_of(const Call& call, const Operand& images, const Box& box) {
    const ops::Axes strides = ops::strides_of(images);
    return {place_in(call, images, offset_of(images, box)).data,
            images.dtype,
            box.h.size(),
            box.w.size(),
            strides.h,
            strides.w};
  }

  Direction direction_;
  Operand products_;
  Transfer<T> transfer_{isa()};
  BoxTiling pieces_;
  Finisher<T> finisher_;
};

}  // namespace

MethodPointer make_overlap_add(const ops::Conv& conv, const Operand& products, Isa isa) {
  return make_method<OverlapAdd>(conv, isa, conv.dtype(), products);
}

}  // namespace lamina::cpu
