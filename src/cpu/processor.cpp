#include "cpu/processor.hpp"

namespace lamina::cpu {

std::string describe_processor() { return "host processor"; }

}  // namespace lamina::cpu
