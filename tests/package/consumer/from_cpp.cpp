#include <lamina/lamina.hpp>

int main() {
  std::vector<float> values = {-1, 2, -3};
  const auto tensor = lamina::Tensor::wrap(values.data(), {3});
  lamina::Stream(lamina::Device("cpu")).run(lamina::relu_forward(tensor, tensor));
  return values == std::vector<float>{0, 2, 0} ? 0 : 1;
}
