// An epilogue as a pass of its own, in place over sums that a convolution has stored.
//
// Tiling: a work-item takes CHANNELS neighbouring channels of one pixel, or RUN neighbouring pixels
// of one channel, and with PACKED moves them in one access. Its team walks a share of the pixels,
// BURST steps at a time. A group has one share of a set of channels, in one segment of the images.
// Limit: memory.
#include "gpu/lib/team.cl"
#include "gpu/lib/totals.cl"

#define WIDTH (CHANNELS * RUN)

typedef struct {
  int n, c, d, h, w;
} Place;

#define OFFSET_OF(place, strides)                                        \
  ((index_t)(place).n * (strides).n + (index_t)(place).c * (strides).c + \
   (index_t)(place).d * (strides).d + (index_t)(place).h * (strides).h + \
   (index_t)(place).w * (strides).w)

typedef struct {
  index_t n, c, d, h, w;
} ResultStrides;

FUNCTION void load_values(real* values, GLOBAL const T* source, index_t channel_stride) {
  u32 pack[PACK_WORDS(T, WIDTH)];
  if (PACKED) LOAD_PACK(pack, source, WIDTH);
  UNROLL for (int i = 0; i < WIDTH; ++i) {
    values[i] = PACKED ? UNPACK(T, pack, i) : TO_REAL(T, source[i * channel_stride]);
  }
}

FUNCTION void store_values(GLOBAL T* target, index_t channel_stride, const real* values) {
  if (PACKED) STORE_VALUES(T, target, values, WIDTH);
  UNROLL for (int i = 0; i < WIDTH && !PACKED; ++i) {
    target[i * channel_stride] = FROM_REAL(T, values[i]);
  }
}

FUNCTION GLOBAL u8* mask_byte(Epilogue e, Place place) {
  place.c /= 8;
  return (GLOBAL u8*)e.saved + OFFSET_OF(place, e.strides.saved);
}

FUNCTION void load_streams(Streams* streams, Epilogue e, Place place) {
  real values[WIDTH];
#define LOAD_STREAM(name)                                                         \
  load_values(values, (GLOBAL const T*)e.name + OFFSET_OF(place, e.strides.name), \
              e.strides.name.c);                                                  \
  UNROLL for (int i = 0; i < WIDTH; ++i) streams[i].name = values[i]
  if (HAS_RESIDUAL) {
    LOAD_STREAM(residual);
  }
  if (READS_SAVED_VALUES) {
    LOAD_STREAM(saved);
  }
  if (HAS_NORM_X) {
    LOAD_STREAM(norm_x);
  }
  UNROLL for (int i = 0; i < WIDTH && READS_MASK; ++i) {
    const u32 bits = mask_byte(e, place)[i % RUN * e.strides.saved.w];
    streams[i].bit = bits >> place.c % 8 >> i / RUN & 1;
  }
}

FUNCTION void save(Epilogue e, Place place, const real* values) {
  if (SAVES_VALUES) {
    store_values((GLOBAL T*)e.saved + OFFSET_OF(place, e.strides.saved), e.strides.saved.c, values);
  }
  if (SAVES_MASK) {
    u32 bits = 0;
    UNROLL for (int i = 0; i < WIDTH; ++i) bits |= (u32)gate_bit(ACTIVATION, values[i]) << i;
    *mask_byte(e, place) = (u8)bits;
  }
}

// Moved to one centre, the members' totals simply add. The whole group calls it.
FUNCTION void store_parts(GLOBAL Sums* parts, const Sums* totals, real count, Team team,
                          bool exists, LOCAL real* scratch) {
  LOCAL real* const centres = scratch + team.in_group * CHANNELS;
  UNROLL for (int c = 0; c < CHANNELS; ++c) {
    if (team.member == 0) centres[c] = totals[c].centre;
  }
  group_barrier();
  real values[2 * CHANNELS];
  UNROLL for (int c = 0; c < CHANNELS; ++c) {
    const Sums moved = MIRRORED ? totals[c] : centred_at(totals[c], centres[c]);
    values[2 * c] = moved.first;
    values[2 * c + 1] = moved.second;
  }
  const real centre = centres[team.member / 2 % CHANNELS];
  group_barrier();
  const real total = deal_totals(team, values, 2 * CHANNELS, scratch);
  if (!exists || team.member >= 2 * CHANNELS) return;
  GLOBAL Sums* const part = parts + team.member / 2;
  if (team.member % 2 == 0) {
    part->first = total;
    part->centre = centre;
  } else {
    part->second = total;
    part->count = count;
  }
}

// A step is RUN pixels.
KERNEL void epilogue_pass(IN_PLACE(T, result), ResultStrides to, real alpha, real beta,
                          int channels, index_t segment_steps, index_t share_steps, int team_log2,
                          DIVISOR(sets), DIVISOR(shares), DIVISOR(row_steps), DIVISOR(rows),
                          DIVISOR(frames), EPILOGUE_PARAMETERS(AWAITED)) {
  LOCATE(result);
  BEGIN_EPILOGUE;
  SHARED real scratch[HAS_TOTALS ? 2 * CHANNELS * (GROUP_SIZE + 1) : 1];
  const Team team = join_team(team_log2, !INTERLEAVED);
  // The last groups of the convolution wrote what is still cached, so the first here read it.
  const index_t group = group_count() - 1 - group_id();
  const index_t part = DIVIDE(group, sets);
  const index_t segment = DIVIDE(part, shares);
  const int channel =
      (int)((group - part * sets) * (GROUP_SIZE >> team_log2) + team.in_group) * CHANNELS;
  const bool exists = channel < channels;
  const index_t begin = segment * segment_steps + (part - segment * shares) * share_steps;
  const index_t end = MIN(begin + share_steps, (segment + 1) * segment_steps);
  await_earlier_kernels();

  Terms terms[CHANNELS];
  EarlierNorm norms[CHANNELS];
  Sums totals[CHANNELS];
  UNROLL for (int c = 0; c < CHANNELS; ++c) {
    terms[c] = channel_terms(epilogue, channel + c, exists);
    norms[c] = earlier_norm(epilogue, (int)segment, exists ? channel + c : 0);
    totals[c] = no_sums();
  }

  for (index_t first = begin + team.member; exists && first < end; first += BURST * team.size) {
    Place places[BURST];
    real values[BURST][WIDTH];
    Streams streams[BURST][WIDTH];
    // A step past the end repeats this work-item's first, so that no load waits for a test.
    UNROLL for (int b = 0; b < BURST; ++b) {
      const index_t step = first + b * team.size < end ? first + b * team.size : first;
      const index_t row = DIVIDE(step, row_steps);
      const index_t frame = DIVIDE(row, rows);
      const index_t image = SEVERAL_FRAMES ? DIVIDE(frame, frames) : frame;
      const Place place = {(int)image, channel, SEVERAL_FRAMES ? (int)(frame - image * frames) : 0,
                           (int)(row - frame * rows), (int)(step - row * row_steps) * RUN};
      places[b] = place;
      load_values(values[b], result + OFFSET_OF(place, to), to.c);
      load_streams(streams[b], epilogue, place);
    }
    UNROLL for (int b = 0; b < BURST; ++b) {
      if (first + b * team.size >= end) break;
      UNROLL for (int i = 0; i < WIDTH; ++i) {
        values[b][i] = with_residual(finish_sum(values[b][i], terms[i / RUN]), streams[b][i]);
      }
      save(epilogue, places[b], values[b]);
      UNROLL for (int i = 0; i < WIDTH; ++i) {
        values[b][i] = result_of(values[b][i], streams[b][i], norms[i / RUN], epilogue.parameter);
      }
      if (CHANGES_RESULTS) store_values(result + OFFSET_OF(places[b], to), to.c, values[b]);
      UNROLL for (int i = 0; i < WIDTH && HAS_TOTALS; ++i) {
        Sums* const own = &totals[i / RUN];
        const real stored =
            HAS_MOMENTS && CHANGES_RESULTS ? TO_REAL(T, FROM_REAL(T, values[b][i])) : values[b][i];
        if (HAS_MOMENTS && b == 0 && i % RUN == 0 && own->count == 0) own->centre = stored;
        add_to_totals(own, stored, streams[b][i], norms[i / RUN]);
      }
      const real count = totals[0].count + RUN;
      UNROLL for (int c = 0; c < CHANNELS; ++c) totals[c].count = count;
    }
    UNROLL for (int c = 0; c < CHANNELS && HAS_MOMENTS; ++c) totals[c] = recentred(totals[c]);
  }
#if HAS_TOTALS
  store_parts((GLOBAL Sums*)epilogue.parts + part * channels + channel, totals,
              (real)((end - begin) * RUN), team, exists, scratch);
#endif
}
