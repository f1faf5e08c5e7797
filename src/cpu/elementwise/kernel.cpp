// One vector at a time along each row. Memory bandwidth is the limit. Each function is a single
// loop over whole vectors, which keeps this file quick to compile; they share the code for tails.
#include "cpu/elementwise/kernel.hpp"

#include "cpu/elementwise/arithmetic.hpp"
#include "cpu/simd/activations.hpp"
#include "cpu/simd/real_rows.hpp"
#include "ops/activation.hpp"

namespace lamina::cpu {
namespace {

template <class T>
ALWAYS_INLINE void fetch_ahead(const T* place, int vectors = 1) {
  __builtin_prefetch(place + prefetch_distance<T>);
  if (vectors * vector_bytes > 64) __builtin_prefetch(place + prefetch_distance<T> + lanes<T>);
}

template <class T>
ALWAYS_INLINE Number<T> load_numbers(Numbers<T> row, int64_t i) {
  fetch_ahead(part_at(row, i * row.parts), row.parts);
  if (row.parts == 1) return {load_reals(row, i)};
  const Vec<T> low = load(row.data + 2 * i), high = load(row.data + 2 * i + lanes<T>);
  return complex_number(alternate_lanes<0>(low, high), alternate_lanes<1>(low, high));
}

template <class T>
ALWAYS_INLINE void store_numbers(Numbers<T> row, int64_t i, Number<T> value) {
  fetch_ahead(part_at(row, i * row.parts), row.parts);
  if (row.parts == 1) return store_reals(row, i, value.re);
  store(row.data + 2 * i, interleave<0>(value.re, value.im));
  store(row.data + 2 * i + lanes<T>, interleave<1>(value.re, value.im));
}

template <class Words>
ALWAYS_INLINE Words scrambled(Words x) {
  x = (x ^ x >> 16) * 0x85ebca6bU;
  x = (x ^ x >> 13) * 0xc2b2ae35U;
  return x ^ x >> 16;
}

template <class V>
ALWAYS_INLINE V bernoulli(V a, V b, V probability) {
  using Words = Vec<uint32_t, lanes_of<V>>;
  const auto bits = [](V key) INLINE_LAMBDA { return bits_as<Words>(convert<float>(key)); };
  const Words hash = scrambled(scrambled(bits(a)) + scrambled(~bits(b)));
  const V uniform = convert<Element<V>>(convert<int32_t>(hash >> 8)) * 0x1p-24F;
  return uniform < probability ? V{} + 1 : V{};
}

template <lamina_function function, class V>
ALWAYS_INLINE V of_reals(V a, V b, V scalar) {
  if constexpr (function == LAMINA_BERNOULLI) return bernoulli(a, b, scalar);
  if constexpr (ops::is_activation(function)) return activate<function>(a, scalar);
  if constexpr (ops::is_activation_gradient(function)) {
    return activation_gradient<function - LAMINA_BACKWARD>(a, b, scalar);
  }
  if constexpr (function == LAMINA_RELU_BACKWARD || function == LAMINA_ELU_BACKWARD) {
    return activation_gradient<function - 1>(a, b, scalar);
  }
  if constexpr (function == LAMINA_ELU_BACKWARD_FROM_OUTPUT) return b <= 0 ? a * (b + scalar) : a;
  if constexpr (function == LAMINA_TANH_BACKWARD) return a * ((1 - b) * (1 + b));
  if constexpr (function == LAMINA_ABS_BACKWARD) return b > 0 ? a : b < 0 ? -a : scalar * a;
}

// input(i) loads an input.
template <lamina_function function, class T, class Input>
ALWAYS_INLINE Number<T> of_numbers(const Input& input, Number<T> scalar, bool real_result) {
  const Number<T> a = input(0);
  if constexpr (function == LAMINA_COPY) return a;
  if constexpr (function == LAMINA_ABS) return {modulus(a)};
  if constexpr (function == LAMINA_ABS_SQUARED) return {squared_modulus(a)};
  if constexpr (function == LAMINA_ANGLE) return {atan2(a.im, a.re)};
  if constexpr (function == LAMINA_REAL) return {a.re};
  if constexpr (function == LAMINA_IMAG) return {a.im};
  if constexpr (function == LAMINA_HALF_PLANE) {
    const auto on_axis = (magnitude(a.re) <= T(1e-6)) & (a.im != 0);
    return {(on_axis ? a.im : a.re) < 0 ? splat<T>(-1) : splat<T>(1)};
  }
  if constexpr (function == LAMINA_CONJ) return conjugate(a);
  if constexpr (function == LAMINA_SIGN) return sign(a);

  const Number<T> b = input(1);
  if constexpr (function == LAMINA_ADD) return a + b;
  if constexpr (function == LAMINA_SUBTRACT) return complex_number(a.re - b.re, a.im - b.im);
  if constexpr (function == LAMINA_MULTIPLY) return a * b;
  if constexpr (function == conjugate_multiply) return conjugate(a) * b;
  if constexpr (function == LAMINA_DIVIDE) return a / b;
  if constexpr (function == LAMINA_POWER) return power(a, b, real_result);
  if constexpr (function == LAMINA_POLAR) return polar(a.re, b.re);
  if constexpr (function == LAMINA_WITH_REAL) return complex_number(b.re, a.im);
  if constexpr (function == LAMINA_WITH_IMAG) return complex_number(a.re, b.re);
  if constexpr (function == LAMINA_ADD_SCALED) return a + scalar * b;
  if constexpr (function == LAMINA_ADDCMUL) return a + scalar * b * input(2);
  if constexpr (function == LAMINA_ADDCDIV) return a + scalar * (b / input(2));
  if constexpr (function == LAMINA_MASKED_FILL) {
    return complex_number<Vec<T>>(b.re != 0 ? scalar.re : a.re, b.re != 0 ? scalar.im : a.im);
  }
}

// For one row of whole vectors.
template <class T, lamina_function function>
void map_vectors(const ElementwiseBlock<T>& shared) {
  const Numbers<T> a = shared.inputs[0], b = shared.inputs[1], c = shared.inputs[2], y = shared.y;
  const Number<T> scalar{splat(shared.scalar), splat(shared.scalar_imag), shared.scalar_imag == 0};
  for (int64_t i = 0, end = shared.columns; i < end; i += lanes<T>) {
    if constexpr ((function >= LAMINA_RELU && function <= LAMINA_ABS_BACKWARD) ||
                  function > LAMINA_MASKED_FILL) {
      fetch_ahead(part_at(a, i));
      fetch_ahead(part_at(b, i));
      fetch_ahead(part_at(y, i));
      store_reals(y, i, of_reals<function>(load_reals(a, i), load_reals(b, i), scalar.re));
    } else {
      const auto input = [&](int which) INLINE_LAMBDA {
        return load_numbers(which == 0 ? a : which == 1 ? b : c, i);
      };
      store_numbers(y, i, of_numbers<function>(input, scalar, y.parts == 1));
    }
  }
}

template <class T, int... i>
auto loop_for(lamina_function function, std::integer_sequence<int, i...>) {
  static constexpr void (*loops[])(const ElementwiseBlock<T>&) = {map_vectors<T, i + 1>...};
  if (function == LAMINA_BERNOULLI) return map_vectors<T, LAMINA_BERNOULLI>;
  if (function > LAMINA_MASKED_FILL) {
    return with_activation(function % LAMINA_BACKWARD, [&]<lamina_function activation>() {
      constexpr auto gradient = ops::is_activation(activation) ? LAMINA_BACKWARD : 0;
      return function == activation ? map_vectors<T, activation>
                                    : map_vectors<T, gradient + activation>;
    });
  }
  return function == conjugate_multiply ? map_vectors<T, conjugate_multiply> : loops[function - 1];
}

template <class T>
[[gnu::noinline]] void copy_part(Numbers<T> from, Numbers<T> to, int64_t columns) {
  for_each_vector<T>(columns * from.parts, [&](int64_t i, int count) INLINE_LAMBDA {
    store_reals(to, i, load_reals(from, i, count), count);
  });
}

template <class T>
void apply(lamina_function function, const ElementwiseBlock<T>& given) {
  const auto loop = loop_for<T>(function, std::make_integer_sequence<int, LAMINA_MASKED_FILL>{});
  ElementwiseBlock<T> block = given;
  bool packed = block.y.stride == block.columns * block.y.parts;
  for (Numbers<T>& input : block.inputs) {
    // An unused input is still loaded, unless the compiler sees through it.
    if (input.data == nullptr) input = block.inputs[0];
    packed = packed && input.stride == block.columns * input.parts;
  }
  const int64_t rows = packed ? 1 : block.rows;
  const int64_t columns = packed ? block.rows * block.columns : block.columns;
  const int64_t tail = columns % lanes<T>;
  block.columns = columns - tail;

  T padded[4][2 * lanes<T>] = {};
  ElementwiseBlock<T> last = block;
  last.columns = lanes<T>;
  for (int i = 0; i < 3; ++i) last.inputs[i] = {padded[i], 0, block.inputs[i].parts};
  last.y = {padded[3], 0, block.y.parts};
  const auto tail_of = [&](Numbers<T> row) {
    row.data = part_at(row, block.columns * row.parts);
    return row;
  };
  for (int64_t row = 0; row < rows; ++row) {
    loop(block);
    if (tail > 0) {
      for (int i = 0; i < 3 && given.inputs[i].data != nullptr; ++i)
        copy_part(tail_of(block.inputs[i]), last.inputs[i], tail);
      loop(last);
      copy_part(last.y, tail_of(block.y), tail);
    }
    for (Numbers<T>& input : block.inputs) input.data = part_at(input, input.stride);
    block.y.data = part_at(block.y, block.y.stride);
  }
}

}  // namespace

template <class T>
template <Isa>
ElementwiseKernels<T> ElementwiseKernels<T>::built_for() {
  return {cpu::apply<T>};
}
LAMINA_EMIT_KERNELS(ElementwiseKernels);

}  // namespace lamina::cpu
