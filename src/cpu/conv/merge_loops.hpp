// The first step of every product kernel. Only kernel files include this.
#pragma once

#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// Makes the innermost loop as long as the strides allow. An empty nest ends up with no outer steps.
inline void merge_loops(DepthLoop (&depth)[3]) {
  const auto absorb = [](DepthLoop& inner, DepthLoop& outer) {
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
  absorb(depth[2], depth[1]);
  absorb(depth[1], depth[0]);
  absorb(depth[2], depth[1]);
  // Starting a loop costs about two steps, which a very short one cannot repay.
  if (depth[2].count < 4 && depth[1].count > depth[2].count) {
    const DepthLoop shorter = depth[2];
    depth[2] = depth[1];
    depth[1] = shorter;
  }
  if (depth[2].count <= 0) depth[0].count = 0;
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
