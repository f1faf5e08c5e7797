#include "reference/reference.hpp"

namespace lamina::test::reference {

Array sum(const Array& x, const Shape& y) {
  Array totals(y);
  for_each_offset(x.shape, broadcast_strides(y, x.shape),
                  [&](int64_t i, int64_t total) { totals[total] += x[i]; });
  return totals;
}

}  // namespace lamina::test::reference
