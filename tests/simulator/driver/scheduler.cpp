// Runs a grid, one cluster at a time. A warp, picked at random, runs until all its lanes wait.
#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <utility>

#include "driver/threads.hpp"
#include "settings.hpp"

namespace sim {

const Place* here = nullptr;
Cluster cluster;

namespace {

// As on Hopper: the system keeps the first kilobyte, and the top byte is the rank in the cluster.
constexpr u32 shared_address_of(u32 rank) { return rank << 24 | 1024; }

std::minstd_rand generator(seed());
Launch launch;
std::string failure;
Fiber host;
Fiber scheduler;  // a fiber too, so that a fault can abandon it
bool lanes_ascend = true;

void switch_from(Fiber& running, Warp& warp) {
  if (warp.runnable == 0) return running.switch_to(scheduler);
  Thread& next = warp.lanes[lanes_ascend ? std::countr_zero(warp.runnable)
                                         : std::bit_width(warp.runnable) - 1];
  here = &next;
  running.switch_to(next.fiber);
}

void thread_body() {
  launch.entry->run(launch.arguments);
  Thread& thread = self();
  if (!thread.stores.empty()) fault("exited without awaiting its TMA stores");
  if (!thread.products.empty()) fault("exited without awaiting its wgmma");
  thread.warp->alive &= ~(1U << thread.lane);
  --thread.owner->alive;
  --cluster.alive;
  release_waiters_of(thread);
  sleep(nullptr);
}

void start_block(u32 rank, u32 index) {
  Block& block = cluster.blocks[rank];
  std::memset(block.shared.data(), cluster.poison, block.shared.size());
  block.threads.resize(launch.threads);
  block.warps.assign((launch.threads + 31) / 32, {});
  block.barriers = {};
  block.alive = static_cast<int>(launch.threads);
  cluster.alive += block.alive;
  for (u32 i = 0; i < launch.threads; ++i) {
    Thread& thread = block.threads[i];
    static_cast<Place&>(thread) = {
        {i, 0, 0},           {index, 0, 0},           {launch.threads, 1, 1}, {launch.blocks, 1, 1},
        block.shared.data(), shared_address_of(rank), launch.shared_bytes};
    thread.owner = &block;
    thread.warp = &block.warps[i / 32];
    thread.lane = static_cast<int>(i % 32);
    thread.copies.clear();
    thread.stores.clear();
    thread.products.clear();
    thread.fiber.start(1 + rank * launch.threads + i, thread_body);
    thread.warp->lanes = &thread - thread.lane;
    thread.warp->alive |= 1U << thread.lane;
    wake(thread);
  }
}

[[noreturn]] void report_deadlock() {
  std::string waits;
  for (const Block& block : cluster.blocks) {
    std::map<std::string, std::vector<u32>> threads_by_cause;
    for (const Thread& thread : block.threads) {
      if (thread.waiting_for) threads_by_cause[thread.waiting_for].push_back(thread.thread.x);
    }
    for (const auto& [cause, threads] : threads_by_cause) {
      waits += "; in block " + std::to_string(block.threads[0].block.x) + ", " +
               std::to_string(threads.size()) + " from thread " + std::to_string(threads[0]) +
               " wait for " + cause;
    }
    u32 last_offset = ~0U;
    for (const auto& [offset, thread] : block.sleepers) {
      if (std::exchange(last_offset, offset) == offset) continue;
      waits += " (thread " + std::to_string(thread->thread.x) + ": offset " +
               std::to_string(offset) + ")";
    }
  }
  fault("deadlock%s", waits.c_str());
}

void run_cluster(u32 index) {
  cluster.poison = index % 2 == 0 ? poison : finite_poison;
  std::fill(launch.entry->static_shared_begin, launch.entry->static_shared_end, cluster.poison);
  std::vector<Warp*> warps;
  for (u32 rank = 0; rank < launch.cluster_size; ++rank) {
    start_block(rank, index * launch.cluster_size + rank);
    for (Warp& warp : cluster.blocks[rank].warps) warps.push_back(&warp);
  }
  while (cluster.alive > 0) {
    std::ranges::shuffle(warps, generator);
    bool ran = false;
    for (Warp* warp : warps) {
      if (warp->runnable == 0) continue;
      ran = true;
      lanes_ascend = random_below(2) == 0;
      switch_from(scheduler, *warp);
    }
    here = nullptr;
    if (!ran && !finish_awaited_load()) report_deadlock();
  }
  if (!cluster.loads.empty()) fault("cluster %u exited with TMA loads in flight", index);
}

void scheduler_body() {
  const u32 clusters = launch.blocks / launch.cluster_size;
  const bool ascend = random_below(2) == 0;
  for (u32 i = 0; i < clusters; ++i) run_cluster(ascend ? i : clusters - 1 - i);
  scheduler.switch_to(host);
}

// While it lives, a kernel that touches a guard page faults instead of ending the process.
class StrayAccessTrap {
 public:
  StrayAccessTrap() {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      fault("access to %p, outside every allocation", info->si_addr);
    };
    sigaction(SIGSEGV, &action, &previous_);
  }
  ~StrayAccessTrap() { sigaction(SIGSEGV, &previous_, nullptr); }

 private:
  struct sigaction previous_ {};
};

}  // namespace

u32 random_below(u32 bound) { return generator() / 16 % bound; }

void sleep(const char* waiting_for) {
  Thread& thread = self();
  thread.waiting_for = waiting_for;
  thread.warp->runnable &= ~(1U << thread.lane);
  switch_from(thread.fiber, *thread.warp);
}

void fault(const char* format, ...) {
  std::array<char, 2048> text{};
  va_list values;
  va_start(values, format);
  std::vsnprintf(text.data(), text.size(), format, values);
  va_end(values);
  failure = text.data();
  if (here != nullptr) {
    failure += " (block " + std::to_string(here->block.x) + ", thread " +
               std::to_string(here->thread.x) + ")";
  }
  Fiber().switch_to(host);
  __builtin_unreachable();
}

std::string run(const Launch& next) {
  launch = next;
  failure.clear();
  here = nullptr;
  cluster = {};
  for (u32 rank = 0; rank < launch.cluster_size; ++rank) {
    cluster.blocks.emplace_back(launch.shared_bytes);
  }
  const StrayAccessTrap trap;
  scheduler.start(0, scheduler_body);
  host.switch_to(scheduler);
  return failure;
}

}  // namespace sim

// Kernels are compiled with -fsanitize=alignment and linked to this in place of its runtime, which
// a sanitized program has too.
struct SourceLocation {
  const char* file;
  unsigned line;
};
extern "C" [[gnu::visibility("default")]] void __wrap___ubsan_handle_type_mismatch_v1(
    const SourceLocation* location, void* address) {
  sim::fault("misaligned access to %p at %s:%u", address, location->file, location->line);
}
