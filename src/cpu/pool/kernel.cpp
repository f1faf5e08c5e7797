// Lanes are channels, and a window is walked once for several vectors of them, which hides the
// latency of compare-and-select. Windows overlap in the first-level cache.
#include "cpu/pool/kernel.hpp"

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

// One output pixel, from some channel on.
template <class T>
struct Site {
  T* x;
  T* y;
  T* index;
  int64_t rows, columns;
  int64_t first_index;
};

// Calls body(address in x, index) on each tap, in the order that settles ties.
template <class T, class Body>
ALWAYS_INLINE void for_each_tap(const PoolBox<T>& box, const Site<T>& site, const Body& body) {
  const Vec<T> index_step = splat(static_cast<T>(box.columns.index_step));
  for (int64_t r = 0; r < site.rows; ++r) {
    T* x = site.x + r * box.rows.offset_step;
    Vec<T> index = splat(static_cast<T>(site.first_index + r * box.rows.index_step));
    for (int64_t s = 0; s < site.columns; ++s, x += box.columns.offset_step, index += index_step)
      body(x, index);
  }
}

// Each pass works on `vectors` vectors of count channels.
struct Forward {
  template <int vectors, class T>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site<T>& site, int count) {
    const bool empty = site.rows <= 0 || site.columns <= 0;
    Vec<T> best[vectors];
    Vec<T> winner[vectors];
    UNROLL
    for (int v = 0; v < vectors; ++v) {
      best[v] = splat(-Real<T>::infinity);
      winner[v] = splat(empty ? box.no_winner : static_cast<T>(site.first_index));
    }
    for_each_tap(box, site, [&](const T* x, Vec<T> index) INLINE_LAMBDA {
      UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Vec<T> value = load(x + v * lanes<T>, count);
        const Mask<T> wins = ~(value <= best[v]) & (best[v] == best[v]);
        best[v] = wins ? value : best[v];
        winner[v] = wins ? index : winner[v];
      }
    });
    UNROLL
    for (int v = 0; v < vectors; ++v) {
      store(site.y + v * lanes<T>, best[v], count);
      if (box.indices.data != nullptr) store(site.index + v * lanes<T>, winner[v], count);
    }
  }
};

struct Backward {
  template <int vectors, class T>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site<T>& site, int count) {
    Vec<T> dy[vectors];
    Vec<T> winner[vectors];
    UNROLL
    for (int v = 0; v < vectors; ++v) {
      dy[v] = load(site.y + v * lanes<T>, count);
      winner[v] = load(site.index + v * lanes<T>, count);
    }
    for_each_tap(box, site, [&](T* dx, Vec<T> index) INLINE_LAMBDA {
      UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Vec<T> share = winner[v] == index ? dy[v] : Vec<T>{};
        store(dx + v * lanes<T>, load(dx + v * lanes<T>, count) + share, count);
      }
    });
  }
};

template <class T, class Pass>
void each_output(const PoolBox<T>& shared) {
  constexpr int group = 4;
  const PoolBox<T> box = shared;
  for (int64_t n = 0; n < box.images; ++n) {
    for (int64_t p = 0; p < box.rows.outputs; ++p) {
      const PoolWindow row = box.rows.windows[p];
      for (int64_t q = 0; q < box.columns.outputs; ++q) {
        const PoolWindow column = box.columns.windows[q];
        const auto site = [&](int64_t c) INLINE_LAMBDA {
          const auto at = [&](Pixels<T> pixels) {
            return pixels.data + n * pixels.n + p * pixels.h + q * pixels.w + c;
          };
          return Site<T>{box.x.data + n * box.x.n + row.offset + column.offset + c,
                         at(box.y),
                         box.indices.data != nullptr ? at(box.indices) : nullptr,
                         row.taps,
                         column.taps,
                         row.index + column.index};
        };
        int64_t c = 0;
        for (; c + group * lanes<T> <= box.channels; c += group * lanes<T>) {
          Pass::template run<group>(box, site(c), lanes<T>);
        }
        if (c + 2 * lanes<T> <= box.channels) {
          Pass::template run<2>(box, site(c), lanes<T>);
          c += 2 * lanes<T>;
        }
        for (; c < box.channels; c += lanes<T>) {
          Pass::template run<1>(box, site(c), static_cast<int>(lesser(lanes<T>, box.channels - c)));
        }
      }
    }
  }
}

}  // namespace

template <class T>
template <Isa>
PoolKernels<T> PoolKernels<T>::built_for() {
  return {each_output<T, Forward>, each_output<T, Backward>};
}
LAMINA_EMIT_KERNELS(PoolKernels);

}  // namespace lamina::cpu
