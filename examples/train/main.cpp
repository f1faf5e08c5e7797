// Trains the network of network.cpp, and measures its accuracy on the test images.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT
// licence: https://github.com/zalandoresearch/fashion-mnist
#include "idx.hpp"
#include "network.hpp"
#include "options.hpp"
#include "progress.hpp"

using lamina::Tensor;

namespace {

// Rises over the first fifth of the run, then falls to zero.
double learning_rate(int64_t step, int64_t steps) {
  const double done = static_cast<double>(step) / static_cast<double>(steps);
  return 0.05 * std::min(done / 0.2, (1 - done) / 0.8);
}

void shuffle(Images& images, Random& random) {
  const int64_t area = images.height * images.width;
  const auto image = [&](int64_t i) { return images.pixels.begin() + i * area; };
  for (int64_t i = images.count - 1; i > 0; --i) {
    const int64_t other = random.below(i + 1);
    if (other == i) continue;
    std::swap_ranges(image(i), image(i + 1), image(other));
    std::swap(images.labels[i], images.labels[other]);
  }
}

// The images stay bytes on the device; the network normalises each batch.
Tensor pixel_tensor(const lamina::Device& device, const Images& images) {
  return Tensor::empty(device, {images.count, 1, images.height, images.width}, LAMINA_UINT8);
}

void train(lamina::Stream& stream, Network& network, Images& images, int epochs, Random& random) {
  // Reading the loss waits for the device, so it is done only now and then.
  constexpr int64_t batches_per_report = 16;
  const int64_t batches = images.count / batch_size;
  const Tensor pixels = pixel_tensor(stream.device(), images);
  const Tensor labels = Tensor::empty(stream.device(), {images.count}, LAMINA_UINT8);

  for (int epoch = 0; epoch < epochs; ++epoch) {
    Progress progress(epoch + 1, epochs, batches * batch_size);
    shuffle(images, random);
    stream.upload(pixels, images.pixels);
    stream.upload(labels, images.labels);
    double epoch_loss = 0;
    for (int64_t first = 0; first < batches; first += batches_per_report) {
      const int64_t end = std::min(first + batches_per_report, batches);
      for (int64_t batch = first; batch < end; ++batch) {
        network.train(pixels.narrow(0, batch * batch_size, batch_size),
                      labels.narrow(0, batch * batch_size, batch_size),
                      learning_rate(epoch * batches + batch + 1, epochs * batches));
      }
      const double loss = network.take_loss();
      epoch_loss += loss;
      progress.update(end * batch_size, loss / static_cast<double>(end - first));
    }
    progress.finish(epoch_loss / static_cast<double>(batches));
  }
}

double accuracy(lamina::Stream& stream, Network& network, const Images& images) {
  const Tensor pixels = pixel_tensor(stream.device(), images);
  const Tensor classes = Tensor::empty(stream.device(), {images.count}, LAMINA_INT32);
  stream.upload(pixels, images.pixels);
  for (int64_t first = 0; first < images.count; first += batch_size) {
    const int64_t count = std::min(batch_size, images.count - first);
    network.classify(pixels.narrow(0, first, count), classes.narrow(0, first, count));
  }
  const std::vector<int32_t> guesses = stream.download<int32_t>(classes);
  const double right = std::inner_product(guesses.begin(), guesses.end(), images.labels.begin(),
                                          0.0, std::plus{}, std::equal_to{});
  return right / static_cast<double>(images.count);
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse_options(argc, argv);
  const lamina::Device device =
      options.device.empty() ? lamina::Device() : lamina::Device(options.device);
  std::printf("device %s: %s\n", device.name().c_str(), device.description().c_str());

  DataSet data = read_data_set(options.data, batch_size);
  std::printf("data %s: %s training and %s test images\n",
              options.data == fashion_mnist_folder ? "Fashion-MNIST, by Zalando Research"
                                                   : options.data.c_str(),
              std::to_string(data.train.count).c_str(), std::to_string(data.test.count).c_str());
  std::fflush(stdout);

  lamina::Stream stream(device);
  Random random(options.seed);
  Network network(stream, data.train.height, data.train.width, data.class_count(), random);
  train(stream, network, data.train, options.epochs, random);
  std::printf("test accuracy %.1f%%\n", 100 * accuracy(stream, network, data.test));
  return 0;
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "train: %s\n", error.what());
  return 1;
}
