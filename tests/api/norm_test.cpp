// The normalisations: bad arguments, inputs on which other libraries have shipped wrong answers,
// and tensors past 32 bits. Results are worked out apart from our references.
#include <cmath>

#include "planning.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

class NormArguments : public testing::Test {
 protected:
  Tensor x = shaped({2, 3, 4, 4}), other = shaped({2, 3, 4, 5}), c = shaped({3}),
         longer = shaped({4});
};

TEST_F(NormArguments, LrnFromOutput) {
  EXPECT_TRUE(unplannable(lrn_backward_from_output({}, x, other, {}, x, x), "y"));
  EXPECT_TRUE(unplannable(lrn_backward_from_output({}, x, x, other, x, x), "denominator"));
  EXPECT_TRUE(unplannable(lrn_backward_from_output({}, x, x, {}, other, x), "dy"));
}

TEST_F(NormArguments, ResponseNorm) {
  EXPECT_TRUE(unplannable(response_norm_forward({.size = 0}, x, {}, x), "size"));
  EXPECT_TRUE(unplannable(response_norm_forward({.size = int64_t{1} << 40}, x, {}, x), "size"));
  EXPECT_TRUE(unplannable(response_norm_forward({.alpha = not_a_number}, x, {}, x), "alpha"));
  EXPECT_TRUE(unplannable(response_norm_forward({.beta = infinity}, x, {}, x), "beta"));
  EXPECT_TRUE(unplannable(response_norm_forward({.k = -infinity}, x, {}, x), "k"));
  EXPECT_TRUE(unplannable(response_norm_forward({.contrast = true}, x, x, x), "contrast"));
  EXPECT_TRUE(unplannable(response_norm_forward({}, c, {}, c), "x"));
  EXPECT_TRUE(unplannable(response_norm_forward({}, x, other, x), "v"));
  EXPECT_TRUE(unplannable(response_norm_forward({}, x, {}, other), "y"));
  EXPECT_TRUE(unplannable(response_norm_forward({}, x, {}, x, other), "denominator"));
  EXPECT_TRUE(unplannable(response_norm_backward({}, x, other, x), "dy"));
  EXPECT_TRUE(unplannable(response_norm_backward({}, x, x, shaped(x.shape(), LAMINA_FLOAT16)), "dx",
                          LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(response_norm_backward_from_output({.contrast = true}, x, x, x, x, x),
                          "contrast"));
  EXPECT_TRUE(
      unplannable(response_norm_backward_from_output({}, x, x, other, x, x), "denominator"));
}

TEST_F(NormArguments, BatchNormForward) {
  const BatchNormDesc inference{.training = false};
  EXPECT_TRUE(unplannable(batch_norm_forward({.epsilon = -1}, x, c, c, c, c, x), "epsilon"));
  EXPECT_TRUE(unplannable(batch_norm_forward({.epsilon = infinity}, x, c, c, c, c, x), "epsilon"));
  EXPECT_TRUE(
      unplannable(batch_norm_forward({.momentum = not_a_number}, x, c, c, c, c, x), "momentum"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, c, c, c, c, c, c), "x"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, shaped({2, 3}, LAMINA_INT32), c, c, c, c, x), "x",
                          LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, shaped({1, 1 << 30}), {}, {}, {}, {}, x), "x",
                          LAMINA_UNSUPPORTED));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, longer, c, c, c, x), "scale"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, c, shaped({3}, LAMINA_FLOAT64), c, c, x),
                          "bias", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, c, c, c, c, other), "y"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, c, c, {}, c, x), "running_mean"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, c, c, c, {}, x), "running_variance"));
  EXPECT_TRUE(unplannable(batch_norm_forward({}, x, c, c, c, c, x, c), "saved_inverse_std"));
  EXPECT_TRUE(unplannable(batch_norm_forward(inference, x, c, c, {}, {}, x), "running_mean"));
  EXPECT_TRUE(unplannable(batch_norm_forward(inference, x, c, c, c, c, x, c, c), "saved_mean"));
}

TEST_F(NormArguments, BatchNormBackward) {
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, c, {}, x, x), "spread"));
  EXPECT_TRUE(unplannable(batch_norm_backward({.training = false}, x, c, {}, {}, x, x), "mean"));
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, longer, c, x, x), "mean"));
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, c, c, other, x), "dy"));
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, c, c, x, other), "dx"));
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, c, c, x, x, longer), "dscale"));
  EXPECT_TRUE(unplannable(batch_norm_backward({}, x, c, c, c, x, x, c, longer), "dbias"));
}

TEST_F(NormArguments, Kinds) {
  const NormDesc layer{LAMINA_LAYER_NORM}, rms{LAMINA_RMS_NORM}, group{LAMINA_GROUP_NORM, 3};
  const Tensor rows = shaped({2, 3, 4}), units = shaped({2, 3}), moments = shaped({2, 2, 3});
  EXPECT_TRUE(unplannable(norm_forward({5}, x, x), "kind"));
  EXPECT_TRUE(unplannable(norm_forward({LAMINA_GROUP_NORM, 0}, x, x), "groups"));
  EXPECT_TRUE(unplannable(norm_forward({LAMINA_GROUP_NORM, 2}, x, x), "groups"));
  EXPECT_TRUE(unplannable(norm_forward({LAMINA_LAYER_NORM, 1, 0}, x, x), "axes"));
  EXPECT_TRUE(unplannable(norm_forward({LAMINA_RMS_NORM, 1, 5}, x, x), "axes"));
  EXPECT_TRUE(unplannable(norm_forward({LAMINA_GROUP_NORM, 3, 1, false}, x, x), "training"));
  EXPECT_TRUE(unplannable(norm_forward(layer, x, x, {.scale = c}), "scale"));
  EXPECT_TRUE(unplannable(norm_forward(layer, x, x, {.moments = moments}), "moments"));
  EXPECT_TRUE(unplannable(norm_forward(group, x, x, {.running_mean = c, .running_variance = c}),
                          "running_mean"));
  EXPECT_TRUE(unplannable(norm_forward(group, x, x, {.moments = units}), "moments"));
  EXPECT_TRUE(unplannable(norm_forward({}, x, x, {.moments = shaped({2, 3}, LAMINA_FLOAT16)}),
                          "moments", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(norm_forward(group, x, x, {.saved_mean = c, .saved_inverse_std = units}),
                          "saved_mean"));
  EXPECT_TRUE(unplannable(norm_forward(rms, x, x, {.saved_mean = rows, .saved_inverse_std = rows}),
                          "saved_mean"));
  EXPECT_TRUE(unplannable(norm_backward(layer, x, x, x, {.mean = rows}), "spread"));
  EXPECT_TRUE(unplannable(norm_backward(layer, x, shaped(x.shape(), LAMINA_FLOAT64), x), "dy",
                          LAMINA_INVALID_TYPE));
}

TEST_F(NormArguments, Gates) {
  const NormDesc relu{.activation = LAMINA_RELU}, silu{.activation = LAMINA_SILU};
  const NormDesc folding{.activation = LAMINA_LEAKY_RELU, .activation_parameter = -1};
  const Tensor wide = shaped({2, 8, 4}), mask = shaped({2, 1, 4}, LAMINA_UINT8);
  EXPECT_TRUE(unplannable(norm_forward({.activation = LAMINA_ADD}, x, x), "activation"));
  EXPECT_TRUE(
      unplannable(norm_forward({.activation_parameter = infinity}, x, x), "activation_parameter"));
  EXPECT_TRUE(unplannable(norm_forward(relu, x, x, {.residual = other}), "residual"));
  EXPECT_TRUE(unplannable(norm_forward(silu, wide, wide, {.mask = mask}), "mask"));
  EXPECT_TRUE(unplannable(norm_forward(relu, x, x, {.mask = mask}), "mask"));
  EXPECT_TRUE(unplannable(norm_forward(relu, wide, wide, {.mask = shaped({2, 1, 4})}), "mask",
                          LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(norm_backward(silu, x, x, x, {.y = x}), "y"));
  EXPECT_TRUE(unplannable(norm_backward(folding, x, x, x, {.y = x}), "y"));
  EXPECT_TRUE(unplannable(norm_backward({}, x, x, x, {.residual = x}), "residual"));
  EXPECT_TRUE(unplannable(norm_backward(relu, x, x, x, {.residual = x, .y = x}), "residual"));
  EXPECT_TRUE(unplannable(norm_backward(relu, wide, wide, wide, {.y = wide, .mask = mask}), "y"));
  EXPECT_TRUE(unplannable(norm_backward(relu, x, x, x, {.sums = shaped({2, 3})}), "sums"));
}

class NormFaults : public OnEachDevice {
 protected:
  Tensor filled(const Shape& shape, double value, lamina_dtype dtype = LAMINA_FLOAT32) {
    return tensor(Array(shape, value), dtype);
  }
  static double furthest_from(const std::vector<double>& values, const Array& wanted) {
    double distance = 0;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double own = std::abs(values[i] - wanted[i % wanted.count()]);
      distance = std::isnan(own) ? infinity : std::max(distance, own);
    }
    return distance;
  }
};

TEST_P(NormFaults, HalfPrecisionStatisticsDoNotStall) {
  for (const lamina_dtype dtype : {LAMINA_FLOAT16, LAMINA_BFLOAT16}) {
    const Tensor x = filled({1, 1, 96, 96}, 9, dtype), y = poisoned(x.shape(), dtype);
    const Tensor mean = poisoned({1}, dtype), inverse_std = poisoned({1});
    stream.run(batch_norm_forward({.epsilon = 0.25}, x, {}, {}, {}, {}, y, mean, inverse_std));
    EXPECT_EQ(values_of(mean)[0], 9);
    EXPECT_NEAR(values_of(inverse_std)[0], 2, 1e-6);
    EXPECT_EQ(values_of(y), Array(y.shape(), 0).values);
  }
}

// With a factor of 3 the denominators are 1 + the sum of three squares, as in the test of LRN.
TEST_P(NormFaults, OneHugePixelLeavesLaterWindowsAlone) {
  const std::vector<double> line = {30000, 1, 2, 3, 2, 1, 2, 3};
  const std::vector<double> expected = {0.0057735, 1.9245e-7, 0.26240, 0.34329,
                                        0.26240,   0.17783,   0.26240, 0.41450};
  for (const Shape& shape : {Shape{1, 1, 1, 8}, Shape{1, 1, 8, 1}}) {
    const Tensor y = poisoned(shape);
    stream.run(response_norm_forward({3, 9, 0.75, 1}, tensor({shape, line}), {}, y));
    const std::vector<double> actual = values_of(y);
    for (size_t i = 0; i < line.size(); ++i) EXPECT_NEAR(actual[i] / expected[i], 1, 5e-5) << i;
  }
}

TEST_P(NormFaults, ALargeMeanDoesNotCancelTheVariance) {
  const Array columns({2}, {4096.5, 4095.5});
  const Tensor source = tensor(columns.broadcast_to({8, 2, 64, 32, 2})).reshape({8, 2, 64, 64});
  for (const AxisOrder& order : {nchw, nhwc}) {
    const Tensor x = Tensor::empty(device, source.shape(), LAMINA_FLOAT32, order);
    const Tensor y = Tensor::empty(device, source.shape(), LAMINA_FLOAT32, order),
                 packed = poisoned(source.shape());
    stream.run(copy(source, x));
    stream.run(batch_norm_forward({}, x, {}, {}, {}, {}, y));
    stream.run(copy(y, packed));
    EXPECT_LT(furthest_from(values_of(packed), {{2}, {0.99998, -0.99998}}), 2e-6);
  }
}

TEST_P(NormFaults, AnyAxisMayPassTheGridLimit) {
  for (const Shape& shape : {Shape{70001, 2, 1, 1}, Shape{2, 70001, 1, 1}, Shape{1, 2, 70001, 1}}) {
    const Tensor y = poisoned(shape);
    stream.run(batch_norm_forward({.training = false}, filled(shape, 5), {}, {},
                                  filled({shape[1]}, 1), filled({shape[1]}, 4), y));
    EXPECT_LT(furthest_from(values_of(y), Array({1}, 2)), 1e-5) << to_string(shape);
  }
}

TEST_P(NormFaults, AnEmptyBatchLeavesTheRunningStatisticsAlone) {
  const Tensor x = poisoned({0, 3, 5, 5}), scale = filled({3}, 1), mean = filled({3}, 0),
               variance = filled({3}, 1);
  const Tensor dscale = poisoned({3}), dbias = poisoned({3});
  stream.run(batch_norm_forward({}, x, scale, {}, mean, variance, x));
  stream.run(batch_norm_backward({}, x, scale, {}, {}, x, x, dscale, dbias));
  EXPECT_EQ(values_of(variance), std::vector<double>(3, 1));
  for (const Tensor& zeros : {mean, dscale, dbias})
    EXPECT_EQ(values_of(zeros), std::vector<double>(3, 0));
}

TEST_P(NormFaults, OneValueHasNoVariance) {
  const Tensor mean = filled({2}, 0), variance = filled({2}, 1), y = poisoned({1, 2});
  stream.run(batch_norm_forward({.momentum = 0.5}, filled({1, 2}, 6), {}, {}, mean, variance, y));
  EXPECT_EQ(values_of(y), std::vector<double>(2, 0));
  EXPECT_EQ(values_of(mean), std::vector<double>(2, 3));
  EXPECT_EQ(values_of(variance), std::vector<double>(2, 0.5));
}

TEST_P(NormFaults, OnlyTrainingNeedsStatisticsOfItsOwn) {
  const Tensor x = filled({2, 2}, 5), y = poisoned({2, 2}), both = filled({2}, 1);
  EXPECT_TRUE(refused([&] { stream.run(batch_norm_forward({}, x, {}, {}, both, both, y)); },
                      "running_mean"));
  EXPECT_EQ(values_of(both), std::vector<double>(2, 1));
  stream.run(batch_norm_forward({.training = false, .epsilon = 0}, x, both, both, both, both, y));
  EXPECT_LT(furthest_from(values_of(y), Array({1}, 5)), 1e-6);
}

// This one touches 9 GiB, so it is left to `make check-release`. Two thirds of the images are 0 and
// the others 3, which makes the mean 1 and the variance 2.
TEST_P(NormFaults, DISABLED_CountsPast31Bits) {
  const Shape shape = {33, 64, 1024, 1024};
  for (const AxisOrder& order : {nchw, nhwc}) {
    const Tensor x = large_tensor(shape, LAMINA_BFLOAT16, order);
    const Tensor y = large_tensor(shape, LAMINA_BFLOAT16, order);
    stream.run(fill(0, x));
    stream.run(fill(3, x.narrow(0, 22, 11)));
    const auto expect_last_pixel = [&](const Operation& operation, double value) {
      const Tensor last = y.narrow(0, 32, 1).narrow(2, 1023, 1).narrow(3, 1023, 1);
      const Tensor packed = poisoned(last.shape());
      stream.run(fill(-1, last));
      stream.run(operation);
      stream.run(copy(last, packed));
      EXPECT_EQ(values_of(packed), std::vector<double>(64, value));
    };
    const BatchNormDesc batch{.epsilon = 2};
    expect_last_pixel(batch_norm_forward(batch, x, {}, {}, {}, {}, y), 1);
    expect_last_pixel(batch_norm_backward(batch, x, {}, {}, {}, x, y), 0.5);
    // A corner's window has four pixels, and a flat image no contrast.
    expect_last_pixel(response_norm_forward({3, 1, 1, 2}, x, {}, y), 0.5);
    expect_last_pixel(response_norm_backward({3, 1, 1, 2, true}, x, x, y), 1.5);
    expect_last_pixel(lrn_forward({4, 1, 1, 3, LAMINA_LRN_BLOCKED}, x, y), 0.25);
  }
}

RUN_ON_EACH_DEVICE(NormFaults);

}  // namespace
}  // namespace lamina::test
