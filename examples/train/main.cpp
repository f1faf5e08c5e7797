// Trains the network of network.cpp, and measures its accuracy on the test images.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT
// licence: https://github.com/zalandoresearch/fashion-mnist
#include "feed.hpp"
#include "options.hpp"
#include "progress.hpp"

namespace {

// They rise over the first fifth of the run, then fall to zero.
std::vector<double> learning_rates(int64_t first_step, int64_t count, int64_t all_steps) {
  std::vector<double> rates(count);
  for (int64_t i = 0; i < count; ++i) {
    const double done = static_cast<double>(first_step + i + 1) / static_cast<double>(all_steps);
    rates[i] = 0.05 * std::min(done / 0.2, (1 - done) / 0.8);
  }
  return rates;
}

std::vector<int64_t> in_order(const Images& images) {
  std::vector<int64_t> order(images.count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void shuffle(std::vector<int64_t>& order, Random& random) {
  for (int64_t i = std::ssize(order) - 1; i > 0; --i)
    std::swap(order[i], order[random.below(i + 1)]);
}

void train(Network& network, Feed& feed, const Images& images, int epochs, Random& random) {
  const int64_t batches = images.count / batch_size;
  std::vector<int64_t> order = in_order(images);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    Progress progress(epoch + 1, epochs, batches * batch_size);
    shuffle(order, random);
    const std::vector<double> rates = learning_rates(epoch * batches, batches, epochs * batches);
    const auto load_from = [&](int64_t batch) {
      const auto rest = std::span(order).first(batches * batch_size).subspan(batch * batch_size);
      return feed.load(images, rest, std::span(rates).subspan(batch));
    };
    double epoch_loss = 0;
    std::vector<Batch> loaded = load_from(0);
    for (int64_t done = 0; done < batches;) {
      for (const Batch& batch : loaded) network.train(batch);
      const int64_t count = std::ssize(loaded);
      done += count;
      // A GPU is still at work on those. Reading the loss waits for it, so that comes last.
      if (done < batches) loaded = load_from(done);
      const double loss = network.take_loss();
      epoch_loss += loss;
      progress.update(done * batch_size, loss / static_cast<double>(count));
    }
    progress.finish(epoch_loss / static_cast<double>(batches));
  }
}

double accuracy(Network& network, Feed& feed, const Images& images) {
  const std::vector<int64_t> order = in_order(images);
  std::vector<int32_t> guesses;
  while (std::ssize(guesses) < images.count) {
    for (const Batch& batch : feed.load(images, std::span(order).subspan(guesses.size())))
      std::ranges::copy(network.classify(batch), std::back_inserter(guesses));
  }
  const double right = std::inner_product(images.labels.begin(), images.labels.end(),
                                          guesses.begin(), 0.0, std::plus{}, std::equal_to{});
  return right / static_cast<double>(images.count);
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse_options(argc, argv);
  // Starting a GPU takes as long as reading the images.
  auto reading =
      std::async(std::launch::async, [&] { return read_data_set(options.data, batch_size); });
  const lamina::Device device =
      options.device.empty() ? lamina::Device() : lamina::Device(options.device);
  std::printf("device %s: %s\n", device.name().c_str(), device.description().c_str());

  const DataSet data = reading.get();
  std::printf("data %s: %s training and %s test images\n",
              options.data == fashion_mnist_folder ? "Fashion-MNIST, by Zalando Research"
                                                   : options.data.c_str(),
              std::to_string(data.train.count).c_str(), std::to_string(data.test.count).c_str());
  std::fflush(stdout);

  Random random(options.seed);
  Network network(lamina::Stream(device), data.train.height, data.train.width, data.class_count(),
                  random);
  Feed feed(device, data.train.height, data.train.width);
  train(network, feed, data.train, options.epochs, random);
  std::printf("test accuracy %.1f%%\n", 100 * accuracy(network, feed, data.test));
  return 0;
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "train: %s\n", error.what());
  return 1;
}
