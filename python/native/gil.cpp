#include "gil.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace lamina::python {
namespace {

using namespace std::chrono_literals;

// A call may never end, as when its stream waits for a peer that has died.
constexpr auto longest_wait = 30s;

std::atomic<int> calls_running = 0;
// Calls keep the GIL from then on, so that Python cannot go on ending beside one.
bool python_is_ending = false;

void await_calls() {
  python_is_ending = true;
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  while (calls_running > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

ReleasedGil::ReleasedGil() {
  if (python_is_ending) return;
  ++calls_running;
  state_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  if (state_ == nullptr) return;
  --calls_running;
  call_python(PyEval_RestoreThread, state_);
}

void finish_calls_before_exit() {
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function(await_calls));
  // The threads that were in calls do not reach a forked child.
  pthread_atfork(nullptr, nullptr, [] { calls_running = 0; });
}

}  // namespace lamina::python
