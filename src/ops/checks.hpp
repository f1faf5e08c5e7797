// Checks that the operations share. Each message starts with the argument at fault.
#pragma once

#include "core/error.hpp"
#include "core/plan.hpp"

namespace lamina::ops {

// Image sides, channel counts, windows, strides and padding stay within this, so that kernels can
// keep coordinates in 32 bits. Offsets and element counts may still need 64.
inline constexpr int64_t max_extent = (int64_t{1} << 30) - 1;

void require_rank(const Operand& operand, int rank, const char* axes);
void require_shape(const Operand& operand, const Dims& shape);
void require_floating(const Operand& operand);
void require_integer(const Operand& operand);
// Passes when operand is absent.
void require_type_of(const Operand& operand, const Operand& model);
void require_like(const Operand& operand, const Operand& model);
// A floating-point (n, c, h, w) tensor in which only n may be 0.
void require_images(const Operand& operand);
// The same, or (n, c, d, h, w).
void require_images_or_volumes(const Operand& operand);
void require_finite(const char* name, double value);
void require_in_range(const char* name, int64_t value, int64_t lowest,
                      int64_t highest = max_extent);

}  // namespace lamina::ops
