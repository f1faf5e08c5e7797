#include "core/fork_safe_mutex.hpp"

#include <pthread.h>

#include <vector>

namespace lamina {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::mutex*> members;
};

Registry& registry();

void lock_all() {
  registry().mutex.lock();
  for (std::mutex* member : registry().members) member->lock();
}

void unlock_all() {
  for (std::mutex* member : registry().members) member->unlock();
  registry().mutex.unlock();
}

Registry& registry() {
  static Registry* const instance = [] {
    auto* const made = new Registry;  // first, so that a failure leaves no handlers behind
    pthread_atfork(lock_all, unlock_all, unlock_all);
    return made;
  }();
  return *instance;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(registry().mutex);
  registry().members.push_back(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(registry().mutex);
  std::erase(registry().members, this);
}

}  // namespace lamina
