#include "core/environment.hpp"

#include <cstdio>
#include <cstdlib>

namespace lamina {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool logging() {
  const std::string value = environment("LAMINA_LOG");
  return !value.empty() && value != "0";
}

void log_line(const std::string& line) {
  if (logging()) std::fprintf(stderr, "lamina: %s\n", line.c_str());
}

}  // namespace lamina
