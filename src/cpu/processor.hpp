#pragma once

#include <string>

namespace lamina::cpu {

// The processor's model and the instruction set in use, for people.
std::string describe_processor();

}  // namespace lamina::cpu
