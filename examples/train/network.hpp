// A small network in the style of cuda-convnet, trained by SGD with momentum.
#pragma once

#include <lamina/lamina.hpp>

#include "random.hpp"

inline constexpr int64_t batch_size = 128;

// The layers are planned once, when the network is built. Training only queues them.
class Network {
 public:
  Network(lamina::Stream stream, int64_t height, int64_t width, int64_t class_count,
          Random& random);

  // pixels is (batch_size, 1, height, width) and labels is (batch_size), both of uint8.
  void train(const lamina::Tensor& pixels, const lamina::Tensor& labels, double learning_rate);
  // Stores the likeliest class of each image as an int32. There may be fewer than a batch.
  void classify(const lamina::Tensor& pixels, const lamina::Tensor& classes);
  // The sum of the batches' mean losses since the last call. It waits for the device.
  double take_loss();

 private:
  struct Step {
    lamina::Operation operation;
    lamina::Plan plan;
    lamina::Scaling scaling;
  };
  // A tensor, and where its gradient goes.
  struct Value {
    lamina::Tensor data;
    lamina::Tensor gradient;
  };
  struct Layer;

  Value new_value(const lamina::Shape& shape) const;
  Value new_parameter(const lamina::Shape& shape, const lamina::AxisOrder& order,
                      const std::function<double()>& initial_value);
  Value add_filters(const Layer& layer, const Value& x, Random& random);
  Value add_pool(const Layer& layer, const Value& x);
  Value add_lrn(const Layer& layer, const Value& x);
  void add_loss(const Value& x);
  void on_forward(const lamina::Operation& operation);
  void on_backward(const lamina::Operation& operation, lamina::Scaling scaling = {});
  void forward(const lamina::Tensor& pixels);

  lamina::Stream stream_;
  lamina::Device device_;
  Value parameters_;  // all in one buffer; the gradient is their velocity
  int64_t parameters_used_ = 0;
  lamina::Tensor input_, labels_, logits_, best_scores_, loss_;
  std::vector<Step> forward_steps_;
  std::vector<Step> backward_steps_;  // run last to first
};
