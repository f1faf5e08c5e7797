#include "core/files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace lamina {
namespace {

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

std::error_code replace_file(const std::filesystem::path& path, std::string_view contents,
                             std::filesystem::perms permissions) {
  // Writing past `ulimit -f` would end the process with a signal.
  if (rlimit size{}; getrlimit(RLIMIT_FSIZE, &size) == 0 && contents.size() > size.rlim_cur) {
    return std::make_error_code(std::errc::file_too_large);
  }
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return {errno, std::generic_category()};
  // Some file systems have no permissions to set.
  fchmod(file, static_cast<mode_t>(permissions));
  int error = write_all(file, contents) ? 0 : errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return {error, std::generic_category()};
}

}  // namespace lamina
