// Products of matrices and vectors.
#pragma once

#include "runtime/call.hpp"

#pragma GCC visibility push(default)
namespace lamina::compat {

enum class Product { matrices, matrix_and_vector, outer };

// result = beta * t + alpha * a * b. With a beta of 0, t is not looked at.
void add_product(State& state, Product product, const Tensor& result, Scalar beta, const Tensor& t,
                 Scalar alpha, const Tensor& a, const Tensor& b);

}  // namespace lamina::compat
#pragma GCC visibility pop
