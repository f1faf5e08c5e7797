// Compiled kernels on disk. The cache is disposable: a missing, stale, damaged or unwritable one
// costs only time. Processes share it safely, because entries are published by rename.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lamina::disk_cache {

// Past this size the entries used longest ago are removed.
inline constexpr int64_t max_bytes = int64_t{512} << 20;

// LAMINA_CACHE_DIR, $XDG_CACHE_HOME/lamina or ~/.cache/lamina; empty when none is set.
std::string directory();

// key holds everything that the value depends on.
std::optional<std::string> load(std::string_view key);
void store(std::string_view key, std::string_view value);

struct Usage {
  int64_t entries = 0;
  int64_t bytes = 0;
};
Usage usage();
// Removes Lamina's entries and nothing else.
void clear();

}  // namespace lamina::disk_cache
