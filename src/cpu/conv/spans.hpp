// Padding is never multiplied. Along each image axis, the pairs of a result position and a tap that
// really meet an input are listed as spans: evenly spaced positions that all use the same taps. A
// span of each axis makes a region of pixels, which is one dense matrix product.
#pragma once

#include <vector>

#include "cpu/lib/images.hpp"
#include "ops/conv.hpp"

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

inline double live_share(const ops::Conv& conv) {
  return live_share(conv.frames) * live_share(conv.rows) * live_share(conv.columns);
}

// Calls body(span) on the part of each span that lies in the range, unless that is empty.
template <class Body>
void for_each_span(const Spans& spans, Range range, const Body& body) {
  for (const Span& whole : spans.list) {
    if (const Span span = spans.within(whole, range); span.count > 0) body(span);
  }
}

// Calls body(frame span, row span, column span) on each region of the box that has pixels.
template <class Body>
void for_each_region(const Spans& frames, const Spans& rows, const Spans& columns, const Box& box,
                     const Body& body) {
  for_each_span(frames, box.d, [&](const Span& frame) {
    for_each_span(rows, box.h, [&](const Span& row) {
      for_each_span(columns, box.w, [&](const Span& column) { body(frame, row, column); });
    });
  });
}

}  // namespace lamina::cpu
