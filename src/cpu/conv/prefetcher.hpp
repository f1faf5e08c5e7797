// Asks for the memory of the next job, a little at a time. Only kernel files include this.
#pragma once

#include "cpu/conv/stencil_kernel.hpp"
#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// Walks the pieces in a number of calls: across them if they are single lines, and otherwise along
// all of them at once.
class Prefetcher {
 public:
  Prefetcher(const Pieces& pieces, int64_t calls)
      : next_(pieces.data),
        stride_(pieces.stride),
        count_(pieces.bytes <= 64 ? (pieces.count + calls - 1) / calls : pieces.count),
        advance_(pieces.bytes <= 64 ? count_ * stride_ : pieces.bytes / calls + 1) {}

  ALWAYS_INLINE void operator()() {
    const char* line = next_;
    for (int64_t left = count_; left > 0; --left, line += stride_) __builtin_prefetch(line, 0, 2);
    next_ += advance_;
  }

 private:
  const char* next_;
  int64_t stride_, count_, advance_;
};

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
