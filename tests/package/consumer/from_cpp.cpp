// A convolution and its gradients through the C++ wrapper.
#include <lamina/lamina.hpp>

using Values = std::vector<float>;

static lamina::Tensor square(Values& values) {
  const int64_t side = values.size() == 9 ? 3 : 2;
  return lamina::Tensor::wrap(values.data(), {1, 1, side, side});
}

int main() {
  Values x = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w = {1, 0, 0, 10}, dy = {1, 0, 0, 2};
  Values y(4), dx(9), dw(4);
  lamina::Stream stream(lamina::Device("cpu"));
  stream.run(lamina::conv_forward({}, square(x), square(w), std::nullopt, square(y)));
  stream.run(lamina::conv_backward_data({}, square(dy), square(w), std::nullopt, square(dx)));
  stream.run(lamina::conv_backward_filter({}, square(x), square(dy), square(dw)));
  const bool right = y == Values{51, 62, 84, 95} && dx == Values{1, 0, 0, 0, 12, 0, 0, 0, 20} &&
                     dw == Values{11, 14, 20, 23};
  return right ? 0 : 1;
}
