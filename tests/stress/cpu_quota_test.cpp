// The reader of control groups, on made-up trees, which no public function can be pointed at.
#include "core/cpu_quota.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "support/process.hpp"

namespace lamina::test {
namespace {

TEST(CpuQuota, IsTheTightestOfTheGroups) {
  const auto quota = [](const std::string& groups,
                        const std::vector<std::array<std::string, 2>>& files) {
    const ScratchFolder root;
    const auto put = [&](const std::string& name, const std::string& text) {
      std::filesystem::create_directories((root.path() / name).parent_path());
      write_file(root.path() / name, text + "\n");
    };
    put("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) put("sys/fs/cgroup/" + name, text);
    return cpu_quota(root.path());
  };
  EXPECT_EQ(quota("0::/", {{"cpu.max", "150000 100000"}}), 1.5);
  EXPECT_EQ(quota("0::/", {{"cpu.max", "max 100000"}}), INFINITY);
  EXPECT_EQ(quota("0::/a/b:c", {{"a/cpu.max", "4 2"}, {"a/b:c/cpu.max", "6 2"}}), 2);
  EXPECT_EQ(quota("0::/a/b:c", {{"a/cpu.max", "8 2"}, {"a/b:c/cpu.max", "6 2"}}), 3);
  EXPECT_EQ(quota("", {}), INFINITY);

  const std::string first_version = "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/";
  const std::array<std::string, 2> period = {"cpu/cpu.cfs_period_us", "100000"};
  EXPECT_EQ(quota(first_version, {period, {"cpu/cpu.cfs_quota_us", "400000"}}), 4);
  EXPECT_EQ(quota(first_version, {period, {"cpu/cpu.cfs_quota_us", "-1"}}), INFINITY);
}

}  // namespace
}  // namespace lamina::test
