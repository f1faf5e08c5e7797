// The first step of every product kernel. Only kernel files include this.
#pragma once

#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// Makes the innermost loop as long as the strides allow. An empty nest ends up with no outer steps.
inline void merge_loops(ReductionLoop (&reduction)[3]) {
  const auto absorb = [](ReductionLoop& inner, ReductionLoop& outer) {
    if (inner.count == 1) {
      inner = outer;
    } else if (outer.a_step == inner.count * inner.a_step &&
               outer.b_step == inner.count * inner.b_step) {
      inner.count *= outer.count;
    } else {
      return;
    }
    outer.count = 1;
  };
  absorb(reduction[2], reduction[1]);
  absorb(reduction[1], reduction[0]);
  absorb(reduction[2], reduction[1]);
  // Starting a loop costs about two steps, which a very short one cannot repay.
  if (reduction[2].count < 4 && reduction[1].count > reduction[2].count) {
    const ReductionLoop shorter = reduction[2];
    reduction[2] = reduction[1];
    reduction[1] = shorter;
  }
  if (reduction[2].count <= 0) reduction[0].count = 0;
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
