// What the parts of the extension module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <lamina/lamina.hpp>

#include "gil.hpp"

namespace lamina::python {

namespace nb = nanobind;

struct SharedPlan {
  std::shared_ptr<lamina_plan> handle;
};

// Python holds an address as (base, offset).
using Address = std::pair<uintptr_t, int64_t>;

inline void* to_pointer(uintptr_t bits) {
  return reinterpret_cast<void*>(bits);  // NOLINT(performance-no-int-to-ptr)
}
inline lamina_address to_c(Address address) { return {to_pointer(address.first), address.second}; }

void bind_devices(nb::module_& module);
void bind_planners(nb::module_& module);
void bind_plan_list(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_launch(nb::module_& module);
void bind_repeats(nb::module_& module);
void bind_torch(nb::module_& module);

}  // namespace lamina::python
