// Keeps the table of operations in docs/formulas.md true.
#include <map>
#include <sstream>

#include "support/assertions.hpp"
#include "support/process.hpp"

namespace lamina::test {
namespace {

using Passes = std::vector<Operation>;

std::map<std::string, Passes> passes_by_row(lamina_dtype dtype) {
  const auto view = [=](const Shape& shape) { return Tensor::wrap(nullptr, shape, dtype); };
  const auto whole = [](const Shape& shape) { return Tensor::wrap(nullptr, shape, LAMINA_INT32); };
  const Tensor x = view({2, 4, 6, 6}), half = view({2, 4, 3, 3}), fewer = view({2, 2, 6, 6});
  const Tensor c = view({4}), one = view({1}), matrix = view({4, 3});
  const Tensor moduli = Tensor::wrap(nullptr, x.shape(),
                                     dtype == LAMINA_COMPLEX128 ? LAMINA_FLOAT64 : LAMINA_FLOAT32);
  const Tensor bins = Tensor::wrap(nullptr, {2, 4, 6, 4},
                                   dtype == LAMINA_FLOAT64 ? LAMINA_COMPLEX128 : LAMINA_COMPLEX64);

  const auto conv = [&](const Tensor& w) -> Passes {
    return {conv_forward({}, x, w, c, x), conv_backward_data({}, x, w, c, x),
            conv_backward_filter({}, x, x, w)};
  };
  const auto pool = [&](const PoolDesc& desc, const Tensor& y) -> Passes {
    const OptionalTensor indices =
        desc.mode == LAMINA_POOL_MAX ? OptionalTensor(whole(y.shape())) : std::nullopt;
    return {pool_forward(desc, x, y, indices), pool_backward(desc, y, indices, x)};
  };
  const auto response = [&](const ResponseNormDesc& desc) -> Passes {
    return {response_norm_forward(desc, x, {}, x), response_norm_backward(desc, x, x, x)};
  };
  const auto resize = [&](const ResizeDesc& desc) -> Passes {
    return {resize_forward(desc, half, x), resize_backward(desc, x, half)};
  };
  return {
      {"Convolution", conv(view({4, 4, 1, 1}))},
      {"Locally connected", conv(view({6, 6, 4, 4, 1, 1}))},
      {"Fused convolution, linear",
       {fused_conv_forward({.activation = LAMINA_SILU}, x, view({4, 4, 1, 1}), x, {c, c, x, x}),
        fused_conv_backward_data({.activation = LAMINA_SILU}, x, view({4, 4, 1, 1}), x, {x, x}),
        linear_forward({}, x, view({6, 6}), x), linear_backward_data({}, x, view({6, 6}), x),
        linear_backward_filter({}, x, x, view({6, 6}))}},
      {"Max pooling", pool({.window = 2}, half)},
      {"Average pooling", pool({.window = 2, .mode = LAMINA_POOL_AVERAGE}, half)},
      {"Adaptive average pooling",
       pool({.mode = LAMINA_POOL_AVERAGE, .rounding = LAMINA_ROUND_ADAPTIVE}, half)},
      {"Channel max pooling", pool({.window = {2, 1}, .axes = LAMINA_POOL_CHANNELS}, fewer)},
      {"LRN", {lrn_forward({}, x, x), lrn_backward({}, x, {}, x, x)}},
      {"Response normalisation", response({})},
      {"Contrast normalisation", response({.contrast = true})},
      {"Batch, instance, group, layer and RMS norm",
       {norm_forward({LAMINA_GROUP_NORM}, x, x), norm_backward({LAMINA_LAYER_NORM}, x, x, x),
        batch_norm_forward({}, x, c, c, c, c, x, c, c),
        batch_norm_backward({}, x, c, c, c, x, x, c, c)}},
      {"Nearest resize", resize({})},
      {"Bilinear resize", resize({LAMINA_RESIZE_BILINEAR})},
      {"Softmax", {softmax_forward({}, x, x), softmax_backward({}, x, x, x)}},
      {"Negative log-likelihood",
       {nll_loss_forward({}, matrix, whole({4}), one),
        nll_loss_backward({}, whole({4}), one, matrix)}},
      {"Activations",
       {activation_forward({LAMINA_GELU}, x, x), activation_backward({LAMINA_SILU}, x, x, x),
        relu_forward(x, x), relu_backward(x, x, x), elu_forward(1, x, x), elu_backward(1, x, x, x),
        tanh_forward(x, x), tanh_backward(x, x, x)}},
      {"Copy, fill, abs, arithmetic",
       {copy(x, x), fill(1, x), abs_forward(x, x), elementwise({LAMINA_MULTIPLY}, {x, x}, x),
        elementwise({LAMINA_ADDCDIV, 2}, {x, x, x}, x)}},
      {"Sum, norm, dot", {sum(x, one), norm(2, x, one), vdot(x, x, one)}},
      {"fftshift", {fftshift({}, x, x)}},
      {"FFT", {fft({}, x, x), centered_fft2(x, x)}},
      {"Real FFT, real filter and FFT convolution",
       {rfft_forward({}, x, bins), rfft_backward({}, bins, x), rfilter2_forward({}, x, bins, x),
        rfilter2_backward_filter({}, x, x, bins), fft_conv_forward(x, x, x),
        fft_conv_backward_data(x, x, x), fft_conv_backward_filter(x, x, x)}},
      {"Patches, except in 16 bits",
       {gather_patches(matrix, whole({4, 2}), x, x), scatter_patches(x, whole({4, 2}), x, matrix),
        patches_backward_probe(matrix, whole({4, 2}), x, x)}},
      {"Filter, modulus projection and SENSE",
       {filter2_forward({}, x, x, x), filter2_backward_filter({}, x, x, x),
        sense_normal(view({2, 1, 6, 6}), x, moduli, view({2, 1, 6, 6})),
        project_modulus2_forward(x, moduli, x),
        project_modulus2_backward(x, moduli, x, x, moduli)}}};
}

class SupportTable : public OnEachDevice {
 protected:
  // This device's column.
  std::map<std::string, std::string> documented() const {
    const size_t column = device.name() == "cpu" ? 2 : device.name().starts_with("cuda") ? 3 : 4;
    const std::string page = read_file(FORMULAS_PAGE);
    std::istringstream table(page.substr(page.find("|---|---|---|---|\n")));
    std::map<std::string, std::string> cells;
    std::string line;
    std::getline(table, line);
    while (std::getline(table, line) && !line.empty()) {
      std::vector<std::string> row;
      std::istringstream parts(line);
      for (std::string cell; std::getline(parts, cell, '|');) row.push_back(cell);
      cells[row.at(1).substr(1, row.at(1).size() - 2)] = row.at(column);
    }
    return cells;
  }

  // Asking for a kernel that does not exist stops the planner just before it would compile one.
  bool plans(const Operation& operation, bool compile) const {
    try {
      return !Plan(device, operation, {compile ? "" : "none"}).name().empty();
    } catch (const Error& error) {
      if (error.status() == LAMINA_INVALID_TYPE) return false;
      EXPECT_TRUE(mentions(error.what(), {"there is no 'none'; the candidates are "}));
      return true;
    }
  }

  void check_table(bool compile) const {
    const auto cells = documented();
    for (const lamina_dtype dtype : {LAMINA_FLOAT16, LAMINA_BFLOAT16, LAMINA_FLOAT32,
                                     LAMINA_FLOAT64, LAMINA_COMPLEX64, LAMINA_COMPLEX128}) {
      const bool complex = dtype == LAMINA_COMPLEX64 || dtype == LAMINA_COMPLEX128;
      const auto rows = passes_by_row(dtype);
      ASSERT_EQ(rows.size(), cells.size());
      for (const auto& [name, passes] : rows) {
        const bool listed =
            cells.at(name).find(complex ? "complex" : "real") != std::string::npos &&
            !(name.ends_with("except in 16 bits") && lamina_dtype_size(dtype) == 2);
        for (const Operation& pass : passes) {
          EXPECT_EQ(plans(pass, compile), listed) << name << ", type " << dtype;
        }
      }
    }
  }
};

TEST_P(SupportTable, ListsWhatThePlannersAccept) { check_table(device.name() == "cpu"); }

// Compiling some 200 kernels is left to `make check-release`.
TEST_P(SupportTable, DISABLED_ListsWhatCompiles) { check_table(true); }

RUN_ON_EACH_DEVICE(SupportTable);

}  // namespace
}  // namespace lamina::test
