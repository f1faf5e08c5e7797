#include "stress/allocations.hpp"

#include <dlfcn.h>

#include <atomic>
#include <new>

namespace lamina::test {
namespace {

std::atomic<const MemoryShortage::Terms*> in_force = nullptr;
std::atomic<int64_t> requests = 0;

bool is_refused(size_t bytes) {
  const MemoryShortage::Terms* terms = in_force;
  if (terms == nullptr) return false;
  const int64_t excess = requests++ - terms->granted;
  return bytes > terms->largest || (excess >= 0 && excess < terms->refused);
}

}  // namespace

MemoryShortage::MemoryShortage(const Terms& terms) : terms_(terms) {
  requests = 0;
  in_force = &terms_;
}

MemoryShortage::~MemoryShortage() { in_force = nullptr; }

bool MemoryShortage::was_felt() const { return requests > terms_.granted; }

}  // namespace lamina::test

// The usual operator new still does the work, so that a sanitizer sees its own allocations.
void* operator new(size_t bytes) {
  static const auto usual = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
  if (lamina::test::is_refused(bytes)) throw std::bad_alloc();
  return usual(bytes);
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  static const auto usual = reinterpret_cast<void* (*)(size_t, std::align_val_t)>(
      dlsym(RTLD_NEXT, "_ZnwmSt11align_val_t"));
  if (lamina::test::is_refused(bytes)) throw std::bad_alloc();
  return usual(bytes, alignment);
}
