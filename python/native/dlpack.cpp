// Arrays in and out through DLPack. A type is (code, bits) and a place is (device type, index).
#include <nanobind/ndarray.h>

#include "bindings.hpp"

namespace lamina::python {
namespace {

using Type = std::pair<uint8_t, uint8_t>;
using Place = std::pair<int, int>;

// Keeps the producer's memory alive.
struct Imported {
  nb::ndarray<nb::ro> array;
  bool writable;
};

Imported import_capsule(nb::handle capsule) {
  if (nb::ndarray<> array; nb::try_cast(capsule, array, false)) {
    return {nb::ndarray<nb::ro>(array), true};
  }
  return {nb::cast<nb::ndarray<nb::ro>>(capsule, false), false};
}

// The result has a __dlpack__ method.
template <class... Access>
nb::object export_array(nb::handle owner, uintptr_t data, const std::vector<size_t>& shape,
                        const Shape& strides, Type type, Place place) {
  return nb::ndarray<nb::array_api, Access...>(to_pointer(data), shape.size(), shape.data(), owner,
                                               strides.data(), {type.first, type.second, 1},
                                               place.first, place.second)
      .cast(nb::rv_policy::reference);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  nb::class_<Imported>(module, "Imported")
      .def_ro("writable", &Imported::writable)
      .def_prop_ro("data",
                   [](Imported& in) { return reinterpret_cast<uintptr_t>(in.array.data()); })
      .def_prop_ro("shape",
                   [](Imported& in) {
                     return Shape(in.array.shape_ptr(), in.array.shape_ptr() + in.array.ndim());
                   })
      .def_prop_ro("strides",
                   [](Imported& in) {
                     return Shape(in.array.stride_ptr(), in.array.stride_ptr() + in.array.ndim());
                   })
      .def_prop_ro("type",
                   [](Imported& in) { return Type(in.array.dtype().code, in.array.dtype().bits); });
  module.def("import_capsule", import_capsule);
  module.def("export_writable", export_array<>);
  module.def("export_read_only", export_array<nb::ro>);
}

}  // namespace lamina::python
