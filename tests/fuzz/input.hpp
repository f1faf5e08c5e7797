// A fuzzer's bytes, read as a series of choices. Past their end, each choice is the plainest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

// Each target defines this, and libFuzzer or seeded.cpp calls it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count);

namespace lamina::test {

class Input {
 public:
  Input(const uint8_t* bytes, size_t count) : rest_(reinterpret_cast<const char*>(bytes), count) {}

  // Both ends included.
  int64_t integer(int64_t lowest, int64_t highest) {
    const auto spread = static_cast<uint64_t>(highest - lowest);
    uint64_t bits = 0;
    for (uint64_t left = spread; left > 0; left >>= 8) bits = bits << 8 | byte();
    return lowest + static_cast<int64_t>(bits % (spread + 1));
  }
  bool one_in(int64_t count) { return integer(1, count) == count; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, std::ssize(choices) - 1)];
  }
  std::string bytes(int64_t most) {
    const std::string_view taken = rest_.substr(0, integer(0, most));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  // A file's contents after up to `most` edits, each of which replaces a piece of it.
  std::string damaged(std::string contents, int64_t most) {
    for (int64_t edits = integer(0, most); edits > 0; --edits) {
      const int64_t size = std::ssize(contents), place = integer(0, size);
      const std::string piece =
          one_in(3) ? contents.substr(integer(0, size), 40) : bytes(pick({2, 8, 255}));
      contents.replace(place, pick({std::ssize(piece), int64_t{0}, integer(0, size)}), piece);
    }
    return contents;
  }

 private:
  uint8_t byte() {
    if (rest_.empty()) return 0;
    const auto first = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return first;
  }

  std::string_view rest_;
};

// Aborts, which is how a fuzzer learns of a wrong answer.
inline void expect(bool condition, const char* claim, const char* detail = "") {
  if (condition) return;
  std::fprintf(stderr, "expected that %s. %s\n", claim, detail);
  std::abort();
}

}  // namespace lamina::test
