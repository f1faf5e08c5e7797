// Each backward pass is the adjoint of its forward pass's derivative: <J v, dy> = <v, J^T dy>. This
// ties the backward references, and so every candidate, to the forward ones.
#include "reference/activation.hpp"
#include "reference/norm.hpp"
#include "reference/reference.hpp"
#include "reference/response_norm.hpp"
#include "support/assertions.hpp"
#include "support/random.hpp"

namespace lamina::test {
namespace {

// <J v, dy> at x, by central differences.
double directional_derivative(const std::function<Array(const Array&)>& forward, const Array& x,
                              const Array& v, const Array& dy) {
  constexpr double step = 1e-6;
  const auto at = [&](double distance) {
    Array moved = x;
    for (int64_t i = 0; i < x.count(); ++i) moved[i] += distance * v[i];
    return dot(forward(moved), dy);
  };
  return (at(step) - at(-step)) / (2 * step);
}

const ConvDesc uneven{.stride = {2, 1},
                      .padding = {1, -1},
                      .pad_after = HeightWidth{2, 3},
                      .dilation = {1, 2},
                      .groups = 2};
const Shape uneven_x = {2, 4, 7, 6};
const std::vector<Shape> uneven_filters = {{6, 2, 3, 2}, {4, 6, 6, 2, 3, 2}};

TEST(ReferenceAdjoints, Conv) {
  Random random("conv");
  for (const Shape& filter : uneven_filters) {
    const Array x = random.integers(uneven_x, -9, 9), w = random.integers(filter, -9, 9);
    const Array y = reference::conv_forward(uneven, x, w), dy = random.integers(y.shape, -9, 9);
    ASSERT_NE(dot(y, dy), 0);
    EXPECT_EQ(dot(y, dy), dot(x, reference::conv_backward_data(uneven, dy, w, x.shape)));
    EXPECT_EQ(dot(y, dy), dot(w, reference::conv_backward_filter(uneven, x, dy, w.shape)));
  }
}

TEST(ReferenceAdjoints, Lrn) {
  Random random("lrn");
  const Array x = random.reals({2, 7, 2, 3}), v = random.reals(x.shape), dy = random.reals(x.shape);
  for (const lamina_lrn_window window :
       {LAMINA_LRN_EXTRA_BELOW, LAMINA_LRN_EXTRA_ABOVE, LAMINA_LRN_BLOCKED}) {
    const LrnDesc desc{4, 3, 0.75, 1.5, window};
    EXPECT_NEAR(directional_derivative(std::bind_front(reference::lrn_forward, desc), x, v, dy),
                dot(v, reference::lrn_backward(desc, x, dy).values), 1e-7);
  }
}

TEST(ReferenceAdjoints, ResponseNorm) {
  Random random("response_norm");
  const Array x = random.reals({1, 2, 6, 7}), v = random.reals(x.shape), dy = random.reals(x.shape);
  for (const bool contrast : {false, true}) {
    const ResponseNormDesc desc{4, 3, 0.75, 1.5, contrast};
    const auto forward = [&](const Array& at) {
      return reference::response_norm_forward(desc, at,
                                              reference::response_norm_v(desc, at).values);
    };
    EXPECT_NEAR(directional_derivative(forward, x, v, dy),
                dot(v, reference::response_norm_backward(desc, x, dy).values), 1e-7);
  }
}

TEST(ReferenceAdjoints, Norm) {
  Random random("norm");
  const Array x = random.reals({3, 4, 5}), v = random.reals(x.shape), dy = random.reals(x.shape);
  for (const NormDesc& desc : {NormDesc{},
                               {.training = false},
                               {LAMINA_INSTANCE_NORM},
                               {LAMINA_GROUP_NORM, 2},
                               {LAMINA_LAYER_NORM, 1, 2},
                               {LAMINA_RMS_NORM}}) {
    const auto statistics = reference::by_statistic(desc, x.shape);
    const auto parameters = reference::by_parameter(desc, x.shape);
    const Array scale = random.reals(parameters.shape), bias = random.reals(parameters.shape);
    const auto norm_of = [&](const Array& batch) {
      const auto [mean, variance] =
          reference::moments_of(statistics, batch, desc.kind != LAMINA_RMS_NORM);
      return reference::Normaliser{statistics, parameters, mean,
                                   reference::inverse_std_of(variance, 0.1), scale};
    };
    const auto forward = [&](const Array& at) {
      return reference::norm_forward(norm_of(desc.training ? at : x), bias, at).values;
    };
    const auto gradients = reference::norm_backward(desc, norm_of(x), x, {dy, dy});
    EXPECT_NEAR(directional_derivative(forward, x, v, dy), dot(v, gradients.dx.values), 1e-7);
    // y is linear in the scale and the bias.
    EXPECT_NEAR(dot(forward(x), dy),
                dot(scale, gradients.dscale.values) + dot(bias, gradients.dbias.values), 1e-12);
  }
}

TEST(ReferenceAdjoints, Activations) {
#define LISTED(NAME) LAMINA_##NAME,
  for (const lamina_function function : {LAMINA_EACH_ACTIVATION(LISTED)}) {
    for (const double x : {-7.0, -2.5, -0.3, 0.4, 2.0, 4.5, 7.0}) {
      const auto at = [&](long double shift) {
        return reference::activate(function, x + shift, 0.25);
      };
      EXPECT_NEAR((at(1e-6).value - at(-1e-6).value) / 2e-6, at(0).slope, 1e-9)
          << function << " at " << x;
    }
  }
#undef LISTED
}

TEST(ReferenceAdjoints, Softmax) {
  Random random("softmax");
  const Array x = random.reals({2, 7, 3}), v = random.reals(x.shape), dy = random.reals(x.shape);
  for (const bool log : {false, true}) {
    const SoftmaxDesc desc{1, log};
    const Array y = reference::softmax_forward(desc, x);
    EXPECT_NEAR(directional_derivative(std::bind_front(reference::softmax_forward, desc), x, v, dy),
                dot(v, reference::softmax_backward(desc, y, dy).values), 1e-7);
  }
}

TEST(ReferenceAdjoints, NllLoss) {
  Random random("nll_loss");
  const Array x = random.integers({9, 4}, -9, 9), labels = random.integers({9}, 0, 3);
  EXPECT_EQ(3 * reference::nll_loss_forward({2}, x, labels),
            dot(x, reference::nll_loss_backward({2}, labels, 3, x.shape)));
}

using DeviceAdjoints = OnEachDevice;

TEST_P(DeviceAdjoints, Conv) {
  Random random("conv");
  for (const Shape& filter : uneven_filters) {
    const Array x = random.integers(uneven_x, -9, 9), w = random.integers(filter, -9, 9);
    const Array dy = random.integers(conv_output_shape(uneven, tensor(x), tensor(w)), -9, 9);
    const Tensor y = poisoned(dy.shape), dx = poisoned(x.shape), dw = poisoned(w.shape);
    stream.run(conv_forward(uneven, tensor(x), tensor(w), {}, y));
    stream.run(conv_backward_data(uneven, tensor(dy), tensor(w), {}, dx));
    stream.run(conv_backward_filter(uneven, tensor(x), tensor(dy), dw));
    const double product = dot(dy, {dy.shape, values_of(y)});
    ASSERT_NE(product, 0);
    EXPECT_EQ(product, dot(x, {x.shape, values_of(dx)}));
    EXPECT_EQ(product, dot(w, {w.shape, values_of(dw)}));
  }
}

RUN_ON_EACH_DEVICE(DeviceAdjoints);

}  // namespace
}  // namespace lamina::test
