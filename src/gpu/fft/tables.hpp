// The twiddles and chirps of all of a plan's passes, in one array.
#pragma once

#include <map>

#include "device/constants.hpp"
#include "gpu/fft/tile.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::gpu::fft {

// Each function adds a table unless it is there, and returns the index of its first entry.
class Tables {
 public:
  // For each stage in turn, radix - 1 rows of `span` entries.
  int64_t twiddles(const Tile& tile);
  // The first 2^twist_bits(n) roots of unity of order n, and then every 2^twist_bits(n)-th.
  int64_t twists(int64_t n);
  int64_t chirp(int64_t length) { return whole("chirp", ops::chirp, length); }
  int64_t modulation(int64_t length) { return whole("modulation", ops::modulation, length); }
  int64_t mirror_roots(int64_t length) { return whole("mirror", ops::mirror_roots, length); }
  // In the order that passes over these factors of the padded length leave a spectrum in.
  int64_t chirp_spectrum(int64_t length, const std::vector<int64_t>& factors);

  std::shared_ptr<const Constants> upload(Accelerator& device, DType dtype) const;

 private:
  int64_t whole(const char* name, ops::FftTable (*make)(int64_t), int64_t length);
  int64_t find_or_add(const std::string& key, const std::function<void()>& append);

  ops::FftTable values_{1.0};  // a buffer cannot be empty
  std::map<std::string, int64_t> firsts_;
};

int twist_bits(int64_t n);

}  // namespace lamina::gpu::fft
