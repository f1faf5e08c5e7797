#include "driver/memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>

#include "settings.hpp"

namespace sim {
namespace {

// Never destroyed, since a program may free buffers while it exits.
auto& allocations = *new std::map<const void*, GuardedMemory, std::greater<>>;

size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

}  // namespace

GuardedMemory::GuardedMemory(size_t bytes) : size_(bytes) {
  constexpr size_t guard = 64 << 10;
  const size_t usable = round_up(bytes, 4096);
  const size_t total = usable + 2 * guard;
  void* mapping =
      mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_.reset(mapping, [total](void* start) { munmap(start, total); });
  uint8_t* first = static_cast<uint8_t*>(mapping) + guard;
  if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  data_ = first + usable - round_up(bytes, 256);
}

void* allocate(size_t bytes) {
  const GuardedMemory memory(bytes);
  // Huge tensors stay untouched, so that they cost nothing until they are used.
  if (runs_kernels() && bytes <= size_t{1} << 28) std::memset(memory.data(), poison, bytes);
  allocations.emplace(memory.data(), memory);
  return memory.data();
}

bool release(void* pointer) { return allocations.erase(pointer) == 1; }

bool is_allocated(const void* pointer, size_t bytes) {
  const auto below = allocations.lower_bound(pointer);
  return below != allocations.end() && static_cast<const uint8_t*>(pointer) + bytes <=
                                           below->second.data() + below->second.size();
}

}  // namespace sim
