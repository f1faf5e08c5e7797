// multiply_cpp DEVICE SIDE CALLS ROUNDS prints the seconds of each round, and then one result.
#include <chrono>
#include <cstdio>
#include <lamina/lamina.hpp>

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  const lamina::Device device(argv[1]);
  const int64_t side = std::stoll(argv[2]), calls = std::stoll(argv[3]);
  lamina::Stream stream(device);
  const auto filled = [&](double value) {
    auto tensor = lamina::Tensor::empty(device, {side, side});
    stream.run(lamina::fill(value, tensor));
    return tensor;
  };
  const lamina::Tensor a = filled(2), b = filled(3), y = filled(0);
  for (int rounds = std::stoi(argv[4]); rounds > 0; --rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i)
      stream.run(lamina::elementwise({LAMINA_MULTIPLY}, {a, b}, y));
    stream.synchronize();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("%g\n", seconds.count());
  }
  std::printf("%g\n", stream.download<float>(y)[0]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
