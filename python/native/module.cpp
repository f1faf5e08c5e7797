// lamina._core: the C interface as the Python packages need it.
#include "bindings.hpp"

namespace lamina::python {
namespace {

PyObject* exception_type(lamina_status status) {
  switch (status) {
    case LAMINA_INVALID_ARGUMENT:
    case LAMINA_UNSUPPORTED:
    case LAMINA_DEVICE_UNAVAILABLE:
      return PyExc_ValueError;
    case LAMINA_INVALID_TYPE:
      return PyExc_TypeError;
    case LAMINA_OUT_OF_MEMORY:
      return PyExc_MemoryError;
    default:
      return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(exception_type(error.status()), error.what());
  }
}

// The enumerators that the packages use, without their prefix.
void bind_constants(nb::module_& module) {
#define NAMED(name) \
  { #name, LAMINA_##name }
  // clang-format off
  constexpr std::pair<const char*, int> constants[] = {
      NAMED(FLOAT32), NAMED(FLOAT64), NAMED(FLOAT16), NAMED(BFLOAT16), NAMED(COMPLEX64),
      NAMED(COMPLEX128), NAMED(UINT8), NAMED(INT32), NAMED(INT64), NAMED(MAX_RANK),
      NAMED(ACTIVATION_RELU), NAMED(POOL_AVERAGE), NAMED(POOL_AVERAGE_UNPADDED), NAMED(POOL_IMAGE),
      NAMED(POOL_CHANNELS), NAMED(ROUND_FLOOR), NAMED(ROUND_CEIL), NAMED(ROUND_EXPLICIT),
      NAMED(ROUND_ADAPTIVE), NAMED(RESIZE_NEAREST), NAMED(RESIZE_BILINEAR), NAMED(GRID_DEFAULT),
      NAMED(GRID_ALIGN_CORNERS), NAMED(GRID_EXACT), NAMED(LRN_EXTRA_BELOW), NAMED(LRN_BLOCKED),
      NAMED(REDUCE_NORM), NAMED(NORM_BACKWARD), NAMED(NORM_ORTHO), NAMED(NORM_FORWARD), NAMED(FILL),
      NAMED(COPY), NAMED(RELU), NAMED(RELU_BACKWARD), NAMED(ELU), NAMED(ELU_BACKWARD),
      NAMED(ELU_BACKWARD_FROM_OUTPUT), NAMED(TANH), NAMED(TANH_BACKWARD), NAMED(ABS_BACKWARD),
      NAMED(ABS), NAMED(ABS_SQUARED), NAMED(ANGLE), NAMED(REAL), NAMED(IMAG), NAMED(CONJ),
      NAMED(SIGN), NAMED(ADD), NAMED(SUBTRACT), NAMED(MULTIPLY), NAMED(DIVIDE), NAMED(POWER),
      NAMED(POLAR), NAMED(WITH_REAL), NAMED(WITH_IMAG), NAMED(ADD_SCALED), NAMED(ADDCMUL),
      NAMED(ADDCDIV), NAMED(MASKED_FILL), NAMED(GRID_CENTERED), NAMED(POOL_MAX_OF_NUMBERS),
      NAMED(TIES_FIRST), NAMED(TIES_ALL), NAMED(LRN_EXTRA_ABOVE), NAMED(BACKWARD),
      NAMED(BATCH_NORM), NAMED(INSTANCE_NORM), NAMED(GROUP_NORM), NAMED(LAYER_NORM),
      NAMED(RMS_NORM),
  };
  // clang-format on
#undef NAMED
  for (const auto& [name, value] : constants) module.attr(name) = value;

  nb::dict activations;
#define ADD(NAME) activations[#NAME] = int{LAMINA_##NAME};
  LAMINA_EACH_ACTIVATION(ADD)
#undef ADD
  module.attr("ACTIVATIONS") = activations;
}

}  // namespace
}  // namespace lamina::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace lamina::python;
  // PyTorch's operator registry keeps launchers alive past the interpreter's end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  finish_calls_before_exit();
  module.def("version", lamina_version);
  bind_constants(module);
  bind_devices(module);
  bind_planners(module);
  bind_plan_list(module);
  bind_dlpack(module);
  bind_launch(module);
  bind_repeats(module);
  bind_torch(module);
}
