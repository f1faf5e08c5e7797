// What is summed over a channel's values, in parts that can be joined in any grouping.
//
// For moments, first and second are the sums of x - centre and of its square. The centre follows
// the mean, so neither cancels; and first keeps what rounding the centre lost. For a gradient, they
// are the sums of dy and of dy * (x - mean), and the rest is unused.
#include "gpu/lib/real_math.cl"

typedef struct __attribute__((aligned(16))) {
  real first, second, centre, count;
} Sums;

FUNCTION Sums no_sums(void) {
  const Sums sums = {0, 0, 0, 0};
  return sums;
}

FUNCTION Sums joined_sums(Sums a, Sums b) {
  a.first += b.first;
  a.second += b.second;
  return a;
}

FUNCTION Sums centred_at(Sums sums, real centre) {
  const real step = centre - sums.centre;
  const real first = sums.first - sums.count * step;
  sums.second -= step * (sums.first + first);
  sums.first = first;
  sums.centre = centre;
  return sums;
}

FUNCTION real mean_of(Sums sums) {
  return sums.centre + sums.first * real_reciprocal(MAX(sums.count, 1));
}

// The biased one. NaN stays NaN.
FUNCTION real variance_of(Sums sums) {
  const real variance = (sums.second - sums.first * (sums.first / sums.count)) / sums.count;
  return variance < 0 ? 0 : variance;
}

FUNCTION Sums recentred(Sums sums) { return centred_at(sums, mean_of(sums)); }

FUNCTION Sums joined_moments(Sums a, Sums b) {
  // An empty part has no centre to offer.
  const real weight = b.count * real_reciprocal(MAX(a.count + b.count, 1));
  const real centre = a.count == 0 ? b.centre : a.centre + (b.centre - a.centre) * weight;
  Sums both = joined_sums(centred_at(a, centre), centred_at(b, centre));
  both.count += b.count;
  return both;
}
