#include "gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace lamina::python {
namespace {

using namespace std::chrono_literals;

// A call may never end, as when its stream waits for a peer that has died.
constexpr auto longest_wait = 30s;

std::atomic<int> calls_running = 0;

// No call can start now, as no other thread will get the GIL again.
void await_calls() {
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  while (calls_running > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

ReleasedGil::ReleasedGil() {
  ++calls_running;
  state_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  --calls_running;
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python is ending, and has called pthread_exit. The frames above hold Python's objects, so
    // they must not unwind. The thread sleeps instead, as Python itself has it do from 3.14 on.
    while (true) pause();
  }
}

void finish_calls_before_exit() {
  Py_AtExit(await_calls);
  // The threads that were in calls do not reach a forked child.
  pthread_atfork(nullptr, nullptr, [] { calls_running = 0; });
}

}  // namespace lamina::python
