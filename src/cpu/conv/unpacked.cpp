// Linear and 1 x 1 layers with so few pixels that packing the filter would take longer than using
// it. Each pass goes through the filter once, where it lies, a band of rows at a time, and a task
// takes some of the result's channels. A 16-bit band is widened first. Memory is the limit.
#include "cpu/conv/methods.hpp"
#include "cpu/conv/panels.hpp"
#include "cpu/conv/unpacked_kernel.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

using enum ops::ConvPass;

constexpr int64_t most_pixels = 16;
// Fewer rows would not repay starting a product, and processors follow no more streams.
constexpr int64_t band_rows = 16;
constexpr int64_t widened_rows = 4;  // of a forward pass
// Whole vectors of any instruction set, and whole bytes of a mask.
constexpr int64_t channel_unit = 16;

const char* refusal(const ops::Conv& conv) {
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (window.taps != 1 || window.stride != 1 || window.pad != 0 || window.input != window.output)
      return "the layer is not a plain 1 x 1 one";
  }
  if (conv.groups > 1) return "the layer has groups";
  if (conv.batch() * conv.positions() > most_pixels) return "there are more than 16 pixels";
  if (conv.filter_strides().c != 1) return "the filter's rows are not contiguous";
  if (is_16_bit(conv.dtype()) && conv.constant_filter) return "a constant filter is widened once";
  if (conv.has_bias_per_position()) return "the bias differs between positions";
  if (conv.pass == backward_data && conv.x.shape[1] % channel_unit != 0)
    return "the filter's rows are not whole vectors";
  return nullptr;
}

template <class T>
double unpacked_cycles(const ops::Conv& conv, Isa isa) {
  const auto pixels = static_cast<double>(conv.batch() * conv.positions());
  const int64_t c = conv.x.shape[1];
  const auto k = static_cast<double>(conv.y.shape[1]);
  const int64_t vectors = ceil_div(c, lanes_of<T>(isa));
  const double arithmetic =
      conv.pass == forward         ? pixels * k * (0.7 * static_cast<double>(vectors) + 8)
      : conv.pass == backward_data ? product_cycles(isa, conv.dtype(), pixels, c, k, band_rows)
                                   : product_cycles(isa, conv.dtype(), k, c, pixels, 4 * pixels);
  return arithmetic + streaming_cycles(isa, conv.w.bytes()) + image_moving_cycles(conv, isa) +
         finishing_cycles(conv.result(), conv.epilogue(), isa);
}

template <class T>
class Unpacked final : public Method {
 public:
  Unpacked(const ops::Conv& conv, Isa isa)
      : Method(isa, unpacked_cycles<T>(conv, isa)),
        direction_(conv),
        tasks_(cut_tasks()),
        source_(*this, direction_.source(), extent_of(direction_.source()),
                is_gradient() ? Access::read_copy : Access::read),
        result_(*this, direction_.result(), tasks_.box_size(),
                is_gradient() ? Access::read : Access::write),
        finisher_(*this, direction_.result(), conv.epilogue(), tasks_.box_size()),
        band_(reserve_per_worker<T>(is_gradient() || is_widened() ? band_rows * conv.group_inputs()
                                                                  : 0)) {}

  void run(const Call& call) const override {
    finisher_.start(call);
    for_each_task(tasks_.count(), [&](int64_t task, int worker) {
      const Box box = tasks_[task];
      const Pixels<T> source = source_.input(call, worker, direction_.source_of(box));
      if (is_gradient())
        return find_gradient(call, worker, box, source, result_.input(call, worker, box));
      const Pixels<T> result = result_.output(call, worker, box, scale_of(call));
      std::array<ProductRow, most_pixels> storage;
      const std::span<const ProductRow> pixels = list_pixels(storage.data(), box, source, result);
      if (direction_.backward()) {
        add_rows(call, worker, box.c, pixels, source.data, result.data);
      } else {
        dot_rows(call, worker, box.c, pixels, source.data, result.data);
      }
      finisher_.apply(call, box, result);
      result_.commit(call, result, box, scale_of(call));
    });
    finisher_.end(call);
  }

 private:
  bool is_gradient() const { return direction_.conv.pass == backward_filter; }
  bool is_widened() const { return direction_.conv.w.dtype != dtype_of<T>; }

  Block band_of(const Call& call, Range rows, Range columns) const {
    const Operand& w = direction_.conv.w;
    const int64_t stride = direction_.conv.filter_strides().k;
    return {place_in(call, w, rows.begin * stride + columns.begin).data,
            w.dtype,
            rows.size(),
            columns.size(),
            stride,
            1};
  }

  BoxTiling cut_tasks() const {
    const BoxSize whole = extent_of(direction_.result());
    // Tasks of backward_data cut the rows, whose pieces must stay long.
    const int64_t wanted = direction_.backward() ? workers() : wanted_tasks();
    const int64_t channels = round_up(ceil_div(whole.c, wanted), channel_unit);
    return {whole, with_channels(whole, std::min(whole.c, channels))};
  }

  static std::span<const ProductRow> list_pixels(ProductRow* rows, const Box& box, Pixels<T> source,
                                                 Pixels<T> result) {
    ProductRow* end = rows;
    for (int64_t n = 0; n < box.n.end; ++n) {
      for (int64_t h = 0; h < box.h.end; ++h) {
        for (int64_t w = 0; w < box.w.end; ++w) {
          *end++ = {n * source.n + h * source.h + w * source.w,
                    n * result.n + h * result.h + w * result.w, 0};
        }
      }
    }
    return {rows, end};
  }

  void dot_rows(const Call& call, int worker, Range channels, std::span<const ProductRow> pixels,
                const T* x, T* y) const {
    const int64_t step = is_widened() ? widened_rows : channels.size();
    for (int64_t k = channels.begin; k < channels.end; k += step) {
      const Block band =
          band_of(call, {k, std::min(k + step, channels.end)}, {0, direction_.sources()});
      const Matrix<T> w = transfer_.input(band, band_.in(call, worker));
      kernels_.dot_rows({w.data, w.stride}, band.rows, band.columns, pixels.data(),
                        std::ssize(pixels), x, y + k - channels.begin);
    }
  }

  void add_rows(const Call& call, int worker, Range channels, std::span<const ProductRow> pixels,
                const T* dy, T* dx) const {
    for (int64_t k = 0; k < direction_.sources(); k += band_rows) {
      const Block band =
          band_of(call, {k, std::min(k + band_rows, direction_.sources())}, channels);
      const Matrix<T> w = transfer_.input(band, band_.in(call, worker));
      products_.multiply({.a = dy + k,
                          .b = w.data,
                          .c = dx,
                          .rows = pixels.data(),
                          .row_count = std::ssize(pixels),
                          .columns = channels.size(),
                          .reduction = {{1, 0, 0}, {1, 0, 0}, {band.rows, 1, w.stride}},
                          .accumulate = k > 0});
    }
  }

  void find_gradient(const Call& call, int worker, const Box& box, Pixels<T> x,
                     Pixels<T> dy) const {
    for (int64_t k = box.c.begin; k < box.c.end; k += band_rows) {
      const Block band =
          band_of(call, {k, std::min(k + band_rows, box.c.end)}, {0, direction_.sources()});
      const Matrix<T> dw = transfer_.output(band, band_.in(call, worker), scale_of(call));
      std::array<ProductRow, band_rows> rows;
      for (int64_t i = 0; i < band.rows; ++i) rows[i] = {i, i * dw.stride, 0};
      products_.multiply(
          {.a = dy.data + k - box.c.begin,
           .b = x.data,
           .c = dw.data,
           .rows = rows.data(),
           .row_count = band.rows,
           .columns = band.columns,
           .reduction = {{box.n.end, dy.n, x.n}, {box.h.end, dy.h, x.h}, {box.w.end, dy.w, x.w}},
           .accumulate = false});
      transfer_.commit(dw, band, scale_of(call));
    }
  }

  Direction direction_;
  UnpackedKernels<T> kernels_ = kernels_for<UnpackedKernels<T>>(isa());
  ProductKernels<T> products_ = kernels_for<ProductKernels<T>>(isa());
  Transfer<T> transfer_{isa()};
  BoxTiling tasks_;
  BoxStage<T> source_;
  BoxStage<T> result_;  // dy, for the filter's gradient
  Finisher<T> finisher_;
  Scratch<T> band_;
};

}  // namespace

void offer_unpacked(Candidates& candidates, const ops::Conv& conv) {
  offer<Unpacked>(candidates, "unpacked", conv, conv.dtype(), refusal(conv));
}

}  // namespace lamina::cpu
