// A small network in the style of cuda-convnet, trained by SGD with momentum.
#pragma once

#include <future>
#include <lamina/lamina.hpp>

#include "random.hpp"

inline constexpr int64_t batch_size = 128;

// On the device.
struct Batch {
  lamina::Tensor images;         // (batch_size, 1, height, width)
  lamina::Tensor labels;         // (batch_size), of uint8
  lamina::Tensor learning_rate;  // (1)
};

// A whole step of training is one list of plans, made when the network is built.
class Network {
 public:
  Network(lamina::Stream stream, int64_t height, int64_t width, int64_t class_count,
          Random& random);

  void train(const Batch& batch);
  // The likeliest class of each image. It waits for the device.
  std::vector<int32_t> classify(const Batch& batch);
  // The sum of the batches' mean losses since the last call. It waits for the device.
  double take_loss();

 private:
  lamina::Stream stream_;
  lamina::Tensor loss_, classes_;
  std::optional<lamina::PlanList> training_;
  std::shared_future<lamina::PlanList> classifying_;
};
