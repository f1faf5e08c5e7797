#include "bench/fusion.hpp"

#include <cmath>
#include <map>

namespace lamina::cli {
namespace {

constexpr double parameter = 0.125;  // of the activations that have one

std::map<std::string, lamina_function> activations() {
  std::map<std::string, lamina_function> all;
  const auto add = [&](std::string name, lamina_function function) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    all[name] = function;
  };
#define ADD(NAME) add(#NAME, LAMINA_##NAME);
  LAMINA_EACH_ACTIVATION(ADD)
#undef ADD
  return all;
}

double evaluate(lamina_function function, double a, std::optional<double> b = std::nullopt) {
  const auto wrap = [](double& value) { return Tensor::wrap(&value, {1}, LAMINA_FLOAT64); };
  double result = 0;
  Stream(Device("cpu"))
      .run(elementwise({function, parameter},
                       {wrap(a), b ? OptionalTensor(wrap(*b)) : std::nullopt}, wrap(result)));
  return result;
}

}  // namespace

std::vector<std::string> Fusion::words() {
  std::vector<std::string> all = {"scale", "shift", "residual", "saved",
                                  "mask",  "norm",  "totals",   "image_totals"};
  for (const auto& [name, function] : activations()) all.push_back(name);
  return all;
}

Fusion Fusion::of(const std::vector<std::string>& words, bool mirrored, const Tensor& result,
                  const AxisOrder& order) {
  const auto has = [&](const std::string& word) { return std::ranges::count(words, word) > 0; };
  Fusion fusion{mirrored};
  for (const auto& [name, function] : activations()) {
    if (has(name)) fusion.activation = function;
  }
  const auto add = [&](Slot slot, bool wanted, const Tensor& tensor) {
    if (wanted) fusion.tensors[slot] = tensor;
  };
  const int64_t channels = result.size(1);
  const lamina_dtype wide = result.dtype() == LAMINA_FLOAT64 ? LAMINA_FLOAT64 : LAMINA_FLOAT32;
  Shape mask = result.shape();
  mask[1] /= 8;
  add(scale, has("scale") && !mirrored, Tensor::wrap(nullptr, {channels}, result.dtype()));
  add(shift, has("shift") && !mirrored, Tensor::wrap(nullptr, {channels}, result.dtype()));
  add(residual, has("residual"), result);
  add(saved, has("saved"), result);
  add(saved, has("mask"), Tensor::wrap(nullptr, mask, LAMINA_UINT8, order));
  add(norm_x, has("norm") && mirrored, result);
  add(totals, has("totals"), Tensor::wrap(nullptr, {2, channels}, wide));
  add(totals, has("image_totals"), Tensor::wrap(nullptr, {2, result.size(0), channels}, wide));
  return fusion;
}

Operation Fusion::operation(const ConvDesc& layer, const Tensor& source, const Tensor& w,
                            const Tensor& result, const Tensors& placed) const {
  const FusedConvDesc desc{.stride = layer.stride,
                           .padding = layer.padding,
                           .dilation = layer.dilation,
                           .groups = layer.groups,
                           .activation = activation,
                           .activation_parameter = parameter,
                           .allow_tf32 = layer.allow_tf32,
                           .allow_winograd = layer.allow_winograd};
  if (mirrored) {
    return fused_conv_backward_data(desc, source, w, result,
                                    {.other = placed[residual],
                                     .saved = placed[saved],
                                     .norm_x = placed[norm_x],
                                     .sums = placed[totals]});
  }
  return fused_conv_forward(
      desc, source, w, result,
      {placed[scale], placed[shift], placed[residual], placed[saved], placed[totals]});
}

Sample Fusion::finish(Sample sum, const Shape& index,
                      const std::function<double(int, int64_t)>& input) const {
  const auto read = [&](Slot slot, int64_t offset, double absent) {
    return tensors[slot] ? input(slot, offset) : absent;
  };
  double value = sum.value * read(scale, index[1], 1) + read(shift, index[1], 0) +
                 read(residual, sum.offset, 0);
  if (activation != LAMINA_COPY && !mirrored) value = evaluate(activation, value);
  if (activation != LAMINA_COPY && mirrored) {
    double z = 0;
    if (const OptionalTensor& kept = tensors[saved]; kept && kept->dtype() == LAMINA_UINT8) {
      Shape byte = index;
      byte[1] /= 8;
      const int64_t offset =
          std::inner_product(byte.begin(), byte.end(), kept->view().strides, int64_t{0});
      z = (static_cast<int>(input(saved, offset)) >> index[1] % 8 & 1) != 0 ? 1 : -1;
    } else {
      z = input(kept ? saved : norm_x, sum.offset);
    }
    value = evaluate(LAMINA_BACKWARD + activation, value, z);
  }
  return {sum.offset, value, sum.tolerance};
}

}  // namespace lamina::cli
