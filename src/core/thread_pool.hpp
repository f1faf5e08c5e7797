// Threads that wait for work, and Lamina's own pool of them. A forked child starts a new pool.
#pragma once

#include <lamina/c/plan.h>

#include <array>
#include <atomic>

namespace lamina {

// One thread, the leader, offers job after job to the others. Each of those keeps its seat, and so
// tends to get the same part of every tensor.
class Team {
 public:
  // Calls body(0, 1) on this thread, and body(seat, seat + 1), perhaps again, on each member with a
  // seat under `workers` that is ready before that call returns. So body must share out its work
  // dynamically, and a member that the system has descheduled delays nobody.
  void offer(int workers, lamina_range_body body, void* argument);
  // Returns once the team is dismissed. Seats start at 1.
  void serve(int seat);
  void dismiss();

 private:
  struct alignas(64) Counter {
    std::atomic<uint32_t> value = 0;
  };
  static constexpr int counters = 32;

  std::atomic<uint32_t> round_ = 0;
  std::atomic<int> workers_ = 0;  // 0 between jobs
  std::atomic<bool> dismissed_ = false;
  lamina_range_body body_ = nullptr;
  void* argument_ = nullptr;
  std::array<Counter, counters> busy_;  // by seat, so that members do not wait for one cache line
};

// As Team::offer. While the pool serves one caller, any other works alone.
void offer_to_pool(int workers, lamina_range_body body, void* argument);

}  // namespace lamina
