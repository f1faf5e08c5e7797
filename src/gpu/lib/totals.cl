// An epilogue's moments or sums. A kernel leaves them as parts, for join_totals.cl.
#include "gpu/lib/fusion.cl"
#include "gpu/lib/sums.cl"

#define HAS_MOMENTS (HAS_TOTALS && !MIRRORED)

// Moments are those of the results as they are stored, which is what a norm will read. Their centre
// must already be near the results.
FUNCTION void add_to_totals(Sums* totals, real result, Streams streams, EarlierNorm norm) {
  const real term = MIRRORED ? result : result - totals->centre;
  totals->first += term;
  if (!MIRRORED) totals->second += term * term;
  if (HAS_NORM_X) totals->second += term * (streams.norm_x - norm.mean);
}

FUNCTION Sums joined_totals(Sums a, Sums b) {
  return MIRRORED ? joined_sums(a, b) : joined_moments(a, b);
}
