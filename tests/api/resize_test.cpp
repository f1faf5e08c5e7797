// Resizing: bad arguments, adjoint identities, and the roundings that decide a pixel.
#include "reference/resize.hpp"

#include "planning.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

namespace lamina::test::resizing {
namespace {

using Values = std::vector<double>;

TEST(ResizeArguments, AreChecked) {
  const auto fails = [](const ResizeDesc& desc, const Shape& y, const char* argument,
                        lamina_dtype dtype = LAMINA_FLOAT32) {
    return unplannable(resize_forward(desc, shaped({1, 2, 4, 4}), shaped(y, dtype)), argument,
                       dtype == LAMINA_FLOAT32 ? LAMINA_INVALID_ARGUMENT : LAMINA_INVALID_TYPE);
  };
  const Shape y{1, 2, 8, 8};
  EXPECT_TRUE(fails({.mode = 2}, y, "mode"));
  for (const lamina_resize_grid grid : {-1, 4, +LAMINA_GRID_ALIGN_CORNERS, +LAMINA_GRID_CENTERED})
    EXPECT_TRUE(fails({LAMINA_RESIZE_NEAREST, grid}, y, "grid"));
  EXPECT_TRUE(fails({LAMINA_RESIZE_BILINEAR, LAMINA_GRID_EXACT}, y, "grid"));
  for (const double step : {-1.0, 1e10, infinity, not_a_number})
    EXPECT_TRUE(fails({.step = {1, step}}, y, "step"));
  for (const Shape& wrong : {Shape{2, 2, 8, 8}, {1, 3, 8, 8}, {1, 2, 0, 8}, {2, 8, 8}})
    EXPECT_TRUE(fails({}, wrong, "y"));
  EXPECT_TRUE(fails({}, y, "y", LAMINA_FLOAT16));
  EXPECT_TRUE(fails({}, {1, 2, 1, 8, 8}, "y"));
  EXPECT_TRUE(fails({.depth_step = -1}, y, "depth_step"));
}

TEST(ResizeReference, HasAnAdjointGradient) {
  Random random("resize");
  const Array x = random.reals({2, 3, 7, 9}), dy = random.reals({2, 3, 16, 4});
  for (const ResizeDesc& desc : {ResizeDesc{},
                                 {.grid = LAMINA_GRID_EXACT},
                                 {LAMINA_RESIZE_BILINEAR},
                                 {LAMINA_RESIZE_BILINEAR, LAMINA_GRID_ALIGN_CORNERS},
                                 {LAMINA_RESIZE_BILINEAR, LAMINA_GRID_CENTERED, {0.3, 3}}}) {
    EXPECT_NEAR(dot(reference::resize_forward(desc, LAMINA_FLOAT64, x, dy.shape), dy),
                dot(x, reference::resize_backward(desc, LAMINA_FLOAT64, dy, x.shape)), 1e-12);
  }
}

class ResizeValues : public OnEachDevice {
 protected:
  // Of a row that holds 0, 1, 2 and so on, which shows each output's coordinate.
  Values coordinates(const ResizeDesc& desc, int64_t inputs, int64_t outputs) {
    Array x({1, 1, 1, inputs});
    std::iota(x.values.begin(), x.values.end(), 0);
    const Tensor y = poisoned({1, 1, 1, outputs});
    stream.run(resize_forward(desc, tensor(x), y));
    return values_of(y);
  }
};

TEST_P(ResizeValues, NearestRoundsAsPyTorchDoes) {
  // 23 * 14 / 46 is 7, but not with the step in float32.
  EXPECT_EQ(coordinates({}, 14, 46)[23], 6);
  EXPECT_EQ(coordinates({.grid = LAMINA_GRID_EXACT}, 5, 3), (Values{0, 2, 4}));
  EXPECT_EQ(coordinates({.step = {0, 1.5}}, 5, 6), (Values{0, 1, 3, 4, 4, 4}));
}

// In float32, 41 * (1 / 41) is less than 1.
TEST_P(ResizeValues, AnIntegerFactorRepeatsEachPixelEqually) {
  Values expected(82, 0);
  std::fill(expected.begin() + 41, expected.end(), 1);
  EXPECT_EQ(coordinates({}, 2, 82), expected);
  EXPECT_EQ(coordinates({.step = {0, 1.0 / 41}}, 2, 82), expected);
}

TEST_P(ResizeValues, BilinearGrids) {
  EXPECT_EQ(coordinates({LAMINA_RESIZE_BILINEAR}, 2, 4), (Values{0, 0.25, 0.75, 1}));
  EXPECT_EQ(coordinates({LAMINA_RESIZE_BILINEAR, LAMINA_GRID_ALIGN_CORNERS}, 3, 5),
            (Values{0, 0.5, 1, 1.5, 2}));
  const Values centered =
      coordinates({LAMINA_RESIZE_BILINEAR, LAMINA_GRID_CENTERED, {0, 1.5}}, 4, 4);
  EXPECT_EQ(Values(centered.begin(), centered.end() - 1), (Values{0, 0.5, 2}));
  EXPECT_NEAR(centered.back(), 2.99, 1e-6);
}

// Three images, and then three rows, lie so far apart that the last starts past element 2^31. Only
// their own pages are ever touched.
TEST_P(ResizeValues, OffsetsPast31Bits) {
  constexpr int64_t distance = (int64_t{1} << 30) + 4096;
  const Tensor buffer = large_tensor({2 * distance + 4096}, LAMINA_BFLOAT16);
  for (const int axis : {0, 2}) {
    Shape narrow{1, 1, 1, 1}, wide{1, 1, 1, 2};
    narrow[axis] = wide[axis] = 3;
    lamina_tensor view = Tensor::wrap(nullptr, wide, LAMINA_BFLOAT16).view();
    view.address = buffer.view().address;
    view.strides[axis] = distance;
    const Tensor y(view), dx = poisoned(narrow, LAMINA_BFLOAT16);
    stream.run(resize_forward({}, tensor(Array(narrow, {1, 2, 3}), LAMINA_BFLOAT16), y));
    stream.run(resize_backward({}, y, dx));
    EXPECT_EQ(values_of(dx), (Values{2, 4, 6}));
  }
}

// This one touches 6 GiB, so it is left to `make check-release`.
TEST_P(ResizeValues, DISABLED_CountsPast31Bits) {
  for (const lamina_resize_mode mode : {LAMINA_RESIZE_NEAREST, LAMINA_RESIZE_BILINEAR}) {
    const AxisOrder& order = mode == LAMINA_RESIZE_NEAREST ? nhwc : nchw;
    const Tensor x = large_tensor({9, 64, 1024, 1024}, LAMINA_BFLOAT16, order);
    const Tensor y = large_tensor({9, 64, 2048, 2048}, LAMINA_BFLOAT16, order);
    // The least and the greatest value of the last image.
    const auto range_of_last = [&](const Tensor& images) {
      const Tensor bound = poisoned({1, 1, 1, 1}, LAMINA_BFLOAT16);
      Values range;
      for (const double p : {-infinity, infinity}) {
        stream.run(norm(p, images.narrow(0, 8, 1), bound));
        range.push_back(values_of(bound)[0]);
      }
      return range;
    };
    stream.run(copy(tensor(Array({9, 1, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9})), x));
    stream.run(resize_forward({mode}, x, y));
    EXPECT_EQ(range_of_last(y), (Values{9, 9}));
    stream.run(fill(1, y));
    stream.run(resize_backward({mode}, y, x));
    EXPECT_EQ(range_of_last(x), (Values{4, 4}));
  }
}

RUN_ON_EACH_DEVICE(ResizeValues);

}  // namespace
}  // namespace lamina::test::resizing
