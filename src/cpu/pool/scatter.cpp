// A task clears a box of dx, walks the windows over it in order, and adds each one's gradient to
// its winner if that lies in the box. So nothing races, and the sums repeat. It takes one window at
// a time, and finding the winner's place is the limit.
#include "cpu/pool/scatter.hpp"

#include <utility>

#include "cpu/pool/windows.hpp"

namespace lamina::cpu {
namespace {

using ops::Pool;
using ops::PoolAxis;

constexpr double cycles_per_window = 8;
constexpr int64_t box_elements = 65536;  // which stay in the second-level cache
constexpr int64_t line_of_channels = 16;

// Along the frames, the rows and the columns.
using Point = std::array<int64_t, 3>;

bool is_below(int64_t value, int64_t limit) {
  return static_cast<uint64_t>(value) < static_cast<uint64_t>(limit);
}

// These two move a point from the start of a window to its winner, and say whether the index names
// a pixel of that window.
class TapIndices {
 public:
  explicit TapIndices(const Pool& pool) : count_(static_cast<int64_t>(pool.taps())) {
    for (int64_t index = 0; index < count_; ++index) {
      for (size_t i = 0; i < 3; ++i) {
        const PoolAxis axis = pool.axes()[i];
        moves_[index][i] = axis.numbered ? index / axis.index_step % axis.taps * axis.dilation : 0;
      }
    }
  }

  template <class T>
  bool move(Point& point, T index) const {
    const Point& by = moves_[static_cast<int>(index)];
    point = {point[0] + by[0], point[1] + by[1], point[2] + by[2]};
    return static_cast<int>(index) < count_;
  }

 private:
  int64_t count_;
  std::array<Point, ops::no_winner_in_window + 1> moves_{};
};

class PixelIndices {
 public:
  explicit PixelIndices(const Pool& pool)
      : first_(static_cast<double>(pool.first_index())),
        count_(static_cast<double>(pool.pixels_indexed())) {
    std::ranges::transform(pool.axes(), digits_.begin(), [](const PoolAxis& axis) {
      const bool counts = axis.numbered && !axis.is_trivial();
      return Digit{counts ? axis.index_step : 0,
                   counts ? 1 / static_cast<double>(axis.index_step) : 0, axis.span(),
                   axis.dilation};
    });
  }

  template <class T>
  bool move(Point& point, T index) const {
    const double number = index - first_;
    if (!(number >= 0 && number < count_)) return false;
    auto rest = static_cast<int64_t>(number);
    return static_cast<double>(rest) == number && digits_[0].move(point[0], rest) &&
           digits_[1].move(point[1], rest) && digits_[2].move(point[2], rest);
  }

 private:
  struct Digit {
    int64_t step;
    double per_step;
    int64_t span, dilation;

    bool move(int64_t& position, int64_t& rest) const {
      if (step == 0) return true;
      // The half keeps the product's rounding from changing the quotient.
      const int64_t pixel =
          step == 1 ? rest : static_cast<int64_t>((static_cast<double>(rest) + 0.5) * per_step);
      rest -= pixel * step;
      const int64_t distance = pixel - std::exchange(position, pixel);
      return is_below(distance, span) && (dilation == 1 || distance % dilation == 0);
    }
  };

  double first_, count_;
  std::array<Digit, 3> digits_{};
};

Along along_of(const Pool& pool) {
  return pool.x.strides[1] == 1 ? Along::channels : Along::columns;
}

// Windows that cross a box's edge are walked again for the next, so boxes are several windows long.
BoxTiling tile_gradient(const Pool& pool, int64_t tasks) {
  const BoxSize whole = extent_of(pool.x);
  const int64_t elements = std::min(box_elements, ceil_div(pool.x.count(), tasks));
  const auto part = [&](int64_t size, int64_t inner, int64_t span) {
    return even_part(size, std::max(elements / inner, span > 1 ? 4 * span : 1));
  };
  const int64_t fewest =
      along_of(pool) == Along::channels ? std::min(whole.c, line_of_channels) : 1;
  BoxSize box{};
  box.w = part(whole.w, fewest * std::min(whole.h, pool.rows.span()), pool.columns.span());
  box.h = part(whole.h, fewest * box.w, pool.rows.span());
  box.d = part(whole.d, fewest * box.h * box.w, pool.frames.span());
  box.c = even_part(whole.c, elements / (box.d * box.h * box.w), fewest);
  box.n = part(whole.n, box.c * box.d * box.h * box.w, 1);
  return {whole, box};
}

template <class T, class Indices>
class Scattering final : public Method {
 public:
  Scattering(const Pool& pool, Isa isa)
      : Method(isa, static_cast<double>(pool.y.count()) * cycles_per_window +
                        streaming_cycles(
                            isa, 2 * pool.x.bytes() + pool.y.bytes() + pool.indices.bytes())),
        along_(along_of(pool)),
        axes_(pool.axes()),
        winners_(pool),
        frames_(pool, pool.frames, 0),
        rows_(pool, pool.rows, 0),
        columns_(pool, pool.columns, 0),
        boxes_(tile_gradient(pool, wanted_tasks())),
        size_(boxes_.box_size()),
        windows_size_{size_.n, rows_.longest(size_.h), columns_.longest(size_.w), size_.c,
                      frames_.longest(size_.d)},
        dy_(*this, along_, pool.y, windows_size_, Access::read),
        indices_(*this, along_, pool.indices, windows_size_, Access::read),
        dx_(*this, along_, pool.x, size_, Access::write) {}

  void run(const Call& call) const override {
    for_each_task(boxes_.count(),
                  [&](int64_t task, int worker) { run(call, worker, boxes_[task]); });
  }

 private:
  // Calls body(n, c, d, h, channels) on each row, in the order of memory. Where the channels are
  // the finest axis, a row has them all.
  template <class Body>
  void for_each_row(BoxSize size, const Body& body) const {
    const int64_t channels = along_ == Along::channels ? size.c : 1;
    for (int64_t n = 0; n < size.n; ++n) {
      for (int64_t c = 0; c < size.c; c += channels) {
        for (int64_t d = 0; d < size.d; ++d) {
          for (int64_t h = 0; h < size.h; ++h) body(n, c, d, h, channels);
        }
      }
    }
  }

  static T* row_of(const Planes<T>& planes, int64_t n, int64_t c, int64_t d, int64_t h) {
    return planes.data + n * planes.n + c * planes.c + d * planes.d + h * planes.h;
  }

  void clear(Planes<T> dx, BoxSize size) const {
    for_each_row(size, [&](int64_t n, int64_t c, int64_t d, int64_t h, int64_t channels) {
      const int64_t together = dx.w == channels ? size.w : 1;
      for (int64_t w = 0; w < size.w; w += together)
        std::fill_n(row_of(dx, n, c, d, h) + w * dx.w, together * channels, T{0});
    });
  }

  // The strides and the box come by value, so that they stay in registers.
  void scatter(Planes<T> dy, Planes<T> indices, Box windows, Planes<T> dx, Box box) const {
    const auto start = [&](size_t axis, int64_t output) {
      return output * axes_[axis].stride - axes_[axis].pad;
    };
    for_each_row(windows.size(), [&](int64_t n, int64_t c, int64_t o, int64_t p, int64_t channels) {
      const T* gradient = row_of(dy, n, c, o, p);
      const T* index = row_of(indices, n, c, o, p);
      T* const plane = row_of(dx, n, c, 0, 0);
      Point corner{start(0, windows.d.begin + o), start(1, windows.h.begin + p),
                   start(2, windows.w.begin)};
      for (int64_t q = windows.w.size(); q > 0; --q) {
        for (int64_t i = 0; i < channels; ++i) {
          Point winner = corner;
          if (!winners_.move(winner, index[i])) continue;
          const int64_t d = winner[0] - box.d.begin, h = winner[1] - box.h.begin,
                        w = winner[2] - box.w.begin;
          if (is_below(d, box.d.size()) && is_below(h, box.h.size()) && is_below(w, box.w.size()))
            plane[i + d * dx.d + h * dx.h + w * dx.w] += gradient[i];
        }
        corner[2] += axes_[2].stride;
        gradient += dy.w;
        index += indices.w;
      }
    });
  }

  void run(const Call& call, int worker, const Box& box) const {
    const Box windows{box.n, rows_.sources_of(box.h), columns_.sources_of(box.w), box.c,
                      frames_.sources_of(box.d)};
    const Planes<T> dx = dx_.output(call, worker, box, scale_of(call));
    clear(dx, box.size());
    scatter(dy_.input(call, worker, windows), indices_.input(call, worker, windows), windows, dx,
            box);
    dx_.commit(call, dx, box, scale_of(call));
  }

  Along along_;
  std::array<PoolAxis, 3> axes_;
  Indices winners_;
  Windows frames_;
  Windows rows_;
  Windows columns_;
  BoxTiling boxes_;
  BoxSize size_;
  BoxSize windows_size_;
  PlaneStage<T> dy_;
  PlaneStage<T> indices_;
  PlaneStage<T> dx_;
};

template <class T>
using ByTaps = Scattering<T, TapIndices>;
template <class T>
using ByPixels = Scattering<T, PixelIndices>;

}  // namespace

MethodPointer make_scattering(const Pool& pool, Isa isa, DType compute) {
  return pool.indexes_taps() ? make_method<ByTaps>(pool, isa, compute)
                             : make_method<ByPixels>(pool, isa, compute);
}

}  // namespace lamina::cpu
