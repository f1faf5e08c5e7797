// Device memory that all the jobs of a run share, so that it is allocated and filled only once.
#pragma once

#include <lamina/lamina.hpp>

#include <span>

namespace lamina::cli {

// Random values of one type. They repeat with a long prime period, so the host knows every element
// of a huge tensor without holding it.
class Pattern {
 public:
  static constexpr int64_t period = 1048573;

  explicit Pattern(lamina_dtype dtype);

  double operator[](int64_t index) const { return values_[index % period]; }
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<double> values_;
  std::vector<std::byte> bytes_;
};

// A buffer that only grows.
class Arena {
 public:
  // The buffer holds the pattern's values from the start, or else zeros. Left unwritten, its pages
  // would be mapped at the cost of whichever kernel is timed first.
  Arena(Stream stream, const Pattern* pattern) : stream_(std::move(stream)), pattern_(pattern) {}

  // Views made before a call that grows the buffer are void.
  void reserve(int64_t bytes);
  Tensor place(const Tensor& tensor, int64_t offset_bytes) const;

 private:
  Stream stream_;
  const Pattern* pattern_;
  Tensor buffer_;
  int64_t bytes_ = 0;
};

// The room that a tensor takes in an arena, which keeps the next one aligned.
int64_t padded_bytes(const Tensor& tensor);
std::vector<double> to_doubles(lamina_dtype dtype, std::span<std::byte> elements);

}  // namespace lamina::cli
