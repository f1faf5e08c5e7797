#include "feed.hpp"

using lamina::Tensor;

namespace {

// Of Fashion-MNIST's pixels, on a scale from 0 to 1.
constexpr double pixel_mean = 0.286;
constexpr double pixel_deviation = 0.353;

constexpr int64_t images_per_load = Feed::batches_per_load * batch_size;
// A plan list takes its arguments at multiples of 16 bytes.
constexpr int64_t floats_per_rate = 4;

Batch room_for_a_load(const lamina::Device& device, const lamina::Shape& shape) {
  return {Tensor::empty(device, shape), Tensor::empty(device, {images_per_load}, LAMINA_UINT8),
          Tensor::empty(device, {Feed::batches_per_load * floats_per_rate})};
}

}  // namespace

Feed::Feed(const lamina::Device& device, int64_t height, int64_t width)
    : stream_(device),
      host_pixels_(images_per_load * height * width),
      host_labels_(images_per_load),
      pixels_(Tensor::empty(device, {images_per_load, 1, height, width}, LAMINA_UINT8)),
      next_(room_for_a_load(device, pixels_.shape())),
      previous_(room_for_a_load(device, pixels_.shape())) {}

std::vector<Batch> Feed::load(const Images& images, std::span<const int64_t> order,
                              std::span<const double> learning_rates) {
  const int64_t count = std::min(std::ssize(order), images_per_load);
  const int64_t area = images.height * images.width;
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(&images.pixels[order[i] * area], area, &host_pixels_[i * area]);
    host_labels_[i] = images.labels[order[i]];
  }
  std::vector<float> rates(next_.learning_rate.count());
  for (int64_t i = 0; i < std::min(std::ssize(learning_rates), batches_per_load); ++i)
    rates[i * floats_per_rate] = static_cast<float>(learning_rates[i]);

  stream_.upload(pixels_, host_pixels_);
  stream_.upload(next_.labels, host_labels_);
  stream_.upload(next_.learning_rate, rates);
  stream_.run(lamina::fill(-pixel_mean / pixel_deviation, next_.images));
  stream_.run(lamina::copy(pixels_, next_.images), {1 / (255 * pixel_deviation), 1});
  stream_.synchronize();

  std::vector<Batch> batches;
  for (int64_t i = 0; i * batch_size < count; ++i) {
    batches.push_back({next_.images.narrow(0, i * batch_size, batch_size),
                       next_.labels.narrow(0, i * batch_size, batch_size),
                       next_.learning_rate.narrow(0, i * floats_per_rate, 1)});
  }
  std::swap(next_, previous_);
  return batches;
}
