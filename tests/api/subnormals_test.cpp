// Results, and factors of results, below the least normal float. Quick exponentials and reciprocals
// flush those to 0.
#include <cmath>

#include "support/assertions.hpp"

namespace lamina::test {
namespace {

const double tail = std::exp(-90.0);

class Subnormals : public OnEachDevice {
 protected:
  // The last element of a result, over what it should be.
  double ratio(const Tensor& result, double wanted) { return values_of(result).back() / wanted; }
};
RUN_ON_EACH_DEVICE(Subnormals);

// A row in one work-item, one that a team shares, and one that goes through in chunks.
TEST_P(Subnormals, SoftmaxKeepsItsTail) {
  for (const int64_t length : {2, 200, 20000}) {
    Array logits({length}, -90);
    logits[0] = 0;
    const Tensor y = poisoned({length});
    stream.run(softmax_forward({}, tensor(logits), y));
    EXPECT_NEAR(ratio(y, tail), 1, 2e-5) << length;
  }
}

// Down to the least float and on to 0, along rows and down columns.
TEST_P(Subnormals, SoftmaxsTailFadesGradually) {
  constexpr int64_t lines = 100;
  for (const int32_t axis : {0, 1}) {
    const Shape shape = axis == 0 ? Shape{2, lines} : Shape{lines, 2};
    const auto place_of = [&](int64_t line) { return axis == 0 ? lines + line : 2 * line + 1; };
    Array logits(shape);
    for (int64_t i = 0; i < lines; ++i) logits[place_of(i)] = -85 - 0.25 * static_cast<double>(i);
    const Tensor y = poisoned(shape);
    stream.run(softmax_forward({.axis = axis}, tensor(logits), y));
    const std::vector<double> values = values_of(y);
    for (int64_t i = 0; i < lines; ++i) {
      const double wanted = std::exp(logits[place_of(i)]);
      EXPECT_NEAR(values[place_of(i)], wanted, 2e-5 * wanted + 0x1p-150) << axis << ", " << i;
    }
  }
}

TEST_P(Subnormals, SoftmaxKeepsItsTailInFloat64) {
  const Tensor y = poisoned({3}, LAMINA_FLOAT64);
  stream.run(softmax_forward({}, tensor({{3}, {0, -746, -720}}, LAMINA_FLOAT64), y));
  EXPECT_EQ(values_of(y)[1], 0);
  EXPECT_NEAR(ratio(y, std::exp(-720.0)), 1, 1e-10);
}

TEST_P(Subnormals, SoftmaxKeepsItsTailInBfloat16) {
  const Tensor y = poisoned({2}, LAMINA_BFLOAT16);
  stream.run(softmax_forward({}, tensor({{2}, {0, -90}}, LAMINA_BFLOAT16), y));
  EXPECT_EQ(values_of(y).back(), std::ldexp(std::round(std::ldexp(tail, 133)), -133));
}

TEST_P(Subnormals, SoftmaxsGradientsReachTheTail) {
  const Tensor dy = tensor({{2}, {1e30, 0}}), dx = poisoned({2});
  stream.run(softmax_backward({}, tensor({{2}, {1, tail}}), dy, dx));
  EXPECT_NEAR(ratio(dx, -1e30 * tail), 1, 2e-5);
  stream.run(softmax_backward({.log = true}, tensor({{2}, {0, -90}}), dy, dx));
  EXPECT_NEAR(ratio(dx, -1e30 * tail), 1, 2e-5);
}

TEST_P(Subnormals, ElusGradientReachesTheTail) {
  const Tensor dx = poisoned({1});
  stream.run(elu_backward(1, tensor(Array({1}, -90)), tensor(Array({1}, 1e30)), dx));
  EXPECT_NEAR(ratio(dx, 1e30 * tail), 1, 2e-5);
}

// Here y = x / (1 + x^2), and the reciprocal of that denominator is subnormal.
TEST_P(Subnormals, NormalisationsTakeTheLargestDenominators) {
  constexpr double large = 1.2e19, gradient = 1e30;
  const Shape one = {1, 1, 1, 1};
  const Tensor x = tensor(Array(one, large)), dy = tensor(Array(one, gradient));
  const auto expect = [&](const Operation& operation, const Tensor& result, double wanted) {
    stream.run(operation);
    EXPECT_NEAR(ratio(result, wanted), 1, 2e-5);
  };
  const Tensor y = poisoned(one), dx = poisoned(one);
  const LrnDesc across{.size = 1, .alpha = 1, .beta = 1};
  expect(lrn_forward(across, x, y), y, 1 / large);
  expect(lrn_backward(across, x, {}, dy, dx), dx, -gradient / large / large);
  const ResponseNormDesc within{.size = 1, .alpha = 1, .beta = 1};
  expect(response_norm_forward(within, x, {}, y), y, 1 / large);
  expect(response_norm_backward(within, x, dy, dx), dx, -gradient / large / large);
}

}  // namespace
}  // namespace lamina::test
