// Element-wise functions, reductions and shifts: bad input, and inputs on which other libraries
// have shipped wrong answers.
#include <cmath>

#include "planning.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

class MapArguments : public testing::Test {
 protected:
  static Tensor of(lamina_dtype dtype, const Shape& shape = {2, 3}) {
    return Tensor::wrap(nullptr, shape, dtype);
  }
  static testing::AssertionResult bad_type(const Operation& operation,
                                           const std::string& argument) {
    return unplannable(operation, argument, LAMINA_INVALID_TYPE);
  }

  Tensor r = of(LAMINA_FLOAT32), z = of(LAMINA_COMPLEX64), wide = of(LAMINA_COMPLEX128),
         whole = of(LAMINA_INT32);
};

TEST_F(MapArguments, ElementwiseInputs) {
  EXPECT_TRUE(unplannable(elementwise({-1}, {r}, r), "function"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_BACKWARD - 1}, {r}, r), "function"));
  EXPECT_TRUE(unplannable(activation_backward({LAMINA_ADD}, r, r, r), "function"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADD}, {}, r), "a"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADD}, {r, r, r}, r), "c"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADD_SCALED}, {r}, r), "b"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADDCMUL}, {r, r}, r), "c"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADD}, {r, of(LAMINA_FLOAT32, {2})}, r), "b"));
  EXPECT_TRUE(unplannable(elu_backward(1, r, of(LAMINA_FLOAT32, {5, 5}), r), "a"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_BERNOULLI, 1.5}, {r, r}, r), "scalar"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_ADD, 1, 1}, {r}, r), "scalar"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_WITH_REAL, 1, 1}, {z}, z), "scalar"));
}

TEST_F(MapArguments, ElementwiseTypes) {
  EXPECT_TRUE(bad_type(copy(z, r), "a"));
  EXPECT_TRUE(bad_type(copy(r, whole), "a"));
  EXPECT_TRUE(bad_type(tanh_forward(z, z), "y"));
  EXPECT_TRUE(bad_type(abs_forward(wide, r), "a"));
  EXPECT_TRUE(bad_type(abs_forward(whole, whole), "y"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_MULTIPLY}, {r, z}, r), "b"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_MULTIPLY}, {z, wide}, z), "b"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_POLAR}, {r, r}, r), "y"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_POLAR}, {z, r}, z), "a"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_WITH_IMAG}, {z, z}, z), "b"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_MASKED_FILL}, {z, z}, z), "b"));
  EXPECT_TRUE(bad_type(elementwise({LAMINA_BERNOULLI}, {r, r}, of(LAMINA_FLOAT16)), "y"));
}

TEST_F(MapArguments, Reductions) {
  EXPECT_TRUE(unplannable(norm(not_a_number, z, r), "p"));
  EXPECT_TRUE(unplannable(norm(2, z, of(LAMINA_FLOAT32, {2})), "y"));
  EXPECT_TRUE(bad_type(norm(2, wide, r), "y"));
  EXPECT_TRUE(bad_type(norm(2, whole, whole), "x"));
  EXPECT_TRUE(bad_type(sum(z, r), "y"));
  EXPECT_TRUE(unplannable(vdot(z, of(LAMINA_COMPLEX64, {2}), z), "b"));
  EXPECT_TRUE(bad_type(vdot(z, wide, z), "b"));
  EXPECT_TRUE(bad_type(vdot(r, z, r), "y"));
  constexpr int64_t side = int64_t{1} << 40;
  EXPECT_TRUE(unplannable(
      vdot(of(LAMINA_FLOAT32, {side, 1}), of(LAMINA_FLOAT32, {side}), of(LAMINA_FLOAT32, {})), "b",
      LAMINA_UNSUPPORTED));
}

TEST_F(MapArguments, Shifts) {
  EXPECT_TRUE(unplannable(fftshift({{2}}, z, z), "axes"));
  EXPECT_TRUE(unplannable(fftshift({{-3}}, z, z), "axes"));
  EXPECT_TRUE(unplannable(fftshift({{1, -1}}, z, z), "axes"));
  EXPECT_TRUE(unplannable(fftshift({{0, 1, 0}}, z, z), "axis_count"));
  EXPECT_TRUE(unplannable(fftshift({}, z, of(LAMINA_COMPLEX64, {3, 2})), "y"));
  EXPECT_TRUE(bad_type(fftshift({}, z, wide), "y"));
}

class MapFaults : public OnEachDevice {
 protected:
  using Complexes = std::vector<Complex>;
  using Reals = std::vector<double>;

  Tensor complexes(const Complexes& values) {
    return tensor(Array::complex({std::ssize(values)}, values), LAMINA_COMPLEX64);
  }
  static Tensor real_parts(const Tensor& z) {
    lamina_tensor view = z.view();
    view.dtype = LAMINA_FLOAT32;
    view.strides[0] *= 2;
    return Tensor(view);
  }
};

// 19 of each reach both the vector code and its tail.
TEST_P(MapFaults, ModulusAndNormSpanTheRange) {
  for (const double scale : {1e30, 1e-30, 6e37}) {
    const Tensor z = complexes(Complexes(19, {3 * scale, 4 * scale})), y = poisoned({19});
    stream.run(abs_forward(z, y));
    for (const double modulus : values_of(y)) EXPECT_NEAR(modulus / scale, 5, 1e-6);
    const Tensor length = poisoned({1});
    stream.run(norm(2, z.narrow(0, 0, 1), length));
    EXPECT_NEAR(values_of(length)[0] / scale, 5, 1e-6);
  }
  const Tensor y = poisoned({19});
  stream.run(abs_forward(complexes(Complexes(19, {not_a_number, -infinity})), y));
  EXPECT_EQ(values_of(y), Reals(19, infinity));
}

TEST_P(MapFaults, DivisionSpansTheRange) {
  const double top = 0x1.8p127, bottom = 0x1p-120;
  const Tensor a = complexes({{top, top}, {bottom, bottom}, {1, 1}, {1, -1}});
  stream.run(elementwise({LAMINA_DIVIDE},
                         {a, complexes({{top, -top}, {bottom, -bottom}, infinity, 0})}, a));
  const Complexes quotients = complex_values_of(a);
  for (const int i : {0, 1}) EXPECT_LT(std::abs(quotients[i] - Complex(0, 1)), 3e-7);
  EXPECT_EQ(quotients[2], Complex(0));
  EXPECT_EQ(quotients[3], Complex(infinity, -infinity));
}

TEST_P(MapFaults, ResultsMayReplaceInputsButNotPartsOfThem) {
  const Complexes values = {{3, 2}, {1, 1}, {0, 4}};
  const Tensor z = complexes(values), head = z.narrow(0, 0, 2), tail = z.narrow(0, 1, 2);
  const auto overlaps = [&](const Operation& operation) {
    return refused([&] { stream.run(operation); }, "y");
  };
  EXPECT_TRUE(overlaps(elementwise({LAMINA_MULTIPLY}, {tail, head}, tail)));
  EXPECT_TRUE(overlaps(elementwise({LAMINA_MULTIPLY}, {z, real_parts(z)}, z)));
  EXPECT_TRUE(overlaps(abs_forward(z, real_parts(z))));
  EXPECT_TRUE(overlaps(sum(z, z.narrow(0, 0, 1))));
  EXPECT_TRUE(overlaps(fftshift({}, head, tail)));
  EXPECT_EQ(complex_values_of(z), values);

  stream.run(elementwise({LAMINA_MULTIPLY}, {z, z}, z));
  EXPECT_EQ(complex_values_of(z), (Complexes{{5, 12}, {0, 2}, -16}));
}

TEST_P(MapFaults, ShiftsAtAnOddLength) {
  for (const bool inverse : {false, true}) {
    const Complexes expected =
        inverse ? Complexes{3, 4, 5, 6, 0, 1, 2} : Complexes{4, 5, 6, 0, 1, 2, 3};
    const Tensor x = complexes({0, 1, 2, 3, 4, 5, 6}), y = poisoned({7}, LAMINA_COMPLEX64);
    stream.run(fftshift({.inverse = inverse}, x, y));
    stream.run(fftshift({.inverse = inverse}, x, x));
    EXPECT_EQ(complex_values_of(y), expected);
    EXPECT_EQ(complex_values_of(x), expected);
  }
}

TEST_P(MapFaults, AbsOfOneElement) {
  const Tensor x = tensor(Array({1}, -3));
  stream.run(abs_forward(x, x));
  EXPECT_EQ(values_of(x), Reals{3});
}

// The squares and their sum are both past the range of float16.
TEST_P(MapFaults, HalfPrecisionNormsDoNotOverflow) {
  const Tensor y = poisoned({1}, LAMINA_FLOAT16);
  stream.run(norm(2, tensor(Array({96, 96}, 512), LAMINA_FLOAT16), y));
  EXPECT_EQ(values_of(y), Reals{96 * 512});
}

// These two take 4 and 8 GiB, so they are left to `make check-release`.
TEST_P(MapFaults, DISABLED_CountsPast31Bits) {
  const int64_t count = (int64_t{1} << 31) + 64;
  const Tensor x = large_tensor({count}, LAMINA_BFLOAT16), y = poisoned({1}, LAMINA_BFLOAT16);
  const Tensor last = x.narrow(0, count - 1, 1), middle = x.narrow(0, count / 2 - 1, 1);
  stream.run(fill(0, x));
  stream.run(fill(-3, last));
  stream.run(abs_forward(x, x));
  stream.run(fftshift({}, x, x));
  EXPECT_EQ(values_of(middle), Reals{3});
  stream.run(fill(4, last));
  stream.run(norm(2, x, y));
  EXPECT_EQ(values_of(y), Reals{5});
  stream.run(vdot(x, x, y));
  EXPECT_EQ(values_of(y), Reals{25});
  const Tensor rows = x.reshape({count / 64, 64});
  stream.run(fill(0, last));
  stream.run(softmax_forward({}, rows, rows));
  EXPECT_EQ(values_of(last), Reals{1.0 / 64});
}

// The elements have 32-bit offsets, but their parts do not.
TEST_P(MapFaults, DISABLED_PartsPast31Bits) {
  const int64_t distance = int64_t{1} << 30;
  const Tensor memory = large_tensor({distance + 1}, LAMINA_COMPLEX64);
  lamina_tensor view = memory.narrow(0, 0, 2).view();
  view.strides[0] = distance;
  const Tensor z(view), y = poisoned({1}, LAMINA_COMPLEX64);
  stream.run(copy(complexes({{1, 2}, {3, 4}}), z));
  stream.run(fftshift({}, z, z));
  EXPECT_EQ(complex_values_of(memory.narrow(0, distance, 1)), (Complexes{{1, 2}}));
  stream.run(vdot(z, z, y));
  EXPECT_EQ(complex_values_of(y), Complexes{30});
}

RUN_ON_EACH_DEVICE(MapFaults);

}  // namespace
}  // namespace lamina::test
