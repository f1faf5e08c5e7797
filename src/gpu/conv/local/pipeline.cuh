// Asynchronous copies to shared memory, and the ring of STAGES buffers that they fill.
#include "gpu/conv/local/layer.cuh"

namespace {

constexpr int absent = -1;

// This thread's share of `count` vectors that are copied to consecutive places in shared memory,
// step after step. Their offsets are worked out once, for that is most of the cost of a copy.
template <int count, int threads>
class Copies {
 public:
  // offset_of(i) is that of the i-th vector in elements, or `absent`, which gives zeros.
  template <class OffsetOf>
  FUNCTION Copies(u32 thread, OffsetOf offset_of) : thread_(thread) {
    UNROLL for (int round = 0; round < rounds; ++round) {
      offsets_[round] = opaque(offset_of(round * threads + thread));
    }
  }

  // source_at(index) is the address of an element, whose index is origin plus an offset.
  template <bool any_absent = true, class SourceAt>
  FUNCTION void start(u32 destination, int origin, SourceAt source_at) const {
    UNROLL for (int round = 0; round < rounds; ++round) {
      if ((round + 1) * threads > count && thread_ >= count % threads) continue;
      // Unsigned, or the compiler would keep a 64-bit pointer for each offset.
      const int index = u32(origin) + u32(offsets_[round]);
      ptx::copy_async<16>(destination + 16 * (round * threads + thread_), source_at(index),
                          !any_absent || offsets_[round] != absent);
    }
  }

 private:
  static constexpr int rounds = CEIL_DIV(count, threads);

  u32 thread_;
  int offsets_[rounds];
};

// Runs fetch(step, stage) STAGES - 1 steps ahead of consume(step, stage), with a barrier between
// one step and the next.
template <int stage_bytes, class Fetch, class Consume>
FUNCTION void pipeline(u32 ring, int steps, Fetch fetch, Consume consume) {
  constexpr int lead = MAX(STAGES - 1, 1);  // a single stage serves a single step
  const auto stage = [&](u32 step) { return ring + step % STAGES * stage_bytes; };
  NO_UNROLL for (int step = 0; step < lead; ++step) {
    if (step < steps) fetch(step, stage(step));
    ptx::commit_copies();
  }
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    ptx::await_copies<lead - 1>();
    __syncthreads();
    if (STAGES > 1 && step + lead < steps) fetch(step + lead, stage(step + lead));
    ptx::commit_copies();
    consume(step, stage(step));
  }
}

}  // namespace
