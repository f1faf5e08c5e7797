#include "ops/window.hpp"

namespace lamina::ops {

Window slide_window(Window window, int64_t pad_after, const char* taps_name,
                    lamina_rounding rounding) {
  require_in_range(taps_name, window.taps, 1);
  require_in_range("stride", window.stride, 1);
  require_in_range("dilation", window.dilation, 1);
  require_in_range("pad_before", window.pad, -max_extent);
  require_in_range("pad_after", pad_after, -max_extent);

  const int64_t padded = window.pad + window.input + pad_after;
  const int64_t slack = padded - window.span();
  if (rounding == LAMINA_ROUND_FLOOR) {
    window.output = floor_div(slack, window.stride) + 1;
  } else if (rounding == LAMINA_ROUND_CEIL) {
    window.output = ceil_div(slack, window.stride) + 1;
    if ((window.output - 1) * window.stride >= window.pad + window.input) --window.output;
  }
  require(window.output >= 1, taps_name, ": a window that spans ", window.span(),
          " does not fit an input of ", window.input, " padded to ", padded);
  const int64_t covered = (window.output - 1) * window.stride + window.span();
  // What is cropped counts too, since kernels keep coordinates in it.
  const int64_t end = std::max({padded, covered, window.pad + window.input});
  if (end - std::min<int64_t>(window.pad, 0) > max_extent) {
    fail(LAMINA_UNSUPPORTED, taps_name,
         ": the padded input, before any cropping, is longer than the limit of ", max_extent);
  }
  return window;
}

}  // namespace lamina::ops
