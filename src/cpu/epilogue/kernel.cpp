// Both kernels sweep a block that the first-level cache holds, a vector at a time. Loads are the
// limit.
#include "cpu/epilogue/kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

template <class T>
void line(ChannelBlock block, Matrix<T> x, ChannelLines<T> lines, Matrix<T> addend, Matrix<T> y) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_vector<T>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      const auto own = [&](const T* values) INLINE_LAMBDA {
        return block.columns_are_channels ? load(values + column, count) : splat(values[row]);
      };
      const Vec<T> deviation = load(x.data + row * x.stride + column, count) - own(lines.centre);
      Vec<T> value = deviation * own(lines.slope) + own(lines.offset);
      if (addend.data != nullptr) value += load(addend.data + row * addend.stride + column, count);
      store(y.data + row * y.stride + column, value, count);
    });
  }
}

template <class T>
void sum(ChannelBlock block, Matrix<T> x, Matrix<T> weights, const T* centre, T* first, T* second) {
  const auto add = [&](int64_t row, int64_t column, int count, Vec<T> centres, Vec<T>& firsts,
                       Vec<T>& seconds) INLINE_LAMBDA {
    Vec<T> deviation = load(x.data + row * x.stride + column, count) - centres;
    if (count < lanes<T>) deviation = first_lanes<T>(count) ? deviation : Vec<T>{};
    const Vec<T> e = weights.data != nullptr
                         ? load(weights.data + row * weights.stride + column, count)
                         : deviation;
    firsts += e;
    seconds += e * deviation;
  };
  if (block.columns_are_channels) {
    for_each_vector<T>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      Vec<T> firsts{}, seconds{};
      const Vec<T> centres = load(centre + column, count);
      for (int64_t row = 0; row < block.rows; ++row)
        add(row, column, count, centres, firsts, seconds);
      store(first + column, firsts, count);
      store(second + column, seconds, count);
    });
    return;
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    Vec<T> firsts{}, seconds{};
    for_each_vector<T>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      add(row, column, count, splat(centre[row]), firsts, seconds);
    });
    first[row] = sum_of_lanes(firsts);
    second[row] = sum_of_lanes(seconds);
  }
}

}  // namespace

template <class T>
template <Isa>
EpilogueKernels<T> EpilogueKernels<T>::built_for() {
  return {cpu::line<T>, cpu::sum<T>};
}
LAMINA_EMIT_KERNELS(EpilogueKernels);

}  // namespace lamina::cpu
