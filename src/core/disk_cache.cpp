// An entry is: checksum of the rest (8 bytes), key length (8 bytes), key, value. It holds the whole
// key, so two keys with one hash cannot be confused.
#include "core/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/files.hpp"

namespace lamina::disk_cache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_prefix = "lamina-kernel-";

uint64_t fnv1a(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::string bytes_of(uint64_t value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string heading(std::string_view key) { return concat(bytes_of(key.size()), key); }

fs::path path_of(std::string_view key) {
  return fs::path(directory()) / concat(entry_prefix, fnv1a(key));
}

// Each folder that this makes is private from the start.
void make_folder(const fs::path& folder) {
  fs::path path;
  for (const fs::path& part : folder) mkdir((path /= part).c_str(), S_IRWXU);
}

// Empty unless the file is this user's, since entries are code that will run. The checks are made
// on the open file, which nobody can swap for another.
std::string read_own_file(const fs::path& path) {
  const struct File {
    int descriptor;
    ~File() {
      if (descriptor >= 0) close(descriptor);
    }
  } file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  struct stat status {};
  if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || status.st_size > max_bytes) {
    return {};
  }
  std::string contents(status.st_size, '\0');
  if (read(file.descriptor, contents.data(), contents.size()) != status.st_size) return {};
  return contents;
}

struct Entry {
  fs::path path;
  int64_t bytes;
  fs::file_time_type used;
};

// Includes the temporary files of writers that were killed, so that eviction removes them too.
std::vector<Entry> list_entries() {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(directory(), error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (!file->path().filename().string().starts_with(entry_prefix)) continue;
    std::error_code vanished;
    const auto bytes = static_cast<int64_t>(file->file_size(vanished));
    if (!vanished) entries.push_back({file->path(), bytes, file->last_write_time(vanished)});
  }
  return entries;
}

void evict() {
  std::vector<Entry> entries = list_entries();
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  int64_t kept = 0;
  for (const Entry& entry : entries) {
    kept += entry.bytes;
    if (kept > max_bytes) unlink(entry.path.c_str());
  }
}

}  // namespace

std::string directory() {
  if (std::string path = environment("LAMINA_CACHE_DIR"); !path.empty()) return path;
  return user_folder("XDG_CACHE_HOME", ".cache");
}

std::optional<std::string> load(std::string_view key) {
  if (directory().empty()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::string entry = read_own_file(path);
  if (entry.size() < sizeof(uint64_t)) return std::nullopt;
  const std::string expected = heading(key);
  const std::string_view body = std::string_view(entry).substr(sizeof(uint64_t));
  if (!entry.starts_with(bytes_of(fnv1a(body))) || !body.starts_with(expected)) return std::nullopt;

  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return std::string(body.substr(expected.size()));
}

void store(std::string_view key, std::string_view value) {
  if (directory().empty()) return;
  const fs::path path = path_of(key);
  make_folder(path.parent_path());
  const std::string body = concat(heading(key), value);
  replace_file(path, bytes_of(fnv1a(body)) + body, fs::perms::owner_read | fs::perms::owner_write);
  evict();
}

Usage usage() {
  Usage total;
  for (const Entry& entry : list_entries()) total = {total.entries + 1, total.bytes + entry.bytes};
  return total;
}

void clear() {
  for (const Entry& entry : list_entries()) {
    std::error_code error;
    fs::remove(entry.path, error);
    require(!error, "cannot remove ", entry.path.string(), ": ", error.message());
  }
}

}  // namespace lamina::disk_cache
