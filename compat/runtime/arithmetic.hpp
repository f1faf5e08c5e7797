// Element-wise functions and reductions, by Torch7's rules.
#pragma once

#include "runtime/call.hpp"

#pragma GCC visibility push(default)
namespace lamina::compat {

// Resizes result like the first input.
void map(State& state, lamina_function function, const Tensor& result,
         std::initializer_list<Tensor> inputs, Scalar scalar = {});
void divide(State& state, const Tensor& result, const Tensor& a, Scalar divisor);
void fill_bernoulli(State& state, const Tensor& result, long seed, double p);

inline constexpr lamina_reduce_desc summation = LAMINA_REDUCE_DESC_INIT;
constexpr lamina_reduce_desc p_norm(double p) {
  return {sizeof(lamina_reduce_desc), LAMINA_REDUCE_NORM, 0, p};
}

// Resizes result like a, with a size of 1 along dimension.
void reduce_along(State& state, const lamina_reduce_desc& desc, const Tensor& result,
                  const Tensor& a, long dimension, Scaling scaling = {});
void mean_along(State& state, const Tensor& result, const Tensor& a, long dimension);

enum class Extreme { largest, smallest };
void extreme_along(State& state, Extreme extreme, const Tensor& values, const Tensor& indices,
                   const Tensor& a, long dimension);

// These wait for their results.
Scalar mean_of_all(State& state, const Tensor& a);
Scalar extreme_of_all(State& state, Extreme extreme, const Tensor& a);
Scalar reduce_all(State& state, const lamina_reduce_desc& desc, const Tensor& a);
Scalar dot(State& state, const Tensor& a, const Tensor& b);

}  // namespace lamina::compat
#pragma GCC visibility pop
