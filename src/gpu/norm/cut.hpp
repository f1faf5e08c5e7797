// How the work-items of channels.cl cover the values; the kernel's files explain the words.
#pragma once

#include <optional>

#include "gpu/norm/tensors.hpp"

namespace lamina::gpu::norm {

struct Cut {
  bool interleaved = true;
  bool ragged = false;
  int width = 1;
  int burst = 1;
  int group_size = 0;
  int columns = 1;
  int walkers = 1;
  int64_t shares = 1;
  // The neighbouring bursts that make a share; or 0, if the shares take turns.
  int64_t run = 0;

  int set_size() const { return columns * (interleaved ? width : 1); }
  int owners() const;
};

// Batch norm of short rows that packs do not fit, seen with each pixel of a row as a channel and
// each row as a group. Packs then run across those channels. Empty for any other problem.
std::optional<Norm> spread_rows(const Norm& p);
inline bool is_spread(const Norm& p) { return p.kind == LAMINA_BATCH_NORM && p.members > 1; }

// Enough shares for a wave of work-groups, or a few, which then cross the tensor together.
Cut shared_units(const Norm& p, const Accelerator& device);
// For a launch that only applies, on a large tensor: short runs, so that the work-groups cross it
// in order. They start with what the last kernel left in the cache, and end with what the next one
// wants.
Cut in_runs(const Norm& p, const Cut& cut, const Accelerator& device);
// One share, so that one launch takes every step and its second pass finds the values cached.
Cut fused_units(const Norm& p, const Accelerator& device);
double seconds_for(const Norm& p, const Cut& cut, const Accelerator& device);

inline bool holds_groups(const Norm& p, const Cut& cut) { return cut.set_size() % p.members == 0; }
// Whether a group is longer than a set, and has too many units for the owners of each to gather.
bool has_long_groups(const Norm& p, const Cut& cut);
// Whether a work-group measures all that its units' statistics depend on.
bool takes_one_launch(const Norm& p, const Cut& cut);
// Whether the parts are so few that each work-group can join them itself, which saves a launch.
bool gathers_in_each_group(const Norm& p, const Cut& cut);

// The reals in a Part of part.cl.
inline int64_t part_reals(const Norm& p) { return p.forward() ? 4 : 2; }
int64_t sets_of(const Norm& p, const Cut& cut);
// The axis along which packs lie.
int pack_axis(const Norm& p, const Cut& cut);
// The packs of one unit in each of the kernel's views.
Views packs_of(const Norm& p, const Cut& cut);

}  // namespace lamina::gpu::norm
