// The simulated GPU's memory is the host's, between guard pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sim {

// In every byte, it makes a NaN of any float.
inline constexpr int poison = 0xff;
// Some kernels redo a tile that comes out as NaN, which would hide a mistake. This one stays
// finite.
inline constexpr int finite_poison = 0x5b;

// Aligned to 256 bytes, and as close to the guard page after it as that allows.
class GuardedMemory {
 public:
  // Throws std::bad_alloc.
  explicit GuardedMemory(size_t bytes);

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::shared_ptr<void> mapping_;
  uint8_t* data_;
  size_t size_;
};

// Callers hold the driver's lock.
void* allocate(size_t bytes);
bool release(void* pointer);
bool is_allocated(const void* pointer, size_t bytes);

}  // namespace sim
