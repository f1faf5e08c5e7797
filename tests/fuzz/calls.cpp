// For each operation, how its descriptor and the shapes of its tensors fit together.
#include <lamina/lamina.h>

#include "fuzz/arguments.hpp"

namespace lamina::test {
namespace {

template <class Descriptor>
void choose_steps(Arguments& in, Descriptor& desc, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    desc.stride[axis] = in.mostly_one();
    desc.dilation[axis] = in.one_in(2) ? in.mostly_one() : 1;
    desc.pad_before[axis] = in.padding();
    desc.pad_after[axis] = in.one_in(4) ? in.padding() : desc.pad_before[axis];
  }
}

// Mostly a side that the window fits.
template <class Descriptor>
int64_t side_for(Arguments& in, const Descriptor& desc, int axis, int64_t taps) {
  const int64_t least =
      (taps - 1) * desc.dilation[axis] - desc.pad_before[axis] - desc.pad_after[axis];
  return std::max<int64_t>(in.one_in(16) ? 0 : least, 0) + in.size();
}

// A convolution of images or volumes, with the shapes of its three tensors.
struct Layer {
  lamina_conv_desc desc;
  Shape x, w, y;
};

Layer any_layer(Arguments& in) {
  lamina_conv_desc desc = LAMINA_CONV_DESC_INIT;
  choose_steps(in, desc, 2);
  desc.groups = in.one_in(2) ? in.size() : 1;
  desc.allow_tf32 = in.option(1);
  desc.constant_filter = in.option(1);
  desc.allow_winograd = in.option(1);
  const int64_t inputs = in.one_in(3) ? 1 : in.size(), outputs = in.one_in(3) ? 1 : in.size();
  Shape w{desc.groups * outputs, inputs, in.size(4), in.size(4)};
  if (in.one_in(4)) w[2] = w[3] = in.pick({3, 3, 1});
  Shape x{in.batch(), desc.groups * inputs, side_for(in, desc, 0, w[2]),
          side_for(in, desc, 1, w[3])};
  if (in.one_in(4)) {
    lamina_conv_desc depth = desc;
    choose_steps(in, depth, 1);
    desc.depth_stride = depth.stride[0];
    desc.depth_dilation = depth.dilation[0];
    desc.depth_pad_before = depth.pad_before[0];
    desc.depth_pad_after = depth.pad_after[0];
    w.insert(w.begin() + 2, in.size(3));
    x.insert(x.begin() + 2, side_for(in, depth, 0, w[2]));
  }
  const Tensor images = in.tensor(x, LAMINA_FLOAT32), filters = in.tensor(w, LAMINA_FLOAT32);
  Shape y(LAMINA_MAX_RANK, 1);
  lamina_conv_output_shape(&desc, &images.view(), &filters.view(), y.data());
  y.resize(x.size());
  return {desc, x, w, y};
}

Operation conv(Arguments& in) {
  auto [desc, x, w, y] = any_layer(in);
  desc.activation = in.option(1);
  const lamina_dtype type = in.real_type();
  const Tensor images = in.tensor(x, type);
  const int32_t pass = in.option(2);
  if (x.size() == 4 && in.one_in(4)) {
    for (const int axis : {1, 0}) {
      const int64_t tile = desc.filter_tile[axis] = pass == 2 ? in.mostly_one() : 1;
      w.insert(w.begin(), (y[2 + axis] + tile - 1) / tile);
    }
  }
  const Tensor filters = in.tensor(w, type), results = in.tensor(y, type);
  if (pass == 2) return in.call(lamina_plan_conv_backward_filter, desc, {images, results, filters});
  const Shape& biased = pass == 0 ? y : x;
  const auto bias = in.optional({&biased[1], &biased[1] + in.pick({1, 3})}, type);
  if (pass == 0) return in.call(lamina_plan_conv_forward, desc, {images, filters, bias, results});
  return in.call(lamina_plan_conv_backward_data, desc, {results, filters, bias, images});
}

lamina_function any_activation(Arguments& in) {
#define AS_ELEMENT(NAME) LAMINA_##NAME,
  return in.one_in(2) ? in.pick<lamina_function>({LAMINA_EACH_ACTIVATION(AS_ELEMENT)})
                      : in.pick<lamina_function>({LAMINA_COPY, LAMINA_RELU});
#undef AS_ELEMENT
}

// Gives a planner of a forward pass, or of its mirror, some of its optional tensors.
template <class Descriptor, class Forward, class Mirror>
Operation with_epilogue(Arguments& in, Descriptor desc, Forward forward, Mirror mirror,
                        const Tensor& source, const Tensor& w, const Shape& result, size_t axis) {
  desc.activation = any_activation(in);
  desc.activation_parameter = in.real(0.5);
  const lamina_dtype type = in.one_in(16) ? in.real_type() : w.dtype();
  const lamina_dtype wide = type == LAMINA_FLOAT64 ? type : LAMINA_FLOAT32;
  const int64_t channels = result[axis];
  Shape mask = result;
  mask[axis] /= 8;
  const auto vector = [&] { return in.optional({channels}, in.one_in(2) ? type : wide); };
  const auto saved = channels % 8 == 0 && in.one_in(2) ? in.optional(mask, LAMINA_UINT8)
                                                       : in.optional(result, type);
  const auto totals =
      in.optional(in.one_in(3) ? Shape{2, result[0], channels} : Shape{2, channels}, wide);
  if (in.one_in(2)) {
    return in.call(forward, desc,
                   {source, w, vector(), vector(), in.optional(result, type),
                    in.tensor(result, type), saved, totals});
  }
  const Shape statistic =
      in.one_in(3) ? Shape{result[0], in.pick({int64_t{1}, channels})} : Shape{channels};
  if (in.one_in(3)) {
    return in.call(mirror, desc,
                   {source,
                    w,
                    in.optional(result, type),
                    saved,
                    {},
                    {},
                    {},
                    {},
                    {},
                    in.tensor(result, type),
                    totals});
  }
  return in.call(mirror, desc,
                 {source, w, in.optional(result, type), saved, in.tensor(result, type),
                  in.optional(statistic, wide), in.optional(statistic, wide), vector(), vector(),
                  in.tensor(result, type), totals});
}

Operation fused_conv(Arguments& in) {
  const auto [plain, x, w, y] = any_layer(in);
  lamina_fused_conv_desc desc = LAMINA_FUSED_CONV_DESC_INIT;
  for (const int axis : {0, 1}) {
    desc.stride[axis] = plain.stride[axis];
    desc.pad_before[axis] = plain.pad_before[axis];
    desc.pad_after[axis] = plain.pad_after[axis];
    desc.dilation[axis] = plain.dilation[axis];
  }
  desc.groups = plain.groups;
  desc.allow_tf32 = plain.allow_tf32;
  desc.constant_filter = plain.constant_filter;
  desc.allow_winograd = plain.allow_winograd;
  desc.depth_stride = plain.depth_stride;
  desc.depth_pad_before = plain.depth_pad_before;
  desc.depth_pad_after = plain.depth_pad_after;
  desc.depth_dilation = plain.depth_dilation;
  const lamina_dtype type = in.real_type();
  const bool gathers = in.one_in(2);
  const Tensor source = in.tensor(gathers ? x : y, type), filters = in.tensor(w, type);
  return with_epilogue(
      in, desc,
      gathers ? lamina_plan_fused_conv_forward : lamina_plan_fused_conv_transposed_forward,
      gathers ? lamina_plan_fused_conv_transposed_backward_data
              : lamina_plan_fused_conv_backward_data,
      source, filters, gathers ? y : x, 1);
}

// The weight is square, so that the same shapes suit each pass.
Operation linear(Arguments& in) {
  lamina_linear_desc desc = LAMINA_LINEAR_DESC_INIT;
  desc.allow_tf32 = in.option(1);
  desc.constant_filter = in.option(1);
  const Shape x = in.shape(1);
  const lamina_dtype type = in.real_type();
  const Tensor source = in.tensor(x, type), w = in.tensor({x.back(), x.back()}, type);
  if (in.one_in(4))
    return in.call(lamina_plan_linear_backward_filter, desc, {source, in.tensor(x, type), w});
  return with_epilogue(in, desc, lamina_plan_linear_forward, lamina_plan_linear_backward_data,
                       source, w, x, x.size() - 1);
}

Operation pool(Arguments& in) {
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
  desc.mode = in.option(LAMINA_POOL_MAX_OF_NUMBERS);
  const bool averages =
      desc.mode == LAMINA_POOL_AVERAGE || desc.mode == LAMINA_POOL_AVERAGE_UNPADDED;
  desc.rounding = in.option(averages ? LAMINA_ROUND_ADAPTIVE : LAMINA_ROUND_EXPLICIT);
  desc.axes = in.one_in(4) ? LAMINA_POOL_CHANNELS : LAMINA_POOL_IMAGE;
  desc.ties = in.option(1);
  desc.lowest = in.real(-1);
  desc.divisor = in.one_in(4) ? static_cast<int32_t>(in.padding()) : 0;
  desc.divide_empty = in.option(1);
  const int axes = desc.axes == LAMINA_POOL_IMAGE ? 2 : 1;  // and also the first of them
  Shape x = in.images();
  if (desc.rounding != LAMINA_ROUND_ADAPTIVE) {
    choose_steps(in, desc, axes);
    for (int i = 0; i < axes; ++i) x[axes + i] = side_for(in, desc, i, desc.window[i] = in.size(4));
  }
  if (axes == 2 && in.one_in(3)) {
    x.insert(x.begin() + 2, in.size());
    if (desc.rounding != LAMINA_ROUND_ADAPTIVE) {
      for (int64_t* field : {&desc.depth_window, &desc.depth_stride, &desc.depth_dilation})
        *field = in.size(3);
      for (int64_t* field : {&desc.depth_pad_before, &desc.depth_pad_after}) *field = in.padding();
    }
  }
  const lamina_dtype type = in.real_type();
  const Tensor images = in.tensor(x, type);
  Shape y = x;
  y.resize(LAMINA_MAX_RANK);
  if (lamina_pool_output_shape(&desc, &images.view(), y.data()) != LAMINA_OK) {
    for (size_t axis = axes; axis < (axes == 1 ? 2 : x.size()); ++axis) y[axis] = in.size();
  }
  y.resize(x.size());

  const Tensor results = in.tensor(y, type);
  const int32_t pass = in.option(averages ? 1 : 2);
  if (pass == 2) {
    return in.call(lamina_plan_pool_backward_by_value, desc,
                   {images, results, in.tensor(y, type), in.tensor(x, type)});
  }
  OptionalTensor indices;
  if (!averages && (pass == 1 || in.one_in(2))) {
    indices = in.tensor(y, in.pick({LAMINA_INT64, LAMINA_INT32, LAMINA_UINT8, LAMINA_FLOAT32}));
  }
  if (pass == 0) return in.call(lamina_plan_pool_forward, desc, {images, results, indices});
  return in.call(lamina_plan_pool_backward, desc, {results, indices, images});
}

Operation resize(Arguments& in) {
  lamina_resize_desc desc = LAMINA_RESIZE_DESC_INIT;
  desc.mode = in.option(LAMINA_RESIZE_BILINEAR);
  desc.grid = in.option(LAMINA_GRID_CENTERED);
  for (double& step : desc.step) step = in.one_in(8) ? static_cast<double>(in.size()) : in.real(0);
  Shape x = in.images(), y{x[0], x[1], in.size(12), in.size(12)};
  if (in.one_in(3)) {
    for (Shape* shape : {&x, &y}) shape->insert(shape->begin() + 2, in.size());
    desc.depth_step = in.real(0);
  }
  const lamina_dtype type = in.real_type();
  return in.call(in.pick({lamina_plan_resize_forward, lamina_plan_resize_backward}), desc,
                 {in.tensor(x, type), in.tensor(y, type)});
}

template <class Descriptor>
void choose_damping(Arguments& in, Descriptor& desc) {
  desc.size = in.size();
  for (double* number : {&desc.alpha, &desc.beta, &desc.k}) *number = in.real(*number);
}

// Makes tensors of one shape and type.
struct Alike {
  Arguments& in;
  Shape shape;
  lamina_dtype type;

  Tensor one() const { return in.tensor(shape, type); }
  OptionalTensor optional() const { return in.optional(shape, type); }
};

Operation lrn(Arguments& in) {
  lamina_lrn_desc desc = LAMINA_LRN_DESC_INIT;
  choose_damping(in, desc);
  desc.window = in.option(LAMINA_LRN_BLOCKED);
  const Alike x{in, in.images(), in.real_type()};
  if (in.one_in(3)) return in.call(lamina_plan_lrn_forward, desc, {x.one(), x.one(), x.optional()});
  if (in.one_in(2))
    return in.call(lamina_plan_lrn_backward, desc, {x.one(), x.optional(), x.one(), x.one()});
  return in.call(lamina_plan_lrn_backward_from_output, desc,
                 {x.one(), x.one(), x.optional(), x.one(), x.one()});
}

Operation response_norm(Arguments& in) {
  lamina_response_norm_desc desc = LAMINA_RESPONSE_NORM_DESC_INIT;
  choose_damping(in, desc);
  desc.contrast = in.one_in(3) ? 1 : 0;
  const Alike x{in, in.images(), in.real_type()};
  if (in.one_in(3)) {
    return in.call(lamina_plan_response_norm_forward, desc,
                   {x.one(), x.optional(), x.one(), x.optional()});
  }
  if (in.one_in(2))
    return in.call(lamina_plan_response_norm_backward, desc, {x.one(), x.one(), x.one()});
  return in.call(lamina_plan_response_norm_backward_from_output, desc,
                 {x.one(), x.one(), x.one(), x.one(), x.one()});
}

Operation batch_norm(Arguments& in) {
  lamina_batch_norm_desc desc = LAMINA_BATCH_NORM_DESC_INIT;
  desc.epsilon = in.real(desc.epsilon);
  desc.momentum = in.real(desc.momentum);
  desc.training = in.option(1);
  const Alike x{in, in.shape(2), in.real_type()};
  const Alike channel{in, {x.shape[1]}, in.one_in(4) ? LAMINA_FLOAT32 : x.type};
  const auto only_if = [&](bool wanted) { return wanted ? channel.one() : OptionalTensor(); };
  const bool known = desc.training == 0 || in.one_in(2), saves = desc.training != 0 && in.one_in(2);
  if (in.one_in(2)) {
    return in.call(lamina_plan_batch_norm_forward, desc,
                   {x.one(), channel.optional(), channel.optional(), only_if(known), only_if(known),
                    x.one(), only_if(saves), only_if(saves)});
  }
  return in.call(lamina_plan_batch_norm_backward, desc,
                 {x.one(), channel.optional(), only_if(known), only_if(known), x.one(),
                  x.optional(), channel.optional(), channel.optional()});
}

Operation any_norm(Arguments& in) {
  lamina_norm_desc desc = LAMINA_NORM_DESC_INIT;
  desc.kind = in.option(LAMINA_RMS_NORM);
  desc.activation = any_activation(in);
  desc.epsilon = in.real(desc.epsilon);
  const Alike x{in, in.shape(2), in.real_type()};
  desc.groups = static_cast<int32_t>(in.integer(0, 3));
  desc.axes = static_cast<int32_t>(in.integer(1, std::ssize(x.shape)));
  const auto split = x.shape.end() - desc.axes;
  const bool by_rows = desc.kind >= LAMINA_LAYER_NORM;
  const Shape units =
      desc.kind == LAMINA_BATCH_NORM ? Shape{x.shape[1]} : Shape{x.shape[0], x.shape[1]};
  const Alike parameter{in, by_rows ? Shape(split, x.shape.end()) : Shape{x.shape[1]}, x.type};
  const Alike statistic{in,
                        by_rows                          ? Shape(x.shape.begin(), split)
                        : desc.kind == LAMINA_GROUP_NORM ? Shape{x.shape[0], desc.groups}
                                                         : units,
                        x.type};
  Shape totals = units, bytes = x.shape;
  totals.insert(totals.begin(), 2);
  bytes[1] /= 8;
  const auto seldom = [&](const Shape& shape, lamina_dtype type) {
    return in.one_in(5) ? Alike{in, shape, type}.one() : OptionalTensor();
  };
  const bool saves = in.one_in(2);
  const OptionalTensor mean =
      saves && desc.kind != LAMINA_RMS_NORM ? statistic.one() : OptionalTensor();
  const OptionalTensor spread = saves ? statistic.one() : OptionalTensor();
  if (in.one_in(2)) {
    return in.call(lamina_plan_norm_forward, desc,
                   {x.one(), parameter.optional(), parameter.optional(), x.optional(),
                    seldom(totals, LAMINA_FLOAT32), std::nullopt, std::nullopt, x.one(), mean,
                    spread, seldom(bytes, LAMINA_UINT8)});
  }
  return in.call(
      lamina_plan_norm_backward, desc,
      {x.one(), parameter.optional(), parameter.optional(), mean, spread, seldom(x.shape, x.type),
       seldom(x.shape, x.type), seldom(bytes, LAMINA_UINT8), seldom(totals, LAMINA_FLOAT32),
       x.one(), x.optional(), parameter.optional(), parameter.optional(), x.optional()});
}

Operation softmax(Arguments& in) {
  lamina_softmax_desc desc = LAMINA_SOFTMAX_DESC_INIT;
  const Alike x{in, in.shape(1), in.real_type()};
  desc.axis = static_cast<int32_t>(in.integer(-1, std::ssize(x.shape) - 1));
  desc.log = in.option(1);
  if (in.one_in(2)) return in.call(lamina_plan_softmax_forward, desc, {x.one(), x.one()});
  return in.call(lamina_plan_softmax_backward, desc, {x.one(), x.one(), x.one()});
}

Operation nll_loss(Arguments& in) {
  lamina_nll_loss_desc desc = LAMINA_NLL_LOSS_DESC_INIT;
  desc.ignore_label = in.padding();
  const Alike x{in, in.shape(2), in.real_type()};
  const Tensor labels = in.tensor({x.shape[0]}, LAMINA_UINT8 + in.option(2));
  if (in.one_in(2))
    return in.call(lamina_plan_nll_loss_forward, desc, {x.one(), labels, in.tensor({}, x.type)});
  return in.call(lamina_plan_nll_loss_backward, desc, {labels, in.optional({1}, x.type), x.one()});
}

lamina_dtype part_of(lamina_dtype type) {
  return type == LAMINA_COMPLEX64    ? LAMINA_FLOAT32
         : type == LAMINA_COMPLEX128 ? LAMINA_FLOAT64
                                     : type;
}

// A tensor that broadcasts to the model, mostly of its type or that of its parts.
Tensor companion(const Alike& model) {
  Arguments& in = model.in;
  const lamina_dtype type = in.one_in(8)   ? in.any_type()
                            : in.one_in(4) ? part_of(model.type)
                                           : model.type;
  return in.tensor(in.narrowed(model.shape), type);
}

Operation elementwise(Arguments& in) {
  lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
  desc.function = in.option(LAMINA_BERNOULLI);
  if (desc.function > 0 && desc.function < LAMINA_BACKWARD && in.one_in(8))
    desc.function += LAMINA_BACKWARD;
  desc.scalar[0] = in.real(1);
  desc.scalar[1] = in.real(0);
  const Alike y{in, in.shape(), in.any_type()};
  const int64_t arity = in.pick({1, 1, 2, 2, 2, 0, 3});
  const auto input = [&](int place) { return place < arity ? companion(y) : OptionalTensor(); };
  return in.call(lamina_plan_elementwise, desc,
                 {in.one_in(8) ? std::nullopt : input(0), input(1), input(2), y.one()});
}

Operation reduce(Arguments& in) {
  const Alike x{in, in.shape(), in.option(LAMINA_COMPLEX128)};
  if (in.one_in(3)) {
    const lamina_dot_desc desc{sizeof desc, in.option(1), 0};
    return in.call(lamina_plan_dot, desc, {companion(x), x.one(), companion(x)});
  }
  const lamina_reduce_desc desc{sizeof desc, in.option(LAMINA_REDUCE_NORM), 0, in.real(2)};
  return in.call(lamina_plan_reduce, desc, {x.one(), companion(x)});
}

template <class Descriptor>
void choose_axes(Arguments& in, Descriptor& desc, const Shape& shape) {
  const auto rank = static_cast<int32_t>(shape.size());
  desc.axis_count = 0;
  for (int32_t axis = 0; axis < rank; ++axis) {
    if (!in.one_in(3)) desc.axes[desc.axis_count++] = in.one_in(2) ? axis : axis - rank;
  }
  desc.inverse = in.option(1);
}

Operation fftshift(Arguments& in) {
  lamina_fftshift_desc desc = LAMINA_FFTSHIFT_DESC_INIT;
  const Alike x{in, in.shape(), in.any_type()};
  choose_axes(in, desc, x.shape);
  return in.call(lamina_plan_fftshift, desc, {x.one(), x.one()});
}

Operation fft(Arguments& in) {
  lamina_fft_desc desc = LAMINA_FFT_DESC_INIT;
  const Alike x{in, in.shape(), in.complex_type()};
  choose_axes(in, desc, x.shape);
  desc.norm = in.option(LAMINA_NORM_FORWARD);
  desc.centered_input = in.option(1);
  desc.centered_output = in.option(1);
  return in.call(lamina_plan_fft, desc, {x.one(), x.one()});
}

Operation fused_fft(Arguments& in) {
  const Alike y{in, in.shape(2), in.complex_type()};
  const Tensor x = in.tensor(in.narrowed(y.shape), y.type);
  if (in.one_in(2)) {
    const lamina_filter2_desc desc{sizeof desc, in.option(1), 0};
    if (in.one_in(2)) return in.call(lamina_plan_filter2_forward, desc, {x, companion(y), y.one()});
    return in.call(lamina_plan_filter2_backward_filter, desc, {x, y.one(), companion(y)});
  }
  const lamina_project_modulus2_desc desc{sizeof desc, in.option(1), 0};
  const Tensor modulus = in.tensor(in.narrowed(y.shape), part_of(y.type));
  if (in.one_in(2))
    return in.call(lamina_plan_project_modulus2_forward, desc, {x, modulus, y.one()});
  return in.call(lamina_plan_project_modulus2_backward, desc,
                 {x, modulus, y.one(), y.one(), in.optional(y.shape, part_of(y.type))});
}

Operation real_fft(Arguments& in) {
  const Alike x{in, in.shape(2), in.real_type()};
  const lamina_dtype spectrum = x.type == LAMINA_FLOAT64 ? LAMINA_COMPLEX128 : LAMINA_COMPLEX64;
  Shape bins = x.shape;
  if (in.one_in(2)) {
    lamina_rfft_desc desc = LAMINA_RFFT_DESC_INIT;
    choose_axes(in, desc, x.shape);
    desc.norm = in.option(LAMINA_NORM_FORWARD);
    int64_t& size = bins[(desc.axes[std::max(desc.axis_count, 1) - 1] + bins.size()) % bins.size()];
    size = size / 2 + 1;
    const bool backward = in.one_in(2);
    const auto planner = backward ? lamina_plan_rfft_backward : lamina_plan_rfft_forward;
    const Tensor y = in.tensor(bins, spectrum);
    return backward == (desc.inverse != 0) ? in.call(planner, desc, {x.one(), y})
                                           : in.call(planner, desc, {y, x.one()});
  }
  if (in.one_in(2)) {
    const lamina_filter2_desc desc{sizeof desc, in.option(1), 0};
    bins.back() = bins.back() / 2 + 1;
    const Tensor h = in.tensor(in.narrowed(bins), spectrum);
    if (in.one_in(2)) return in.call(lamina_plan_rfilter2_forward, desc, {x.one(), h, x.one()});
    return in.call(lamina_plan_rfilter2_backward_filter, desc, {x.one(), x.one(), h});
  }
  const lamina_fft_conv_desc desc = LAMINA_FFT_CONV_DESC_INIT;
  bins.back() = in.size();
  const Tensor w = in.tensor(in.narrowed(bins), x.type);
  if (in.one_in(3))
    return in.call(lamina_plan_fft_conv_backward_filter, desc, {x.one(), x.one(), w});
  return in.call(in.pick({lamina_plan_fft_conv_forward, lamina_plan_fft_conv_backward_data}), desc,
                 {x.one(), w, x.one()});
}

// Of coils or of patches.
Operation stack(Arguments& in) {
  const Alike all{in, in.shape(3), in.complex_type()};
  Shape image = all.shape;
  if (in.one_in(2)) {
    const lamina_sense_normal_desc desc = LAMINA_SENSE_NORMAL_DESC_INIT;
    image.end()[-3] = 1;
    return in.call(lamina_plan_sense_normal, desc,
                   {in.tensor(image, all.type), companion(all),
                    in.tensor(in.narrowed(all.shape), in.any_type()), in.tensor(image, all.type)});
  }
  const lamina_patches_desc desc = LAMINA_PATCHES_DESC_INIT;
  const Tensor corners =
      in.tensor({image.end()[-3], 2}, in.pick<lamina_dtype>({LAMINA_INT32, LAMINA_INT64}));
  image.resize(image.size() - 3);
  image = in.narrowed(image);
  image.insert(image.end(), {in.size(), in.size()});
  const Tensor pixels = in.tensor(image, all.type), probe = companion(all), patches = all.one();
  if (in.one_in(3))
    return in.call(lamina_plan_gather_patches, desc, {pixels, corners, probe, patches});
  if (in.one_in(2))
    return in.call(lamina_plan_scatter_patches, desc, {patches, corners, probe, pixels});
  return in.call(lamina_plan_patches_backward_probe, desc, {pixels, corners, patches, probe});
}

}  // namespace

Operation any_call(Arguments& in) {
  return in.pick({conv,       conv,     conv,      conv,     fused_conv,  fused_conv,
                  linear,     pool,     pool,      resize,   lrn,         response_norm,
                  batch_norm, any_norm, softmax,   nll_loss, elementwise, reduce,
                  fftshift,   fft,      fused_fft, real_fft, stack})(in);
}

}  // namespace lamina::test
