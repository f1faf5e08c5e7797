// A ring of stages in shared memory, filled by TMA and emptied by the multiplying warps. Each stage
// has a barrier for "full" and one for "empty"; every thread keeps its own position. If other warps
// must rework what TMA has brought, it signals a third, "landed", and they signal "full".

namespace hopper {

template <int stages, int stage_bytes, int reworking_warps = 0>
class Ring {
 public:
  static constexpr int bytes = stages * stage_bytes;
  static constexpr int barrier_pitch = reworking_warps > 0 ? 24 : 16;
  static constexpr int barrier_bytes = barrier_pitch * stages;

  FUNCTION Ring(u32 memory, u32 barriers) : memory_(memory), barriers_(barriers) {}

  FUNCTION void initialise(int reading_warps) const {
    for (int i = 0; i < stages; ++i) {
      const u32 own = barriers_ + barrier_pitch * i;
      ptx::barrier_init(own, MAX(reworking_warps, 1));
      ptx::barrier_init(own + 8, reading_warps);
      if (reworking_warps > 0) ptx::barrier_init(own + 16, 1);
    }
  }

  FUNCTION u32 stage() const { return memory_ + index_ * stage_bytes; }
  FUNCTION u32 full() const { return barriers_ + barrier_pitch * index_; }
  FUNCTION u32 empty() const { return full() + 8; }
  FUNCTION u32 landed() const { return reworking_warps > 0 ? full() + 16 : full(); }

  // Waits until the stage may be overwritten, and announces the bytes that will fill it.
  FUNCTION void claim(int incoming_bytes) const {
    ptx::barrier_wait(empty(), parity_ ^ 1);
    ptx::barrier_arrive_expecting(landed(), incoming_bytes);
  }
  FUNCTION void await_full() const { ptx::barrier_wait(full(), parity_); }
  FUNCTION void await_landed() const { ptx::barrier_wait(landed(), parity_); }
  FUNCTION void await_empty() const { ptx::barrier_wait(empty(), parity_); }

  FUNCTION void advance() {
    if (++index_ == stages) rewind(parity_ ^ 1);
  }
  FUNCTION void advance_within_lap() { ++index_; }
  FUNCTION void skip(u32 count) {
    parity_ ^= (index_ + count) / stages % 2;
    index_ = (index_ + count) % stages;
  }
  FUNCTION void rewind(u32 parity) {
    index_ = 0;
    parity_ = parity;
  }

 private:
  u32 memory_;
  u32 barriers_;
  u32 index_ = 0;
  u32 parity_ = 0;
};

// A whole warp calls it, once all its lanes are done with the stage.
FUNCTION void arrive_as_warp(u32 barrier) {
  __syncwarp();
  if (threadIdx.x % 32 == 0) ptx::barrier_arrive(barrier);
}

}  // namespace hopper
