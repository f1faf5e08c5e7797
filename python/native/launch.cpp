#include "launch.hpp"

namespace lamina::python {

void Key::add(nb::handle value, Numbers numbers) {
  PyObject* object = value.ptr();
  if (PyTuple_Check(object) || PyList_Check(object)) {
    append('(');
    const auto get = PyTuple_Check(object) ? PyTuple_GetItem : PyList_GetItem;
    for (Py_ssize_t i = 0, count = PyObject_Length(object); i < count; ++i) {
      const nb::object item = nb::borrow(get(object, i));
      if (!item.is_valid()) throw nb::python_error();
      add_number(item, numbers);
    }
    append(')');
  } else if (value.is_none()) {
    append('n');
  } else if (PyUnicode_Check(object)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text == nullptr) return give_up();
    append('s');
    append_all(text, size);
  } else {
    add_number(value, numbers);
  }
}

void Key::add_number(nb::handle value, Numbers numbers) {
  PyObject* object = value.ptr();
  append('#', Py_TYPE(object));
  if (PyLong_Check(object)) {
    int overflow = 0;
    append(PyLong_AsLongLongAndOverflow(object, &overflow));
    complete_ &= overflow == 0;
  } else if (PyFloat_Check(object)) {
    append(PyFloat_AsDouble(object));
  } else if (PyComplex_Check(object)) {
    append(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  } else if (numbers == Numbers::plain) {
    complete_ = false;
  } else if (const nb::object number =
                 nb::steal(call_python(PyObject_CallMethod, object, "item", nullptr))) {
    add_number(number, Numbers::plain);
  } else {
    give_up();
  }
}

// The slow path puts the error into words.
void Key::give_up() {
  PyErr_Clear();
  complete_ = false;
}

void Recipe::execute(std::span<const lamina_address> addresses, lamina_stream* stream) const {
  std::array<lamina_address, max_arguments + max_allocations> operands{};
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] >= 0) operands.at(i) = addresses[sources[i]];
  }
  const lamina_workspace workspace{addresses.back(), workspace_bytes()};
  const ReleasedGil released;
  check(lamina_plan_execute(plan.handle.get(), stream, operands.data(), sources.size(), 1, 0,
                            allocators.size() > outputs ? &workspace : nullptr));
}

void bind_launch(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<Device, SharedPlan, std::vector<nb::object>, size_t, std::vector<int>>());
}

}  // namespace lamina::python
