#include "support/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace lamina::test {
namespace {

constexpr double float16_to_float32_bias = 0x1p112;

template <class T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

template <class T>
T read(const std::byte* element) {
  T value{};
  std::memcpy(&value, element, sizeof value);
  return value;
}

double round_to_format(double value, double epsilon, double smallest_normal, double largest) {
  if (!std::isfinite(value)) return value;
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7ffULL << 52);
  const double spacing = std::max(binade, smallest_normal) * epsilon;
  const double rounded = std::rint(value / spacing) * spacing;
  return std::abs(rounded) > largest ? std::copysign(infinity, value) : rounded;
}

uint16_t encode_float16(double value) {
  if (std::isnan(value)) return 0x7e00;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value / float16_to_float32_bias));
  return (bits >> 16 & 0x8000) | (std::isinf(value) ? 0x7c00 : bits >> 13 & 0x7fff);
}

double decode_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude > 0x7c00) return not_a_number;
  const double value = magnitude == 0x7c00
                           ? infinity
                           : std::bit_cast<float>(magnitude << 13) * float16_to_float32_bias;
  return magnitude == bits ? value : -value;
}

}  // namespace

bool is_integer(lamina_dtype dtype) {
  return dtype == LAMINA_UINT8 || dtype == LAMINA_INT32 || dtype == LAMINA_INT64;
}

bool is_complex(lamina_dtype dtype) {
  return dtype == LAMINA_COMPLEX64 || dtype == LAMINA_COMPLEX128;
}

lamina_dtype part_of(lamina_dtype dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == LAMINA_COMPLEX64 ? LAMINA_FLOAT32 : LAMINA_FLOAT64;
}

double epsilon(lamina_dtype dtype) {
  switch (part_of(dtype)) {
    case LAMINA_FLOAT64:
      return 0x1p-52;
    case LAMINA_FLOAT32:
      return 0x1p-23;
    case LAMINA_FLOAT16:
      return 0x1p-10;
    case LAMINA_BFLOAT16:
      return 0x1p-7;
    default:
      return 0;
  }
}

double working_epsilon(lamina_dtype dtype) {
  return std::min(epsilon(dtype), epsilon(LAMINA_FLOAT32));
}

double largest_finite(lamina_dtype dtype) {
  const int exponent = dtype == LAMINA_FLOAT16 ? 15 : part_of(dtype) == LAMINA_FLOAT64 ? 1023 : 127;
  return std::ldexp(2 - epsilon(dtype), exponent);
}

double underflow_error(lamina_dtype dtype) {
  if (dtype == LAMINA_FLOAT16) return 0x1p-24;
  return part_of(dtype) == LAMINA_FLOAT64 ? 0x1p-1022 : 0x1p-126;
}

double round_to(lamina_dtype dtype, double value) {
  switch (part_of(dtype)) {
    case LAMINA_FLOAT64:
      return value;
    case LAMINA_FLOAT32:
      return static_cast<float>(value);
    case LAMINA_FLOAT16:
      return round_to_format(value, epsilon(dtype), 0x1p-14, 0x1.ffcp15);
    case LAMINA_BFLOAT16:
      return round_to_format(value, epsilon(dtype), 0x1p-126, 0x1.fep127);
    default:
      return std::rint(value);
  }
}

void store(lamina_dtype dtype, double value, std::byte* element) {
  value = round_to(dtype, value);
  switch (part_of(dtype)) {
    case LAMINA_FLOAT64:
      return write(element, value);
    case LAMINA_FLOAT32:
      return write(element, static_cast<float>(value));
    case LAMINA_FLOAT16:
      return write(element, encode_float16(value));
    case LAMINA_BFLOAT16:
      return write<uint16_t>(element, std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16);
    case LAMINA_UINT8:
      return write(element, static_cast<uint8_t>(value));
    case LAMINA_INT32:
      return write(element, static_cast<int32_t>(value));
    default:
      return write(element, static_cast<int64_t>(value));
  }
}

double load(lamina_dtype dtype, const std::byte* element) {
  switch (part_of(dtype)) {
    case LAMINA_FLOAT64:
      return read<double>(element);
    case LAMINA_FLOAT32:
      return read<float>(element);
    case LAMINA_FLOAT16:
      return decode_float16(read<uint16_t>(element));
    case LAMINA_BFLOAT16:
      return std::bit_cast<float>(uint32_t{read<uint16_t>(element)} << 16);
    case LAMINA_UINT8:
      return read<uint8_t>(element);
    case LAMINA_INT32:
      return read<int32_t>(element);
    default:
      return static_cast<double>(read<int64_t>(element));
  }
}

void store_element(lamina_dtype dtype, Complex value, std::byte* element) {
  store(dtype, value.real(), element);
  if (is_complex(dtype)) store(dtype, value.imag(), element + lamina_dtype_size(dtype) / 2);
}

Complex load_element(lamina_dtype dtype, const std::byte* element) {
  return {load(dtype, element),
          is_complex(dtype) ? load(dtype, element + lamina_dtype_size(dtype) / 2) : 0};
}

Array zeros_of(lamina_dtype dtype, const Shape& shape) {
  return is_complex(dtype) ? Array::complex(shape) : Array(shape);
}

Array rounded(lamina_dtype dtype, Array array) {
  for (double& value : array.values) value = round_to(dtype, value);
  for (double& value : array.imag) value = round_to(dtype, value);
  return array;
}

}  // namespace lamina::test
