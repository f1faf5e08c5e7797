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

}  // namespace
}  // namespace lamina::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace lamina::python;
  // PyTorch's operator registry keeps launchers alive past the interpreter's end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.def("version", lamina_version);
  bind_devices(module);
  bind_planners(module);
  bind_dlpack(module);
  bind_torch(module);
}
