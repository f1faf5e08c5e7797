// Local response normalisation with short windows. A work-item takes a run of RUN channels at one
// pixel and holds them, with the halo on each side, in registers. Halos come from the caches, so
// memory bandwidth is the limit.
//
// BELOW, ABOVE  the window
// BLOCK         if not 0, the size of disjoint windows; it divides RUN, so there is no halo
// WIDTH         elements in a pack, along the channels
// WHOLE_RUNS    RUN divides the channels
// SAVED         the forward pass writes the denominators, and the backward pass reads them
#include "gpu/lrn/formulas.cl"

// Each array of channels has this many on both sides of the run; what no result needs is dropped
// by the compiler.
#define HALO (CEIL_DIV(2 * MAX(BELOW, ABOVE), WIDTH) * WIDTH)
#define SPAN (HALO + RUN + HALO)

#define READS_SAVED (SAVED && !FORWARD)

// Whether the tensor has a channel at this distance from the start of a run.
FUNCTION bool exists(int distance, index_t run_start, index_t channels) {
  if (distance < 0) return run_start >= (WHOLE_RUNS ? CEIL_DIV(-distance, RUN) * RUN : -distance);
  return distance < (WHOLE_RUNS ? RUN : 1) ||
         channels - run_start > (WHOLE_RUNS ? distance / RUN * RUN : distance);
}

// Fills values from `below` channels under the run to `above` over it; 0 outside the tensor.
FUNCTION void load_channels(real* values, GLOBAL const T* tensor, index_t offset, index_t stride,
                            index_t run_start, index_t channels, int below, int above) {
  UNROLL
  for (int first = -HALO; first < RUN + HALO; first += WIDTH) {
    u32 pack[PACK_WORDS(T, WIDTH)];
    CLEAR_PACK(pack);
    if (first + WIDTH > -below && first < RUN + above && exists(first, run_start, channels)) {
      LOAD_PACK(pack, tensor + (offset + (WIDTH > 1 ? first : first * stride)), WIDTH);
    }
    UNROLL
    for (int i = 0; i < WIDTH; ++i) values[HALO + first + i] = UNPACK(T, pack, i);
  }
}

FUNCTION real window_sum(const real* values, int centre, int below) {
  const int first = BLOCK > 0 ? centre - centre % MAX(BLOCK, 1) : centre - below;
  real sum = values[first];
  UNROLL
  for (int i = 1; i < MAX(BLOCK, BELOW + 1 + ABOVE); ++i) sum += values[first + i];
  return sum;
}

#if FORWARD
#define DENOMINATOR OUTPUT
#else
#define DENOMINATOR AWAITED
#endif

KERNEL void lrn_run(OUTPUT(T, result), AWAITED(T, x), AWAITED(T, dy), AWAITED(T, y),
                    DENOMINATOR(T, denominator), Loops runs, LRN_PARAMETERS) {
  LOCATE(result);
  LOCATE(x);
  LOCATE(dy);
  LOCATE(y);
  LOCATE(denominator);
  await_earlier_kernels();
  if (global_id() >= runs.count) return;
  const Offsets at = offsets_at(runs, global_id());
  const index_t channel = at.of[channel_view];

  // The gradient needs the terms of a mirrored window, and each of those its own denominator.
  const int terms_below = FORWARD ? 0 : ABOVE;
  const int terms_above = FORWARD ? 0 : BELOW;
  real xs[SPAN], dys[SPAN], ys[SPAN], denominators[SPAN];
  load_channels(xs, x, at.of[x_view], x_stride, channel, channels,
                terms_below + (READS_SAVED ? 0 : BELOW), terms_above + (READS_SAVED ? 0 : ABOVE));
  if (!FORWARD) load_channels(dys, dy, at.of[dy_view], dy_stride, channel, channels, ABOVE, BELOW);
  if (FROM_OUTPUT) load_channels(ys, y, at.of[y_view], y_stride, channel, channels, ABOVE, BELOW);
  if (READS_SAVED) {
    load_channels(denominators, denominator, at.of[denominator_view], denominator_stride, channel,
                  channels, ABOVE, BELOW);
  }

  real squares[SPAN], results[SPAN], terms[SPAN];
  UNROLL
  for (int i = 0; i < SPAN; ++i) squares[i] = xs[i] * xs[i];
  UNROLL
  for (int i = HALO - (FORWARD ? 0 : ABOVE); i < HALO + RUN + (FORWARD ? 0 : BELOW); ++i) {
    if (!READS_SAVED) denominators[i] = k + scale * window_sum(squares, i, BELOW);
    results[i] = (FORWARD ? xs[i] : dys[i]) * gain_of(denominators[i], power);
    const real term = FROM_OUTPUT ? term_of(dys[i], ys[i], denominators[i])
                                  : term_of(results[i], xs[i], denominators[i]);
    // Outside the tensor a term is 0 times what may be infinite.
    terms[i] = exists(i - HALO, channel, channels) ? term : 0;
  }
  UNROLL
  for (int i = HALO; i < HALO + RUN; ++i) {
    if (!FORWARD) results[i] -= 2 * scale * power * xs[i] * window_sum(terms, i, ABOVE);
  }

  UNROLL
  for (int first = 0; first < RUN; first += WIDTH) {
    if (!exists(first, channel, channels)) break;
    GLOBAL T* const destination =
        result + (at.of[result_view] + (WIDTH > 1 ? first : first * result_stride));
    STORE_SCALED_VALUES(T, destination, results + HALO + first, WIDTH, alpha, beta);
#if FORWARD && SAVED
    GLOBAL T* const saved = denominator + (at.of[denominator_view] + first * denominator_stride);
    STORE_VALUES(T, saved, denominators + HALO + first, WIDTH);
#endif
  }
}
