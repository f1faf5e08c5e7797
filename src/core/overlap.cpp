#include "core/overlap.hpp"

#include <cstdlib>

namespace lamina {
namespace {

// Bytes [first, first + length).
struct Span {
  int64_t first;
  int64_t length;
};

// The bytes that a view touches, modulo period. Period 0 gives them unreduced.
Span footprint(const Layout& layout, int64_t period) {
  const int64_t size = size_of(layout.dtype);
  Span span{0, size};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t step = layout.strides[axis] * size;
    if (period != 0 && step % period == 0) continue;
    span.first += std::min<int64_t>(0, step * (layout.shape[axis] - 1));
    span.length += std::abs(step) * (layout.shape[axis] - 1);
  }
  return span;
}

bool disjoint_modulo(const Layout& a, const Layout& b, int64_t distance, int64_t period) {
  const Span span_a = footprint(a, period);
  const Span span_b = footprint(b, period);
  const int64_t gap = distance + span_b.first - span_a.first;
  if (period == 0) return gap >= span_a.length || -gap >= span_b.length;
  const int64_t phase = floor_mod(gap, period);
  return phase >= span_a.length && phase + span_b.length <= period;
}

}  // namespace

bool may_overlap_itself(const Layout& layout) {
  if (layout.empty()) return false;
  // Safe when each axis steps over all that the finer axes cover.
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 1) continue;
    const int64_t step = std::abs(layout.strides[axis]);
    int64_t covered = 0;
    for (int other = 0; other < layout.rank(); ++other) {
      const int64_t other_step = std::abs(layout.strides[other]);
      if (other != axis && other_step <= step) covered += other_step * (layout.shape[other] - 1);
    }
    if (step <= covered) return true;
  }
  return false;
}

bool may_overlap(const Layout& a, const Layout& b, int64_t distance) {
  if (a.empty() || b.empty() || disjoint_modulo(a, b, distance, 0)) return false;
  for (const Layout* layout : {&a, &b}) {
    for (const int64_t stride : layout->strides) {
      if (disjoint_modulo(a, b, distance, std::abs(stride) * size_of(layout->dtype))) return false;
    }
  }
  return true;
}

}  // namespace lamina
