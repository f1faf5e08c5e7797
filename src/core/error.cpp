#include "core/error.hpp"

#include <array>
#include <charconv>

namespace lamina {

void append_number(std::string& text, double value) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

}  // namespace lamina
