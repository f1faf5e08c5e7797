// The simulator must notice the mistakes that README.md says it does.
#include <gtest/gtest.h>

#include <numeric>

#include "checks/fixture.hpp"
#include "checks/mistake.cuh"
#include "device/cuda/tensor_map.hpp"

namespace lamina {
namespace {

constexpr uint32_t poison = 0xffffffff;

std::vector<uint32_t> reverse(Mistake mistake, int shared_bytes = 256) {
  std::vector<uint32_t> values(64);
  std::iota(values.begin(), values.end(), 0);
  const Words in(values);
  const Words out(64);
  const auto kernel =
      gpu::Program(first_gpu(), "../tests/simulator/checks/faults.cu", "reverse", 64).compile();
  (*kernel)(gpu_stream(), {1, 64, shared_bytes}, {in.address(), out.address(), mistake});
  return out.read();
}

void expect_failure(const std::function<void()>& action, const char* words) {
  try {
    action();
    ADD_FAILURE() << "nothing failed with '" << words << "'";
  } catch (const Error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error.what());
  }
}

TEST(Simulator, RunsACorrectKernel) {
  const std::vector<uint32_t> out = reverse(none);
  for (uint32_t i = 0; i < 64; ++i) EXPECT_EQ(out[i], 63 - i);
}

TEST(Simulator, ShowsPoisonWhereAKernelDidNotWait) {
  EXPECT_EQ(std::ranges::count(reverse(no_barrier), poison), 32);
  EXPECT_EQ(std::ranges::count(reverse(no_wait), poison), 64);
  EXPECT_EQ(std::ranges::count(reverse(static_shared_unwritten), poison), 64);
}

TEST(Simulator, ReportsFaultsAndRecovers) {
  expect_failure([] { reverse(misaligned_vector); }, "misaligned access");
  expect_failure([] { reverse(shared_overrun); }, "offset 256 of 256");
  expect_failure([] { reverse(copy_outside); }, "cp.async");
  expect_failure([] { reverse(load_outside); }, "outside every allocation");
  expect_failure([] { reverse(barrier_never_completes); }, "deadlock");
  expect_failure([] { reverse(divergent_lanes); }, "lanes diverge");
  expect_failure([] { reverse(none, 227 << 10); }, "too much shared memory");
  EXPECT_EQ(reverse(none, 200 << 10).front(), 63);
}

TEST(Simulator, EnforcesTheLimitsOfTensorMaps) {
  const auto context = gpu_context();
  const Words data(4096);
  const auto encode = [&](int64_t stride, int64_t width, int64_t offset) {
    cuda::TiledMap{{DType::float32, {64, 4, 1, 1}, {1, stride, 0, 0}, 128}, {width, 4, 1, 1}}
        .encode(data.address() + offset);
  };
  encode(64, 32, 0);
  expect_failure([&] { encode(66, 32, 0); }, "strides");
  expect_failure([&] { encode(64, 64, 0); }, "swizzle");
  expect_failure([&] { encode(64, 32, 4); }, "aligned");
}

TEST(Simulator, SeesTheCallersContextLeftAlone) {
  reverse(none);
  cuda::abi::Context current = nullptr;
  cuda::driver().cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
}

}  // namespace
}  // namespace lamina
