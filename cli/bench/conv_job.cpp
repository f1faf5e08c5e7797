#include "bench/conv_job.hpp"

#include <cmath>
#include <random>

namespace lamina::cli {
namespace {

HeightWidth pair_of(const Shape& values) { return {values.front(), values.back()}; }

const AxisOrder& order_of(const std::string& layout) {
  return layout == "nchw" ? nchw : layout == "nhwc" ? nhwc : chwn;
}

std::string default_name(const ConvRequest& request) {
  std::string name = request.local ? "local" : "conv";
  const auto add = [&](const char* key, const Shape& values, int64_t usual) {
    if (values == Shape{usual}) return;
    name.append("-").append(key).append(std::to_string(values[0]));
    if (values.size() > 1) name.append("x").append(std::to_string(values[1]));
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
  const ConvDesc desc{.stride = pair_of(request.stride),
                      .padding = pair_of(request.pad),
                      .dilation = pair_of(request.dilation),
                      .groups = request.groups,
                      .allow_tf32 = type == "tf32",
                      .allow_winograd = request.winograd};
  const AxisOrder& order = order_of(layout);
  const AxisOrder& w_order =
      request.filter_layout.empty() ? order : order_of(request.filter_layout);
  const Tensor x = Tensor::wrap(
      nullptr, {request.n, request.c, request.hw.front(), request.hw.back()}, dtype, order);
  Shape filter = {request.k, std::max<int64_t>(request.c / request.groups, 1), request.r.front(),
                  request.r.back()};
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

int64_t offset_of(const Tensor& tensor, std::initializer_list<int64_t> index) {
  // A convolution's filter lacks the leading position axes.
  const int64_t* first = index.end() - tensor.rank();
  return std::inner_product(first, index.end(), tensor.view().strides, int64_t{0});
}

// Calls add(a, b) with the offsets, in the two inputs, of each term of the output at index.
template <class Add>
void for_each_term(const ConvJob& job, const Shape& index, const Add& add) {
  const bool forward = job.pass == "forward", backward_data = job.pass == "backward_data";
  const Tensor& x = job.tensors[backward_data ? 2 : 0];
  const Tensor& w = job.tensors[forward || backward_data ? 1 : 2];
  const Tensor& y = job.tensors[forward ? 2 : backward_data ? 0 : 1];
  const ConvDesc& desc = job.desc;
  const int64_t channels = x.size(1) / desc.groups, filters = y.size(1) / desc.groups;
  const int64_t taps = w.size(w.rank() - 2) * w.size(w.rank() - 1), columns = w.size(w.rank() - 1);

  // One product, named by its output position and its element of the filter.
  const auto term = [&](int64_t n, int64_t k, int64_t p, int64_t q, int64_t c, int64_t r,
                        int64_t s) {
    const int64_t row = p * desc.stride.height + r * desc.dilation.height - desc.padding.height;
    const int64_t column = q * desc.stride.width + s * desc.dilation.width - desc.padding.width;
    if (row < 0 || row >= x.size(2) || column < 0 || column >= x.size(3)) return;
    if (p < 0 || p >= y.size(2) || q < 0 || q >= y.size(3)) return;
    if (backward_data && (row != index[2] || column != index[3])) return;
    add(backward_data ? offset_of(y, {n, k, p, q})
                      : offset_of(x, {n, k / filters * channels + c, row, column}),
        forward || backward_data ? offset_of(w, {p, q, k, c, r, s}) : offset_of(y, {n, k, p, q}));
  };
  if (forward) {
    for (int64_t i = 0; i < channels * taps; ++i) {
      term(index[0], index[1], index[2], index[3], i / taps, i % taps / columns, i % columns);
    }
  } else if (backward_data) {
    for (int64_t i = 0; i < filters * taps; ++i) {
      const int64_t r = i % taps / columns, s = i % columns;
      term(index[0], index[1] / channels * filters + i / taps,
           (index[2] + desc.padding.height - r * desc.dilation.height) / desc.stride.height,
           (index[3] + desc.padding.width - s * desc.dilation.width) / desc.stride.width,
           index[1] % channels, r, s);
    }
  } else if (w.rank() == 6) {
    for (int64_t n = 0; n < y.size(0); ++n) {
      term(n, index[2], index[0], index[1], index[3], index[4], index[5]);
    }
  } else {
    for (int64_t n = 0; n < y.size(0); ++n) {
      for (int64_t p = 0; p < y.size(2); ++p) {
        for (int64_t q = 0; q < y.size(3); ++q)
          term(n, index[0], p, q, index[1], index[2], index[3]);
      }
    }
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
