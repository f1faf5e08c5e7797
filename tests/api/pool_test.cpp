// Pooling: bad arguments, adjoint identities, and values that other libraries have got wrong.
#include "reference/pool.hpp"

#include <cmath>

#include "planning.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

namespace lamina::test::pooling {
namespace {

using Values = std::vector<double>;

TEST(PoolOptions, AreChecked) {
  const Tensor x = shaped({1, 2, 4, 4}), y = shaped({1, 2, 2, 2});
  const PoolDesc average{.window = 2, .mode = LAMINA_POOL_AVERAGE};
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .mode = 4}, x, y), "mode"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .axes = 2}, x, y), "axes"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .lowest = not_a_number}, x, y), "lowest"));
  EXPECT_TRUE(unplannable(pool_forward(average, x, y, shaped(y.shape(), LAMINA_UINT8)), "indices"));
  EXPECT_TRUE(unplannable(pool_backward(average, shaped({1, 2, 5, 5}), std::nullopt, x), "dy"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 1 << 12}, shaped({1, 2, 1 << 13, 1 << 13}), y, y),
                          "indices"));

  PoolDesc adaptive{.rounding = LAMINA_ROUND_ADAPTIVE};
  EXPECT_TRUE(unplannable(pool_forward(adaptive, x, y), "rounding"));
  adaptive.mode = LAMINA_POOL_AVERAGE;
  EXPECT_TRUE(unplannable(pool_forward(adaptive, x, shaped({1, 2, 0, 2})), "y"));
  EXPECT_TRUE(unplannable(pool_forward(adaptive, x, shaped({1, 3, 2, 2})), "y"));
  EXPECT_TRUE(refused([&] { pool_output_shape(adaptive, x); }, "rounding"));
  adaptive.padding = 1;
  EXPECT_TRUE(unplannable(pool_forward(adaptive, x, y), "pad_before"));

  const PoolDesc channels{.window = {2, 1}, .axes = LAMINA_POOL_CHANNELS};
  EXPECT_EQ(pool_output_shape(channels, x), (Shape{1, 1, 4, 4}));
  EXPECT_TRUE(unplannable(pool_forward(channels, x, y), "y"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .axes = channels.axes}, x, y), "window"));
  EXPECT_TRUE(unplannable(pool_forward({.window = {3, 1}, .axes = channels.axes}, x, y), "window"));

  EXPECT_TRUE(unplannable(pool_backward_by_value(average, x, y, y, x), "mode"));
  EXPECT_TRUE(unplannable(pool_backward_by_value({.window = 2, .ties = 2}, x, y, y, x), "ties"));
  EXPECT_TRUE(unplannable(pool_backward_by_value({.window = 2}, y, y, y, x), "x"));
  EXPECT_TRUE(unplannable(pool_backward_by_value({.window = 2}, x, x, y, x), "y"));
  EXPECT_TRUE(
      unplannable(pool_backward_by_value({.window = 2}, x, shaped(y.shape(), LAMINA_FLOAT16), y, x),
                  "y", LAMINA_INVALID_TYPE));
}

TEST(PoolOptions, OfVolumesAreChecked) {
  const Tensor x = shaped({1, 2, 6, 4, 4}), y = shaped({1, 2, 3, 2, 2});
  EXPECT_EQ(pool_output_shape({.window = 2}, x), y.shape());
  EXPECT_EQ(pool_output_shape({.window = {2, 4}}, x), (Shape{1, 2, 6, 2, 1}));
  EXPECT_TRUE(unplannable(pool_forward({.window = {7, 2, 2}}, x, y), "depth_window"));
  EXPECT_TRUE(unplannable(pool_forward({.window = {-1, 2, 2}}, x, y), "depth_window"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2}, x, shaped({1, 2, 2, 2})), "y"));
  EXPECT_TRUE(
      unplannable(pool_forward({.window = {2, 1}, .axes = LAMINA_POOL_CHANNELS}, x, y), "x"));
  const PoolDesc adaptive{
      .padding = {1, 0, 0}, .mode = LAMINA_POOL_AVERAGE, .rounding = LAMINA_ROUND_ADAPTIVE};
  EXPECT_TRUE(unplannable(pool_forward(adaptive, x, y), "depth_pad_before"));
  EXPECT_TRUE(
      unplannable(pool_forward({.window = 7}, shaped({1, 1, 7, 7, 7}), shaped({1, 1, 1, 1, 1}),
                               shaped({1, 1, 1, 1, 1}, LAMINA_UINT8)),
                  "indices"));
}

TEST(PoolReference, HasAnAdjointGradient) {
  Random random("pool");
  const Array x = random.reals({2, 7, 8, 9});
  const PoolDesc image{.window = 3, .stride = 2, .padding = 1, .dilation = {1, 2}};
  const PoolDesc channels{
      .window = {3, 1}, .stride = HeightWidth{2, 1}, .axes = LAMINA_POOL_CHANNELS};
  const auto check = [&](const PoolDesc& desc, const Shape& shape, lamina_dtype index_type) {
    const Array dy = random.reals(shape);
    const auto [y, indices] = reference::pool_forward(desc, x, shape, index_type);
    const Array dx = reference::pool_backward(desc, dy, indices, index_type, x.shape);
    EXPECT_NEAR(dot(y, dy), dot(x, dx), 1e-12);
    if (desc.mode != LAMINA_POOL_MAX) return;
    EXPECT_EQ(reference::pool_backward_by_value(desc, x, y, dy).values, dx.values);
  };
  for (PoolDesc desc : {image, channels}) {
    for (desc.mode = LAMINA_POOL_MAX; desc.mode <= LAMINA_POOL_MAX_OF_NUMBERS; ++desc.mode) {
      for (const lamina_dtype index_type : {LAMINA_UINT8, LAMINA_INT64, LAMINA_FLOAT32})
        check(desc, reference::pool_output_shape(desc, x.shape), index_type);
    }
  }
  check({.mode = LAMINA_POOL_AVERAGE, .rounding = LAMINA_ROUND_ADAPTIVE}, {2, 7, 3, 11},
        LAMINA_UINT8);
}

class PoolValues : public OnEachDevice {
 protected:
  Tensor row(const Values& values) { return tensor(Array({1, 1, 1, std::ssize(values)}, values)); }
  Values pooled(const PoolDesc& desc, const Tensor& x, int64_t outputs,
                const OptionalTensor& indices = std::nullopt) {
    const Tensor y = poisoned({1, 1, 1, outputs}, x.dtype());
    stream.run(pool_forward(desc, x, y, indices));
    return values_of(y);
  }
};

TEST_P(PoolValues, CeilModeAveragesNoWindowOfPadding) {
  PoolDesc desc{.window = {1, 2},
                .padding = {0, 1},
                .mode = LAMINA_POOL_AVERAGE,
                .rounding = LAMINA_ROUND_CEIL};
  const Tensor x = row({1, 2, 3, 4, 5});
  EXPECT_EQ(pooled(desc, x, 3), (Values{0.5, 2.5, 4.5}));
  desc.mode = LAMINA_POOL_AVERAGE_UNPADDED;
  EXPECT_EQ(pooled(desc, x, 3), (Values{1, 2.5, 4.5}));
}

TEST_P(PoolValues, TheLastNanIsIndexedUnlessOnlyNumbersWin) {
  const Tensor x = row({not_a_number, not_a_number, 3, not_a_number, -infinity, -infinity});
  const Tensor indices = poisoned({1, 1, 1, 3}, LAMINA_INT64), torch7 = poisoned(indices.shape());
  EXPECT_TRUE(std::isnan(pooled({.window = {1, 2}}, x, 3, indices)[1]));
  EXPECT_EQ(values_of(indices), (Values{1, 3, 4}));
  EXPECT_EQ(
      pooled({.window = {1, 2}, .mode = LAMINA_POOL_MAX_OF_NUMBERS, .lowest = -8}, x, 3, torch7),
      (Values{-8, 3, -8}));
  EXPECT_EQ(values_of(torch7), (Values{0, 3, 0}));
}

TEST_P(PoolValues, TiesByValue) {
  PoolDesc desc{.window = {1, 2}, .stride = 1};
  const Tensor x = row({4, 4, 4, 1}), y = row({4, 4, 4}), dy = row({1, 10, 100}),
               dx = poisoned(x.shape());
  stream.run(pool_backward_by_value(desc, x, y, dy, dx));
  EXPECT_EQ(values_of(dx), (Values{1, 10, 100, 0}));
  desc.ties = LAMINA_TIES_ALL;
  stream.run(pool_backward_by_value(desc, x, y, dy, dx));
  EXPECT_EQ(values_of(dx), (Values{1, 11, 110, 0}));
}

// The second shape takes the sliding windows, and the first does not.
TEST_P(PoolValues, LargeHalfPrecisionAveragesAreExact) {
  const PoolDesc desc{.mode = LAMINA_POOL_AVERAGE, .rounding = LAMINA_ROUND_ADAPTIVE};
  for (const lamina_dtype dtype : {LAMINA_FLOAT16, LAMINA_BFLOAT16}) {
    const Tensor x = tensor(Array({1, 1, 96, 96}, 9), dtype);
    EXPECT_EQ(pooled(desc, x, 1), Values{9});
    EXPECT_EQ(pooled(desc, x, 5), Values(5, 9));
  }
}

// This one touches 6 GiB, so it is left to `make check-release`.
TEST_P(PoolValues, DISABLED_CountsPast31Bits) {
  const Shape images{9, 64, 2048, 2048};
  for (const AxisOrder& order : {nhwc, nchw}) {
    const Tensor x = large_tensor(images, LAMINA_BFLOAT16, order);
    const auto corner = [&](const Tensor& source) {
      const Tensor last = poisoned({9, 1, 1, 1});
      Tensor view = source;
      for (const int axis : {1, 2, 3}) view = view.narrow(axis, view.size(axis) - 1, 1);
      stream.run(copy(view, last));
      return values_of(last);
    };
    const Array numbers({9, 1, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
    const PoolDesc average{.window = 2, .mode = LAMINA_POOL_AVERAGE};
    const PoolDesc channels{.window = {4, 1}, .axes = LAMINA_POOL_CHANNELS};
    for (const PoolDesc& desc : {average, channels}) {
      const Tensor y = Tensor::empty(device, pool_output_shape(desc, x), LAMINA_BFLOAT16, order);
      stream.run(copy(tensor(numbers), x));
      stream.run(pool_forward(desc, x, y));
      EXPECT_EQ(corner(y), numbers.values);
      PoolDesc spreading = desc;
      spreading.mode = LAMINA_POOL_AVERAGE;
      stream.run(pool_backward(spreading, y, std::nullopt, x), {-4, 0});
      EXPECT_EQ(corner(x), (Values{-1, -2, -3, -4, -5, -6, -7, -8, -9}));
    }
  }
}

// One volume has over 2^31 elements. This too is left to `make check-release`.
TEST_P(PoolValues, DISABLED_VolumePast31Bits) {
  const Shape volume{1, 16, 130, 1024, 1024};
  const AxisOrder ndhwc{0, 2, 3, 4, 1};
  const PoolDesc maximum{.window = 2};
  const Tensor x = large_tensor(volume, LAMINA_BFLOAT16, ndhwc);
  const Tensor y = Tensor::empty(device, pool_output_shape(maximum, x), LAMINA_BFLOAT16, ndhwc);
  const Tensor indices = Tensor::empty(device, y.shape(), LAMINA_UINT8, ndhwc);
  // Of the last two frames.
  const auto corners = [&](const Tensor& source) {
    const Tensor last = poisoned({1, 1, 2, 1, 1});
    Tensor view = source.narrow(2, source.size(2) - 2, 2);
    for (const int axis : {1, 3, 4}) view = view.narrow(axis, view.size(axis) - 2, 1);
    stream.run(copy(view, last));
    return values_of(last);
  };
  Array frames({1, 1, 130, 1, 1});
  std::iota(frames.values.begin(), frames.values.end(), 0);
  stream.run(copy(tensor(frames), x));
  stream.run(pool_forward(maximum, x, y, indices));
  EXPECT_EQ(corners(y), (Values{127, 129}));
  stream.run(pool_backward(maximum, y, indices, x));
  EXPECT_EQ(corners(x), (Values{0, 129}));
  stream.run(resize_forward({}, y, x));
  EXPECT_EQ(corners(x), (Values{129, 129}));
  stream.run(resize_backward({LAMINA_RESIZE_BILINEAR}, x, y));
  EXPECT_EQ(corners(y), (Values{1016, 1032}));
}

RUN_ON_EACH_DEVICE(PoolValues);

}  // namespace
}  // namespace lamina::test::pooling
