// A mutex that a forked child never inherits locked: fork waits until all of them are free.
// Hold one at a time, and briefly.
#pragma once

#include <mutex>

namespace lamina {

class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
};

}  // namespace lamina
