// One Python function for each planner: planner(device, fields, operands) -> Plan. fields fills the
// descriptor by name, and operands holds the tensors in the planner's order.
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace lamina::python {
namespace {

class Fields {
 public:
  explicit Fields(nb::dict values) : values_(std::move(values)) {}

  // A field that is not given keeps its default.
  template <class T>
  void read(const char* name, T& field) const {
    if (values_.contains(name)) convert(name, values_[name], field);
  }

 private:
  template <class T>
  static void convert(const char* name, nb::handle value, T& field) {
    if (nb::try_cast(value, field)) return;
    throw Error(LAMINA_INVALID_TYPE,
                std::string(name) + ": cannot take " + nb::repr(value).c_str());
  }
  template <class T>
  static void convert(const char* name, nb::handle values, T (&field)[2]) {
    for (int i = 0; i < 2; ++i) convert(name, values[i], field[i]);
  }

  nb::dict values_;
};

lamina_conv_desc conv_desc(const Fields& fields) {
  lamina_conv_desc desc = LAMINA_CONV_DESC_INIT;
  fields.read("stride", desc.stride);
  fields.read("pad_before", desc.pad_before);
  fields.read("pad_after", desc.pad_after);
  fields.read("dilation", desc.dilation);
  fields.read("groups", desc.groups);
  fields.read("allow_tf32", desc.allow_tf32);
  return desc;
}

lamina_pool_desc pool_desc(const Fields& fields) {
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
  fields.read("window", desc.window);
  fields.read("stride", desc.stride);
  fields.read("pad_before", desc.pad_before);
  fields.read("pad_after", desc.pad_after);
  fields.read("dilation", desc.dilation);
  fields.read("rounding", desc.rounding);
  return desc;
}

lamina_lrn_desc lrn_desc(const Fields& fields) {
  lamina_lrn_desc desc = LAMINA_LRN_DESC_INIT;
  fields.read("size", desc.size);
  fields.read("alpha", desc.alpha);
  fields.read("beta", desc.beta);
  fields.read("k", desc.k);
  return desc;
}

lamina_softmax_desc softmax_desc(const Fields& fields) {
  lamina_softmax_desc desc = LAMINA_SOFTMAX_DESC_INIT;
  fields.read("axis", desc.axis);
  fields.read("log", desc.log);
  return desc;
}

lamina_nll_loss_desc nll_loss_desc(const Fields& fields) {
  lamina_nll_loss_desc desc = LAMINA_NLL_LOSS_DESC_INIT;
  fields.read("ignore_label", desc.ignore_label);
  return desc;
}

lamina_elementwise_desc elementwise_desc(const Fields& fields) {
  lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
  fields.read("function", desc.function);
  return desc;
}

lamina_reduce_desc reduce_desc(const Fields&) { return LAMINA_REDUCE_DESC_INIT; }

// The type, the shape, the strides, and the bytes by which the address passes a multiple of 16.
using Operand = std::tuple<lamina_dtype, Shape, Shape, int64_t>;

lamina_tensor to_tensor(const Operand& operand) {
  const auto& [dtype, shape, strides, misalignment] = operand;
  lamina_tensor tensor;
  check(lamina_tensor_init(&tensor, {nullptr, misalignment}, dtype,
                           static_cast<int32_t>(shape.size()), shape.data()));
  for (size_t axis = 0; axis < shape.size(); ++axis) tensor.strides[axis] = strides.at(axis);
  return tensor;
}

template <class Descriptor, class... Parameters>
void bind(nb::module_& module, const char* name,
          lamina_status (*planner)(lamina_device*, const Descriptor*, Parameters...),
          Descriptor (*read_descriptor)(const Fields&)) {
  constexpr size_t count = sizeof...(Parameters) - 2;  // the options and the plan come last
  module.def(name, [=](const Device& device, const nb::dict& fields,
                       const std::vector<std::optional<Operand>>& operands) {
    const Descriptor descriptor = read_descriptor(Fields(fields));
    std::array<lamina_tensor, count> tensors{};
    std::array<const lamina_tensor*, count> present{};
    for (size_t i = 0; i < count; ++i) {
      if (const auto& operand = operands.at(i)) present[i] = &(tensors[i] = to_tensor(*operand));
    }
    const nb::gil_scoped_release released;  // planning may compile a kernel
    lamina_plan* plan = nullptr;
    check(std::apply(
        [&](auto... tensor) {
          return planner(device.handle(), &descriptor, tensor..., nullptr, &plan);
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
      .def_prop_ro("workspace_bytes", [](const SharedPlan& plan) {
        return lamina_plan_workspace_bytes(plan.handle.get());
      });

  bind(module, "conv_forward", lamina_plan_conv_forward, conv_desc);
  bind(module, "conv_backward_data", lamina_plan_conv_backward_data, conv_desc);
  bind(module, "conv_backward_filter", lamina_plan_conv_backward_filter, conv_desc);
  bind(module, "pool_forward", lamina_plan_pool_forward, pool_desc);
  bind(module, "pool_backward", lamina_plan_pool_backward, pool_desc);
  bind(module, "lrn_forward", lamina_plan_lrn_forward, lrn_desc);
  bind(module, "lrn_backward", lamina_plan_lrn_backward, lrn_desc);
  bind(module, "softmax_forward", lamina_plan_softmax_forward, softmax_desc);
  bind(module, "softmax_backward", lamina_plan_softmax_backward, softmax_desc);
  bind(module, "nll_loss_forward", lamina_plan_nll_loss_forward, nll_loss_desc);
  bind(module, "nll_loss_backward", lamina_plan_nll_loss_backward, nll_loss_desc);
  bind(module, "elementwise", lamina_plan_elementwise, elementwise_desc);
  bind(module, "reduce", lamina_plan_reduce, reduce_desc);

  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {"FLOAT32", LAMINA_FLOAT32},
           {"FLOAT64", LAMINA_FLOAT64},
           {"FLOAT16", LAMINA_FLOAT16},
           {"BFLOAT16", LAMINA_BFLOAT16},
           {"COMPLEX64", LAMINA_COMPLEX64},
           {"COMPLEX128", LAMINA_COMPLEX128},
           {"UINT8", LAMINA_UINT8},
           {"INT32", LAMINA_INT32},
           {"INT64", LAMINA_INT64},
           {"MAX_RANK", LAMINA_MAX_RANK},
           {"ROUND_FLOOR", LAMINA_ROUND_FLOOR},
           {"ROUND_CEIL", LAMINA_ROUND_CEIL},
           {"COPY", LAMINA_COPY},
           {"RELU", LAMINA_RELU},
           {"RELU_BACKWARD", LAMINA_RELU_BACKWARD}}) {
    module.attr(name) = value;
  }
}

}  // namespace lamina::python
