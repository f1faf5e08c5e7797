// Brings batches to the device on a stream of its own, while the network works on earlier ones.
#pragma once

#include <span>

#include "idx.hpp"
#include "network.hpp"

class Feed {
 public:
  static constexpr int64_t batches_per_load = 16;

  Feed(const lamina::Device& device, int64_t height, int64_t width);

  // Takes the first batches of the order, each with its learning rate if it is to be trained on.
  // The last may be short of images. They are ready on return, and stay until the second load from
  // now.
  std::vector<Batch> load(const Images& images, std::span<const int64_t> order,
                          std::span<const double> learning_rates = {});

 private:
  lamina::Stream stream_;
  std::vector<uint8_t> host_pixels_, host_labels_;
  lamina::Tensor pixels_;
  Batch next_, previous_;  // each has room for a whole load
};
