// Each operation refuses a bad descriptor or tensor when it is planned, and names it.
#include "planning.hpp"
#include "support/assertions.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

constexpr int64_t huge = std::numeric_limits<int64_t>::max();

class ConvArguments : public testing::Test {
 protected:
  Operation forward(const ConvDesc& desc = {}) const { return conv_forward(desc, x, w, bias, y); }

  Tensor x = shaped({2, 4, 5, 5}), w = shaped({6, 4, 3, 3}), bias = shaped({6}),
         y = shaped({2, 6, 3, 3});
};

TEST_F(ConvArguments, AcceptsTheUnspoiltCall) {
  EXPECT_EQ(Plan(Device("cpu"), forward()).flops(), 2.0 * (2 * 6 * 3 * 3) * (4 * 3 * 3));
  EXPECT_EQ(Plan(Device("cpu"), forward()).bytes(),
            x.bytes() + w.bytes() + bias.bytes() + y.bytes());
}

TEST_F(ConvArguments, Descriptor) {
  for (const int64_t bad : {int64_t{0}, int64_t{-1}, huge, -huge - 1}) {
    EXPECT_TRUE(unplannable(forward({.stride = {1, bad}}), "stride"));
    EXPECT_TRUE(unplannable(forward({.dilation = {bad, 1}}), "dilation"));
    EXPECT_TRUE(unplannable(forward({.groups = bad}), "groups"));
  }
  EXPECT_TRUE(unplannable(forward({.padding = huge}), "pad_before"));
  EXPECT_TRUE(unplannable(forward({.pad_after = -huge}), "pad_after"));
  EXPECT_TRUE(unplannable(forward({.padding = (1 << 30) - 1}), "w", LAMINA_UNSUPPORTED));
  for (const int64_t shift : {(1 << 30) - 5, 5 - (1 << 30)}) {
    EXPECT_TRUE(
        unplannable(forward({.padding = shift, .pad_after = -shift}), "w", LAMINA_UNSUPPORTED));
  }
  EXPECT_TRUE(unplannable(forward({.padding = -2}), "w"));
  EXPECT_TRUE(unplannable(forward({.dilation = 3}), "w"));
  EXPECT_TRUE(unplannable(forward({.groups = 3}), "groups"));
  EXPECT_TRUE(unplannable(forward({.groups = 4}), "groups"));
  EXPECT_TRUE(unplannable(forward({.activation = 9}), "activation"));
}

TEST_F(ConvArguments, Shapes) {
  for (const Shape& bad : {Shape{4, 5, 5}, Shape{2, 0, 5, 5}, Shape{2, 4, 5, 0}}) {
    EXPECT_TRUE(unplannable(conv_forward({}, shaped(bad), w, bias, y), "x"));
    EXPECT_TRUE(unplannable(conv_backward_data({}, y, w, {}, shaped(bad)), "dx"));
  }
  for (const Shape& bad : {Shape{6, 4, 3}, Shape{6, 3, 3, 3}, Shape{6, 4, 0, 3}, Shape{6, 4, 6, 3},
                           Shape{3, 2, 6, 4, 3, 3}}) {
    EXPECT_TRUE(unplannable(conv_forward({}, x, shaped(bad), bias, y), "w"));
    EXPECT_TRUE(unplannable(conv_backward_filter({}, x, y, shaped(bad)), "dw"));
  }
  for (const Shape& bad : {Shape{2, 6, 3, 4}, Shape{3, 6, 3, 3}, Shape{2, 6, 9}}) {
    EXPECT_TRUE(unplannable(conv_forward({}, x, w, bias, shaped(bad)), "y"));
    EXPECT_TRUE(unplannable(conv_backward_data({}, shaped(bad), w, {}, x), "dy"));
    EXPECT_TRUE(unplannable(conv_backward_filter({}, x, shaped(bad), w), "dy"));
  }
  EXPECT_TRUE(unplannable(conv_forward({}, x, w, shaped({5}), y), "bias"));
  EXPECT_TRUE(unplannable(conv_backward_data({}, y, w, bias, x), "bias"));
  EXPECT_TRUE(unplannable(conv_forward({}, shaped({1, 4, 5, 1 << 30}), w, bias, y), "x",
                          LAMINA_UNSUPPORTED));
}

TEST_F(ConvArguments, Volumes) {
  x = shaped({2, 4, 7, 5, 5});
  EXPECT_TRUE(unplannable(forward(), "w"));
  w = shaped({6, 4, 2, 3, 3});
  EXPECT_TRUE(unplannable(forward(), "y"));
  y = shaped({2, 6, 6, 3, 3});
  EXPECT_EQ(Plan(Device("cpu"), forward()).flops(), 2.0 * (2 * 6 * 6 * 3 * 3) * (4 * 2 * 3 * 3));
  EXPECT_EQ(conv_output_shape({.stride = 2, .padding = {1, 0, 2}}, x, w), (Shape{2, 6, 4, 2, 4}));
  EXPECT_EQ(conv_output_shape({.stride = {2, 2}}, x, w), (Shape{2, 6, 6, 2, 2}));
  for (const int64_t bad : {int64_t{-1}, huge}) {
    EXPECT_TRUE(unplannable(forward({.stride = {bad, 1, 1}}), "depth_stride"));
    EXPECT_TRUE(unplannable(forward({.dilation = {bad, 1, 1}}), "depth_dilation"));
  }
  EXPECT_TRUE(unplannable(forward({.padding = {huge, 0, 0}}), "depth_pad_before"));
  EXPECT_TRUE(unplannable(forward({.pad_after = {{-huge, 0, 0}}}), "depth_pad_after"));
  EXPECT_TRUE(unplannable(forward({.dilation = {7, 1, 1}}), "w"));
  EXPECT_TRUE(unplannable(conv_forward({}, x, w, shaped({6, 6, 3, 3}), y), "bias"));
  EXPECT_TRUE(unplannable(conv_backward_filter({.filter_tile = 2}, x, y, w), "filter_tile"));
}

TEST_F(ConvArguments, Types) {
  const auto as = [](const Tensor& tensor, lamina_dtype dtype) {
    return shaped(tensor.shape(), dtype);
  };
  EXPECT_TRUE(
      unplannable(conv_forward({}, as(x, LAMINA_INT32), w, bias, y), "x", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(
      unplannable(conv_forward({}, as(x, LAMINA_COMPLEX64), w, bias, y), "x", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(
      unplannable(conv_forward({}, x, as(w, LAMINA_FLOAT16), bias, y), "w", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(conv_forward({}, x, w, as(bias, LAMINA_FLOAT64), y), "bias",
                          LAMINA_INVALID_TYPE));
  EXPECT_TRUE(
      unplannable(conv_forward({}, x, w, bias, as(y, LAMINA_BFLOAT16)), "y", LAMINA_INVALID_TYPE));
}

TEST(PoolArguments, AreChecked) {
  const Tensor x = shaped({1, 2, 4, 4}), y = shaped({1, 2, 2, 2});
  const Tensor indices = shaped(y.shape(), LAMINA_INT32);
  EXPECT_TRUE(unplannable(pool_forward({.window = 0}, x, y), "window"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 5}, x, y), "window"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .stride = 0}, x, y), "stride"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .dilation = 0}, x, y), "dilation"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .mode = -1}, x, y), "mode"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2, .rounding = 4}, x, y), "rounding"));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2}, x, y, shaped(y.shape(), LAMINA_FLOAT16)),
                          "indices", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(pool_forward({.window = 2}, x, y, shaped({1, 2, 2, 3}, LAMINA_INT32)),
                          "indices"));
  EXPECT_TRUE(unplannable(
      pool_forward({.window = 16}, shaped({1, 2, 32, 32}), y, shaped(y.shape(), LAMINA_UINT8)),
      "indices"));
  EXPECT_TRUE(unplannable(
      pool_forward({.window = 1 << 15}, shaped({1, 2, 1 << 16, 1 << 16}), y, indices), "indices"));
  EXPECT_TRUE(unplannable(pool_backward({.window = 2}, shaped({1, 2, 5, 5}), indices, x), "dy"));
  EXPECT_TRUE(unplannable(pool_backward({.window = 2}, y, std::nullopt, x), "indices"));
  EXPECT_TRUE(
      refused([&] { pool_output_shape({.rounding = LAMINA_ROUND_EXPLICIT}, x); }, "rounding"));
}

TEST(LrnArguments, AreChecked) {
  const Tensor x = shaped({1, 3, 2, 2}), other = shaped({1, 3, 2, 3});
  EXPECT_TRUE(unplannable(lrn_forward({.size = 0}, x, x), "size"));
  EXPECT_TRUE(unplannable(lrn_forward({.size = huge}, x, x), "size"));
  EXPECT_TRUE(unplannable(lrn_forward({.alpha = not_a_number}, x, x), "alpha"));
  EXPECT_TRUE(unplannable(lrn_forward({.beta = infinity}, x, x), "beta"));
  EXPECT_TRUE(unplannable(lrn_forward({.k = -infinity}, x, x), "k"));
  EXPECT_TRUE(unplannable(lrn_forward({.window = 3}, x, x), "window"));
  EXPECT_TRUE(unplannable(lrn_forward({}, x, other), "y"));
  EXPECT_TRUE(unplannable(lrn_forward({}, x, x, other), "denominator"));
  EXPECT_TRUE(unplannable(lrn_backward({}, x, {}, other, x), "dy"));
  EXPECT_TRUE(unplannable(lrn_backward({}, x, {}, x, other), "dx"));
}

TEST(SoftmaxArguments, AreChecked) {
  const Tensor x = shaped({2, 3}), other = shaped({3, 2});
  EXPECT_TRUE(unplannable(softmax_forward({.axis = 2}, x, x), "axis"));
  EXPECT_TRUE(unplannable(softmax_forward({.axis = -3}, x, x), "axis"));
  EXPECT_TRUE(unplannable(softmax_forward({}, shaped({}), shaped({})), "x"));
  EXPECT_TRUE(unplannable(softmax_forward({}, x, other), "y"));
  EXPECT_TRUE(unplannable(softmax_backward({}, x, other, x), "dy"));
  EXPECT_TRUE(unplannable(softmax_backward({}, x, x, shaped({2, 3}, LAMINA_FLOAT16)), "dx",
                          LAMINA_INVALID_TYPE));
}

TEST(NllLossArguments, AreChecked) {
  const Tensor x = shaped({2, 3}), labels = shaped({2}, LAMINA_INT64), loss = shaped({});
  EXPECT_TRUE(unplannable(nll_loss_forward({}, shaped({2}), labels, loss), "x"));
  EXPECT_TRUE(unplannable(nll_loss_forward({}, shaped({2, 0}), labels, loss), "x"));
  EXPECT_TRUE(
      unplannable(nll_loss_forward({}, x, shaped({2}), loss), "labels", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(nll_loss_forward({}, x, shaped({3}, LAMINA_INT64), loss), "labels"));
  EXPECT_TRUE(unplannable(nll_loss_forward({}, x, labels, shaped({2})), "loss"));
  EXPECT_TRUE(unplannable(nll_loss_backward({}, labels, shaped({2}), x), "dloss"));
}

TEST(ElementwiseArguments, AreChecked) {
  const Tensor y = shaped({2, 3}), bytes = shaped({2, 3}, LAMINA_UINT8);
  EXPECT_TRUE(unplannable(elementwise({.function = 1000}, {y}, y), "function"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_RELU}, {}, y), "a"));
  EXPECT_TRUE(unplannable(elementwise({LAMINA_RELU}, {y, y}, y), "b"));
  EXPECT_TRUE(unplannable(copy(shaped({2}), y), "a"));
  EXPECT_TRUE(unplannable(copy(shaped({4, 2, 3}), y), "a"));
  EXPECT_TRUE(unplannable(copy(y, bytes), "a", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(relu_forward(bytes, bytes), "y", LAMINA_INVALID_TYPE));
  for (const double bad : {256.0, -1.0, 0.5, not_a_number})
    EXPECT_TRUE(unplannable(fill(bad, bytes), "scalar"));
}

TEST(ReduceArguments, AreChecked) {
  EXPECT_TRUE(unplannable(sum(shaped({2, 3}), shaped({2})), "y"));
  EXPECT_TRUE(
      unplannable(sum(shaped({2, 3}), shaped({3}, LAMINA_FLOAT64)), "y", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(sum(shaped({2}, LAMINA_INT32), shaped({}, LAMINA_INT32)), "x",
                          LAMINA_INVALID_TYPE));
}

TEST(TensorArguments, AreChecked) {
  const Tensor good = shaped({2, 3});
  const auto copy_to = [&](void (*spoil)(lamina_tensor&)) {
    lamina_tensor view = good.view();
    spoil(view);
    return copy(good, Tensor(view));
  };
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.dtype = 99; }), "y", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.dtype = -1; }), "y", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.rank = LAMINA_MAX_RANK + 1; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.rank = -1; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.shape[0] = -2; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.address.offset = 2; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.strides[0] = 0; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.strides[0] = 2; }), "y"));
  EXPECT_TRUE(unplannable(copy_to([](auto& y) { y.shape[0] = y.shape[1] = huge; }), "y",
                          LAMINA_UNSUPPORTED));
  EXPECT_TRUE(
      unplannable(copy_to([](auto& y) { y.strides[0] = -huge - 1; }), "y", LAMINA_UNSUPPORTED));
}

TEST(WrapperViews, AreChecked) {
  const Tensor tensor = shaped({2, 3});
  EXPECT_TRUE(refused([&] { tensor.narrow(2, 0, 1); }, "axis"));
  EXPECT_TRUE(refused([&] { tensor.narrow(1, 2, 2); }, "first, length"));
  EXPECT_TRUE(refused([&] { tensor.narrow(1, huge, 1); }, "first, length"));
  EXPECT_TRUE(refused([&] { tensor.permute({0, 0}); }, "order"));
  EXPECT_TRUE(refused([&] { tensor.reshape({7}); }, "shape"));
  EXPECT_TRUE(refused([&] { tensor.permute({1, 0}).reshape({6}); }, "tensor"));
  EXPECT_TRUE(refused([&] { shaped(Shape(9, 1)); }, "tensor"));
}

}  // namespace
}  // namespace lamina::test
