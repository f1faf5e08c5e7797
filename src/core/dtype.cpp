#include "core/dtype.hpp"

#include <array>

namespace lamina {
namespace {

struct Traits {
  const char* name;
  int64_t size;
};

Traits traits_of(DType dtype) {
  static constexpr std::array<Traits, 9> table = {{{"float32", 4},
                                                   {"float64", 8},
                                                   {"float16", 2},
                                                   {"bfloat16", 2},
                                                   {"complex64", 8},
                                                   {"complex128", 16},
                                                   {"uint8", 1},
                                                   {"int32", 4},
                                                   {"int64", 8}}};
  const auto index = static_cast<size_t>(dtype);
  return index < table.size() ? table[index] : Traits{"unknown", 0};
}

}  // namespace

int64_t size_of(DType dtype) { return traits_of(dtype).size; }
std::string to_string(DType dtype) { return traits_of(dtype).name; }

}  // namespace lamina
