// One Python function for each planner: planner(device, fields, operands) -> Plan. fields fills the
// descriptor by name, and operands holds the tensors in the planner's order.
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace lamina::python {
namespace {

[[noreturn]] void refuse_count(const char* name, const char* bound, size_t wanted, size_t count) {
  throw Error(LAMINA_INVALID_ARGUMENT, std::string(name) + ": expected " + bound +
                                           std::to_string(wanted) + " values, got " +
                                           std::to_string(count));
}

class Fields {
 public:
  explicit Fields(nb::dict values) : values_(std::move(values)) {}

  // A field that is not given keeps its default, and so do those after the end of a list.
  template <class T>
  void read(const char* name, T& field) {
    known_.add(name);
    if (values_.contains(name)) convert(name, values_[name], field);
  }

  void refuse_unread() const {
    for (const auto& [name, value] : values_) {
      if (known_.contains(name)) continue;
      throw Error(LAMINA_INVALID_TYPE,
                  std::string(nb::str(name).c_str()) + ": is no field of this descriptor");
    }
  }

 private:
  template <class T>
  static void convert(const char* name, nb::handle value, T& field) {
    if (nb::try_cast(value, field)) return;
    throw Error(LAMINA_INVALID_TYPE,
                std::string(name) + ": cannot take " + nb::repr(value).c_str());
  }
  template <class T, size_t Capacity>
  static void convert(const char* name, nb::handle values, T (&field)[Capacity]) {
    const size_t count = nb::len(values);
    if (count > Capacity) refuse_count(name, "at most ", Capacity, count);
    for (size_t i = 0; i < count; ++i) convert(name, values[i], field[i]);
  }

  nb::dict values_;
  nb::set known_;
};

template <class Descriptor>
void read_layer(Fields& fields, Descriptor& desc) {
  fields.read("stride", desc.stride);
  fields.read("pad_before", desc.pad_before);
  fields.read("pad_after", desc.pad_after);
  fields.read("dilation", desc.dilation);
  fields.read("groups", desc.groups);
  fields.read("activation", desc.activation);
  fields.read("allow_tf32", desc.allow_tf32);
  fields.read("constant_filter", desc.constant_filter);
  fields.read("allow_winograd", desc.allow_winograd);
  fields.read("depth_stride", desc.depth_stride);
  fields.read("depth_pad_before", desc.depth_pad_before);
  fields.read("depth_pad_after", desc.depth_pad_after);
  fields.read("depth_dilation", desc.depth_dilation);
}

lamina_conv_desc conv_desc(Fields& fields) {
  lamina_conv_desc desc = LAMINA_CONV_DESC_INIT;
  read_layer(fields, desc);
  fields.read("filter_tile", desc.filter_tile);
  return desc;
}

lamina_fused_conv_desc fused_conv_desc(Fields& fields) {
  lamina_fused_conv_desc desc = LAMINA_FUSED_CONV_DESC_INIT;
  read_layer(fields, desc);
  fields.read("activation_parameter", desc.activation_parameter);
  return desc;
}

lamina_linear_desc linear_desc(Fields& fields) {
  lamina_linear_desc desc = LAMINA_LINEAR_DESC_INIT;
  fields.read("activation", desc.activation);
  fields.read("activation_parameter", desc.activation_parameter);
  fields.read("allow_tf32", desc.allow_tf32);
  fields.read("constant_filter", desc.constant_filter);
  return desc;
}

lamina_pool_desc pool_desc(Fields& fields) {
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
  fields.read("window", desc.window);
  fields.read("stride", desc.stride);
  fields.read("pad_before", desc.pad_before);
  fields.read("pad_after", desc.pad_after);
  fields.read("dilation", desc.dilation);
  fields.read("mode", desc.mode);
  fields.read("rounding", desc.rounding);
  fields.read("axes", desc.axes);
  fields.read("ties", desc.ties);
  fields.read("lowest", desc.lowest);
  fields.read("divisor", desc.divisor);
  fields.read("depth_window", desc.depth_window);
  fields.read("depth_stride", desc.depth_stride);
  fields.read("depth_pad_before", desc.depth_pad_before);
  fields.read("depth_pad_after", desc.depth_pad_after);
  fields.read("depth_dilation", desc.depth_dilation);
  return desc;
}

lamina_resize_desc resize_desc(Fields& fields) {
  lamina_resize_desc desc = LAMINA_RESIZE_DESC_INIT;
  fields.read("mode", desc.mode);
  fields.read("grid", desc.grid);
  fields.read("step", desc.step);
  fields.read("depth_step", desc.depth_step);
  return desc;
}

lamina_lrn_desc lrn_desc(Fields& fields) {
  lamina_lrn_desc desc = LAMINA_LRN_DESC_INIT;
  fields.read("size", desc.size);
  fields.read("alpha", desc.alpha);
  fields.read("beta", desc.beta);
  fields.read("k", desc.k);
  fields.read("window", desc.window);
  return desc;
}

lamina_response_norm_desc response_norm_desc(Fields& fields) {
  lamina_response_norm_desc desc = LAMINA_RESPONSE_NORM_DESC_INIT;
  fields.read("size", desc.size);
  fields.read("alpha", desc.alpha);
  fields.read("beta", desc.beta);
  fields.read("k", desc.k);
  fields.read("contrast", desc.contrast);
  return desc;
}

lamina_norm_desc norm_desc(Fields& fields) {
  lamina_norm_desc desc = LAMINA_NORM_DESC_INIT;
  fields.read("kind", desc.kind);
  fields.read("groups", desc.groups);
  fields.read("axes", desc.axes);
  fields.read("training", desc.training);
  fields.read("activation", desc.activation);
  fields.read("activation_parameter", desc.activation_parameter);
  fields.read("eps", desc.epsilon);
  fields.read("momentum", desc.momentum);
  return desc;
}

lamina_softmax_desc softmax_desc(Fields& fields) {
  lamina_softmax_desc desc = LAMINA_SOFTMAX_DESC_INIT;
  fields.read("axis", desc.axis);
  fields.read("log", desc.log);
  return desc;
}

lamina_nll_loss_desc nll_loss_desc(Fields& fields) {
  lamina_nll_loss_desc desc = LAMINA_NLL_LOSS_DESC_INIT;
  fields.read("ignore_label", desc.ignore_label);
  return desc;
}

lamina_elementwise_desc elementwise_desc(Fields& fields) {
  lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
  fields.read("function", desc.function);
  fields.read("scalar", desc.scalar);
  return desc;
}

lamina_reduce_desc reduce_desc(Fields& fields) {
  lamina_reduce_desc desc = LAMINA_REDUCE_DESC_INIT;
  fields.read("reduction", desc.reduction);
  fields.read("p", desc.p);
  return desc;
}

lamina_dot_desc dot_desc(Fields& fields) {
  lamina_dot_desc desc = LAMINA_DOT_DESC_INIT;
  fields.read("conjugate", desc.conjugate);
  return desc;
}

lamina_fft_desc fft_desc(Fields& fields) {
  lamina_fft_desc desc = LAMINA_FFT_DESC_INIT;
  fields.read("axis_count", desc.axis_count);
  fields.read("axes", desc.axes);
  fields.read("inverse", desc.inverse);
  fields.read("norm", desc.norm);
  fields.read("centered", desc.centered_input);
  fields.read("centered", desc.centered_output);
  return desc;
}

lamina_rfft_desc rfft_desc(Fields& fields) {
  lamina_rfft_desc desc = LAMINA_RFFT_DESC_INIT;
  fields.read("axis_count", desc.axis_count);
  fields.read("axes", desc.axes);
  fields.read("inverse", desc.inverse);
  fields.read("norm", desc.norm);
  return desc;
}

lamina_fft_conv_desc fft_conv_desc(Fields& /*fields*/) { return LAMINA_FFT_CONV_DESC_INIT; }
lamina_sense_normal_desc sense_desc(Fields& /*fields*/) { return LAMINA_SENSE_NORMAL_DESC_INIT; }
lamina_patches_desc patches_desc(Fields& /*fields*/) { return LAMINA_PATCHES_DESC_INIT; }

lamina_fftshift_desc fftshift_desc(Fields& fields) {
  lamina_fftshift_desc desc = LAMINA_FFTSHIFT_DESC_INIT;
  fields.read("axis_count", desc.axis_count);
  fields.read("axes", desc.axes);
  fields.read("inverse", desc.inverse);
  return desc;
}

lamina_filter2_desc filter2_desc(Fields& fields) {
  lamina_filter2_desc desc = LAMINA_FILTER2_DESC_INIT;
  fields.read("conjugate", desc.conjugate);
  return desc;
}

lamina_project_modulus2_desc project_modulus2_desc(Fields& fields) {
  lamina_project_modulus2_desc desc = LAMINA_PROJECT_MODULUS2_DESC_INIT;
  fields.read("residual", desc.residual);
  return desc;
}

// The name for messages, the type, the shape, the strides, and the bytes by which the address
// passes a multiple of 16.
using Operand = std::tuple<std::string, lamina_dtype, Shape, Shape, int64_t>;

// The rank and the sizes are left for the planner to check, since its messages name the operand.
lamina_tensor to_tensor(const Operand& operand) {
  const auto& [name, dtype, shape, strides, misalignment] = operand;
  if (strides.size() != shape.size()) refuse_count("strides", "", shape.size(), strides.size());
  lamina_tensor tensor{{nullptr, misalignment}, dtype, static_cast<int32_t>(shape.size()), {}, {}};
  for (size_t axis = 0; axis < std::min<size_t>(shape.size(), LAMINA_MAX_RANK); ++axis) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = strides[axis];
  }
  return tensor;
}

template <class Descriptor, class... Parameters>
void bind(nb::module_& module, const char* name,
          lamina_status (*planner)(lamina_device*, const Descriptor*, Parameters...),
          Descriptor (*read_descriptor)(Fields&)) {
  constexpr size_t count = sizeof...(Parameters) - 2;  // the options and the plan come last
  module.def(name, [=](const Device& device, const nb::dict& values,
                       const std::vector<std::optional<Operand>>& operands) {
    Fields fields(values);
    const Descriptor descriptor = read_descriptor(fields);
    fields.refuse_unread();
    if (operands.size() != count) refuse_count("operands", "", count, operands.size());
    std::array<lamina_tensor, count> tensors{};
    std::array<const lamina_tensor*, count> present{};
    std::array<const char*, count> names{};
    for (size_t i = 0; i < count; ++i) {
      const std::optional<Operand>& operand = operands[i];
      if (!operand) continue;
      present[i] = &(tensors[i] = to_tensor(*operand));
      names[i] = std::get<std::string>(*operand).c_str();
    }
    lamina_plan_options options = LAMINA_PLAN_OPTIONS_INIT;
    options.operand_names = names.data();
    const ReleasedGil released;  // planning may compile a kernel
    lamina_plan* plan = nullptr;
    check(std::apply(
        [&](auto... tensor) {
          return planner(device.handle(), &descriptor, tensor..., &options, &plan);
        },
        present));
    return SharedPlan{{plan, lamina_plan_destroy}};
  });
}

}  // namespace

void bind_planners(nb::module_& module) {
  nb::class_<SharedPlan>(module, "Plan")
      .def_prop_ro("name",
                   [](const SharedPlan& plan) { return lamina_plan_name(plan.handle.get()); })
      .def_prop_ro(
          "cache_share",
          [](const SharedPlan& plan) { return lamina_plan_cache_share(plan.handle.get()); })
      .def_prop_ro("workspace_bytes", [](const SharedPlan& plan) {
        return lamina_plan_workspace_bytes(plan.handle.get());
      });

  bind(module, "conv_forward", lamina_plan_conv_forward, conv_desc);
  bind(module, "conv_backward_data", lamina_plan_conv_backward_data, conv_desc);
  bind(module, "conv_backward_filter", lamina_plan_conv_backward_filter, conv_desc);
  bind(module, "fused_conv_forward", lamina_plan_fused_conv_forward, fused_conv_desc);
  bind(module, "fused_conv_backward_data", lamina_plan_fused_conv_backward_data, fused_conv_desc);
  bind(module, "fused_conv_transposed_forward", lamina_plan_fused_conv_transposed_forward,
       fused_conv_desc);
  bind(module, "fused_conv_transposed_backward_data",
       lamina_plan_fused_conv_transposed_backward_data, fused_conv_desc);
  bind(module, "linear_forward", lamina_plan_linear_forward, linear_desc);
  bind(module, "linear_backward_data", lamina_plan_linear_backward_data, linear_desc);
  bind(module, "linear_backward_filter", lamina_plan_linear_backward_filter, linear_desc);
  bind(module, "pool_forward", lamina_plan_pool_forward, pool_desc);
  bind(module, "pool_backward", lamina_plan_pool_backward, pool_desc);
  bind(module, "pool_backward_by_value", lamina_plan_pool_backward_by_value, pool_desc);
  bind(module, "lrn_forward", lamina_plan_lrn_forward, lrn_desc);
  bind(module, "lrn_backward", lamina_plan_lrn_backward, lrn_desc);
  bind(module, "softmax_forward", lamina_plan_softmax_forward, softmax_desc);
  bind(module, "softmax_backward", lamina_plan_softmax_backward, softmax_desc);
  bind(module, "nll_loss_forward", lamina_plan_nll_loss_forward, nll_loss_desc);
  bind(module, "nll_loss_backward", lamina_plan_nll_loss_backward, nll_loss_desc);
  bind(module, "elementwise", lamina_plan_elementwise, elementwise_desc);
  bind(module, "reduce", lamina_plan_reduce, reduce_desc);
  bind(module, "resize_forward", lamina_plan_resize_forward, resize_desc);
  bind(module, "resize_backward", lamina_plan_resize_backward, resize_desc);
  bind(module, "response_norm_forward", lamina_plan_response_norm_forward, response_norm_desc);
  bind(module, "response_norm_backward", lamina_plan_response_norm_backward, response_norm_desc);
  bind(module, "response_norm_backward_from_output", lamina_plan_response_norm_backward_from_output,
       response_norm_desc);
  bind(module, "norm_forward", lamina_plan_norm_forward, norm_desc);
  bind(module, "norm_backward", lamina_plan_norm_backward, norm_desc);
  bind(module, "dot", lamina_plan_dot, dot_desc);
  bind(module, "fft", lamina_plan_fft, fft_desc);
  bind(module, "fftshift", lamina_plan_fftshift, fftshift_desc);
  bind(module, "filter2_forward", lamina_plan_filter2_forward, filter2_desc);
  bind(module, "filter2_backward_filter", lamina_plan_filter2_backward_filter, filter2_desc);
  bind(module, "rfft_forward", lamina_plan_rfft_forward, rfft_desc);
  bind(module, "rfft_backward", lamina_plan_rfft_backward, rfft_desc);
  bind(module, "rfilter2_forward", lamina_plan_rfilter2_forward, filter2_desc);
  bind(module, "rfilter2_backward_filter", lamina_plan_rfilter2_backward_filter, filter2_desc);
  bind(module, "fft_conv_forward", lamina_plan_fft_conv_forward, fft_conv_desc);
  bind(module, "fft_conv_backward_data", lamina_plan_fft_conv_backward_data, fft_conv_desc);
  bind(module, "fft_conv_backward_filter", lamina_plan_fft_conv_backward_filter, fft_conv_desc);
  bind(module, "sense_normal", lamina_plan_sense_normal, sense_desc);
  bind(module, "gather_patches", lamina_plan_gather_patches, patches_desc);
  bind(module, "scatter_patches", lamina_plan_scatter_patches, patches_desc);
  bind(module, "patches_backward_probe", lamina_plan_patches_backward_probe, patches_desc);
  bind(module, "project_modulus2_forward", lamina_plan_project_modulus2_forward,
       project_modulus2_desc);
  bind(module, "project_modulus2_backward", lamina_plan_project_modulus2_backward,
       project_modulus2_desc);
}

}  // namespace lamina::python
