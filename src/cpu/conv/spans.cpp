#include "cpu/conv/spans.hpp"

#include <numeric>

namespace lamina::cpu {
namespace {

// Lists the parts of whole in which the same taps read within [0, sources).
void split_at_edges(Spans& spans, const Span& whole, int64_t sources) {
  const int64_t pace = spans.source_tap_step;
  const auto live_taps = [&](int64_t position) {
    const int64_t source = whole.source + position * spans.source_step;
    const int64_t begin = ceil_div(pace > 0 ? -source : source - sources + 1, std::abs(pace));
    const int64_t end = ceil_div(pace > 0 ? sources - source : source + 1, std::abs(pace));
    return std::pair(std::clamp<int64_t>(begin, 0, whole.taps),
                     std::clamp<int64_t>(end, 0, whole.taps));
  };
  for (int64_t position = 0; position < whole.count;) {
    // Both ends move one way only, so bisection finds the last position with the same taps.
    const auto taps = live_taps(position);
    int64_t last = position;
    for (int64_t past = whole.count; past - last > 1;) {
      const int64_t middle = std::midpoint(last, past);
      (live_taps(middle) == taps ? last : past) = middle;
    }
    spans.list.push_back(
        {.first = whole.first + position * spans.step,
         .count = last + 1 - position,
         .tap = whole.tap + taps.first * spans.tap_step,
         .taps = taps.second - taps.first,
         .source = whole.source + position * spans.source_step + taps.first * pace});
    position = last + 1;
  }
}

Spans split_at_edges(Spans spans, int64_t sources) {
  for (const Span& phase : std::exchange(spans.list, {})) split_at_edges(spans, phase, sources);
  return spans;
}

Range outputs_of_tap(const ops::Window& window, int64_t tap) {
  ops::Window one_tap = window;
  one_tap.taps = 1;
  one_tap.pad -= tap * window.dilation;
  return outputs_of(one_tap, {0, window.input});
}

// The x in [0, modulus) for which value * x leaves 1. The two have no common factor.
int64_t modular_inverse(int64_t value, int64_t modulus) {
  int64_t x = 1, next_x = 0;
  for (int64_t next = modulus; next != 0;) {
    x = std::exchange(next_x, x - value / next * next_x);
    value = std::exchange(next, value % next);
  }
  return floor_mod(x, modulus);
}

}  // namespace

Span Spans::within(const Span& span, Range range) const {
  const int64_t last = span.first + (span.count - 1) * step;
  if (span.first >= range.begin && last < range.end) return span;
  const int64_t skipped = std::max<int64_t>(0, ceil_div(range.begin - span.first, step));
  const int64_t end = std::min(span.count, ceil_div(range.end - span.first, step));
  return {span.first + skipped * step, std::max<int64_t>(0, end - skipped), span.tap, span.taps,
          span.source + skipped * source_step};
}

Spans phases_of_outputs(const ops::Window& window) {
  return {.list = {{0, window.output, 0, window.taps, -window.pad}},
          .source_step = window.stride,
          .source_tap_step = window.dilation};
}

Spans phases_of_inputs(const ops::Window& window) {
  const int64_t common = std::gcd(window.stride, window.dilation);
  Spans spans{.list = {},
              .step = window.stride,
              .tap_step = window.stride / common,
              .source_tap_step = -window.dilation / common};
  const int64_t inverse = modular_inverse(window.dilation / common, spans.tap_step);
  for (int64_t phase = 0; phase < std::min(window.stride, window.input); ++phase) {
    // The first tap that leads from this phase to a multiple of the stride, if any does.
    const int64_t padded = phase + window.pad;
    const int64_t first = floor_mod(padded / common * inverse, spans.tap_step);
    const int64_t tap = padded % common == 0 ? std::min(first, window.taps) : window.taps;
    spans.list.push_back({phase, ceil_div(window.input - phase, window.stride), tap,
                          ceil_div(window.taps - tap, spans.tap_step),
                          (padded - tap * window.dilation) / window.stride});
  }
  return spans;
}

Spans spans_of_outputs(const ops::Window& window) {
  return split_at_edges(phases_of_outputs(window), window.input);
}

Spans spans_of_inputs(const ops::Window& window) {
  return split_at_edges(phases_of_inputs(window), window.output);
}

Spans spans_of_taps(const ops::Window& window) {
  Spans spans{.list = {}, .source_step = window.stride, .source_tap_step = window.dilation};
  for (int64_t tap = 0; tap < window.taps; ++tap) {
    const Range outputs = outputs_of_tap(window, tap);
    spans.list.push_back({outputs.begin, outputs.size(), tap, 1,
                          outputs.begin * window.stride + tap * window.dilation - window.pad});
  }
  return spans;
}

double live_share(const ops::Window& window) {
  // A sample of a long window's taps will do for an estimate.
  const int64_t step = ceil_div(window.taps, 256);
  int64_t live = 0;
  for (int64_t tap = 0; tap < window.taps; tap += step) live += outputs_of_tap(window, tap).size();
  return static_cast<double>(live) /
         static_cast<double>(ceil_div(window.taps, step) * window.output);
}

}  // namespace lamina::cpu
