#include "gpu/fft/tables.hpp"

#include <bit>
#include <numeric>

#include "core/error.hpp"

namespace lamina::gpu::fft {

int twist_bits(int64_t n) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) / 2; }

int64_t Tables::find_or_add(const std::string& key, const std::function<void()>& append) {
  const auto [entry, is_new] = firsts_.try_emplace(key, values_.size());
  if (is_new) append();
  return entry->second;
}

int64_t Tables::twiddles(const Tile& tile) {
  const auto stages = std::span(tile.digits).first(tile.stages());
  std::string key = "twiddles";
  for (const Digit& digit : stages) key += concat(" ", digit.radix, "x", digit.span);
  return find_or_add(key, [&] {
    for (const Digit& digit : stages) {
      for (int64_t k = 1; k < digit.radix; ++k) {
        for (int64_t j = 0; j < digit.span; ++j) {
          values_.push_back(ops::unit_root(j * k, int64_t{digit.radix} * digit.span));
        }
      }
    }
  });
}

int64_t Tables::twists(int64_t n) {
  return find_or_add(concat("twists ", n), [&] {
    const int64_t step = int64_t{1} << twist_bits(n);
    for (int64_t k = 0; k < step; ++k) values_.push_back(ops::unit_root(k, n));
    for (int64_t k = 0; k < n; k += step) values_.push_back(ops::unit_root(k, n));
  });
}

int64_t Tables::whole(const char* name, ops::FftTable (*make)(int64_t), int64_t length) {
  return find_or_add(concat(name, " ", length), [&] {
    const ops::FftTable table = make(length);
    values_.insert(values_.end(), table.begin(), table.end());
  });
}

int64_t Tables::chirp_spectrum(int64_t length, const std::vector<int64_t>& factors) {
  std::string key = concat("spectrum ", length);
  for (const int64_t factor : factors) key += concat(" ", factor);
  return find_or_add(key, [&] {
    const int64_t padded =
        std::accumulate(factors.begin(), factors.end(), int64_t{1}, std::multiplies{});
    const ops::FftTable spectrum = ops::chirp_spectrum(length, padded);
    for (int64_t position = 0; position < padded; ++position) {
      int64_t frequency = 0;
      int64_t rest = position;
      for (auto factor = factors.rbegin(); factor != factors.rend(); rest /= *factor++) {
        frequency = frequency * *factor + rest % *factor;
      }
      values_.push_back(spectrum[frequency]);
    }
  });
}

std::shared_ptr<const Constants> Tables::upload(Accelerator& device, DType dtype) const {
  if (dtype == DType::complex128) {
    return std::make_shared<const Constants>(device, std::as_bytes(std::span(values_)));
  }
  const std::vector<std::complex<float>> rounded(values_.begin(), values_.end());
  return std::make_shared<const Constants>(device, std::as_bytes(std::span(rounded)));
}

}  // namespace lamina::gpu::fft
