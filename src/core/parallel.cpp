#include "core/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <exception>
#include <thread>

#include "core/cpu_quota.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/fork_safe_mutex.hpp"
#include "core/parallel_region.hpp"
#include "core/thread_pool.hpp"

namespace lamina {
namespace {

struct Hook {
  lamina_parallel_for function = nullptr;
  void* context = nullptr;
};

std::atomic<int> thread_count = 0;  // 0 until first asked for
ForkSafeMutex hook_mutex;
Hook host_hook;
thread_local Team* led_team = nullptr;  // of the region that this thread runs

Hook current_hook() {
  const std::lock_guard lock(hook_mutex);
  return host_hook;
}

int default_thread_count() {
  const std::string text = environment("LAMINA_NUM_THREADS");
  if (!text.empty()) {
    int count = 0;
    const char* last = text.data() + text.size();
    const bool whole = std::from_chars(text.data(), last, count).ptr == last;
    require(whole && count >= 1 && count <= max_threads, "LAMINA_NUM_THREADS: '", text,
            "' is not a number from 1 to ", max_threads);
    return count;
  }
  cpu_set_t allowed;
  const int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : static_cast<int>(std::thread::hardware_concurrency());
  // Threads beyond a quota would spend it on waiting for each other.
  const double usable = std::min<double>(processors, std::ceil(cpu_quota()));
  return std::clamp(static_cast<int>(usable), 1, max_threads);
}

// Each worker starts on its own share of the tasks, and then helps with the others. So a core tends
// to get the part of a tensor that it had in the layer before, which is still in its cache.
class TaskQueue {
 public:
  TaskQueue(int workers, int64_t tasks, TaskBody body, const void* closure)
      : share_count_(std::min(workers, most_shares)), body_(body), closure_(closure) {
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next = tasks * i / share_count_;
      shares_[i].end = tasks * (i + 1) / share_count_;
    }
  }

  // Whoever is given workers [first, last) drains the queue as the first of them.
  static void drain(int64_t first, int64_t last, void* self) {
    if (first >= last) return;
    auto& queue = *static_cast<TaskQueue*>(self);
    for (int i = 0; i < queue.share_count_; ++i) {
      Share& share = queue.shares_[(first + i) % queue.share_count_];
      // Looking first leaves a finished share's cache line where it is.
      while (share.next < share.end) {
        if (const int64_t task = share.next++; task < share.end)
          queue.body_(queue.closure_, task, static_cast<int>(first));
      }
    }
  }

 private:
  static constexpr int most_shares = 32;
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  int share_count_;
  TaskBody body_;
  const void* closure_;
  std::array<Share, most_shares> shares_;
};

// The first thread to come leads. Any other choice could wait for a range that the host runs later
// on the same thread.
struct Region {
  static void enter(int64_t first, int64_t last, void* self) {
    if (first >= last) return;
    auto& region = *static_cast<Region*>(self);
    if (const int seat = region.arrivals++; seat > 0) return region.team.serve(seat);
    led_team = &region.team;
    try {
      region.body();
    } catch (...) {
      region.error = std::current_exception();
    }
    led_team = nullptr;
    region.team.dismiss();
  }

  Team team{};
  const std::function<void()>& body;
  std::atomic<int> arrivals = 0;
  std::exception_ptr error{};
};

}  // namespace

int num_threads() {
  int count = thread_count;
  if (count == 0) thread_count = count = default_thread_count();
  return count;
}

void set_num_threads(int count) {
  require(count >= 0 && count <= max_threads, "count: ", count, " is not from 0 to ", max_threads);
  thread_count = count;
}

void set_parallel_for(lamina_parallel_for hook, void* context) {
  const std::lock_guard lock(hook_mutex);
  host_hook = {hook, context};
}

void run_tasks(int workers, int64_t tasks, TaskBody body, const void* closure) {
  workers = static_cast<int>(std::min<int64_t>(workers, tasks));
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(closure, task, 0);
    return;
  }
  TaskQueue queue(workers, tasks, body, closure);
  if (led_team != nullptr) {
    led_team->offer(workers, TaskQueue::drain, &queue);
  } else if (const Hook hook = current_hook(); hook.function != nullptr) {
    hook.function(hook.context, workers, TaskQueue::drain, &queue);
  } else {
    offer_to_pool(workers, TaskQueue::drain, &queue);
  }
}

void in_one_region(int workers, const std::function<void()>& body) {
  const Hook hook = current_hook();
  if (workers <= 1 || hook.function == nullptr) return body();
  Region region{.body = body};
  hook.function(hook.context, workers, Region::enter, &region);
  if (region.error) std::rethrow_exception(region.error);
}

}  // namespace lamina
