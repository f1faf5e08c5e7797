#include "core/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace lamina {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

// Version 2 writes "max" for no quota, and version 1 writes -1.
double quota_of(const fs::path& group) {
  double time = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> time >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : unlimited;
}

}  // namespace

double cpu_quota(const fs::path& root) {
  double quota = unlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is number:controllers:path, with no controllers in version 2.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Each group above binds too. In a container the path may not exist, and the top is its own.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    quota = std::min(quota, quota_of(group));
    for (const fs::path& part : fs::path(path).relative_path()) {
      quota = std::min(quota, quota_of(group /= part));
    }
  }
  return quota;
}

}  // namespace lamina
