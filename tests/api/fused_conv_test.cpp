// What the fused planners refuse, and how they meet alpha, beta and the tuning file.
#include "planning.hpp"

namespace lamina::test {
namespace {

class FusedArguments : public testing::Test {
 protected:
  Operation forward(const ForwardFusion& fusion, lamina_function activation = LAMINA_RELU) const {
    return fused_conv_forward({.activation = activation}, x, w, y, fusion);
  }
  Operation backward(const BackwardFusion& fusion, lamina_function activation = LAMINA_RELU) const {
    return fused_conv_backward_data({.activation = activation}, y, w, x, fusion);
  }

  Tensor x = shaped({2, 4, 5, 5}), w = shaped({8, 4, 3, 3}), y = shaped({2, 8, 3, 3});
  Tensor mask = shaped({2, 1, 3, 3}, LAMINA_UINT8);
};

TEST_F(FusedArguments, Forward) {
  EXPECT_TRUE(unplannable(forward({}, LAMINA_ADD), "activation"));
  EXPECT_TRUE(unplannable(forward({.scale = shaped({4})}), "scale"));
  EXPECT_TRUE(unplannable(forward({.shift = shaped({8, 3, 3})}), "shift"));
  EXPECT_TRUE(
      unplannable(forward({.shift = shaped({8}, LAMINA_FLOAT16)}), "shift", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(forward({.residual = x}), "residual"));
  EXPECT_TRUE(unplannable(forward({.saved = x}), "saved"));
  EXPECT_TRUE(unplannable(forward({.saved = shaped(y.shape(), LAMINA_UINT8)}), "saved"));
  EXPECT_TRUE(unplannable(forward({.saved = mask}, LAMINA_SILU), "saved"));
  for (const Shape& bad : {Shape{8}, Shape{2, 4}, Shape{2, 3, 8}, Shape{}})
    EXPECT_TRUE(unplannable(forward({.moments = shaped(bad)}), "moments"));
  EXPECT_TRUE(unplannable(forward({.moments = shaped({2, 8}, LAMINA_FLOAT64)}), "moments",
                          LAMINA_INVALID_TYPE));
}

TEST_F(FusedArguments, Mirror) {
  EXPECT_TRUE(unplannable(backward({}), "activation"));
  EXPECT_TRUE(unplannable(backward({.saved = x}, LAMINA_COPY), "saved"));
  EXPECT_TRUE(unplannable(backward({.saved = mask}), "saved"));
  EXPECT_TRUE(unplannable(backward({.other = y, .saved = x}), "other"));
  EXPECT_TRUE(unplannable(backward({.norm_x = y}), "norm_x"));
  EXPECT_TRUE(unplannable(backward({.saved = x, .mean = shaped({4})}), "mean"));
  for (const Shape& bad : {Shape{3}, Shape{2, 3}, Shape{1, 4}, Shape{2, 0}})
    EXPECT_TRUE(unplannable(backward({.norm_x = x, .mean = shaped(bad)}), "mean"));
  EXPECT_TRUE(unplannable(
      backward({.norm_x = x, .mean = shaped({4}), .inverse_std = shaped({2, 2})}), "inverse_std"));
  EXPECT_TRUE(unplannable(backward({.norm_x = x, .norm_bias = shaped({8})}), "norm_bias"));
  EXPECT_TRUE(unplannable(backward({.saved = x, .sums = shaped({2, 8})}), "sums"));
}

TEST(LinearArguments, Shapes) {
  const Tensor x = shaped({2, 3, 4}), w = shaped({5, 4}), y = shaped({2, 3, 5});
  EXPECT_TRUE(unplannable(linear_forward({}, shaped({}), w, y), "x"));
  EXPECT_TRUE(unplannable(linear_forward({}, x, shaped({5, 3}), y), "w"));
  EXPECT_TRUE(unplannable(linear_forward({}, x, shaped({5, 4, 1, 1}), y), "w"));
  EXPECT_TRUE(unplannable(linear_forward({}, x, w, shaped({6, 5})), "y"));
  EXPECT_TRUE(unplannable(linear_forward({}, x, w, y, {.moments = shaped({2, 2, 5})}), "moments"));
  EXPECT_TRUE(unplannable(linear_backward_data({}, x, w, x), "dy"));
  EXPECT_TRUE(unplannable(linear_backward_filter({}, x, y, shaped({4, 5})), "dw"));
  const Tensor scattered = Tensor::wrap(nullptr, {2, 2, 2, 2, 4}, LAMINA_FLOAT32, {3, 2, 1, 0, 4});
  EXPECT_TRUE(unplannable(linear_forward({}, scattered, w, shaped({2, 2, 2, 2, 5})), "x",
                          LAMINA_UNSUPPORTED));
}

using FusedCalls = OnEachDevice;

TEST_P(FusedCalls, RefuseScalingAndOverlapAndLeaveTheOutput) {
  const Tensor x = tensor(Array({2, 3}, 1)), w = tensor(Array({3, 3}, 1)),
               y = tensor(Array({2, 3}, 7));
  EXPECT_TRUE(refused([&] { stream.run(linear_forward({}, x, w, y), {1, 1}); }, "alpha, beta"));
  EXPECT_TRUE(refused([&] { stream.run(linear_forward({}, x, w, y, {.residual = y})); }, "y"));
  EXPECT_EQ(values_of(y), std::vector<double>(6, 7));
}

RUN_ON_EACH_DEVICE(FusedCalls);

TEST_F(FusedArguments, ShareAPlainLayersTuningOnlyWithAShiftAndRelu) {
  const Device cpu("cpu");
  const std::string slow = "gemm/baseline";
  const auto follows = [&](const Operation& operation) {
    return Plan(cpu, operation).name().starts_with(slow);
  };
  const Operation with_residual = forward({.residual = y});
  if (follows(with_residual)) GTEST_SKIP() << "this processor has nothing faster";
  check(lamina_tuning_record(Plan(cpu, conv_forward({}, x, w, {}, y), {slow}).handle()));
  EXPECT_TRUE(follows(forward({.shift = shaped({8})})));
  EXPECT_FALSE(follows(with_residual));
  check(lamina_tuning_record(Plan(cpu, with_residual, {slow}).handle()));
  EXPECT_TRUE(follows(with_residual));
  EXPECT_FALSE(follows(forward({.residual = y}, LAMINA_SILU)));
  lamina_tuning_clear();
}

}  // namespace
}  // namespace lamina::test
