// One pass of one convolution, as the benchmark runs and checks it.
#pragma once

#include "bench/fusion.hpp"

namespace lamina::cli {

// What the flags ask for: a layer, in each of some types, layouts and passes.
struct ConvRequest {
  std::string name;
  int64_t n = 32;
  int64_t c = 64;
  int64_t k = 64;
  int64_t groups = 1;
  // These hold one number for all axes, or one for each. Three in hw make the images volumes.
  Shape hw = {56};
  Shape r = {3};
  Shape stride = {1};
  Shape pad = {0};
  Shape dilation = {1};
  bool local = false;
  bool tf32 = false;
  bool winograd = false;
  std::vector<std::string> types = {"fp32"};
  std::vector<std::string> layouts = {"nhwc"};
  std::string filter_layout{};  // empty means that of the images
  std::vector<std::string> passes = {"forward", "backward_data", "backward_filter"};
  std::vector<std::string> fuse{};  // some of Fusion::words()
};

struct ConvJob {
  std::string name;
  std::string type;
  std::string layout;
  std::string pass;
  ConvDesc desc;
  // The two inputs and then the output, without addresses.
  std::array<Tensor, 3> tensors;
  std::optional<Fusion> fusion{};

  lamina_dtype dtype() const { return tensors[0].dtype(); }
  std::string title() const { return name + " " + type + " " + layout + " " + pass; }
  // On the tensors that place(tensor, whether it is written) gives, in the order of their numbers.
  Operation operation(const std::function<Tensor(const Tensor&, bool)>& place) const;
  Operation operation() const;
};

std::vector<ConvJob> jobs_for(const ConvRequest& request);

// input(i, offset) is an element of input i, where the fusion's slots count from 2. Long sums get
// fewer samples.
std::vector<Sample> sample_output(const ConvJob& job,
                                  const std::function<double(int, int64_t)>& input);

}  // namespace lamina::cli
