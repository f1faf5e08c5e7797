// The host's half of tensors.cl, vectors.cl and sum_pairs.cl, which both kinds of kernel share.
#pragma once

#include <optional>

#include "gpu/lib/streaming.hpp"
#include "ops/norm.hpp"

namespace lamina::gpu::norm {

using ops::Norm;

Candidates channel_candidates(const Norm& p, Accelerator& device);
Candidates row_candidates(const Norm& p, Accelerator& device);

// The residual, or forward's result.
const Operand& extra_of(const Norm& p);
// In the order of the kernels' views. x stands for the absent ones.
Views views_of(const Norm& p);
// The size of one element of each of the inputs that are as large as x, and of the outputs.
int64_t input_element_bytes(const Norm& p);
int64_t output_element_bytes(const Norm& p);
// The most elements of a pack: 16 bytes of the widest type.
int widest_pack(const Norm& p);
// The widest pack, from that down, in which x lies along axis; 1 if there is none.
int pack_along(const Norm& p, int axis);
// Whether the rows of all channels, end to end, lie in packs, and each is a few packs long.
bool rows_share_packs(const Norm& p, int width);
// Whether any operand's offsets, or this many elements of workspace, need 64 bits.
bool needs_wide_indices(const Norm& p, int64_t workspace_bytes);

// The work-items, of 128 registers each, that a compute unit holds at once.
inline constexpr int held_items = 512;
// Caps the registers so that this many fit, unless the numbers or the indices have 64 bits.
void leave_room_for(StreamingKernel& kernel, const Norm& p, int items);
// The largest power of two up to wanted that the device takes, with this much local memory each.
int fitting_group_size(const Accelerator& device, int wanted, int64_t item_bytes);

// Defines a type, and whether the tensor is present and lies in packs.
void define_tensor(Program& program, const std::string& name, const Operand& tensor, bool packed);
// Defines all that tensors.cl needs, and returns its steps. Ragged packs lie in every tensor.
IndexFields define_tensors(StreamingKernel& kernel, const Norm& p, int axis, int width,
                           bool ragged = false);

// Appends a Vector: of shape (c), or (samples, groups). Its stride is along its last axis, or this
// one.
void add_vector(IndexFields& fields, const Operand& vector, std::optional<int> axis = {});
// The outputs of shape (c): the running mean and variance, or dbias and dscale.
std::array<Operand, 2> channel_outputs_of(const Norm& p);

// The team that adds up this many numbers in a few loads each.
int summing_team_size(int64_t count, int group_size);

// A launch of sum_pairs.cl on pairs of the shape (2, shares * samples, channels), or by rows
// (2, shares, channels).
using PairSummer = std::function<void(Stream&, const Call&, Address pairs)>;
PairSummer prepare_pair_sums(const Norm& p, const Layout& pairs, Accelerator& device);

}  // namespace lamina::gpu::norm
