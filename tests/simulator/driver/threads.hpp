// The state of the one cluster of blocks that is running, and how its threads wait for each other.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "driver/fiber.hpp"
#include "driver/memory.hpp"
#include "driver/tensor_map.hpp"
#include "twin/machine.hpp"

namespace sim {

// Asynchronous work, in the groups that a thread has committed.
template <class Work>
class CommitQueue {
 public:
  void push(const Work& work) { works_.push_back(work); }
  void commit() { group_ends_.push_back(works_.size()); }
  bool empty() const { return works_.empty(); }
  void clear() { works_.clear(), group_ends_.clear(); }

  // What a wait that leaves `pending` groups must finish, oldest first.
  std::span<const Work> due(size_t pending) const {
    const size_t groups = group_ends_.size();
    return {works_.data(), groups > pending ? group_ends_[groups - pending - 1] : 0};
  }
  void drop_due(size_t pending) {
    if (group_ends_.size() <= pending) return;
    const size_t count = due(pending).size();
    works_.erase(works_.begin(), works_.begin() + count);
    group_ends_.erase(group_ends_.begin(), group_ends_.end() - pending);
    for (size_t& end : group_ends_) end -= count;
  }

 private:
  std::vector<Work> works_;
  std::vector<size_t> group_ends_;
};

struct Copy {
  u8* destination;
  const void* source;  // null for zeros
  int bytes;
};

// One tile on its way between a tensor and a block's shared memory.
struct Transfer {
  TensorMap map;
  Coordinates start;
  struct Block* block;
  u32 offset;  // in the block's shared memory
  u32 barrier_offset;
};

struct Warp;
// Carries out a warp-wide instruction for the given lanes, once all of them have reached it.
using Collective = void (*)(Warp& warp, u32 lanes);

struct Thread : Place {
  Fiber fiber;
  Warp* warp = nullptr;
  Block* owner = nullptr;
  int lane = 0;
  const char* waiting_for = nullptr;

  // The warp-wide instruction that it has reached.
  Collective collective = nullptr;
  u32 mask = 0;
  void* operands = nullptr;

  CommitQueue<Copy> copies;
  CommitQueue<Transfer> stores;
  CommitQueue<Product> products;
};

struct Warp {
  Thread* lanes = nullptr;
  // Masks of lanes.
  u32 alive = 0;
  u32 runnable = 0;
  u32 gathered = 0;

  template <class Operands>
  Operands& operands(int lane) const {
    return *static_cast<Operands*>(lanes[lane].operands);
  }
};

struct Barrier {
  std::vector<Thread*> waiters;
  int arrivals = 0;
  int votes = 0;
  int expected = 0;  // 0: all that are alive
};

struct Block {
  explicit Block(size_t shared_bytes) : shared(shared_bytes) {}

  GuardedMemory shared;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  int alive = 0;
  std::array<Barrier, 16> barriers;
  // Threads that wait on a barrier in shared memory, with its offset.
  std::vector<std::pair<u32, Thread*>> sleepers;
};

struct Cluster {
  std::vector<Block> blocks;
  int poison = 0;  // for its shared memory
  int alive = 0;
  Barrier barrier;
  std::vector<Transfer> loads;  // in flight
};

extern Cluster cluster;

inline Thread& self() { return *const_cast<Thread*>(static_cast<const Thread*>(here)); }
// Lets other threads run until one of them wakes this one.
void sleep(const char* waiting_for);
inline void wake(Thread& thread) { thread.warp->runnable |= 1U << thread.lane; }
// Returns when the last lane of mask has arrived and has run collective for all of them.
void gather(const char* instruction, u32 mask, Collective collective, void* operands);
// Those who wait for a thread that has exited stop waiting for it.
void release_waiters_of(Thread& exited);
// Lands a TMA load that some thread waits for. False if there is none.
bool finish_awaited_load();
u32 random_below(u32 bound);

struct Launch {
  const Entry* entry;
  void** arguments;
  u32 blocks, threads, shared_bytes, cluster_size;
};

// Returns the fault, or nothing. One launch runs at a time.
std::string run(const Launch& launch);

}  // namespace sim
