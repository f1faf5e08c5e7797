// No CPU convolution multiplies its padding, even where the other factor is infinite.
#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

class CpuPadding : public OnEachDevice {
 protected:
  static constexpr int64_t channels = 8;
  static constexpr int64_t side = 6;

  static Array ones_but_the_first(const Shape& shape) {
    Array array(shape, 1);
    array[0] = infinity;
    return array;
  }

  // Calls check(values of result) after a run of each candidate that applies.
  void with_each_candidate(const Operation& operation, const Tensor& result,
                           const std::function<void(const std::vector<double>&)>& check) {
    for (const Candidate& candidate : Plan(device, operation).candidates()) {
      if (!candidate.refusal.empty()) continue;
      SCOPED_TRACE(candidate.name);
      stream.run(fill(not_a_number, result));
      stream.run(Plan(device, operation, {candidate.name}), operation);
      check(values_of(result));
    }
  }

  const Shape images = {1, channels, side, side};
};

TEST_P(CpuPadding, AnInfiniteWeightSparesOutputsThatPutItOnPadding) {
  for (const int64_t groups : {int64_t{1}, channels}) {
    const int64_t inputs = channels / groups;
    const Tensor w = tensor(ones_but_the_first({channels, inputs, 3, 3}));
    const Tensor y = poisoned(images);
    const ConvDesc desc{.padding = 1, .groups = groups};
    with_each_candidate(conv_forward(desc, tensor(Array(images, 1)), w, std::nullopt, y), y,
                        [&](const auto& values) {
                          EXPECT_EQ(values[0], 4 * inputs);
                          EXPECT_EQ(values[side + 1], infinity);
                        });
  }
}

TEST_P(CpuPadding, AnInfiniteGradientSparesTapsThatFallOnPadding) {
  for (const int64_t groups : {int64_t{1}, channels}) {
    const Tensor dy = tensor(ones_but_the_first(images));
    const Tensor dw = poisoned({channels, channels / groups, 3, 3});
    const ConvDesc desc{.padding = 1, .groups = groups};
    with_each_candidate(conv_backward_filter(desc, tensor(Array(images, 1)), dy, dw), dw,
                        [&](const auto& values) {
                          EXPECT_EQ(values[0], (side - 1) * (side - 1));
                          EXPECT_EQ(values[4], infinity);
                        });
  }
}

// Some methods redo such a call, or part of it, after they have begun.
TEST_P(CpuPadding, AnInfiniteWeightLeavesOtherChannelsTheirEpilogue) {
  const Tensor x = tensor(Array(images, 1)), residual = tensor(Array(images, -1));
  const Tensor w = tensor(ones_but_the_first({channels, channels, 3, 3}));
  const Tensor y = poisoned(images), moments = poisoned({2, channels});
  const Operation operation = fused_conv_forward(
      {.padding = 1, .activation = LAMINA_RELU}, x, w, y,
      {.scale = tensor(Array({channels}, 2)), .residual = residual, .moments = moments});
  with_each_candidate(operation, y, [&](const auto& values) {
    EXPECT_EQ(values[0], 2 * 4 * channels - 1);
    EXPECT_EQ(values[side + 1], infinity);
    EXPECT_EQ(values.back(), values[0]);
    // Along each axis, 16 pairs of a tap and an output meet the image.
    EXPECT_NEAR(values_of(moments)[1], 2.0 * channels * 16 * 16 / (side * side) - 1, 1e-4);
  });
}

INSTANTIATE_TEST_SUITE_P(, CpuPadding, testing::Values("cpu"));

}  // namespace
}  // namespace lamina::test
