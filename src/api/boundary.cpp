#include "api/boundary.hpp"

#include <algorithm>
#include <functional>

namespace lamina::api {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

}  // namespace

lamina_status report(lamina_status status, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of host memory";
  }
  return status;
}

void check_struct_size(const void* caller, size_t known_size, size_t first_size, const char* name) {
  constexpr size_t largest_plausible = 4096;
  const size_t size = *static_cast<const size_t*>(caller);
  require(size >= first_size && size <= largest_plausible, name, ": struct_size is ", size,
          "; start from the struct's _INIT macro");
  const auto* bytes = static_cast<const unsigned char*>(caller);
  if (size > known_size && std::any_of(bytes + known_size, bytes + size, std::identity{})) {
    fail(LAMINA_UNSUPPORTED, name, ": sets a field that Lamina ", lamina_version(), " lacks");
  }
}

}  // namespace lamina::api

const char* lamina_last_error(void) { return lamina::api::last_error; }

const char* lamina_version(void) { return LAMINA_VERSION_STRING; }
