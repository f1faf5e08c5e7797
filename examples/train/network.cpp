#include "network.hpp"

using lamina::AxisOrder;
using lamina::Shape;
using lamina::Tensor;

namespace {

constexpr double momentum = 0.9;
constexpr double weight_decay = 5e-4;
// Of Fashion-MNIST's pixels, on a scale from 0 to 1.
constexpr double pixel_mean = 0.286;
constexpr double pixel_deviation = 0.353;

// A gradient goes straight into its velocity: velocity = gradient + momentum * velocity.
constexpr lamina::Scaling into_velocity{1, momentum};

// Room for a parameter, such that the next one starts aligned.
int64_t padded_count(const Shape& shape) {
  return (Tensor::wrap(nullptr, shape).count() + 63) / 64 * 64;
}

}  // namespace

struct Network::Layer {
  enum Kind { convolution, locally_connected, linear, max_pool, lrn };
  Kind kind;
  int64_t window = 0;
  int64_t filters = 0;

  bool has_filters() const { return filters > 0; }
  lamina::PoolDesc pooling() const {
    return {.window = window, .stride = 2, .rounding = LAMINA_ROUND_CEIL};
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

Network::Network(lamina::Stream stream, int64_t height, int64_t width, int64_t class_count,
                 Random& random)
    : stream_(std::move(stream)), device_(stream_.device()) {
  const std::vector<Layer> layers = {
      {Layer::convolution, 5, 32},  //
      {Layer::max_pool, 3},
      {Layer::lrn, 5},
      {Layer::convolution, 5, 64},
      {Layer::lrn, 5},
      {Layer::max_pool, 3},
      {Layer::locally_connected, 3, 64},
      {Layer::locally_connected, 3, 32},
      {Layer::linear, 0, class_count},
  };
  input_ = Tensor::empty(device_, {batch_size, 1, height, width}, LAMINA_FLOAT32, lamina::nhwc);

  int64_t parameter_count = 0;
  Shape shape = input_.shape();
  for (const Layer& layer : layers) {
    if (layer.has_filters()) {
      parameter_count +=
          padded_count(layer.filter_shape(shape)) + padded_count(layer.bias_shape(shape));
    }
    shape = layer.output_shape(shape);
  }
  parameters_ = {Tensor::empty(device_, {parameter_count}),
                 Tensor::empty(device_, {parameter_count})};
  stream_.run(lamina::fill(0, parameters_.data));
  stream_.run(lamina::fill(0, parameters_.gradient));

  Value x{input_, {}};
  for (const Layer& layer : layers) {
    x = layer.has_filters()             ? add_filters(layer, x, random)
        : layer.kind == Layer::max_pool ? add_pool(layer, x)
                                        : add_lrn(layer, x);
  }
  add_loss(x);
}

// Channels go innermost, in images and filters alike, which is what the fastest kernels want.
Network::Value Network::new_value(const Shape& shape) const {
  return {Tensor::empty(device_, shape, LAMINA_FLOAT32, lamina::nhwc),
          Tensor::empty(device_, shape, LAMINA_FLOAT32, lamina::nhwc)};
}

Network::Value Network::new_parameter(const Shape& shape, const AxisOrder& order,
                                      const std::function<double()>& initial_value) {
  lamina_tensor view = Tensor::wrap(nullptr, shape, LAMINA_FLOAT32, order).view();
  std::vector<float> values(Tensor(view).count());
  for (float& value : values) value = static_cast<float>(initial_value());
  stream_.upload(parameters_.data.narrow(0, parameters_used_, std::ssize(values)), values);

  const auto place_in = [&](const Tensor& buffer) {
    view.address = buffer.narrow(0, parameters_used_, std::ssize(values)).view().address;
    return Tensor(view);
  };
  Value parameter{place_in(parameters_.data), place_in(parameters_.gradient)};
  parameters_used_ += padded_count(shape);
  return parameter;
}

Network::Value Network::add_filters(const Layer& layer, const Value& x, Random& random) {
  const bool local = layer.kind == Layer::locally_connected;
  const bool hidden = layer.kind != Layer::linear;
  const Shape shape = x.data.shape();

  // He's initialisation ahead of a ReLU, and PyTorch's default for a linear layer.
  const int64_t taps = hidden ? layer.window * layer.window : shape[2] * shape[3];
  const double scale = 1 / std::sqrt(static_cast<double>(shape[1] * taps));
  const auto uniform = [&] { return (2 * random.uniform() - 1) * scale; };
  const auto weight = [&] {
    return hidden ? random.normal() * std::numbers::sqrt2 * scale : uniform();
  };
  const Value w = new_parameter(layer.filter_shape(shape),
                                local ? AxisOrder{0, 1, 2, 4, 5, 3} : lamina::nhwc, weight);
  const Value bias =
      new_parameter(layer.bias_shape(shape), local ? AxisOrder{1, 2, 0} : AxisOrder{},
                    [&] { return hidden ? 0 : uniform(); });

  Value y = new_value(layer.output_shape(shape));
  const lamina::ConvDesc desc{
      .padding = layer.window / 2,
      .activation = hidden ? LAMINA_ACTIVATION_RELU : LAMINA_ACTIVATION_NONE,
      .allow_tf32 = true};
  on_forward(lamina::conv_forward(desc, x.data, w.data, bias.data, y.data));
  if (x.gradient.rank() > 0) {  // the input has none
    on_backward(lamina::conv_backward_data(desc, y.gradient, w.data, std::nullopt, x.gradient));
  }
  on_backward(lamina::conv_backward_filter(desc, x.data, y.gradient, w.gradient), into_velocity);
  on_backward(
      lamina::sum(y.gradient, local ? bias.gradient : bias.gradient.reshape({layer.filters, 1, 1})),
      into_velocity);
  if (hidden) on_backward(lamina::relu_backward(y.data, y.gradient, y.gradient));
  return y;
}

Network::Value Network::add_pool(const Layer& layer, const Value& x) {
  Value y = new_value(layer.output_shape(x.data.shape()));
  const Tensor winners = Tensor::empty(device_, y.data.shape(), LAMINA_UINT8, lamina::nhwc);
  on_forward(lamina::pool_forward(layer.pooling(), x.data, y.data, winners));
  on_backward(lamina::pool_backward(layer.pooling(), y.gradient, winners, x.gradient));
  return y;
}

Network::Value Network::add_lrn(const Layer& layer, const Value& x) {
  const lamina::LrnDesc desc{.size = layer.window, .alpha = 1e-3, .beta = 0.75, .k = 1};
  Value y = new_value(x.data.shape());
  on_forward(lamina::lrn_forward(desc, x.data, y.data));
  on_backward(lamina::lrn_backward(desc, x.data, std::nullopt, y.gradient, x.gradient));
  return y;
}

// Cross-entropy. Only training needs it, so all of it belongs to the backward steps.
void Network::add_loss(const Value& x) {
  const Shape scores = {batch_size, x.data.size(1)};
  const Value log_probabilities{Tensor::empty(device_, scores), Tensor::empty(device_, scores)};
  const auto& [y, dy] = log_probabilities;
  logits_ = x.data.reshape(scores);
  labels_ = Tensor::empty(device_, {batch_size}, LAMINA_UINT8);
  best_scores_ = Tensor::empty(device_, {batch_size, 1, 1, 1});
  loss_ = Tensor::empty(device_, {1});
  stream_.run(lamina::fill(0, loss_));

  const double mean = 1.0 / batch_size;
  on_backward(lamina::softmax_backward({.log = true}, y, dy, x.gradient.reshape(scores)));
  on_backward(lamina::nll_loss_backward({}, labels_, std::nullopt, dy), {mean, 0});
  on_backward(lamina::nll_loss_forward({}, y, labels_, loss_), {mean, 1});
  on_backward(lamina::softmax_forward({.log = true}, logits_, y));
}

void Network::on_forward(const lamina::Operation& operation) {
  forward_steps_.push_back({operation, {device_, operation}, {}});
}

void Network::on_backward(const lamina::Operation& operation, lamina::Scaling scaling) {
  backward_steps_.push_back({operation, {device_, operation}, scaling});
}

void Network::forward(const Tensor& pixels) {
  stream_.run(lamina::fill(-pixel_mean / pixel_deviation, input_));
  stream_.run(lamina::copy(pixels, input_.narrow(0, 0, pixels.size(0))),
              {1 / (255 * pixel_deviation), 1});
  for (const Step& step : forward_steps_) stream_.run(step.plan, step.operation);
}

void Network::train(const Tensor& pixels, const Tensor& labels, double learning_rate) {
  forward(pixels);
  stream_.run(lamina::copy(labels, labels_));
  for (auto step = backward_steps_.rbegin(); step != backward_steps_.rend(); ++step) {
    stream_.run(step->plan, step->operation, step->scaling);
  }
  const auto& [weights, velocity] = parameters_;
  stream_.run(lamina::copy(weights, velocity), {weight_decay, 1});
  stream_.run(lamina::copy(velocity, weights), {-learning_rate, 1});
}

// Max pooling over a row of scores records which one won.
void Network::classify(const Tensor& pixels, const Tensor& classes) {
  forward(pixels);
  const int64_t count = pixels.size(0), class_count = logits_.size(1);
  stream_.run(lamina::pool_forward(
      {.window = {1, class_count}}, logits_.narrow(0, 0, count).reshape({count, 1, 1, class_count}),
      best_scores_.narrow(0, 0, count), classes.reshape({count, 1, 1, 1})));
}

double Network::take_loss() {
  const float loss = stream_.download<float>(loss_)[0];
  stream_.run(lamina::fill(0, loss_));
  return loss;
}
