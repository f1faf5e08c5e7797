#include "core/layout.hpp"

#include <limits>

#include "core/error.hpp"

namespace lamina {

int64_t Dims::product() const {
  int64_t product = 1;
  for (const int64_t value : *this) product *= value;
  return product;
}

std::string to_string(const Dims& dims) {
  std::string text = "(";
  for (int axis = 0; axis < dims.size(); ++axis) text += concat(axis > 0 ? ", " : "", dims[axis]);
  return text + ")";
}

Layout Layout::packed(DType dtype, const Dims& shape, const Dims& order) {
  Layout layout{dtype, shape, shape};
  int64_t stride = 1;
  for (int place = shape.size() - 1; place >= 0; --place) {
    const int axis = order.size() > 0 ? static_cast<int>(order[place]) : place;
    layout.strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return layout;
}

Reach Layout::reach() const {
  Reach reach;
  if (empty()) return reach;
  for (int axis = 0; axis < rank(); ++axis) {
    (strides[axis] < 0 ? reach.lowest : reach.highest) += (shape[axis] - 1) * strides[axis];
  }
  return reach;
}

bool Layout::fits_int32() const {
  const auto [lowest, highest] = reach();
  return std::max(highest - lowest, count()) < std::numeric_limits<int32_t>::max();
}

bool Layout::is_packed(const Dims& order) const {
  return strides == packed(dtype, shape, order).strides;
}

int Layout::vector_width(int axis) const {
  if (strides[axis] != 1) return 1;
  int64_t multiples = std::max<int64_t>(1, alignment / size_of(dtype)) | shape[axis];
  for (int other = 0; other < rank(); ++other) {
    if (other != axis) multiples |= strides[other];
  }
  return static_cast<int>(multiples & -multiples);
}

bool Layout::broadcasts_to(const Dims& target) const {
  const int missing = target.size() - rank();
  if (missing < 0) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && shape[axis] != target[axis + missing]) return false;
  }
  return true;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout view{dtype, target, {}, alignment};
  const int missing = target.size() - rank();
  for (int axis = 0; axis < target.size(); ++axis) {
    view.strides.push_back(axis < missing ? 0 : strides[axis - missing]);
  }
  return view;
}

Layout Layout::permuted(const Dims& order) const {
  Layout view{dtype, {}, {}, alignment};
  for (const int64_t axis : order) {
    view.shape.push_back(shape[static_cast<int>(axis)]);
    view.strides.push_back(strides[static_cast<int>(axis)]);
  }
  return view;
}

std::string to_string(const Layout& layout) {
  return concat(layout.dtype, layout.shape, " strides ", layout.strides);
}

}  // namespace lamina
