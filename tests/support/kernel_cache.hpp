// A fixture for programs that fill a new kernel cache, on the first device that compiles kernels.
#pragma once

#include "support/assertions.hpp"
#include "support/process.hpp"

namespace lamina::test {

class WithKernelCache : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<std::string> names = test_devices();
    const auto found = std::ranges::find_if(names, [](const auto& name) { return name != "cpu"; });
    if (found == names.end()) GTEST_SKIP() << "no device compiles kernels";
    device = *found;
  }

  std::vector<std::string> environment() const {
    return {"LAMINA_LOG=1", "LAMINA_CACHE_DIR=" + cache.string()};
  }
  // Expects that the program succeeded.
  static bool took_the_compiler(const Finished& run) {
    EXPECT_EQ(run.status, 0) << run.out << run.err;
    return mentions(run.err, {"lamina: compiling"});
  }
  std::vector<std::filesystem::path> entries() const {
    return {std::filesystem::directory_iterator(cache), std::filesystem::directory_iterator()};
  }

  std::string device;
  ScratchFolder scratch;
  std::filesystem::path cache = scratch.path() / "not yet" / "there";
};

}  // namespace lamina::test
