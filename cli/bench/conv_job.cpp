#include "bench/conv_job.hpp"

#include <cmath>
#include <random>

namespace lamina::cli {
namespace {

HeightWidth per_axis(const Shape& values) {
  if (values.size() == 3) return {values[0], values[1], values[2]};
  return values.size() == 2 ? HeightWidth{values[0], values[1]} : values[0];
}

AxisOrder order_of(const std::string& layout, bool volumes) {
  if (volumes)
    return layout == "nchw" ? ncdhw : layout == "nhwc" ? ndhwc : AxisOrder{1, 2, 3, 4, 0};
  return layout == "nchw" ? nchw : layout == "nhwc" ? nhwc : chwn;
}

std::string default_name(const ConvRequest& request) {
  std::string name = request.local ? "local" : "conv";
  const auto add = [&](const char* key, const Shape& values, int64_t usual) {
    if (values == Shape{usual}) return;
    name.append("-").append(key).append(std::to_string(values[0]));
    for (size_t i = 1; i < values.size(); ++i) name.append("x").append(std::to_string(values[i]));
  };
  add("n", {request.n}, 0);
  add("c", {request.c}, 0);
  add("hw", request.hw, 0);
  add("k", {request.k}, 0);
  add("r", request.r, 0);
  add("stride", request.stride, 1);
  add("pad", request.pad, 0);
  add("dilation", request.dilation, 1);
  add("groups", {request.groups}, 1);
  for (const std::string& word : request.fuse) name += "+" + word;
  return name;
}

ConvJob make_job(const ConvRequest& request, const std::string& type, const std::string& layout,
                 const std::string& pass) {
  const lamina_dtype dtype = type == "fp16"   ? LAMINA_FLOAT16
                             : type == "bf16" ? LAMINA_BFLOAT16
                             : type == "fp64" ? LAMINA_FLOAT64
                                              : LAMINA_FLOAT32;
  const bool volumes = request.hw.size() == 3;
  for (const Shape& values : {request.r, request.stride, request.pad, request.dilation}) {
    if (values.size() == (volumes ? 2 : 3))
      throw Error(
          LAMINA_INVALID_ARGUMENT,
          "--hw: takes three numbers for a volume, and then the other sizes take one or three");
  }
  if (volumes && request.local) throw Error(LAMINA_INVALID_ARGUMENT, "--local: takes no volumes");
  const auto shape_of = [&](int64_t first, int64_t second, const Shape& values) {
    const HeightWidth size = per_axis(values);
    return volumes ? Shape{first, second, size.depth, size.height, size.width}
                   : Shape{first, second, size.height, size.width};
  };
  const ConvDesc desc{.stride = per_axis(request.stride),
                      .padding = per_axis(request.pad),
                      .dilation = per_axis(request.dilation),
                      .groups = request.groups,
                      .allow_tf32 = type == "tf32",
                      .allow_winograd = request.winograd};
  const AxisOrder order = order_of(layout, volumes);
  const AxisOrder w_order =
      request.filter_layout.empty() ? order : order_of(request.filter_layout, volumes);
  const Tensor x = Tensor::wrap(nullptr, shape_of(request.n, request.c, request.hw), dtype, order);
  Shape filter = shape_of(request.k, std::max<int64_t>(request.c / request.groups, 1), request.r);
  Tensor w = Tensor::wrap(nullptr, filter, dtype, w_order);
  const Tensor y = Tensor::wrap(nullptr, conv_output_shape(desc, x, w), dtype, order);
  if (request.local) {
    filter.insert(filter.begin(), {y.size(2), y.size(3)});
    w = Tensor::wrap(nullptr, filter, dtype,
                     {0, 1, w_order[0] + 2, w_order[1] + 2, w_order[2] + 2, w_order[3] + 2});
  }
  ConvJob job{request.name.empty() ? default_name(request) : request.name,
              type,
              layout,
              pass,
              desc,
              pass == "forward"         ? std::array{x, w, y}
              : pass == "backward_data" ? std::array{y, w, x}
                                        : std::array{x, y, w}};
  if (!request.fuse.empty() && pass != "backward_filter")
    job.fusion = Fusion::of(request.fuse, pass == "backward_data", job.tensors[2], order);
  return job;
}

// Along the depth, the height and the width.
using Point = std::array<int64_t, 3>;

// The last values of a shape or an index. Images have none for the depth.
Point spatial(const Shape& values, int64_t depth_of_image) {
  return {values.size() == 5 ? values[2] : depth_of_image, values.end()[-2], values.back()};
}

Point point_numbered(int64_t number, const Point& size) {
  return {number / size[2] / size[1], number / size[2] % size[1], number % size[2]};
}

// Only a local layer's filter depends on the position.
int64_t offset_of(const Tensor& tensor, int64_t outer, int64_t inner, const Point& at,
                  const Point& position = {}) {
  const int64_t* strides = tensor.view().strides;
  const int rank = tensor.rank();
  const bool local = rank == 6;
  int64_t offset = outer * strides[local ? 2 : 0] + inner * strides[local ? 3 : 1];
  if (local) offset += position[1] * strides[0] + position[2] * strides[1];
  return offset + at[0] * strides[2] + at[1] * strides[rank - 2] + at[2] * strides[rank - 1];
}

// Calls add(a, b) with the offsets, in the two inputs, of each term of the output at index.
template <class Add>
void for_each_term(const ConvJob& job, const Shape& index, const Add& add) {
  const bool forward = job.pass == "forward", backward_data = job.pass == "backward_data";
  const Tensor& x = job.tensors[backward_data ? 2 : 0];
  const Tensor& w = job.tensors[forward || backward_data ? 1 : 2];
  const Tensor& y = job.tensors[forward ? 2 : backward_data ? 0 : 1];
  const int64_t channels = x.size(1) / job.desc.groups, filters = y.size(1) / job.desc.groups;
  const auto point = [&](const HeightWidth& values, int64_t depth_of_image) {
    return Point{x.rank() == 5 ? values.depth : depth_of_image, values.height, values.width};
  };
  const Point stride = point(job.desc.stride, 1), dilation = point(job.desc.dilation, 1);
  const Point padding = point(job.desc.padding, 0), own = spatial(index, 0);
  const Point inputs = spatial(x.shape(), 1), outputs = spatial(y.shape(), 1),
              window = spatial(w.shape(), 1);
  const int64_t taps = window[0] * window[1] * window[2];

  // One product, named by its output position and its element of the filter.
  const auto term = [&](int64_t n, int64_t k, const Point& position, int64_t c, const Point& tap) {
    Point pixel{};
    for (int i = 0; i < 3; ++i) {
      pixel[i] = position[i] * stride[i] + tap[i] * dilation[i] - padding[i];
      if (std::min(pixel[i], position[i]) < 0 || pixel[i] >= inputs[i] || position[i] >= outputs[i])
        return;
    }
    if (backward_data && pixel != own) return;
    add(backward_data ? offset_of(y, n, k, position)
                      : offset_of(x, n, k / filters * channels + c, pixel),
        forward || backward_data ? offset_of(w, k, c, tap, position)
                                 : offset_of(y, n, k, position));
  };
  if (forward) {
    for (int64_t i = 0; i < channels * taps; ++i)
      term(index[0], index[1], own, i / taps, point_numbered(i % taps, window));
  } else if (backward_data) {
    for (int64_t i = 0; i < filters * taps; ++i) {
      const Point tap = point_numbered(i % taps, window);
      Point position{};
      for (int axis = 0; axis < 3; ++axis)
        position[axis] = (own[axis] + padding[axis] - tap[axis] * dilation[axis]) / stride[axis];
      term(index[0], index[1] / channels * filters + i / taps, position, index[1] % channels, tap);
    }
  } else if (w.rank() == 6) {
    for (int64_t n = 0; n < y.size(0); ++n)
      term(n, index[2], {0, index[0], index[1]}, index[3], own);
  } else {
    const int64_t positions = outputs[0] * outputs[1] * outputs[2];
    for (int64_t i = 0; i < y.size(0) * positions; ++i)
      term(i / positions, index[0], point_numbered(i % positions, outputs), index[1], own);
  }
}

// Each addition errs in proportion to the partial sum, which stays near the terms' root sum of
// squares. Tensor cores truncate, so the errors need not cancel.
double tolerance_for(const ConvJob& job, double value, double root_sum_of_squares, double terms) {
  const double stored = job.type == "fp16" ? 0x1p-10 : job.type == "bf16" ? 0x1p-7 : 0;
  const double summed = (256 + terms / 4) * (job.type == "fp64" ? 0x1p-52 : 0x1p-23);
  const double multiplied = job.type == "tf32" ? 0x1p-7 : 0;
  return (stored + summed + multiplied) * std::max({std::abs(value), root_sum_of_squares, 0.01});
}

}  // namespace

Operation ConvJob::operation() const {
  return operation([](const Tensor& tensor, bool) { return tensor; });
}

Operation ConvJob::operation(const std::function<Tensor(const Tensor&, bool)>& place) const {
  const Tensor a = place(tensors[0], false), b = place(tensors[1], false);
  const Tensor output = place(tensors[2], true);
  if (fusion) {
    Fusion::Tensors placed;
    for (int slot = 0; slot < Fusion::slots; ++slot) {
      if (const OptionalTensor& tensor = fusion->tensors[slot])
        placed[slot] = place(*tensor, fusion->writes(slot));
    }
    return fusion->operation(desc, a, b, output, placed);
  }
  if (pass == "forward") return conv_forward(desc, a, b, std::nullopt, output);
  if (pass == "backward_data") return conv_backward_data(desc, a, b, std::nullopt, output);
  return conv_backward_filter(desc, a, b, output);
}

std::vector<ConvJob> jobs_for(const ConvRequest& request) {
  std::vector<ConvJob> jobs;
  for (const std::string& type : request.types) {
    for (const std::string& layout : request.layouts) {
      for (const std::string& pass : request.passes) {
        jobs.push_back(
            make_job(request, request.tf32 && type == "fp32" ? "tf32" : type, layout, pass));
      }
    }
  }
  return jobs;
}

std::vector<Sample> sample_output(const ConvJob& job,
                                  const std::function<double(int, int64_t)>& input) {
  constexpr size_t fewest_samples = 4, most_samples = 96;
  constexpr double term_budget = 2e6;
  const Tensor& output = job.tensors[2];
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run checks the same places
  std::vector<Sample> samples;
  double all_terms = 0;
  while (samples.size() < (all_terms < term_budget ? most_samples : fewest_samples)) {
    // Half of the coordinates lie on an edge, where kernels go wrong.
    Shape index = output.shape();
    for (int64_t& i : index) {
      const auto kind = samples.empty() ? 0 : random() % 4;
      i = kind == 0 ? i - 1 : kind == 1 ? 0 : static_cast<int64_t>(random()) % i;
    }
    double sum = 0, squares = 0, terms = 0;
    for_each_term(job, index, [&](int64_t a, int64_t b) {
      const double product = input(0, a) * input(1, b);
      sum += product;
      squares += product * product;
      ++terms;
    });
    all_terms += terms;
    Sample sample{std::inner_product(index.begin(), index.end(), output.view().strides, int64_t{0}),
                  sum, tolerance_for(job, sum, std::sqrt(squares), terms)};
    if (job.fusion) {
      // Its other terms are each below 1, and its result may be rounded twice.
      sample.tolerance = 2 * tolerance_for(job, std::abs(sum) + 2, std::sqrt(squares), terms);
      sample = job.fusion->finish(
          sample, index, [&](int slot, int64_t offset) { return input(2 + slot, offset); });
    }
    samples.push_back(sample);
  }
  return samples;
}

}  // namespace lamina::cli
