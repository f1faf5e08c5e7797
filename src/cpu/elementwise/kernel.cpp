// One vector at a time along each row. Memory bandwidth is the limit.
#include "cpu/elementwise/kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

template <class T>
Vec<T> relu_backward(Vec<T> dy, Vec<T> y) {
  return y <= 0 ? Vec<T>{} : dy;
}

// Sets y to function(the inputs listed).
template <class T, auto function, int... input>
void apply(const ElementwiseBlock<T>& shared) {
  const ElementwiseBlock<T> block = shared;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto in_row = [&](Matrix<T> matrix) { return matrix.data + row * matrix.stride; };
    for_each_vector<T>(block.columns, [&](int64_t i, int count) INLINE_LAMBDA {
      store(in_row(block.y) + i, function(load(in_row(block.inputs[input]) + i, count)...), count);
    });
  }
}

}  // namespace

template <class T>
template <Isa>
ElementwiseKernels<T> ElementwiseKernels<T>::built_for() {
  return {.relu = apply<T, cpu::relu<Vec<T>>, 0>,
          .relu_backward = apply<T, cpu::relu_backward<T>, 0, 1>};
}
LAMINA_EMIT_KERNELS(ElementwiseKernels);

}  // namespace lamina::cpu
