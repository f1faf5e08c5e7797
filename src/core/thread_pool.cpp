#include "core/thread_pool.hpp"

#include <pthread.h>

#include <chrono>
#include <exception>
#include <mutex>
#include <new>
#include <thread>

namespace lamina {
namespace {

// Layers follow one another within microseconds, far sooner than a sleeping thread wakes. A longer
// wait may be for a thread that needs this core.
constexpr std::chrono::microseconds spin_time{100}, yield_time{1000};

void await_change(const std::atomic<uint32_t>& word, uint32_t old) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (Clock::duration waited{}; word == old && waited < yield_time;
       waited = Clock::now() - start) {
    if (waited > spin_time) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();  // which leaves the core to its other hardware thread
#endif
  }
  word.wait(old);
}

class Pool {
 public:
  void offer(int workers, lamina_range_body body, void* argument) {
    const std::unique_lock lock(caller_, std::try_to_lock);
    if (!lock) return body(0, 1, argument);
    try {
      for (; threads_ + 1 < workers; ++threads_)
        std::thread(&Team::serve, &team_, threads_ + 1).detach();
    } catch (const std::exception&) {
      // The system has no room for more threads; those that exist share the work.
    }
    team_.offer(workers, body, argument);
  }

 private:
  Team team_;
  std::mutex caller_;
  int threads_ = 0;
};

// Its threads sleep until the process ends. A forked child has none of them, so it starts afresh.
constinit Pool pool;
static_assert(std::is_trivially_destructible_v<Pool>);
[[maybe_unused]] const int restarts_in_children =
    pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });

}  // namespace

void Team::offer(int workers, lamina_range_body body, void* argument) {
  body_ = body;
  argument_ = argument;
  workers_ = workers;
  ++round_;
  round_.notify_all();
  body(0, 1, argument);
  workers_ = 0;
  for (int seat = 0; seat < workers && seat < counters; ++seat) {
    const std::atomic<uint32_t>& busy = busy_[seat].value;
    for (uint32_t count = busy; count != 0; count = busy) await_change(busy, count);
  }
}

void Team::serve(int seat) {
  std::atomic<uint32_t>& busy = busy_[seat % counters].value;
  for (uint32_t seen = round_; !dismissed_; seen = round_) {
    if (seat < workers_) {
      // Counting as busy before looking again keeps the leader, and so the job, from leaving.
      ++busy;
      if (seat < workers_) body_(seat, seat + 1, argument_);
      if (--busy == 0) busy.notify_one();
    }
    await_change(round_, seen);
  }
}

void Team::dismiss() {
  dismissed_ = true;
  ++round_;
  round_.notify_all();
}

void offer_to_pool(int workers, lamina_range_body body, void* argument) {
  pool.offer(workers, body, argument);
}

}  // namespace lamina
