// Padding is never multiplied. Along each image axis, the pairs of a result position and a tap that
// really meet an input are listed as spans: evenly spaced positions that all use the same taps. A
// span of rows and one of columns make a region of pixels, which is one dense matrix product.
#pragma once

#include <vector>

#include "cpu/lib/images.hpp"

namespace lamina::cpu {

struct Span {
  int64_t first, count;  // result positions
  int64_t tap, taps;
  int64_t source;  // what the first tap of the first position reads
};

struct Spans {
  std::vector<Span> list;
  int64_t step = 1;  // between a span's positions
  int64_t tap_step = 1;
  int64_t source_step = 1;      // from one position to the next
  int64_t source_tap_step = 1;  // from one tap to the next

  // The part of a span whose positions lie in range; its count may be 0.
  Span within(const Span& span, Range range) const;
};

// One span for all the outputs, or for each phase of the inputs, whose taps may read past the
// edges.
Spans phases_of_outputs(const ops::Window& window);
Spans phases_of_inputs(const ops::Window& window);

// Results are outputs, each in exactly one span.
Spans spans_of_outputs(const ops::Window& window);
// Results are inputs, each in exactly one span. Those of a span lie a stride apart.
Spans spans_of_inputs(const ops::Window& window);
// Results are outputs, and each span has one tap.
Spans spans_of_taps(const ops::Window& window);

// The share of all pairs of an output and a tap that meet an input.
double live_share(const ops::Window& window);

// Calls body(row span, column span) on each region of the box that has pixels.
template <class Body>
void for_each_region(const Spans& rows, const Spans& columns, const Box& box, const Body& body) {
  for (const Span& whole_row : rows.list) {
    const Span row = rows.within(whole_row, box.h);
    if (row.count == 0) continue;
    for (const Span& whole_column : columns.list) {
      const Span column = columns.within(whole_column, box.w);
      if (column.count > 0) body(row, column);
    }
  }
}

}  // namespace lamina::cpu
