// ResNet-18's inference without Python. Each layer is fused with its bias, its residual and its
// ReLU, filters are packed once, and the whole network is one call of a list of plans.
#include <lamina/lamina.hpp>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>

namespace {

using lamina::Shape;
using lamina::Tensor;

const Shape image_shape = {1, 3, 224, 224};
constexpr int64_t classes = 1000;
constexpr int timed_runs = 20;

// Stands in for a file of trained weights, with each batch norm folded into the layer before it.
class RandomValues {
 public:
  explicit RandomValues(lamina::Stream& stream) : stream_(stream) {}

  Tensor next(const Shape& shape, float limit, const lamina::AxisOrder& order = {}) {
    Tensor tensor = Tensor::empty(stream_.device(), shape, LAMINA_FLOAT32, order);
    std::vector<float> values(tensor.count());
    for (float& value : values) value = std::uniform_real_distribution(-limit, limit)(generator_);
    stream_.upload(tensor, values);
    return tensor;
  }

 private:
  lamina::Stream& stream_;
  std::mt19937 generator_{1};
};

// Each function adds steps to the list, and returns the temporary that will hold their result.
class Builder {
 public:
  explicit Builder(lamina::Stream& stream) : steps_(stream.device()), weights_(stream) {}

  // The list's arguments are the image and the probabilities.
  lamina::PlanList resnet18() {
    Tensor x = steps_.argument(image_shape, LAMINA_FLOAT32, lamina::nhwc);
    const Tensor probabilities = steps_.argument({image_shape[0], classes, 1, 1});
    x = pool(conv(x, 64, 7, 2, LAMINA_RELU), {.window = 3, .stride = 2, .padding = 1});
    for (const int64_t width : {64, 128, 256, 512}) x = block(block(x, width), width);
    x = pool(x, {.window = {x.size(2), x.size(3)}, .mode = LAMINA_POOL_AVERAGE});
    x = conv(x, classes, 1, 1, LAMINA_COPY);
    steps_.add(lamina::softmax_forward({.axis = 1}, x, probabilities));
    return steps_.build();
  }

 private:
  // A block that widens the image also halves its sides.
  Tensor block(const Tensor& x, int64_t width) {
    const int64_t stride = x.size(1) == width ? 1 : 2;
    const Tensor shortcut = stride == 1 ? x : conv(x, width, 1, stride, LAMINA_COPY);
    return conv(conv(x, width, 3, stride, LAMINA_RELU), width, 3, 1, LAMINA_RELU, shortcut);
  }

  Tensor conv(const Tensor& x, int64_t filters, int64_t side, int64_t stride,
              lamina_function activation, const lamina::OptionalTensor& residual = {}) {
    const float limit = std::sqrt(3 / static_cast<float>(x.size(1) * side * side));
    const Tensor w = weights_.next({filters, x.size(1), side, side}, limit, lamina::nhwc);
    const Tensor bias = weights_.next({filters}, 0.1F);
    Tensor y = images(lamina::conv_output_shape({.stride = stride, .padding = side / 2}, x, w));
    steps_.add(lamina::fused_conv_forward(
        {.stride = stride, .padding = side / 2, .activation = activation, .constant_filter = true},
        x, w, y, {.shift = bias, .residual = residual}));
    return y;
  }

  Tensor pool(const Tensor& x, const lamina::PoolDesc& desc) {
    Tensor y = images(lamina::pool_output_shape(desc, x));
    steps_.add(lamina::pool_forward(desc, x, y));
    return y;
  }

  Tensor images(const Shape& shape) {
    return steps_.temporary(shape, LAMINA_FLOAT32, lamina::nhwc);
  }

  lamina::PlanListBuilder steps_;
  RandomValues weights_;
};

}  // namespace

int main() try {
  const lamina::Device device;
  lamina::Stream stream(device);
  const lamina::PlanList network = Builder(stream).resnet18();
  const Tensor image = RandomValues(stream).next(image_shape, 1, lamina::nhwc);
  const Tensor output = Tensor::empty(device, {image_shape[0], classes, 1, 1});

  stream.run(network, {image, output});  // the first call packs the filters
  const std::vector<float> probabilities = stream.download<float>(output);
  const auto best = std::ranges::max_element(probabilities);
  std::printf("class %td, with probability %.4f\n", best - probabilities.begin(), *best);

  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < timed_runs; ++run) stream.run(network, {image, output});
  stream.synchronize();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("%.2f ms for each image on %s\n", time.count() / timed_runs,
              device.description().c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "run_resnet: %s\n", error.what());
  return 1;
}
