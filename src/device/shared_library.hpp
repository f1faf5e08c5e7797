// Drivers and compilers are loaded at run time, so that one binary runs with or without them.
#pragma once

#include <string>
#include <vector>

namespace lamina {

// Never unloaded: drivers keep threads and exit handlers of their own.
class SharedLibrary {
 public:
  // Prefers a name that the process has already loaded, then takes the first that opens. Fails
  // with LAMINA_DEVICE_UNAVAILABLE and a message that starts "no <what>".
  SharedLibrary(const std::string& what, const std::vector<std::string>& names);

  // Null when the library lacks the symbol.
  void* find(const char* symbol) const;

  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find_or_fail(symbol));
  }

 private:
  void* find_or_fail(const char* symbol) const;

  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace lamina
