// The processor time that control groups allow this process, as in a container run with --cpus.
#pragma once

#include <filesystem>

namespace lamina {

// In processors, and infinite without a quota. root holds the folders proc and sys.
double cpu_quota(const std::filesystem::path& root = "/");

}  // namespace lamina
