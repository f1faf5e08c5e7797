#include "bench/arena.hpp"

#include <random>

namespace lamina::cli {

Pattern::Pattern(lamina_dtype dtype) : values_(period), bytes_(period * lamina_dtype_size(dtype)) {
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run times the same data
  for (double& value : values_) value = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
  Stream(Device("cpu"))
      .run(copy(Tensor::wrap(values_.data(), {period}, LAMINA_FLOAT64),
                Tensor::wrap(bytes_.data(), {period}, dtype)));
  values_ = to_doubles(dtype, bytes_);
}

void Arena::reserve(int64_t bytes) {
  if (bytes <= bytes_) return;
  buffer_ = {};
  bytes_ = 0;
  buffer_ = Tensor::empty(stream_.device(), {bytes}, LAMINA_UINT8);
  const std::vector<std::byte> zeros(pattern_ == nullptr ? Pattern::period : 0);
  const std::span<const std::byte> values = pattern_ == nullptr ? zeros : pattern_->bytes();
  for (int64_t filled = 0; filled < bytes;) {
    const int64_t length = std::min(std::ssize(values), bytes - filled);
    stream_.upload(buffer_.narrow(0, filled, length), values.first(length));
    filled += length;
  }
  bytes_ = bytes;
}

Tensor Arena::place(const Tensor& tensor, int64_t offset_bytes) const {
  lamina_tensor view = tensor.view();
  view.address = buffer_.narrow(0, offset_bytes, tensor.bytes()).view().address;
  return Tensor(view);
}

int64_t padded_bytes(const Tensor& tensor) { return (tensor.bytes() + 1023) / 1024 * 1024; }

std::vector<double> to_doubles(lamina_dtype dtype, std::span<std::byte> elements) {
  const Shape shape = {std::ssize(elements) / lamina_dtype_size(dtype)};
  std::vector<double> values(shape[0]);
  Stream(Device("cpu"))
      .run(copy(Tensor::wrap(elements.data(), shape, dtype),
                Tensor::wrap(values.data(), shape, LAMINA_FLOAT64)));
  return values;
}

}  // namespace lamina::cli
