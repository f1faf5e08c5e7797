// Local response normalisation across channels.
#pragma once

#include <lamina/c/lrn.h>

#include "ops/checks.hpp"
#include "ops/pass.hpp"

namespace lamina::ops {

// A response is multiplied by d^-power, where d = k + scale * (a sum of squares).
struct Damping {
  double scale;
  double power;
  double k;

  // Whether d^-power can be taken through the logarithm of d, whatever the squares are. Then even a
  // quarter of d is a normal float.
  bool allows_logarithm() const;
};

// From a descriptor's fields, for a window of so many terms.
Damping describe_damping(double alpha, double beta, double k, double terms);

//   d[c]  = k + scale * (sum of x[j]^2 for j from c - below to c + above)
//   y[c]  = x[c] * d[c]^-power
//   dx[c] = dy[c] * d[c]^-power - 2 * scale * power * x[c]
//             * (sum of dy[j] * y[j] / d[j] for j from c - above to c + below)
// With blocks, both sums run over the block that holds c instead.
// Each window is summed afresh: a running sum would let one huge channel spoil later ones.
struct Lrn {
  Pass pass;
  Operand x;
  Operand y;            // optional in the backward pass, which otherwise recomputes it
  Operand denominator;  // optional: d, written by the forward pass and read by the backward one
  Operand dy{};         // both are absent in the forward pass
  Operand dx{};
  int64_t below = 0;  // both are less than the channel count, and 0 with blocks
  int64_t above = 0;
  int64_t block = 0;  // at most the channel count; 0 for a sliding window
  Damping damping{};

  const Operand& result() const { return pass == Pass::forward ? y : dx; }
  int64_t window() const { return block > 0 ? block : below + 1 + above; }
  double flops() const;
};

// Completes a problem that has only its pass and operands.
Lrn describe_lrn(const lamina_lrn_desc& desc, Lrn problem);

}  // namespace lamina::ops
