// Layer and RMS norm over the channels of small planar images, whose planes are not whole packs.
//
// Tiling: a work-group takes an image, and goes through it in aligned packs, ACTIVE at a time.
// Those are a whole number of planes, so each element of a work-item's packs keeps to one pixel. A
// pack holds the end of its `low` feature, and may go on into the next. Backward, the group leaves
// the image's sums of the parameters' gradients in `pairs`.
// Limit: one compute unit's wait for its image. The passes after the first read it from the cache.
//
// PIXELS  in a plane; at least WIDTH
// ACTIVE  work-items; the rest only help to add up
#include "gpu/norm/features.cl"

#define BURST 4
#define PLANES (ACTIVE * WIDTH / PIXELS)  // that the group takes at a time
#define IS_ACTIVE (local_id() < ACTIVE)
#define PIXEL(j) ((local_id() * WIDTH + (j)) % PIXELS)
#define IS_LOW(j) (PIXEL(0) + (j) < PIXELS)

typedef struct {
  Tensors tensors;
  GLOBAL const SCALE* scale;
  GLOBAL const BIAS* bias;
  index_t scale_step, bias_step;
  index_t features;
  Offsets start;
  Spread spreads[WIDTH];
} Image;

// Of the group's packs from this feature on, the work-item's own, or else the image's last.
FUNCTION Offsets offsets_in(const Image* image, index_t first) {
  const index_t own = MIN(first * PIXELS + local_id() * WIDTH, image->features * PIXELS - WIDTH);
  Offsets at = image->start;
  UNROLL for (int view = 0; view < first_own_view; ++view) at.of[view] += own;
  return at;
}

// The two statements go through a burst at a time, and then through packs[i] at feature `low`.
#define FOR_EACH_BURST                                                                    \
  NO_UNROLL for (index_t first = 0; first < features && load_burst(packs, &image, first); \
                 first += BURST * PLANES)
#define FOR_EACH_PACK                                                              \
  UNROLL for (index_t i = 0, low = first + local_id() * WIDTH / PIXELS; i < BURST; \
              ++i, low += PLANES) if (IS_ACTIVE && low < features)

FUNCTION bool load_burst(Packs* packs, const Image* image, index_t first) {
  UNROLL for (int i = 0; i < BURST; ++i) {
    load_packs(packs + i, image->tensors, offsets_in(image, first + i * PLANES));
  }
  return true;
}

FUNCTION Elements elements_of(const Packs* packs, const Image* image, index_t low) {
  real scales[2], biases[2];
  UNROLL for (int i = 0; i < 2; ++i) {
    const index_t feature = MIN(low + i, image->features - 1);
    scales[i] = HAS_SCALE ? TO_REAL(SCALE, image->scale[feature * image->scale_step]) : 1;
    biases[i] = HAS_BIAS ? TO_REAL(BIAS, image->bias[feature * image->bias_step]) : 0;
  }
  Elements e;
  UNROLL for (int j = 0; j < WIDTH; ++j) {
    set_element(&e, j, packs, image->tensors, image->spreads[j], IS_LOW(j) ? scales[0] : scales[1],
                IS_LOW(j) ? biases[0] : biases[1]);
  }
  return e;
}

// Turns `count` sums for each element into their means over its pixel. The whole group calls it.
FUNCTION void average(real* sums, int count, real per_feature, LOCAL real* scratch) {
  UNROLL for (int i = 0; i < 2 * WIDTH; ++i) {
    if (i < count * WIDTH && IS_ACTIVE)
      scratch[(i / WIDTH * ACTIVE + local_id()) * WIDTH + i % WIDTH] = sums[i];
  }
  group_barrier();
  for (int task = local_id(); task < count * PIXELS; task += GROUP_SIZE) {
    LOCAL real* const terms = scratch + task / PIXELS * ACTIVE * WIDTH + task % PIXELS;
    real total = 0;
    _Pragma("unroll 16") for (int plane = 0; plane < PLANES; ++plane) {
      total += terms[plane * PIXELS];
    }
    terms[0] = total * per_feature;
  }
  group_barrier();
  UNROLL for (int i = 0; i < 2 * WIDTH; ++i) {
    if (i < count * WIDTH) sums[i] = scratch[i / WIDTH * ACTIVE * WIDTH + PIXEL(i % WIDTH)];
  }
  group_barrier();
}

// A pack's sums for dbias and dscale: those of its low feature, and then of the next.
FUNCTION void sum_pack(LOCAL real* pairs, const Elements* e) {
  real sums[4] = {0, 0, 0, 0};
  UNROLL for (int i = 0; i < 2 * WIDTH; ++i) {
    const int j = i / 2;
    const real factor = i % 2 == 0 ? 1 : e->standard[j];
    if (IS_LOW(j)) sums[i % 2] += e->outcome[j] * factor;
    if (!IS_LOW(j)) sums[2 + i % 2] += e->outcome[j] * factor;
  }
  UNROLL for (int i = 0; i < 4; ++i) pairs[i] = sums[i];
}

// Adds up those of a burst, for as many of its planes as exist. The whole group calls it.
FUNCTION void leave_pairs(GLOBAL real* pairs, index_t planes, LOCAL const real* scratch) {
  group_barrier();
  for (int task = local_id(); task < 2 * MIN(planes, BURST * PLANES); task += GROUP_SIZE) {
    const int start = task / 2 * PIXELS;
    real total = start % WIDTH == 0 ? 0 : scratch[start / WIDTH * 4 + 2 + task % 2];
    for (int pack = CEIL_DIV(start, WIDTH); pack * WIDTH < start + PIXELS; ++pack)
      total += scratch[pack * 4 + task % 2];
    pairs[task] = total;
  }
  group_barrier();
}

KERNEL void planes(TENSOR_PARAMETERS, AWAITED(SCALE, scale), AWAITED(BIAS, bias),
                   IN_PLACE(u16, mean), IN_PLACE(u16, spread), OUTPUT(real, pairs),
                   Offsets image_steps, Statistics statistics, real alpha, real beta,
                   real activation_parameter, real epsilon, real per_feature, index_t features,
                   index_t scale_step, index_t bias_step) {
  BEGIN_TENSORS;
  LOCATE(scale);
  LOCATE(bias);
  LOCATE(mean);
  LOCATE(spread);
  LOCATE(pairs);
  SHARED real scratch[MAX(2 * WIDTH, 4 * BURST) * ACTIVE];
  const index_t number = group_count() - 1 - group_id();
  Image image = {tensors, scale, bias, scale_step, bias_step, features, image_steps, {{0}}};
  UNROLL for (int view = 0; view < first_own_view; ++view) image.start.of[view] *= number;
  for (index_t first = 0; first < features; first += PLANES)
    prefetch_packs(tensors, offsets_in(&image, first));
  PREFETCH_PARAMETERS(scale, scale_step, bias, bias_step, features);
  await_earlier_kernels();

  Packs packs[BURST];
  real sums[2 * WIDTH] = {0};
  real* const products = sums;
  real* const plain = sums + WIDTH;
#define STATISTIC(name, j) name, statistics.name, place_in(statistics.name, number, PIXEL(j))
#if FORWARD
  real centre[WIDTH] = {0};
  if (CENTRED) {
    FOR_EACH_BURST FOR_EACH_PACK {
      UNROLL for (int j = 0; j < WIDTH; ++j) centre[j] += UNPACK(X, packs[i].x, j);
    }
    average(centre, 1, per_feature, scratch);
  }
  FOR_EACH_BURST FOR_EACH_PACK {
    UNROLL for (int j = 0; j < WIDTH; ++j) {
      const real deviation = UNPACK(X, packs[i].x, j) - centre[j];
      if (CENTRED) plain[j] += deviation;
      products[j] += deviation * deviation;
    }
  }
  average(sums, 1 + CENTRED, per_feature, scratch);
  UNROLL for (int j = 0; j < WIDTH; ++j) {
    image.spreads[j] = spread_about(centre[j], plain[j], products[j], epsilon);
    if (local_id() * WIDTH + j >= PIXELS) continue;
    write_vector(STATISTIC(mean, j), image.spreads[j].mean, 0, 0);
    write_vector(STATISTIC(spread, j), image.spreads[j].inverse_std, 0, 0);
  }
#else
  UNROLL for (int j = 0; j < WIDTH; ++j) {
    image.spreads[j].mean = CENTRED ? read_vector(STATISTIC(mean, j), 0) : 0;
    image.spreads[j].inverse_std = read_vector(STATISTIC(spread, j), 0);
  }
  FOR_EACH_BURST {
    FOR_EACH_PACK {
      const Elements e = elements_of(packs + i, &image, low);
      UNROLL for (int j = 0; j < WIDTH; ++j) add_element(plain + j, products + j, &e, j);
      if (SUMS) sum_pack(scratch + (i * ACTIVE + local_id()) * 4, &e);
    }
    if (SUMS) leave_pairs(pairs + 2 * (number * features + first), features - first, scratch);
  }
  if (HAS_RESULT) average(sums, 1 + CENTRED, per_feature, scratch);
#endif

  if (APPLIES) {
    FOR_EACH_BURST FOR_EACH_PACK {
      const Elements e = elements_of(packs + i, &image, low);
      real results[WIDTH];
      UNROLL for (int j = 0; j < WIDTH; ++j) {
        results[j] = result_of(&e, j, image.spreads[j], plain[j], products[j]);
      }
      store_packs(tensors, offsets_in(&image, first + i * PLANES), results, e.outcome, 0, WIDTH);
    }
  }
}
