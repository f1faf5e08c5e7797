// Pooling with any window: one work-item for each pack of the result, which loops over what bears
// on it. The rate of cached loads is the limit, or in a gradient the arithmetic that finds a
// pixel's windows. So there a pack may be a RUN of columns, where the planes lie apart. An
// average's run may also be RAGGED: its columns are stored one by one, and the last run is cut
// short.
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

#define RESULTS (WIDTH * RUN)

typedef struct {
  index_t begin;
  index_t end;
} Range;

// The outputs whose windows span an input.
FUNCTION Range outputs_over(Axis axis, index_t input) {
  if (IS_ADAPTIVE(axis)) {
    const Range range = {DIVIDE(input * axis.output, axis.input),
                         DIVIDE((input + 1) * axis.output - 1, axis.input) + 1};
    return range;
  }
  const index_t padded = input + axis.pad;
  const index_t past_first = padded - (axis.taps - 1) * axis.dilation;
  const index_t end = padded < 0 ? 0 : DIVIDE(padded, axis.stride) + 1;
  const Range range = {past_first <= 0 ? 0 : DIVIDE(past_first - 1, axis.stride) + 1,
                       MIN(end, axis.output)};
  return range;
}

// The tap by which a window would read the input if it were long enough, or -1 if dilation skips
// it.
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
  const index_t w = at.of[column_view] * RUN;
  const index_t length = RAGGED ? MIN(RUN, columns.input - w) : RUN;
  const Range os = outputs_over(frames, d);
  const Range ps = outputs_over(rows, h);
  const Range qs = {outputs_over(columns, w).begin, outputs_over(columns, w + length - 1).end};
  u32 own[PACK_WORDS(T, RESULTS)];
  if (TASK == TO_EQUALS) LOAD_PACK(own, PIXEL(values, values, d, h, w), RESULTS);
  real sums[RESULTS];
  UNROLL
  for (int i = 0; i < RESULTS; ++i) sums[i] = 0;

  for (index_t o = os.begin, p = ps.begin; o < os.end && p < ps.end;) {
    const Window deep = window_of(frames, o);
    const Window down = window_of(rows, p);
    const index_t t = tap_of(frames, deep, d);
    const index_t r = tap_of(rows, down, h);
    for (index_t q = qs.begin; q < qs.end; ++q) {
      const Window across = window_of(columns, q);
      if (DILATED && (t < 0 || r < 0)) continue;
      u32 gradient[PACK_WORDS(T, WIDTH)], key[PACK_WORDS(KEY, WIDTH)];
      LOAD_PACK(gradient, PIXEL(dy, y, o, p, q), WIDTH);
      if (TASK != TO_ALL) LOAD_PACK(key, PIXEL(keys, keys, o, p, q), WIDTH);
      UNROLL
      for (int i = 0; i < RESULTS; ++i) {
        const int plane = i / RUN;
        const index_t column = w + i % RUN, s = tap_of(columns, across, column);
        if ((DILATED || RUN > 1) && (s < 0 || s >= across.taps)) continue;
#if TASK == TO_ALL
        sums[i] += real_reciprocal(divisor_of(frames, rows, columns, deep, down, across)) *
                   UNPACK(T, gradient, plane);
#else
        const index_t index =
            index_along(frames, t, d) + index_along(rows, r, h) + index_along(columns, s, column);
        if (RECEIVES(UNPACK(KEY, key, plane), index, UNPACK(T, own, i)))
          sums[i] += UNPACK(T, gradient, plane);
#endif
      }
    }
    if (++p == ps.end && VOLUME) {
      p = ps.begin;
      ++o;
    }
  }
#if RAGGED
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    if (i < length) STORE_SCALED(T, PIXEL(dx, x, d, h, w + i), sums[i], alpha, beta);
  }
#else
  STORE_SCALED_VALUES(T, PIXEL(dx, x, d, h, w), sums, RESULTS, alpha, beta);
#endif
}

#endif
