#include "device/shared_library.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace lamina {

SharedLibrary::SharedLibrary(const std::string& what, const std::vector<std::string>& names)
    : what_(what) {
  std::string reason;
  for (const int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), mode);
      if (handle_ != nullptr) return;
      const char* error = dlerror();
      if (mode == RTLD_NOW && reason.empty() && error != nullptr) reason = error;
    }
  }
  fail(LAMINA_DEVICE_UNAVAILABLE, "no ", what, " (", reason, ")");
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::find_or_fail(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) {
    fail(LAMINA_DEVICE_UNAVAILABLE, "the ", what_, " is too old: it lacks ", symbol);
  }
  return address;
}

}  // namespace lamina
