// Offsets and element counts past 32 bits.
#include "support/assertions.hpp"

namespace lamina::test {
namespace {

class LargeTensors : public OnEachDevice {
 protected:
  void SetUp() override {
    buffer = large_tensor({(images - 1) * distance + 4096}, LAMINA_BFLOAT16);
  }

  // Images that lie so far apart that the last starts past element 2^31. Only their own pages are
  // ever touched.
  Tensor spread(Shape shape, int64_t first) const {
    shape.insert(shape.begin(), images);
    lamina_tensor view = Tensor::wrap(nullptr, shape, LAMINA_BFLOAT16, nhwc).view();
    view.address = buffer.narrow(0, first, 1).view().address;
    view.strides[0] = distance;
    return Tensor(view);
  }
  std::vector<double> gathered(const Tensor& source) {
    const Tensor packed = poisoned(source.shape());
    stream.run(copy(source, packed));
    return values_of(packed);
  }
  static Array by_image(const std::vector<double>& values, const Shape& shape) {
    return Array({images, 1, 1, 1}, values).broadcast_to(shape);
  }

  static constexpr int64_t images = 3;
  static constexpr int64_t distance = (int64_t{1} << 30) + 4096;
  Tensor buffer;
};

TEST_P(LargeTensors, OffsetsPast31Bits) {
  const Tensor x = spread({8, 2, 2}, 0), y = spread({8, 2, 2}, 1024),
               pooled = spread({8, 1, 1}, 2048);
  stream.run(copy(tensor(by_image({1, 2, 3}, x.shape())), x));

  const Tensor w = tensor(Array({8, 8, 1, 1}, 1), LAMINA_BFLOAT16);
  stream.run(conv_forward({}, x, w, {}, y));
  EXPECT_EQ(gathered(y), by_image({8, 16, 24}, y.shape()).values);
  stream.run(conv_backward_data({}, x, w, {}, y), {1, 1});
  EXPECT_EQ(gathered(y), by_image({16, 32, 48}, y.shape()).values);
  stream.run(conv_backward_filter({}, x, y, w));
  EXPECT_EQ(values_of(w), std::vector<double>(64, 4 * (16 + 2 * 32 + 3 * 48)));

  stream.run(pool_forward({.window = 2}, x, pooled));
  EXPECT_EQ(gathered(pooled), by_image({1, 2, 3}, pooled.shape()).values);
  stream.run(sum(x, pooled));
  EXPECT_EQ(gathered(pooled), by_image({4, 8, 12}, pooled.shape()).values);
  stream.run(lrn_forward({.size = 3, .alpha = 0, .beta = 1, .k = 2}, x, y));
  EXPECT_EQ(gathered(y), by_image({0.5, 1, 1.5}, y.shape()).values);
  stream.run(response_norm_forward({.size = 3, .alpha = 0, .beta = 1, .k = 4}, x, {}, y));
  EXPECT_EQ(gathered(y), by_image({0.25, 0.5, 0.75}, y.shape()).values);
  stream.run(batch_norm_forward({.epsilon = 1.0 / 3}, x, {}, {}, {}, {}, y));
  EXPECT_EQ(gathered(y), by_image({-1, 0, 1}, y.shape()).values);
  stream.run(softmax_forward({.axis = 1}, x, y));
  EXPECT_EQ(gathered(y), Array(y.shape(), 0.125).values);
}

// This one compiles many kernels, so it is left to `make check-release`.
TEST_P(LargeTensors, DISABLED_NarrowLayersPast31Bits) {
  const auto expect_of_each_kernel = [&](const Operation& operation, const Tensor& result,
                                         const std::vector<double>& sums) {
    for (const Candidate& candidate : Plan(device, operation).candidates()) {
      if (!candidate.refusal.empty()) continue;
      stream.run(fill(-1, result));
      stream.run(Plan(device, operation, {candidate.name}), operation);
      EXPECT_EQ(gathered(result), by_image(sums, result.shape()).values) << candidate.name;
    }
  };
  const auto ones = [&](const Shape& shape) { return tensor(Array(shape, 1), LAMINA_BFLOAT16); };
  const Tensor x = spread({8, 2, 2}, 0), y = spread({8, 2, 2}, 1024), rgb = spread({3, 2, 2}, 2048);
  stream.run(copy(tensor(by_image({1, 2, 3}, x.shape())), x));

  // Each window covers the whole image.
  const ConvDesc dense{.padding = 1}, depthwise{.padding = 1, .groups = 8};
  expect_of_each_kernel(conv_forward(depthwise, x, ones({8, 1, 3, 3}), {}, y), y, {4, 8, 12});
  for (const Tensor& w : {ones({8, 3, 3, 3}), ones({2, 2, 8, 3, 3, 3})})
    expect_of_each_kernel(conv_backward_data(dense, x, w, {}, rgb), rgb, {32, 64, 96});
}

// This one touches 4 GiB, so it is left to `make check-release`.
TEST_P(LargeTensors, DISABLED_CountsPast31Bits) {
  const int64_t count = buffer.count();
  const Tensor tail = buffer.narrow(0, count - 8, 8);
  stream.run(fill(-1, buffer));
  EXPECT_EQ(values_of(tail), std::vector<double>(8, -1));
  stream.run(fill(3, tail.narrow(0, 4, 4)));
  stream.run(relu_forward(buffer, buffer));
  EXPECT_EQ(values_of(tail), (std::vector<double>{0, 0, 0, 0, 3, 3, 3, 3}));
  const Tensor total = poisoned({1}, LAMINA_BFLOAT16);
  stream.run(sum(buffer, total));
  EXPECT_EQ(values_of(total)[0], 12);
}

// This one takes 14 GiB. dy is 64 in the first channel of its last pixel, and 0 elsewhere.
TEST_P(LargeTensors, DISABLED_GradientsPast31Bits) {
  const Shape shape = {33, 64, 1024, 1024}, halved = {33, 64, 512, 512};
  const auto make = [&](const Shape& size, lamina_dtype dtype = LAMINA_BFLOAT16) {
    return large_tensor(size, dtype, nhwc);
  };
  const Tensor x = make(shape), dy = make(shape), dx = make(shape);
  const auto last_pixel = [](const Tensor& all) {
    return all.narrow(0, 32, 1).narrow(2, 1023, 1).narrow(3, 1023, 1);
  };
  const auto expect = [&](double first, double others) {
    std::vector<double> values(64, others);
    values[0] = first;
    EXPECT_EQ(gathered(last_pixel(dx)), values);
  };
  stream.run(fill(1.0 / 64, x));
  stream.run(fill(0, dy));
  stream.run(fill(64, last_pixel(dy).narrow(1, 0, 1)));

  stream.run(softmax_backward({.axis = 1}, x, dy, dx));
  expect(63.0 / 64, -1.0 / 64);
  stream.run(lrn_backward({.size = 3, .alpha = 0, .beta = 1, .k = 2}, x, {}, dy, dx));
  expect(32, 0);
  const Tensor pooled = make(halved), indices = make(halved, LAMINA_UINT8);
  stream.run(pool_forward({.window = 2}, dy, pooled, indices));
  stream.run(pool_backward({.window = 2}, pooled, indices, dx));
  expect(64, 0);
}

RUN_ON_EACH_DEVICE(LargeTensors);

using HugeViews = OnEachDevice;

// A broadcast image may be far larger than memory, and so than any copy of it.
TEST_P(HugeViews, AreReadInPlace) {
  constexpr int64_t channels = 1 << 13, side = 1 << 13;
  const Tensor one = tensor(Array({1}, 1), LAMINA_BFLOAT16);
  const auto ones = [&](const Shape& shape) {
    lamina_tensor view = Tensor::wrap(nullptr, shape, LAMINA_BFLOAT16).view();
    view.address = one.view().address;
    std::ranges::fill(view.strides, 0);
    return Tensor(view);
  };
  const Tensor y = poisoned({2, 1, 1, 1}, LAMINA_BFLOAT16);
  stream.run(conv_forward({.pad_after = 1 - side}, ones({2, channels, side, side}),
                          ones({1, channels, 1, 1}), {}, y));
  EXPECT_EQ(values_of(y), std::vector<double>(2, channels));
}

RUN_ON_EACH_DEVICE(HugeViews);

}  // namespace
}  // namespace lamina::test
