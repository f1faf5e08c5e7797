// Makes operator new fail, throughout a program that links allocations.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::test {

class MemoryShortage {
 public:
  struct Terms {
    int64_t granted = INT64_MAX;  // allocations before the first that fails
    int64_t refused = INT64_MAX;  // how many fail from then on
    size_t largest = SIZE_MAX;    // larger ones always fail
  };

  explicit MemoryShortage(const Terms& terms);
  MemoryShortage(const MemoryShortage&) = delete;
  MemoryShortage& operator=(const MemoryShortage&) = delete;
  ~MemoryShortage();

  // Whether more allocations were asked for than are granted.
  bool was_felt() const;

 private:
  Terms terms_;
};

}  // namespace lamina::test
