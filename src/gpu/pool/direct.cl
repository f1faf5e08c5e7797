// Pooling with any window: one work-item for each pack of the result, which loops over what bears
// on it. The rate of cached loads is the limit.
#define SEARCH_LOOP _Pragma("unroll 4")
#include "gpu/pool/search.cl"

#if TASK < TO_WINNERS

KERNEL void pool_direct(FORWARD_PARAMETERS) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(keys);
  BEGIN_TILE;
  pool_directly(x, y, keys, at, frames, rows, columns, at.of[frame_view], at.of[row_view],
                at.of[column_view], alpha, beta, lowest, WIDTH);
}

#else

typedef struct {
  index_t begin;
  index_t end;
} Range;

// The outputs whose windows span an input.
FUNCTION Range outputs_over(Axis axis, index_t input) {
  if (IS_ADAPTIVE(axis)) {
    const Range range = {input * axis.output / axis.input,
                         CEIL_DIV((input + 1) * axis.output, axis.input)};
    return range;
  }
  const index_t padded = input + axis.pad;
  const index_t past_first = padded - (axis.taps - 1) * axis.dilation;
  const index_t end = padded < 0 ? 0 : padded / axis.stride + 1;
  const Range range = {past_first <= 0 ? 0 : (past_first - 1) / axis.stride + 1,
                       MIN(end, axis.output)};
  return range;
}

// The tap by which such a window reads the input, or -1 if dilation skips it.
FUNCTION index_t tap_of(Axis axis, Window window, index_t input) {
  const index_t distance = input - window.start;
  return distance % DILATION(axis) == 0 ? distance / DILATION(axis) : -1;
}

KERNEL void pool_direct(GRADIENT_PARAMETERS) {
  LOCATE(dx);
  LOCATE(dy);
  LOCATE(keys);
  LOCATE(values);
  BEGIN_TILE;
  const index_t d = at.of[frame_view];
  const index_t h = at.of[row_view];
  const index_t w = at.of[column_view];
  const Range os = outputs_over(frames, d);
  const Range ps = outputs_over(rows, h);
  const Range qs = outputs_over(columns, w);
  u32 own[PACK_WORDS(T, WIDTH)];
  if (TASK == TO_EQUALS) LOAD_PACK(own, PIXEL(values, values, d, h, w), WIDTH);
  real sums[WIDTH];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) sums[i] = 0;

  for (index_t o = os.begin, p = ps.begin; o < os.end && p < ps.end;) {
    const Window deep = window_of(frames, o);
    const Window down = window_of(rows, p);
    const index_t t = tap_of(frames, deep, d);
    const index_t r = tap_of(rows, down, h);
    for (index_t q = qs.begin; q < qs.end; ++q) {
      const Window across = window_of(columns, q);
      const index_t s = tap_of(columns, across, w);
      if (DILATED && (t < 0 || r < 0 || s < 0)) continue;
      u32 gradient[PACK_WORDS(T, WIDTH)];
      LOAD_PACK(gradient, PIXEL(dy, y, o, p, q), WIDTH);
#if TASK == TO_ALL
      const real share =
          real_reciprocal(extent_of_window(frames, deep) * extent_of_window(rows, down) *
                          extent_of_window(columns, across));
      UNROLL
      for (int i = 0; i < WIDTH; ++i) sums[i] += share * UNPACK(T, gradient, i);
#else
      const index_t index =
          index_along(frames, t, d) + index_along(rows, r, h) + index_along(columns, s, w);
      u32 key[PACK_WORDS(KEY, WIDTH)];
      LOAD_PACK(key, PIXEL(keys, keys, o, p, q), WIDTH);
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        if (RECEIVES(UNPACK(KEY, key, i), index, UNPACK(T, own, i)))
          sums[i] += UNPACK(T, gradient, i);
      }
#endif
    }
    if (++p == ps.end && VOLUME) {
      p = ps.begin;
      ++o;
    }
  }
  STORE_SCALED_VALUES(T, PIXEL(dx, x, d, h, w), sums, WIDTH, alpha, beta);
}

#endif
