// How the work-items of batch normalisation cover the values; the kernel's files explain the words.
#pragma once

#include "gpu/lib/streaming.hpp"
#include "ops/batch_norm.hpp"

namespace lamina::gpu::batch_norm {

using ops::BatchNorm;

struct Cut {
  bool interleaved = true;
  bool ragged = false;
  int width = 1;
  int burst = 1;
  int group_size = 0;
  int team_size = 0;
  int64_t shares = 1;

  int64_t group_channels() const {
    return int64_t{group_size / team_size} * (interleaved ? width : 1);
  }
};

// Enough shares for one wave of groups, which then cross the tensor together.
Cut shared_channels(const BatchNorm& p, const Accelerator& device);
// One share, so that one launch takes every step and its second pass finds the values cached.
Cut fused_channels(const BatchNorm& p, const Accelerator& device);
// Whether the shares are so few that each group can join them itself, which saves a launch.
bool gathers_in_each_group(const Cut& cut);
// For a launch that only joins the shares and finishes.
Cut cut_for_gathering(const Cut& cut);
double seconds_for(const BatchNorm& p, const Cut& cut, const Accelerator& device);

bool has_sums(const BatchNorm& p);
int64_t sets_of(const BatchNorm& p, const Cut& cut);
// The result, x and dy. x stands for the absent ones.
Views views_of(const BatchNorm& p);
// The packs of one channel in each of those, and then their positions in their rows.
Views packs_of(const BatchNorm& p, const Cut& cut);

}  // namespace lamina::gpu::batch_norm
