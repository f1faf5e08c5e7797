// Settings read from the environment, and the log that LAMINA_LOG turns on.
#pragma once

#include <string>

namespace lamina {

// Empty when unset.
std::string environment(const char* name);

bool logging();
// Writes one line to standard error, if logging.
void log_line(const std::string& line);

}  // namespace lamina
