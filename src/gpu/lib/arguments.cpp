#include "gpu/lib/arguments.hpp"

#include <bit>

namespace lamina::gpu {

Reciprocal reciprocal_of(int64_t divisor) {
  const auto d = static_cast<uint64_t>(divisor);
  const auto shift = static_cast<int>(std::bit_width(d - 1));
  return {static_cast<uint32_t>((((uint64_t{1} << shift) - d) << 32) / d + 1), shift};
}

// With 64-bit indices the kernel divides instead.
Arguments& Arguments::divisor(int64_t value) {
  const Reciprocal reciprocal = reciprocal_of(wide_indices_ ? 1 : value);
  return index(value).add(reciprocal.multiplier).integer(reciprocal.shift);
}

void Arguments::launch(const Kernel& kernel, Stream& stream, const Grid& grid,
                       std::initializer_list<KernelArgument> leading, double alpha,
                       double beta) const {
  const std::array wide = {alpha, beta};
  const std::array narrow = {static_cast<float>(alpha), static_cast<float>(beta)};
  std::vector<KernelArgument> all;
  all.reserve(leading.size() + 2 + scalars_.size());
  all.assign(leading);
  for (int i = 0; i < 2; ++i) all.push_back(wide_reals_ ? KernelArgument(wide[i]) : narrow[i]);
  for (const Scalar& scalar : scalars_) all.emplace_back(&scalar.bits, scalar.size);
  kernel.launch(stream, grid, all);
}

}  // namespace lamina::gpu
