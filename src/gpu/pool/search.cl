// The plain search of a window, which defines what a maximum is. Define SEARCH_LOOP, how far to
// unroll it along a row, before this file.
#include "gpu/pool/window.cl"

// The taps of an output that fall on the image.
FUNCTION Range taps_on_image(Axis axis, index_t output) {
  const index_t start = input_of(axis, output, 0);
  const index_t begin = start >= 0 ? 0 : (-start - 1) / axis.dilation + 1;
  const index_t end = start >= axis.input ? 0 : (axis.input - start - 1) / axis.dilation + 1;
  const Range range = {begin, MIN(end, axis.taps)};
  return range;
}

typedef struct {
  real value;
  index_t index;  // -1, which is 255 as uint8, when the window has no pixel
} Winner;

// The first of equal values wins, and NaN beats numbers.
FUNCTION Winner search_window(GLOBAL const T* plane, Axis rows, Axis columns, index_t p,
                              index_t q) {
  const Range row_taps = taps_on_image(rows, p);
  const Range column_taps = taps_on_image(columns, q);
  Winner winner = {-REAL_INFINITY, -1};
  bool is_first = true;
  NO_UNROLL
  for (index_t r = row_taps.begin; r < row_taps.end; ++r) {
    SEARCH_LOOP
    for (index_t s = column_taps.begin; s < column_taps.end; ++s) {
      const index_t h = input_of(rows, p, r);
      const index_t w = input_of(columns, q, s);
      const real value = TO_REAL(T, plane[h * rows.x_stride + w * columns.x_stride]);
      if (is_first || (!(value <= winner.value) && winner.value == winner.value)) {
        winner.value = value;
        winner.index = index_of(columns, r, s, h, w);
      }
      is_first = false;
    }
  }
  return winner;
}

// One element of y, and of indices if there are any.
FUNCTION void pool_directly(GLOBAL const T* x, GLOBAL T* y, GLOBAL INDEX* indices, bool has_indices,
                            Axis rows, Axis columns, index_t p, index_t q, real alpha, real beta) {
  const Winner winner = search_window(x, rows, columns, p, q);
  STORE_SCALED(T, y + (p * rows.y_stride + q * columns.y_stride), winner.value, alpha, beta);
  if (has_indices)
    indices[p * rows.indices_stride + q * columns.indices_stride] = (INDEX)winner.index;
}
