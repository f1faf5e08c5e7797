#include "network.hpp"

#include <span>

using lamina::AxisOrder;
using lamina::PlanListBuilder;
using lamina::Shape;
using lamina::Tensor;

namespace {

constexpr double momentum = 0.9;
constexpr double weight_decay = 5e-4;

struct Layer {
  enum Kind { convolution, locally_connected, linear, max_pool, lrn };
  Kind kind;
  int64_t window = 0;
  int64_t filters = 0;

  bool has_filters() const { return filters > 0; }
  bool has_relu() const { return has_filters() && kind != linear; }

  lamina::ConvDesc convolving() const {
    return {.padding = window / 2,
            .activation = has_relu() ? LAMINA_ACTIVATION_RELU : LAMINA_ACTIVATION_NONE,
            .allow_tf32 = true};
  }
  lamina::PoolDesc pooling() const {
    return {.window = window, .stride = 2, .rounding = LAMINA_ROUND_CEIL};
  }
  lamina::LrnDesc normalising() const {
    return {.size = window, .alpha = 1e-3, .beta = 0.75, .k = 1};
  }

  // The linear layer is a convolution whose filters cover the image. The others pad to keep its
  // size.
  Shape output_shape(const Shape& x) const {
    if (kind == max_pool) return lamina::pool_output_shape(pooling(), Tensor::wrap(nullptr, x));
    if (kind == linear) return {x[0], filters, 1, 1};
    return {x[0], has_filters() ? filters : x[1], x[2], x[3]};
  }
  Shape filter_shape(const Shape& x) const {
    if (kind == linear) return {filters, x[1], x[2], x[3]};
    if (kind == convolution) return {filters, x[1], window, window};
    return {x[2], x[3], filters, x[1], window, window};
  }
  Shape bias_shape(const Shape& x) const {
    return kind == locally_connected ? Shape{filters, x[2], x[3]} : Shape{filters};
  }
};

std::vector<Layer> layers(int64_t class_count) {
  return {{Layer::convolution, 5, 32},  //
          {Layer::max_pool, 3},
          {Layer::lrn, 5},
          {Layer::convolution, 5, 64},
          {Layer::lrn, 5},
          {Layer::max_pool, 3},
          {Layer::locally_connected, 3, 64},
          {Layer::locally_connected, 3, 32},
          {Layer::linear, 0, class_count}};
}

// A layer's filters and bias in one buffer, so that one pass updates both.
struct Parameters {
  Tensor all, w, bias;
};

int64_t count_of(const Shape& shape) { return Tensor::wrap(nullptr, shape).count(); }

// Channels go innermost, in images and filters alike, which is what the fastest kernels want.
Parameters new_parameters(lamina::Stream& stream, const Layer& layer, const Shape& x) {
  const bool local = layer.kind == Layer::locally_connected;
  const Shape w = layer.filter_shape(x), bias = layer.bias_shape(x);
  const Tensor all = Tensor::empty(stream.device(), {count_of(w) + count_of(bias)});
  stream.upload(all, std::vector<float>(all.count()));  // a fill would wait for a GPU's compiler
  const auto part = [&](int64_t first, const Shape& shape, const AxisOrder& order) {
    lamina_tensor view = Tensor::wrap(nullptr, shape, LAMINA_FLOAT32, order).view();
    view.address = all.narrow(0, first, 1).view().address;
    return Tensor(view, std::make_shared<Tensor>(all));
  };
  return {all, part(0, w, local ? AxisOrder{0, 1, 2, 4, 5, 3} : lamina::nhwc),
          part(count_of(w), bias, local ? AxisOrder{1, 2, 0} : AxisOrder{})};
}

// He's initialisation ahead of a ReLU, and PyTorch's default for a linear layer.
std::vector<float> initial_values(const Layer& layer, const Shape& x, Random& random) {
  const int64_t taps = layer.has_relu() ? layer.window * layer.window : x[2] * x[3];
  const double scale = 1 / std::sqrt(static_cast<double>(x[1] * taps));
  const int64_t weights = count_of(layer.filter_shape(x));
  std::vector<float> values(weights + count_of(layer.bias_shape(x)));
  for (float& value : std::span(values).first(layer.has_relu() ? weights : values.size())) {
    value = static_cast<float>(layer.has_relu() ? random.normal() * std::numbers::sqrt2 * scale
                                                : (2 * random.uniform() - 1) * scale);
  }
  return values;
}

Tensor temporary_images(PlanListBuilder& steps, const Shape& shape,
                        lamina_dtype dtype = LAMINA_FLOAT32) {
  return steps.temporary(shape, dtype, lamina::nhwc);
}

// A layer, with what its forward pass leaves for the backward one.
struct Stage {
  Layer layer;
  Tensor x, y;
  Tensor winners{};
  Parameters weights{}, velocities{};
};

Stage add_forward(PlanListBuilder& steps, const Layer& layer, const Tensor& x,
                  lamina::Stream& stream, Random& random) {
  Stage stage{layer, x, temporary_images(steps, layer.output_shape(x.shape()))};
  if (layer.kind == Layer::max_pool) {
    stage.winners = temporary_images(steps, stage.y.shape(), LAMINA_UINT8);
    steps.add(lamina::pool_forward(layer.pooling(), x, stage.y, stage.winners));
  } else if (layer.kind == Layer::lrn) {
    steps.add(lamina::lrn_forward(layer.normalising(), x, stage.y));
  } else {
    stage.weights = new_parameters(stream, layer, x.shape());
    stage.velocities = new_parameters(stream, layer, x.shape());
    stream.upload(stage.weights.all, initial_values(layer, x.shape(), random));
    steps.add(
        lamina::conv_forward(layer.convolving(), x, stage.weights.w, stage.weights.bias, stage.y));
  }
  return stage;
}

// Adds the batch's mean cross-entropy to loss, and returns the gradient of the scores, which is
// their softmax less 1 at each label.
Tensor add_loss(PlanListBuilder& steps, const Tensor& scores, const Tensor& labels,
                const Tensor& loss) {
  constexpr double mean = 1.0 / batch_size;
  const Shape rows = {batch_size, scores.size(1)};
  const Tensor log_probabilities = steps.temporary(rows), gradient = steps.temporary(rows);
  steps.add(lamina::softmax_forward({.log = true}, scores.reshape(rows), log_probabilities));
  steps.add(lamina::nll_loss_forward({}, log_probabilities, labels, loss), {mean, 1});
  steps.add(lamina::nll_loss_backward({}, labels, std::nullopt, gradient), {mean, 0});
  steps.add(lamina::softmax_forward({}, scores.reshape(rows), gradient), {mean, 1});
  return gradient.reshape(scores.shape());
}

// Returns the gradient of x. Max pooling and LRN keep a ReLU's zeros, and send a zero's gradient to
// nothing but a zero. So the next layer with filters can stop those gradients as it writes them.
Tensor add_backward_data(PlanListBuilder& steps, const Stage& stage, const Tensor& dy) {
  const Layer& layer = stage.layer;
  Tensor dx = temporary_images(steps, stage.x.shape());
  if (layer.kind == Layer::max_pool) {
    steps.add(lamina::pool_backward(layer.pooling(), dy, stage.winners, dx));
  } else if (layer.kind == Layer::lrn) {
    steps.add(lamina::lrn_backward(layer.normalising(), stage.x, std::nullopt, dy, dx));
  } else {
    const lamina::FusedConvDesc gated{
        .padding = layer.window / 2, .activation = LAMINA_RELU, .allow_tf32 = true};
    steps.add(lamina::fused_conv_backward_data(gated, dy, stage.weights.w, dx, {.saved = stage.x}));
  }
  return dx;
}

// velocity = gradient + weight_decay * weights + momentum * velocity
// weights -= learning_rate * velocity
// The bias's gradient is the sum of bias_terms.
void add_update(PlanListBuilder& steps, const Stage& stage, const Tensor& dy,
                const Tensor& bias_terms, const Tensor& learning_rate) {
  const auto& [velocity, of_w, of_bias] = stage.velocities;
  const Tensor& weights = stage.weights.all;
  const Tensor sums = of_bias.rank() == 1 ? of_bias.reshape({of_bias.count(), 1, 1}) : of_bias;
  steps.add(lamina::conv_backward_filter(stage.layer.convolving(), stage.x, dy, of_w),
            {1, momentum});
  steps.add(lamina::sum(bias_terms, sums), {1, momentum});
  // As a first step it would need no gradient, but a GPU would start it ahead of the forward pass.
  steps.add(lamina::copy(weights, velocity), {weight_decay, 1});
  steps.add(lamina::elementwise({LAMINA_ADDCMUL, -1}, {weights, learning_rate, velocity}, weights));
}

// Max pooling over a row of scores records which one won.
lamina::PlanList ending_in_classes(PlanListBuilder steps, const Tensor& scores,
                                   const Tensor& classes) {
  const int64_t class_count = scores.size(1);
  steps.add(lamina::pool_forward({.window = {1, class_count}},
                                 scores.reshape({batch_size, 1, 1, class_count}),
                                 steps.temporary(classes.shape()), classes));
  return steps.build();
}

}  // namespace

Network::Network(lamina::Stream stream, int64_t height, int64_t width, int64_t class_count,
                 Random& random)
    : stream_(std::move(stream)),
      loss_(Tensor::empty(stream_.device(), {1})),
      classes_(Tensor::empty(stream_.device(), {batch_size, 1, 1, 1}, LAMINA_INT32)) {
  stream_.upload(loss_, std::vector<float>{0});

  PlanListBuilder steps(stream_.device());
  Tensor x = steps.argument({batch_size, 1, height, width});
  std::vector<Stage> stages;
  for (const Layer& layer : layers(class_count))
    x = stages.emplace_back(add_forward(steps, layer, x, stream_, random)).y;
  const PlanListBuilder forward_steps = steps;

  const Tensor labels = steps.argument({batch_size}, LAMINA_UINT8);
  const Tensor learning_rate = steps.argument({1});
  Tensor dy = add_loss(steps, x, labels, loss_);
  Tensor bias_terms = dy;
  for (size_t i = stages.size(); i-- > 0;) {
    const Stage& stage = stages[i];
    // It reads the weights, so it comes before their update. The images need no gradient.
    const Tensor dx = i > 0 ? add_backward_data(steps, stage, dy) : Tensor();
    if (stage.layer.has_filters()) add_update(steps, stage, dy, bias_terms, learning_rate);
    // Max pooling only moves gradients within a channel, so the smaller tensor has the same sums.
    bias_terms = stage.layer.kind == Layer::max_pool ? dy : dx;
    dy = dx;
  }
  training_ = steps.build();
  // Its one new kernel compiles during the training.
  classifying_ = std::async(std::launch::async, ending_in_classes, forward_steps, x, classes_);
}

void Network::train(const Batch& batch) {
  stream_.run(*training_, {batch.images, batch.labels, batch.learning_rate});
}

std::vector<int32_t> Network::classify(const Batch& batch) {
  stream_.run(classifying_.get(), {batch.images});
  return stream_.download<int32_t>(classes_);
}

double Network::take_loss() {
  const float loss = stream_.download<float>(loss_)[0];
  stream_.upload(loss_, std::vector<float>{0});
  return loss;
}
