// The narrow-group kernels. Each lists its best tilings, or one refusal.
#pragma once

#include "gpu/conv/narrow/sweep.hpp"

namespace lamina::gpu::narrow {

// Small filters on tensor cores, as block-diagonal matrices over the channels.
Candidates diagonal_candidates(const Sweep& sweep);
// Large depthwise filters on tensor cores, as banded matrices over the columns.
Candidates banded_candidates(const Sweep& sweep);
// Multiply-adds, in the portable dialect.
Candidates direct_candidates(const Sweep& sweep);
// The same for depthwise filters that fit in registers, reading each row once.
Candidates strip_candidates(const Sweep& sweep);

}  // namespace lamina::gpu::narrow
