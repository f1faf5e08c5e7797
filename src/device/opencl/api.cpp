#include "device/opencl/api.hpp"

#include <pthread.h>

#include "core/error.hpp"
#include "device/shared_library.hpp"

namespace lamina::opencl {
namespace {

bool forked = false;  // written only in a child, which then has one thread

Api open_loader() {
  const SharedLibrary loader("OpenCL loader", {"libOpenCL.so.1", "libOpenCL.so"});
  Api functions{};
#define LAMINA_BIND(name, ...) loader.bind(functions.name, #name);
  LAMINA_OPENCL_FUNCTIONS(LAMINA_BIND)
#undef LAMINA_BIND
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return functions;
}

std::string name_of(Status status) {
#define LAMINA_NAME(name, standard_name, value) \
  if (status == name) return #standard_name;
  LAMINA_OPENCL_STATUSES(LAMINA_NAME)
#undef LAMINA_NAME
  return concat("error ", status);
}

}  // namespace

const Api& api() {
  static const Api functions = open_loader();
  if (forked) {
    fail(LAMINA_DEVICE_UNAVAILABLE, "OpenCL cannot be used in a process forked after it started");
  }
  return functions;
}

bool is_forked_child() { return forked; }

void check(Status status, const char* action) {
  if (status == success) return;
  // Drivers may put off an allocation until the buffer's first use, so any call can run out.
  const bool no_memory = status == allocation_failure || status == out_of_host_memory;
  fail(no_memory ? LAMINA_OUT_OF_MEMORY : LAMINA_DEVICE_ERROR, "OpenCL failed to ", action, ": ",
       name_of(status));
}

}  // namespace lamina::opencl
