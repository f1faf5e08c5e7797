// The instruction sets that the kernels are built for, and how a planner reaches each build.
//
// An operation's kernel.hpp declares plain structs and a table of function pointers, with a member
// `template <Isa> static Table built_for()` that kernel.cpp defines. A kernel file calls no inline
// function from outside simd/, not even std::min: the linker keeps one copy of such a function, and
// might hand the AVX-512 one to every caller.
#pragma once

#include <cstdint>

namespace lamina::cpu {

using std::int64_t;

enum class Isa { baseline, avx2, avx512 };

template <class Table>
Table kernels_for([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx512) return Table::template built_for<Isa::avx512>();
  if (isa == Isa::avx2) return Table::template built_for<Isa::avx2>();
#endif
  return Table::template built_for<Isa::baseline>();
}

}  // namespace lamina::cpu
