// Makes a test of each case on each device, named DEVICE/OPERATION.CASE/PASS.
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "cases/cases.hpp"
#include "conformance/runner.hpp"
#include "support/assertions.hpp"

namespace lamina::test {
namespace {

constexpr const char* usage = R"(Besides GoogleTest's flags:
  --device=NAME      only this device (LAMINA_TEST_DEVICE); otherwise all that are present
  --candidate=TEXT   only kernels whose name contains this (LAMINA_TEST_CANDIDATE)
  --tier=TIER        smoke, quick, standard or full (LAMINA_TEST_TIER); otherwise standard on
                     the CPU and quick elsewhere
  --above=TIER       leave out the cases of that tier, which another run has taken
  --compile-only     plan each candidate, which fills the kernel cache, and run none
  --no-guards        no guard bands, so that a sanitizer sees reads past a tensor
)";

struct Settings {
  std::string device;
  std::string tier;
  RunOptions run;
  std::string above{};
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Settings read_settings(const std::vector<std::string>& flags) {
  Settings settings{environment("LAMINA_TEST_DEVICE"),
                    environment("LAMINA_TEST_TIER"),
                    {environment("LAMINA_TEST_CANDIDATE")}};
  for (const std::string& flag : flags) {
    const std::string value = flag.substr(flag.find('=') + 1);
    if (flag.starts_with("--device=")) {
      settings.device = value;
    } else if (flag.starts_with("--candidate=")) {
      settings.run.candidate = value;
    } else if (flag.starts_with("--tier=")) {
      settings.tier = value;
    } else if (flag.starts_with("--above=")) {
      settings.above = value;
    } else if (flag == "--compile-only") {
      settings.run.compile_only = true;
    } else if (flag == "--no-guards") {
      settings.run.guard_bytes = 0;
    } else {
      throw std::invalid_argument(flag == "--help" ? usage : "unknown flag " + flag + "\n" + usage);
    }
  }
  return settings;
}

Tier tier_for(const Device& device, const std::string& name) {
  if (name.empty()) return device.name() == "cpu" ? Tier::standard : Tier::quick;
  if (name == "smoke") return Tier::smoke;
  if (name == "quick") return Tier::quick;
  if (name == "standard") return Tier::standard;
  if (name == "full") return Tier::full;
  throw std::invalid_argument("unknown tier " + name + "\n" + usage);
}

// How many cases each kernel ran, for the closing summary.
std::map<std::string, int> runs;

class Conformance : public testing::Test {
 public:
  Conformance(Device device, Case one, RunOptions options)
      : device_(device), case_(std::move(one)), options_(std::move(options)) {}

  void TestBody() override {
    const std::vector<Verdict> verdicts =
        run_candidates(device_, case_.problem(), case_.name + case_.pass, options_);
    if (verdicts.empty()) GTEST_SKIP() << "no such candidate applies";
    for (const auto& [candidate, fault] : verdicts) {
      ++runs[device_.name() + " " + case_.operation + " " + candidate];
      if (!fault.empty()) ADD_FAILURE() << "candidate " << candidate << ": " << fault;
    }
  }

 private:
  Device device_;
  Case case_;
  RunOptions options_;
};

void register_tests(const Settings& settings) {
  const std::vector<Case> cases = all_cases();
  for (const Device& device :
       settings.device.empty() ? devices() : std::vector{Device(settings.device)}) {
    const Tier tier = tier_for(device, settings.tier);
    const std::string prefix = test_name_of(device.name()) + "/";
    for (const Case& one : cases) {
      if (one.tier > tier) continue;
      if (!settings.above.empty() && one.tier <= tier_for(device, settings.above)) continue;
      testing::RegisterTest((prefix + one.operation).c_str(), (one.name + "/" + one.pass).c_str(),
                            nullptr, nullptr, __FILE__, __LINE__,
                            [=] { return new Conformance(device, one, settings.run); });
    }
  }
}

}  // namespace
}  // namespace lamina::test

int main(int argc, char** argv) {
  using namespace lamina::test;
  testing::InitGoogleTest(&argc, argv);
  try {
    register_tests(read_settings({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
  const int status = RUN_ALL_TESTS();
  for (const auto& [kernel, count] : runs) std::cout << "ran " << kernel << " x" << count << '\n';
  return status;
}
