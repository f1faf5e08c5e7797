// Arrays in and out through DLPack. A type is (code, bits) and a place is (device type, index).
#include <nanobind/ndarray.h>

#include "bindings.hpp"

namespace lamina::python {
namespace {

using Type = std::pair<uint8_t, uint8_t>;
using Place = std::pair<int, int>;

// How DLManagedTensorVersioned starts. nanobind reads only its read-only flag.
struct VersionedHeader {
  static constexpr uint64_t is_copied = 2;

  uint32_t major_version;
  uint32_t minor_version;
  void* manager;
  void* deleter;
  uint64_t flags;
};

// Null for a capsule from before DLPack 1.0.
VersionedHeader* header_of(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<VersionedHeader*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

// Keeps the producer's memory alive.
struct Imported {
  nb::ndarray<nb::ro> array;
  bool writable;  // so that the producer sees it
};

Imported import_capsule(nb::handle capsule) {
  const VersionedHeader* header = header_of(capsule);
  if (header != nullptr && header->major_version != 1) {
    throw nb::buffer_error("has a major version of DLPack other than 1");
  }
  const bool copied = header != nullptr && (header->flags & VersionedHeader::is_copied) != 0;
  Imported imported{{}, false};
  if (nb::ndarray<> array; nb::try_cast(capsule, array, false) && array.is_valid()) {
    imported = {nb::ndarray<nb::ro>(array), !copied};
  } else if (!nb::try_cast(capsule, imported.array, false) || !imported.array.is_valid()) {
    throw nb::buffer_error("gave no unused DLPack capsule");
  }
  if (imported.array.dtype().lanes != 1) throw nb::buffer_error("has vectors for elements");
  return imported;
}

void mark_as_copy(nb::handle capsule) {
  if (VersionedHeader* header = header_of(capsule)) header->flags |= VersionedHeader::is_copied;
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
  module.def("mark_as_copy", mark_as_copy);
  module.def("export_writable", export_array<>);
  module.def("export_read_only", export_array<nb::ro>);
}

}  // namespace lamina::python
