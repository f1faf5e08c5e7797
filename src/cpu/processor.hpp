// What the host's processor can do.
#pragma once

#include <string>

#include "cpu/simd/isa.hpp"

namespace lamina::cpu {

std::string to_string(Isa isa);
bool is_supported(Isa isa);

// AVX-512's bfloat16 dot product, and its time over that of a multiply-add.
bool has_bfloat16_dot();
double bfloat16_dot_pace();
// Whether there are AMX tiles for bfloat16. The first call asks Linux to let the process use them.
bool can_use_amx();

constexpr int64_t vector_bytes_of(Isa isa) { return int64_t{16} << static_cast<int>(isa); }

// The processor's model and the instruction set in use, for people.
std::string describe_processor();

}  // namespace lamina::cpu
