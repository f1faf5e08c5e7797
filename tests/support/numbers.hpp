// The element types as seen from double precision, written apart from the library's conversions.
#pragma once

#include <lamina/c/plan.h>

#include <cstddef>
#include <limits>

#include "support/array.hpp"

namespace lamina::test {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

bool is_integer(lamina_dtype dtype);
bool is_complex(lamina_dtype dtype);
// The type of a complex number's parts. A real type is its own. For a complex type, the functions
// below that take or give a double deal with one part.
lamina_dtype part_of(lamina_dtype dtype);
// The distance from 1 to the next value; 0 for an integer type.
double epsilon(lamina_dtype dtype);
// The epsilon of the type in which kernels compute on dtype.
double working_epsilon(lamina_dtype dtype);
// Of a floating-point type.
double largest_finite(lamina_dtype dtype);
// The error allowed in results too small for full precision. Devices may flush them to zero,
// except in float16, whose small values are normal while they are computed.
double underflow_error(lamina_dtype dtype);

// To the nearest value, ties to even.
double round_to(lamina_dtype dtype, double value);
void store(lamina_dtype dtype, double value, std::byte* element);
double load(lamina_dtype dtype, const std::byte* element);

// Whole elements of any type. A real one has an imaginary part of 0.
void store_element(lamina_dtype dtype, Complex value, std::byte* element);
Complex load_element(lamina_dtype dtype, const std::byte* element);
// Zeros, complex if dtype is.
Array zeros_of(lamina_dtype dtype, const Shape& shape);
Array rounded(lamina_dtype dtype, Array array);

}  // namespace lamina::test
