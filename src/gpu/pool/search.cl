// The plain walk over a window, which defines what the forward tasks compute.
//
// ADAPTIVE     the windows are those of adaptive pooling
// DILATED      some window has gaps
// SEARCH_LOOP  how far to unroll the walk along a row; define it before this file
#include "gpu/pool/window.cl"

#define DILATION(axis) (DILATED ? (axis).dilation : 1)
// An axis that is not pooled may be too long for the products.
#define IS_ADAPTIVE(axis) (ADAPTIVE && (axis).input != (axis).output)

typedef struct {
  index_t start;  // the pixel of tap 0
  index_t taps;
  index_t begin;  // the taps that fall on the image
  index_t end;
} Window;

FUNCTION Window window_of(Axis axis, index_t output) {
  if (IS_ADAPTIVE(axis)) {
    const index_t start = DIVIDE(output * axis.input, axis.output);
    const index_t taps = DIVIDE((output + 1) * axis.input - 1, axis.output) + 1 - start;
    const Window window = {start, taps, 0, taps};
    return window;
  }
  const index_t start = output * axis.stride - axis.pad;
  const index_t dilation = DILATION(axis);
  const index_t begin = start >= 0 ? 0 : (-start - 1) / dilation + 1;
  const index_t end = start >= axis.input ? 0 : (axis.input - start - 1) / dilation + 1;
  const Window window = {start, axis.taps, begin, MIN(end, axis.taps)};
  return window;
}

FUNCTION real extent_of_window(Axis axis, Window window) {
  return extent_of(axis, window.start, window.taps, DILATION(axis));
}

FUNCTION real divisor_of(Axis frames, Axis rows, Axis columns, Window deep, Window down,
                         Window across) {
  return extent_of_window(frames, deep) * extent_of_window(rows, down) *
         extent_of_window(columns, across);
}

#if TASK < TO_WINNERS

// Whether a later pixel takes the place of the maximum so far. is_open says that none has won yet.
FUNCTION bool displaces(real value, real maximum, bool is_open) {
  return value > maximum || (NAN_WINS && (is_open || value != value));
}

// Finishes output (o, p, q) for `width` planes, which is 1 or WIDTH. The first of equal values
// wins, or else the last NaN.
FUNCTION void pool_directly(GLOBAL const T* x, GLOBAL T* y, GLOBAL KEY* keys, Offsets at,
                            Axis frames, Axis rows, Axis columns, index_t o, index_t p, index_t q,
                            real alpha, real beta, real lowest, const int width) {
  const Window deep = window_of(frames, o);
  const Window down = window_of(rows, p);
  const Window across = window_of(columns, q);
  u32 pack[PACK_WORDS(T, WIDTH)];
  CLEAR_PACK(pack);
  if (TASK == FIND_WINNERS) LOAD_PACK(pack, PIXEL(y, y, o, p, q), width);
  real results[WIDTH];
  index_t winners[WIDTH];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) {
    results[i] = TASK == MAXIMUM ? lowest : UNPACK(T, pack, i);
    winners[i] = NO_WINNER;
  }

  // Tap t of the frames and r of the rows.
  NO_UNROLL
  for (index_t t = deep.begin, r = down.begin; t < deep.end && r < down.end;) {
    const index_t d = deep.start + t * DILATION(frames);
    const index_t h = down.start + r * DILATION(rows);
    const index_t row_index = index_along(frames, t, d) + index_along(rows, r, h);
    real row_sums[WIDTH];  // short sums round less
    UNROLL
    for (int i = 0; i < WIDTH; ++i) row_sums[i] = 0;
    SEARCH_LOOP
    for (index_t s = across.begin; s < across.end; ++s) {
      const index_t w = across.start + s * DILATION(columns);
      const index_t index = row_index + index_along(columns, s, w);
      LOAD_PACK(pack, PIXEL(x, x, d, h, w), width);
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real value = UNPACK(T, pack, i);
        const bool is_open = winners[i] == NO_WINNER;
        row_sums[i] += value;
        if (TASK == FIND_WINNERS && is_open && equals(value, results[i])) winners[i] = index;
        if (TASK == MAXIMUM && displaces(value, results[i], is_open)) {
          results[i] = value;
          winners[i] = index;
        }
      }
    }
    UNROLL
    for (int i = 0; i < WIDTH; ++i)
      results[i] = TASK == AVERAGE ? results[i] + row_sums[i] : results[i];
    if (++r == down.end && VOLUME) {
      r = down.begin;
      ++t;
    }
  }

  if (TASK == AVERAGE) {
    const real divisor = divisor_of(frames, rows, columns, deep, down, across);
    const real reciprocal = real_reciprocal(divisor);
    UNROLL
    for (int i = 0; i < WIDTH; ++i) results[i] = quotient(results[i], divisor, reciprocal);
  }
  if (HAS_KEYS && width == 1) STORE_WINNERS(PIXEL(keys, keys, o, p, q), winners, 1);
  if (HAS_KEYS && width > 1) STORE_WINNERS(PIXEL(keys, keys, o, p, q), winners, WIDTH);
  if (TASK == FIND_WINNERS) return;
  if (width == 1) STORE_SCALED_VALUES(T, PIXEL(y, y, o, p, q), results, 1, alpha, beta);
  if (width > 1) STORE_SCALED_VALUES(T, PIXEL(y, y, o, p, q), results, WIDTH, alpha, beta);
}

#endif
