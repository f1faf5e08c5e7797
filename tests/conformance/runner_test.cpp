// The runner is shown operations that are wrong on purpose, and must say so.
#include "conformance/runner.hpp"

#include <utility>

#include "reference/reference.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

// The fault found when operation stands in for a copy from x to y.
std::string fault_of(const std::function<Operation(const Tensor&, const Tensor&)>& operation,
                     double relative_error = 0, const View& view = {}) {
  const Problem problem{
      {{"x", Role::input, {5}, LAMINA_FLOAT32, {}}, {"y", Role::result, {5}, LAMINA_FLOAT32, view}},
      [&](const Tensors& t) { return operation(t.at("x"), t.at("y")); },
      [&](const Arrays& in) {
        Array y = in.at("x");
        y[3] *= 1 + relative_error;
        return Expectations{{"y", {y}}};
      }};
  return run_candidates(Device("cpu"), problem, "seed").at(0).fault;
}

Tensor reshaped(const Tensor& tensor, int64_t length, int64_t stride = 1) {
  lamina_tensor view = tensor.view();
  view.shape[0] = length;
  view.strides[0] = stride;
  return Tensor(view);
}

TEST(Runner, PassesARightResult) { EXPECT_EQ(fault_of(copy), ""); }

TEST(Runner, FindsAnErrorOfTwoUlps) {
  EXPECT_TRUE(mentions(fault_of(copy, 0x1p-22), {"y(3) is", "1 of (5)"}));
}

TEST(Runner, FindsAnElementLeftUnwritten) {
  const auto short_copy = [](const Tensor& x, const Tensor& y) {
    return copy(reshaped(x, 4), reshaped(y, 4));
  };
  EXPECT_TRUE(mentions(fault_of(short_copy), {"y(4) is nan"}));
}

TEST(Runner, FindsAWritePastTheEnd) {
  const auto long_copy = [](const Tensor& x, const Tensor& y) {
    return copy(reshaped(x, 6), reshaped(y, 6));
  };
  EXPECT_TRUE(mentions(fault_of(long_copy), {"wrote outside y at byte 20"}));
}

TEST(Runner, FindsAWriteInAGap) {
  const auto packed_copy = [](const Tensor& x, const Tensor& y) { return copy(x, reshaped(y, 5)); };
  EXPECT_TRUE(mentions(fault_of(packed_copy, 0, {.step = 2}), {"wrote outside y at byte 4"}));
}

// The fault found in a complex copy when one expected imaginary part is off.
std::string complex_fault_of(double error, double relative_l2) {
  const Problem problem{{{"x", Role::input, {50}, LAMINA_COMPLEX64, {}},
                         {"y", Role::result, {50}, LAMINA_COMPLEX64, {}}},
                        [](const Tensors& t) { return copy(t.at("x"), t.at("y")); },
                        [&](const Arrays& in) {
                          Expected y{.values = in.at("x"), .relative_l2 = relative_l2};
                          y.values.imag[3] += error;
                          return Expectations{{"y", y}};
                        }};
  return run_candidates(Device("cpu"), problem, "seed").at(0).fault;
}

TEST(Runner, FindsAWrongImaginaryPart) {
  EXPECT_EQ(complex_fault_of(0, 0), "");
  EXPECT_TRUE(mentions(complex_fault_of(1e-6, 0), {"y(3) is", "1 of (50)"}));
}

TEST(Runner, BoundsTheNormOfTheErrors) {
  EXPECT_EQ(complex_fault_of(1e-6, 1e-6), "");
  EXPECT_TRUE(mentions(complex_fault_of(1e-5, 1e-6), {"relative L2 error"}));
}

// Winograd's transforms mix the pixels of a 6 x 6 window, though their errors are small.
class RunnerOnWinograd : public testing::Test {
 protected:
  static Operation convolution(bool allow_winograd, const Tensors& t) {
    ConvDesc desc;
    desc.allow_winograd = allow_winograd;
    return conv_forward(desc, t.at("x"), t.at("w"), {}, t.at("y"));
  }

  std::string fault_of(const std::string& candidate) const {
    return run_candidates(Device("cpu"), problem, "seed", {candidate}).at(0).fault;
  }

  bool marks_zeros = false;
  Problem problem{
      {{"x", Role::input, {1, 8, 14, 14}, LAMINA_FLOAT32, {}},
       {"w", Role::input, {8, 8, 3, 3}, LAMINA_FLOAT32, {}},
       {"y", Role::result, {1, 8, 12, 12}, LAMINA_FLOAT32, {}}},
      std::bind_front(convolution, true),
      [this](const Arrays& in) {
        Expected y{reference::conv_forward(ConvDesc{}, in.at("x"), in.at("w")), Array({}, 1e-3)};
        for (const double sum : y.values.values)
          y.sums_only_zeros.push_back(marks_zeros && sum == 0);
        return Expectations{{"y", y}};
      }};
};

TEST_F(RunnerOnWinograd, FindsALeak) {
  EXPECT_EQ(fault_of("gemm"), "");
  EXPECT_TRUE(mentions(fault_of("winograd/"), {"huge pixels that it does not read changed y("}));
}

TEST_F(RunnerOnWinograd, FindsAWindowOfZerosThatIsNotZero) {
  marks_zeros = true;
  EXPECT_EQ(fault_of("gemm"), "");
  EXPECT_TRUE(mentions(fault_of("winograd/"), {"with many zeros", "expected 0 within 0"}));
}

TEST_F(RunnerOnWinograd, FindsAnInexactSumOfIntegers) {
  problem.exact_on_integers = true;
  EXPECT_EQ(fault_of("gemm"), "");
  EXPECT_TRUE(mentions(fault_of("winograd/"), {"with small integers"}));
}

TEST_F(RunnerOnWinograd, ExcusesOnlyThoseWhoOptIn) {
  marks_zeros = problem.exact_on_integers = true;
  problem.opted_in = std::exchange(problem.operation, std::bind_front(convolution, false));
  EXPECT_EQ(fault_of("winograd/"), "");
}

TEST(Numbers, RoundToNearestEven) {
  EXPECT_EQ(round_to(LAMINA_FLOAT16, 2049), 2048);
  EXPECT_EQ(round_to(LAMINA_FLOAT16, 2051), 2052);
  EXPECT_EQ(round_to(LAMINA_FLOAT16, 65519), 65504);
  EXPECT_EQ(round_to(LAMINA_FLOAT16, -65520), -infinity);
  EXPECT_EQ(round_to(LAMINA_FLOAT16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(round_to(LAMINA_BFLOAT16, 257), 256);
  EXPECT_EQ(round_to(LAMINA_BFLOAT16, 259), 260);
}

}  // namespace
}  // namespace lamina::test
