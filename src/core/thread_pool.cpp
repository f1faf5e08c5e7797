#include "core/thread_pool.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <new>
#include <thread>

namespace lamina {
namespace {

// Layers follow one another within microseconds, far sooner than a sleeping thread wakes.
constexpr std::chrono::microseconds spin_time{200};

void await_change(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (word == old && std::chrono::steady_clock::now() < deadline) {
  }
  word.wait(old);
}

class Pool {
 public:
  void offer(int workers, lamina_range_body body, void* argument) {
    const std::unique_lock lock(caller_, std::try_to_lock);
    if (!lock) return body(0, 1, argument);

    grow(workers - 1);
    body_ = body;
    argument_ = argument;
    seats_ = workers - 1;
    ++round_;
    round_.notify_all();
    body(0, 1, argument);
    seats_ = 0;
    for (uint32_t busy = busy_; busy != 0; busy = busy_) await_change(busy_, busy);
  }

 private:
  void grow(int threads) {
    try {
      for (; threads_ < threads; ++threads_) std::thread(&Pool::work, this, +round_).detach();
    } catch (const std::exception&) {
      // The system has no room for more threads; those that exist share the work.
    }
  }

  [[noreturn]] void work(uint32_t seen) {
    for (;;) {
      await_change(round_, seen);
      seen = round_;
      // Counting as busy before taking a seat keeps the caller, and so the job, from leaving.
      ++busy_;
      int seat = seats_;
      while (seat > 0 && !seats_.compare_exchange_weak(seat, seat - 1)) {
      }
      if (seat > 0) body_(seat, seat + 1, argument_);
      if (--busy_ == 0) busy_.notify_one();
    }
  }

  std::mutex caller_;
  int threads_ = 0;
  lamina_range_body body_ = nullptr;
  void* argument_ = nullptr;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  alignas(64) std::atomic<int> seats_ = 0;
  std::atomic<uint32_t> busy_ = 0;
};

// Its threads sleep until the process ends. A forked child has none of them, so it starts afresh.
constinit Pool pool;
static_assert(std::is_trivially_destructible_v<Pool>);
[[maybe_unused]] const int restarts_in_children =
    pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });

}  // namespace

void offer_to_pool(int workers, lamina_range_body body, void* argument) {
  pool.offer(workers, body, argument);
}

}  // namespace lamina
