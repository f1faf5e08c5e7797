// The constants of a Fourier transform, in double precision, for every back end.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace lamina::ops {

using FftTable = std::vector<std::complex<double>>;

// In ascending order, with repeats. 1 has none.
std::vector<int64_t> prime_factors(int64_t n);
// The least length from n up that has no prime factor above 5.
int64_t next_smooth_length(int64_t n);

// exp(-2 pi i k / n) for any k, within a unit in the last place, and exact at quarter turns.
std::complex<double> unit_root(int64_t k, int64_t n);
// unit_root(k, n) for k from 0 to n - 1.
FftTable unit_roots(int64_t n);

// The first n roots of order 4 n, for FftSignal::modulated.
FftTable modulation(int64_t n);

// A real line of even length n is transformed as n / 2 pairs, each taken for a complex number. If
// a and b are bins k and -k of those, then bins k and n / 2 - k of the line are
//   (s + d) / 2 and conj(s - d) / 2, where s = a + conj(b) and d = (a - conj(b)) * mirror_roots[k]
// Without the halving, and with the root conjugated, the same formula leads back.
FftTable mirror_roots(int64_t n);

// Bluestein's algorithm turns a forward transform of any length n into a convolution:
//   y = chirp * B(F(x * chirp, padded with zeros) * chirp_spectrum), cut to n points
// F and B are unscaled forward and inverse transforms of a length padded >= 2 n - 1, which must
// have only small prime factors. For an inverse transform, conjugate both tables.
FftTable chirp(int64_t n);
FftTable chirp_spectrum(int64_t n, int64_t padded);

}  // namespace lamina::ops
