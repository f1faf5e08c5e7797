#include "reference/patches.hpp"

namespace lamina::test::reference {

Sums patches(PatchOperand wanted, const Array& image, const Array& corners, const Array& probe,
             const Array& patches) {
  const Shape& shape = patches.shape;
  const auto axis = static_cast<int64_t>(shape.size()) - 3;
  const int64_t height = image.shape.end()[-2], width = image.shape.back();
  const Shape image_strides = broadcast_strides({image.shape.begin(), image.shape.end() - 2},
                                                {shape.begin(), shape.begin() + axis});
  const Shape& result = wanted == PatchOperand::image   ? image.shape
                        : wanted == PatchOperand::probe ? probe.shape
                                                        : shape;
  const bool complex = image.is_complex() || patches.is_complex();
  Sums sums{complex ? Array::complex(result) : Array(result), Array(result)};
  const auto add = [&](int64_t at, Complex term) {
    sums.values.set(at, sums.values.at(at) + term);
    sums.magnitudes[at] += std::abs(term);
  };
  for_each_offset(shape, broadcast_strides(probe.shape, shape), [&](int64_t i, int64_t j) {
    const Shape index = unravel(i, shape);
    const double row = corners[2 * index[axis]] + static_cast<double>(index[axis + 1]);
    const double column = corners[2 * index[axis] + 1] + static_cast<double>(index[axis + 2]);
    if (row < 0 || row >= static_cast<double>(height) || column < 0 ||
        column >= static_cast<double>(width))
      return;
    int64_t pixel = static_cast<int64_t>(row) * width + static_cast<int64_t>(column);
    for (int64_t a = 0; a < axis; ++a) pixel += index[a] * image_strides[a] * height * width;
    if (wanted == PatchOperand::patches) add(i, probe.at(j) * image.at(pixel));
    if (wanted == PatchOperand::image) add(pixel, std::conj(probe.at(j)) * patches.at(i));
    if (wanted == PatchOperand::probe) add(j, std::conj(image.at(pixel)) * patches.at(i));
  });
  return sums;
}

}  // namespace lamina::test::reference
