// How every kind of matrix product stores its sums. Only kernel files include this.
#pragma once

#include "cpu/conv/product_kernel.hpp"
#include "cpu/simd/formats.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// for_each_sum(body) calls body(sum, row, column, the lanes in use) on some vectors.
template <bool rounds, class T, class ForEachSum>
ALWAYS_INLINE void store_sums(const Product<T>& product, const ForEachSum& for_each_sum) {
  const ProductEnding<T> ending = product.ending;
  T* const c = product.c;
  if (product.accumulate) {
    for_each_sum([&](Vec<T>& sum, const ProductRow& row, int64_t column, int count)
                     INLINE_LAMBDA { sum += load(c + row.c + column, count); });
  }
  if (ending.scale != nullptr) {
    for_each_sum([&](Vec<T>& sum, const ProductRow&, int64_t column, int count)
                     INLINE_LAMBDA { sum *= load(ending.scale + column, count); });
  }
  if (ending.shift != nullptr) {
    for_each_sum([&](Vec<T>& sum, const ProductRow&, int64_t column, int count)
                     INLINE_LAMBDA { sum += load(ending.shift + column, count); });
  }
  if (ending.addend != nullptr) {
    for_each_sum([&](Vec<T>& sum, const ProductRow& row, int64_t column, int count)
                     INLINE_LAMBDA { sum += load(ending.addend + row.addend + column, count); });
  }
  if constexpr (rounds) {
    if (ending.rounded_addend != nullptr) {
      for_each_sum([&](Vec<T>& sum, const ProductRow& row, int64_t column, int count)
                       INLINE_LAMBDA {
                         sum += BFloat16::widen<T>(load<uint16_t, lanes<T>>(
                             ending.rounded_addend + row.addend + column, count));
                       });
    }
  }
  if (ending.relu)
    for_each_sum([](Vec<T>& sum, const ProductRow&, int64_t, int)
                     INLINE_LAMBDA { sum = relu(sum); });
  if constexpr (rounds) {
    if (ending.rounded != nullptr) {
      return for_each_sum(
          [&](Vec<T> sum, const ProductRow& row, int64_t column, int count) INLINE_LAMBDA {
            store(ending.rounded + row.addend + column, BFloat16::narrow(sum), count);
          });
    }
  }
  for_each_sum([&](Vec<T> sum, const ProductRow& row, int64_t column, int count)
                   INLINE_LAMBDA { store(c + row.c + column, sum, count); });
}

template <bool rounds, class T>
ALWAYS_INLINE void store_sum(const Product<T>& product, const ProductRow& row, int64_t column,
                             Vec<T> sum, int count) {
  store_sums<rounds>(product,
                     [&](const auto& body) INLINE_LAMBDA { body(sum, row, column, count); });
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
