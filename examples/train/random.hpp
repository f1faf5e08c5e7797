// The standard fixes the bits of mt19937_64, but not what its distributions make of them.
#pragma once

#include <cmath>
#include <numbers>
#include <random>

class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(bits_() % limit); }
  // In (0, 1].
  double uniform() { return static_cast<double>((bits_() >> 11) + 1) * 0x1p-53; }
  // By Box and Muller's method.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::mt19937_64 bits_;
};
