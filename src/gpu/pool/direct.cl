// Max pooling with any window: one work-item for each element of the result, which loops over what
// bears on it. The rate of cached loads is the limit.
#define SEARCH_LOOP _Pragma("unroll 4")
#include "gpu/pool/search.cl"

#if FORWARD

KERNEL void pool_direct(INPUT(T, x), OUTPUT(T, y), OUTPUT(INDEX, indices), Loops elements,
                        Axis rows, Axis columns, real alpha, real beta, int has_indices) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(indices);
  if (global_id() >= elements.count) return;
  const Offsets at = offsets_at(elements, global_id());
  pool_directly(x + at.of[x_view], y + at.of[y_view], indices + at.of[indices_view], has_indices,
                rows, columns, at.of[row_view], at.of[column_view], alpha, beta);
}

#else

// The outputs whose windows span an input.
FUNCTION Range outputs_over(Axis axis, index_t input) {
  const index_t padded = input + axis.pad;
  const index_t past_first = padded - (axis.taps - 1) * axis.dilation;
  const index_t end = padded < 0 ? 0 : padded / axis.stride + 1;
  const Range range = {past_first <= 0 ? 0 : (past_first - 1) / axis.stride + 1,
                       MIN(end, axis.output)};
  return range;
}

// The tap by which such an output reads the input, or -1 if dilation skips it.
FUNCTION index_t tap_of(Axis axis, index_t output, index_t input) {
  const index_t distance = input - input_of(axis, output, 0);
  if (axis.dilation == 1) return distance;
  return distance % axis.dilation == 0 ? distance / axis.dilation : -1;
}

KERNEL void pool_direct(OUTPUT(T, dx), INPUT(T, dy), INPUT(INDEX, indices), Loops elements,
                        Axis rows, Axis columns, real alpha, real beta, int has_indices) {
  LOCATE(dx);
  LOCATE(dy);
  LOCATE(indices);
  if (global_id() >= elements.count) return;
  const Offsets at = offsets_at(elements, global_id());
  const index_t h = at.of[row_view];
  const index_t w = at.of[column_view];
  const Range ps = outputs_over(rows, h);
  const Range qs = outputs_over(columns, w);
  real sum = 0;
  for (index_t p = ps.begin; p < ps.end; ++p) {
    const index_t r = tap_of(rows, p, h);
    for (index_t q = qs.begin; q < qs.end; ++q) {
      const index_t s = tap_of(columns, q, w);
      if (r < 0 || s < 0) continue;
      const INDEX winner =
          indices[at.of[indices_view] + p * rows.indices_stride + q * columns.indices_stride];
      if (winner != index_of(columns, r, s, h, w)) continue;
      sum += TO_REAL(T, dy[at.of[y_view] + p * rows.y_stride + q * columns.y_stride]);
    }
  }
  STORE_SCALED(T, dx + (at.of[x_view] + h * rows.x_stride + w * columns.x_stride), sum, alpha,
               beta);
}

#endif
