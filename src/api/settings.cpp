// Entry points for the thread settings and the kernel cache.
#include "api/boundary.hpp"
#include "core/disk_cache.hpp"
#include "core/parallel.hpp"

using namespace lamina;
using namespace lamina::api;

lamina_status lamina_set_num_threads(int32_t count) {
  return guarded([&] { set_num_threads(count); });
}

lamina_status lamina_get_num_threads(int32_t* count) {
  return guarded([&] { non_null(count, "count") = num_threads(); });
}

void lamina_set_parallel_for(lamina_parallel_for parallel_for, void* context) {
  set_parallel_for(parallel_for, context);
}

lamina_status lamina_kernel_cache_info(const char** directory, int64_t* entries, int64_t* bytes) {
  return guarded([&] {
    non_null(directory, "directory");
    non_null(entries, "entries");
    non_null(bytes, "bytes");
    thread_local std::string path;
    path = disk_cache::directory();
    const disk_cache::Usage usage = disk_cache::usage();
    *directory = path.c_str();
    *entries = usage.entries;
    *bytes = usage.bytes;
  });
}

lamina_status lamina_kernel_cache_clear(void) { return guarded(disk_cache::clear); }
