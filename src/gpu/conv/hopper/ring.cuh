// A ring of stages in shared memory, filled by TMA and emptied by the multiplying warps. Each stage
// has a barrier for "full" and one for "empty"; every thread keeps its own position.

namespace hopper {

template <int stages, int stage_bytes>
class Ring {
 public:
  static constexpr int bytes = stages * stage_bytes;
  static constexpr int barrier_bytes = 16 * stages;

  FUNCTION Ring(u32 memory, u32 barriers) : memory_(memory), barriers_(barriers) {}

  FUNCTION void initialise(int reading_warps) const {
    for (int i = 0; i < stages; ++i) {
      ptx::barrier_init(barriers_ + 16 * i, 1);
      ptx::barrier_init(barriers_ + 16 * i + 8, reading_warps);
    }
  }

  FUNCTION u32 stage() const { return memory_ + index_ * stage_bytes; }
  FUNCTION u32 full() const { return barriers_ + 16 * index_; }
  FUNCTION u32 empty() const { return full() + 8; }

  // Waits until the stage may be overwritten, and announces the bytes that will fill it.
  FUNCTION void claim(int incoming_bytes) const {
    ptx::barrier_wait(empty(), parity_ ^ 1);
    ptx::barrier_arrive_expecting(full(), incoming_bytes);
  }
  FUNCTION void await_full() const { ptx::barrier_wait(full(), parity_); }

  FUNCTION void advance() {
    if (++index_ == stages) rewind(parity_ ^ 1);
  }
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

}  // namespace hopper
