#include "core/host_memory.hpp"

#include <sys/mman.h>

#include "core/error.hpp"

namespace lamina {

// Large buffers are faulted in and walked much faster by huge pages. The size is not rounded up,
// so that a sanitizer sees the buffer's true end.
HostMemory allocate_host(int64_t bytes) {
  constexpr int64_t huge_page = 2 << 20;
  const bool large = bytes >= huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, large ? huge_page : 64, bytes) != 0 || data == nullptr)
    fail(LAMINA_OUT_OF_MEMORY, "cpu: cannot allocate ", bytes, " bytes");
  if (large) madvise(data, bytes, MADV_HUGEPAGE);
  return HostMemory(data);
}

}  // namespace lamina
