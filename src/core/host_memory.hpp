// Memory on the host for tensors and the like.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace lamina {

struct FreeHostMemory {
  void operator()(void* data) const { std::free(data); }
};
using HostMemory = std::unique_ptr<void, FreeHostMemory>;

// It is aligned to a cache line at least. Fails with LAMINA_OUT_OF_MEMORY.
HostMemory allocate_host(int64_t bytes);

}  // namespace lamina
