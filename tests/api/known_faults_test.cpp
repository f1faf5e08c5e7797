// Inputs on which other libraries have shipped wrong answers, with results worked out apart from
// our references.
#include <cmath>

#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

using Values = std::vector<double>;

class KnownFaults : public OnEachDevice {
 protected:
  Tensor ones(const Shape& shape) { return tensor(Array(shape, 1)); }
  Tensor row(const Values& values) { return tensor({{1, 1, 1, std::ssize(values)}, values}); }

  static Array counting(const Shape& shape, double first = 0) {
    Array array(shape);
    std::iota(array.values.begin(), array.values.end(), first);
    return array;
  }
  static Values repeated(const Values& values, int64_t times) {
    return Array({std::ssize(values)}, values).broadcast_to({times, std::ssize(values)}).values;
  }
  // Each value, that many times in a row.
  static Values stretched(const Values& values, int64_t times) {
    return Array({std::ssize(values), 1}, values).broadcast_to({std::ssize(values), times}).values;
  }
};

TEST_P(KnownFaults, DepthwiseFilterGradientAtAnyChannelCount) {
  // Elsewhere each count would compile a kernel.
  const bool sweep = device.name() == "cpu";
  for (int64_t c = sweep ? 1 : 40; c <= (sweep ? 70 : 40); ++c) {
    const Tensor dw = poisoned({c, 1, 3, 3});
    stream.run(conv_backward_filter({.stride = 2, .padding = 1, .groups = c}, ones({1, c, 8, 8}),
                                    ones({1, c, 4, 4}), dw));
    EXPECT_EQ(values_of(dw), repeated({9, 12, 12, 12, 16, 16, 12, 16, 16}, c)) << c;
  }
}

TEST_P(KnownFaults, SevenFilters) {
  const Tensor y = poisoned({1, 7, 2, 3});
  stream.run(conv_forward({}, ones({1, 2, 4, 5}), ones({7, 2, 3, 3}), tensor(counting({7})), y));
  EXPECT_EQ(values_of(y), stretched(counting({7}, 18).values, 6));
}

TEST_P(KnownFaults, FiveLocalFilters) {
  const Tensor w = tensor(counting({2, 3, 1, 1, 1, 1}, 1).broadcast_to({2, 3, 5, 3, 2, 2}));
  const Tensor y = poisoned({3, 5, 2, 3}), dx = poisoned({3, 3, 3, 4});
  stream.run(conv_forward({}, ones(dx.shape()), w, {}, y));
  stream.run(conv_backward_data({}, ones(y.shape()), w, {}, dx));
  EXPECT_EQ(values_of(y), repeated({12, 24, 36, 48, 60, 72}, 15));
  EXPECT_EQ(values_of(dx), repeated({5, 15, 25, 15, 25, 60, 80, 45, 20, 45, 55, 30}, 9));
}

TEST_P(KnownFaults, CeilModeDropsAWindowOfPadding) {
  const PoolDesc desc{.window = {1, 2}, .padding = {0, 1}, .rounding = LAMINA_ROUND_CEIL};
  const Tensor x = row({1, 2, 3, 4, 5}), y = poisoned(pool_output_shape(desc, x));
  stream.run(pool_forward(desc, x, y));
  EXPECT_EQ(values_of(y), (Values{1, 3, 5}));
}

TEST_P(KnownFaults, MaxPoolKeepsNanAndNegativeInfinity) {
  const PoolDesc desc{.window = {1, 2}};
  const Tensor x = row({2, not_a_number, -infinity, -infinity, not_a_number, 7});
  const Tensor y = poisoned({1, 1, 1, 3}), indices = poisoned(y.shape(), LAMINA_INT64),
               dx = poisoned(x.shape());
  stream.run(pool_forward(desc, x, y, indices));
  stream.run(pool_backward(desc, ones(y.shape()), indices, dx));
  const Values maxima = values_of(y);
  EXPECT_TRUE(std::isnan(maxima[0]) && maxima[1] == -infinity && std::isnan(maxima[2]));
  EXPECT_EQ(values_of(indices), (Values{1, 2, 4}));
  EXPECT_EQ(values_of(dx), (Values{0, 1, 1, 0, 1, 0}));
}

TEST_P(KnownFaults, OnlyTheFirstOfEqualMaximaGetsTheGradient) {
  const PoolDesc desc{.window = {1, 2}, .stride = 1};
  const Tensor indices = poisoned({1, 1, 1, 3}, LAMINA_UINT8), dx = poisoned({1, 1, 1, 4});
  stream.run(pool_forward(desc, row({4, 4, 4, 1}), poisoned(indices.shape()), indices));
  stream.run(pool_backward(desc, row({1, 10, 100}), indices, dx));
  EXPECT_EQ(values_of(dx), (Values{1, 10, 100, 0}));
}

TEST_P(KnownFaults, InfinityDoesNotSpreadAsNan) {
  Array x({1, 128, 8, 8}, 1);
  x(0, 5, 3, 3) = infinity;
  const Tensor y = poisoned({1, 128, 6, 6});
  stream.run(conv_forward({}, tensor(x), ones({128, 128, 3, 3}), {}, y));
  Values plane(36, 1152);
  for (const int i : {7, 8, 9, 13, 14, 15, 19, 20, 21}) plane[i] = infinity;
  EXPECT_EQ(values_of(y), repeated(plane, 128));
}

TEST_P(KnownFaults, HalfPrecisionSumsDoNotStall) {
  for (const lamina_dtype dtype : {LAMINA_FLOAT16, LAMINA_BFLOAT16}) {
    const Tensor mean = poisoned({1}, dtype);
    stream.run(sum(tensor(Array({96, 96}, 9), dtype), mean), {1.0 / (96 * 96), 0});
    EXPECT_EQ(values_of(mean), Values{9});
  }
}

// One image serves as the input and as the filter or dy, so that each pass sums 4096 ones.
TEST_P(KnownFaults, HalfPrecisionConvolutionsDoNotStall) {
  const Tensor x = tensor(Array({1, 1, 64, 64}, 1), LAMINA_FLOAT16),
               total = poisoned({1, 1, 1, 1}, LAMINA_FLOAT16);
  for (const Operation& pass :
       {conv_forward({}, x, x, {}, total), conv_backward_filter({}, x, x, total),
        conv_backward_data({}, x.reshape({1, 4096, 1, 1}), x.reshape({4096, 1, 1, 1}), {},
                           total)}) {
    stream.run(pass);
    EXPECT_EQ(values_of(total), Values{4096});
    if (device.name().starts_with("opencl")) break;  // one kernel serves all three there
  }
}

TEST_P(KnownFaults, OneHugeChannelLeavesLaterLrnWindowsAlone) {
  const Tensor x = tensor({{1, 8, 1, 1}, Values{30000, 1, 2, 3, 2, 1, 2, 3}}),
               y = poisoned(x.shape());
  stream.run(lrn_forward({3, 3, 0.75, 1}, x, y));
  const Values expected = {0.0057735, 1.9245e-7, 0.26240, 0.34329,
                           0.26240,   0.17783,   0.26240, 0.41450};
  const Values actual = values_of(y);
  for (size_t c = 0; c < expected.size(); ++c) EXPECT_NEAR(actual[c] / expected[c], 1, 5e-5) << c;
}

TEST_P(KnownFaults, TransposedGradient) {
  const Tensor x = tensor(counting({1, 1, 4, 4})), dx = poisoned(x.shape());
  const Tensor indices = poisoned({1, 1, 2, 2}, LAMINA_INT32);
  stream.run(pool_forward({.window = 2}, x, poisoned(indices.shape()), indices));
  stream.run(pool_backward({.window = 2}, tensor(counting({1, 1, 2, 2}, 1)).permute({0, 1, 3, 2}),
                           indices, dx));
  EXPECT_EQ(values_of(dx), (Values{0, 0, 0, 0, 0, 1, 0, 3, 0, 0, 0, 0, 0, 2, 0, 4}));
}

TEST_P(KnownFaults, MisalignedInputs) {
  const Tensor x = tensor(counting({51}, -1)).narrow(0, 1, 50).reshape({1, 2, 5, 5});
  const Tensor y = poisoned({1, 1, 3, 3});
  stream.run(conv_forward({}, x, ones({1, 2, 3, 3}), {}, y));
  EXPECT_EQ(values_of(y), (Values{333, 351, 369, 423, 441, 459, 513, 531, 549}));

  const Tensor zeros = tensor(Array({1804})).narrow(0, 1, 1803).reshape({3, 601});
  const Tensor probabilities = poisoned(zeros.shape());
  stream.run(softmax_forward({}, zeros, probabilities));
  for (const double value : values_of(probabilities)) ASSERT_NEAR(value * 601, 1, 1e-6);
}

TEST_P(KnownFaults, StaleOutputIsNotRead) {
  const Tensor y = poisoned({1, 1, 1, 1});
  stream.run(conv_forward({}, ones({1, 1, 3, 3}), tensor(Array({1, 1, 3, 3}, 2)), {}, y),
             {1, -0.0});
  EXPECT_EQ(values_of(y), Values{18});
}

RUN_ON_EACH_DEVICE(KnownFaults);

}  // namespace
}  // namespace lamina::test
