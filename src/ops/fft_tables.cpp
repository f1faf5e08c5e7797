#include "ops/fft_tables.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

#include "core/arithmetic.hpp"

namespace lamina::ops {
namespace {

// Stockham's algorithm, with one pass for each prime factor.
FftTable transform(FftTable values) {
  const auto n = static_cast<int64_t>(values.size());
  const FftTable roots = unit_roots(n);
  FftTable next(n);
  int64_t done = 1;
  for (const int64_t radix : prime_factors(n)) {
    const int64_t rest = n / (done * radix);
    for (int64_t k = 0; k < done * radix; ++k) {
      std::complex<double>* sums = &next[k * rest];
      const std::complex<double>* terms = &values[k % done * radix * rest];
      std::copy_n(terms, rest, sums);
      for (int64_t j = 1; j < radix; ++j) {
        const std::complex<double> root = roots[j * k * rest % n];
        for (int64_t i = 0; i < rest; ++i) sums[i] += root * terms[j * rest + i];
      }
    }
    values.swap(next);
    done *= radix;
  }
  return values;
}

}  // namespace

std::vector<int64_t> prime_factors(int64_t n) {
  std::vector<int64_t> factors;
  for (int64_t factor = 2; factor * factor <= n; ++factor) {
    for (; n % factor == 0; n /= factor) factors.push_back(factor);
  }
  if (n > 1) factors.push_back(n);
  return factors;
}

int64_t next_smooth_length(int64_t n) {
  const auto next_power_of_two = [](int64_t value) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
  };
  int64_t best = next_power_of_two(n);
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      best = std::min(best, odd * next_power_of_two(ceil_div(n, odd)));
    }
  }
  return best;
}

std::complex<double> unit_root(int64_t k, int64_t n) {
  // Whole quarter turns come off in integers, which leaves at most an eighth of a turn to round.
  const int64_t fourfold = 4 * floor_mod(k, n);
  const int64_t quarters = (fourfold + n / 2) / n;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(fourfold - quarters * n) / static_cast<double>(n);
  std::complex<double> root(std::cos(angle), -std::sin(angle));
  for (int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

FftTable unit_roots(int64_t n) {
  FftTable roots(n);
  for (int64_t k = 0; k < n; ++k) roots[k] = 2 * k <= n ? unit_root(k, n) : std::conj(roots[n - k]);
  return roots;
}

FftTable modulation(int64_t n) {
  FftTable roots(n);
  for (int64_t j = 0; j < n; ++j) roots[j] = unit_root(j, 4 * n);
  return roots;
}

FftTable mirror_roots(int64_t n) {
  FftTable roots(n / 2);
  for (int64_t k = 0; k < n / 2; ++k) roots[k] = unit_root(4 * k + n, 4 * n);
  return roots;
}

FftTable chirp(int64_t n) {
  FftTable values(n);
  for (int64_t j = 0; j < n; ++j) values[j] = unit_root(j * j, 2 * n);
  return values;
}

FftTable chirp_spectrum(int64_t n, int64_t padded) {
  FftTable filter = chirp(n);
  filter.resize(padded);
  for (int64_t j = 0; j < n; ++j) {
    filter[j] = filter[(padded - j) % padded] = std::conj(filter[j]) / static_cast<double>(padded);
  }
  return transform(std::move(filter));
}

}  // namespace lamina::ops
