#include "cpu/lib/runs.hpp"

namespace lamina::cpu {
namespace {

// The elements in the larger of a box's source and result, which stay in the second-level cache.
constexpr int64_t largest_box = 65536;
constexpr int64_t smallest_box = 4096;
// The loops around the taps of a result that shares no vector.
constexpr double cycles_per_lone_result = 5;

}  // namespace

BoxTiling tile_for_runs(const Layout& result, Along along, int64_t tasks, double growth,
                        int64_t row_unit) {
  const BoxSize whole = extent_of(result);
  const auto shrunk = [&](int64_t elements) {
    return static_cast<int64_t>(static_cast<double>(elements) / std::max(growth, 1.0)) + 1;
  };
  const int64_t elements =
      std::clamp(result.count() / tasks, shrunk(smallest_box), shrunk(largest_box));
  if (along == Along::channels) {
    // Planes are transposed a few at a time, which keeps the runs in each of them long.
    const int64_t under_rows = elements / (whole.w * std::min(whole.h, 2 * row_unit));
    const int64_t channels =
        even_part(whole.c, result.strides[1] == 1 ? std::max<int64_t>(256, under_rows) : 32, 16);
    return {whole, box_of_pixels(whole, elements / channels, channels, row_unit)};
  }
  // A few planes share the tables of a band of rows. Where rows are cut, each part needs tables of
  // its own, so more planes share them.
  const int64_t planes = whole.n * whole.c * whole.d, fewest_rows = std::min(whole.h, row_unit);
  const int64_t band = elements / std::min<int64_t>(whole.c * whole.d, 4);
  const int64_t longest = whole.w * fewest_rows <= band
                              ? whole.w
                              : elements / (std::min<int64_t>(planes, 32) * fewest_rows);
  const int64_t columns = even_part(whole.w, std::max<int64_t>(longest, 256), 32);
  const int64_t rows =
      even_part(whole.h, columns < whole.w ? fewest_rows : band / columns, row_unit);
  const int64_t frames = even_part(whole.d, elements / (rows * columns));
  const int64_t channels = even_part(whole.c, elements / (frames * rows * columns));
  const int64_t images = even_part(whole.n, elements / (channels * frames * rows * columns));
  return {whole, {images, rows, columns, channels, frames}};
}

double cycles_of_runs(Isa isa, Along along, std::initializer_list<Operand> tensors,
                      const Layout& result, double operations) {
  const int axis = along == Along::channels ? 1 : 4;
  const int64_t lanes = vector_bytes_of(isa) / size_of(accumulator_of(tensors.begin()->dtype));
  double cycles = operations / static_cast<double>(result.shape[axis] >= lanes ? lanes : 1);
  if (along == Along::channels && result.shape[axis] < lanes)
    cycles += cycles_per_lone_result * static_cast<double>(result.count());
  for (const Operand& tensor : tensors) {
    const bool transposed = tensor && tensor.strides[axis] != 1;
    if (tensor) cycles += streaming_cycles(isa, tensor.bytes()) * (transposed ? 3 : 1);
  }
  return cycles;
}

}  // namespace lamina::cpu
