// The stage between the spectrum of a real signal and that of its pairs: see ops::mirror_roots.
//
// Negating the frequencies of one butterfly of the last stage gives those of another. So a
// work-item takes the first half of its butterfly's points, and their mirror images from the second
// half of the other's. It reads both from the tile or the source, and writes both to the tile or
// the result, so no two work-items share a cell.
#include "gpu/fft/tensors.cl"

#define READS_BINS (SOURCE_PARTS == 2)
#define MAX_COUPLES (MAX_RADIX / 2 + 1)

// Bins k and -k of the pairs, or k and n / 2 - k of the signal.
typedef struct {
  Complex near, far;
} Couple;

FUNCTION Couple mixed(Couple z, Complex root, real factor) {
  const Complex far = complex_conjugate(z.far);
  const Complex sum = complex_scale(complex_add(z.near, far), factor);
  const Complex turned = complex_multiply(complex_subtract(z.near, far), root);
  const Couple result = {add_multiple(sum, turned, factor),
                         complex_conjugate(add_multiple(sum, turned, -factor))};
  return result;
}

FUNCTION int negated(int frequency, int axis) {
  return frequency == 0 ? 0 : (axis == 0 ? FIRST_LENGTH : SECOND_LENGTH) - frequency;
}

// The cell of the first point of the butterfly that mirrors this one.
FUNCTION LOCAL Complex* mirror_cell(LOCAL Complex* tile, Place place) {
  int cell = place.line * pitches[LINE_DIGIT];
  int holder = 0;
  UNROLL
  for (int digit = 0; digit < LAST_STAGE; ++digit) {
    const u32 frequency = negated(place.frequency[axes[digit]], axes[digit]);
    const int value = frequency / weights[digit] % radices[digit];
    if (digit == 0) holder = value / HELD_VALUES;
    cell += (digit == 0 ? value % HELD_VALUES : value) * pitches[digit];
  }
#if CLUSTER > 1
  return ptx::in_cluster_block(tile + cell, holder);
#else
  return tile + cell + holder;
#endif
}

// Where a couple lies in the signal's spectrum. At its edge, where k is 0, each bin has a twin in
// the other's row, which is its conjugate.
typedef struct {
  Point near, far;
  bool at_edge, in_one_row;
} Bins;

FUNCTION Bins bins_of(const Job* job, Line line, Place place, int i) {
  Bins bins;
  bins.near =
      point_at(job, line, result_index, place.frequency, LAST_STAGE, i * weights[LAST_STAGE]);
  bins.far = bins.near;
  if (AXES == 2) bins.far.in_tile[0] = negated(bins.near.in_tile[0], 0);
  bins.far.in_tile[LAST_AXIS] = SECOND_LENGTH - bins.near.in_tile[LAST_AXIS];
  bins.at_edge = (i == 0 || axes[LAST_STAGE] != LAST_AXIS) && bins.near.in_tile[LAST_AXIS] == 0;
  bins.in_one_row = AXES == 1 || bins.far.in_tile[0] == bins.near.in_tile[0];
  return bins;
}

FUNCTION index_t twin_offset(const Job* job, Line line, int view, Point bin, Point other) {
  bin.in_tile[0] = other.in_tile[0];
  return offset_of(job, line, view, bin, false);
}

FUNCTION Complex mean_with_twin(Complex z, Complex twin) {
  return complex_scale(complex_add(z, complex_conjugate(twin)), 0.5f);
}

// Leaves out the part that no real signal has.
FUNCTION Couple made_symmetric(Couple z, const Job* job, GLOBAL const Complex* tensor, int view,
                               Line line, Bins bins) {
  if (bins.in_one_row) {
    z.near.im = z.far.im = 0;
  } else {
    z.near = mean_with_twin(z.near, tensor[twin_offset(job, line, view, bins.near, bins.far)]);
    z.far = mean_with_twin(z.far, tensor[twin_offset(job, line, view, bins.far, bins.near)]);
  }
  return z;
}

FUNCTION void write_bins(const Job* job, Couple z, Line line, Bins bins) {
  const bool distinct = !bins.in_one_row || 2 * bins.near.in_tile[LAST_AXIS] != SECOND_LENGTH;
  store_point(job, line, offset_of(job, line, result_view, bins.near, false), z.near, job->beta);
  if (distinct)
    store_point(job, line, offset_of(job, line, result_view, bins.far, false), z.far, job->beta);
  if (!bins.at_edge || bins.in_one_row) return;
  store_point(job, line, twin_offset(job, line, result_view, bins.near, bins.far),
              complex_conjugate(z.near), job->beta);
  store_point(job, line, twin_offset(job, line, result_view, bins.far, bins.near),
              complex_conjugate(z.far), job->beta);
}

FUNCTION void mirror_butterfly(const Job* job, LOCAL Complex* tile, Place place) {
  const int radix = radices[LAST_STAGE];
  const int along = axes[LAST_STAGE];
  const Line line = line_of(job, place);
  LOCAL Complex* mirror = mirror_cell(tile, place);
  // Negation carries into the last digit unless the others along its axis are 0.
  const int carry = place.frequency[along] != 0;
  // Of two butterflies whose middle points mirror each other, the earlier takes the couple.
  const int across = AXES == 2 ? place.frequency[1 - along] : 0;
  const int excess = carry ? 2 * place.frequency[along] - weights[LAST_STAGE] : 0;
  const bool is_earlier = excess != 0 ? excess < 0 : across <= negated(across, 1 - along);

  // The loads come first, so that all are in flight together.
  const bool loads = READS_BINS || OPERATION == multiply;
  const int view = READS_BINS ? source_view : factor_view;
  GLOBAL const Complex* tensor = READS_BINS ? (GLOBAL const Complex*)job->source : job->factor;
  Couple loaded[MAX_COUPLES];
  UNROLL
  for (int i = 0; loads && i <= radix / 2; ++i) {
    if (2 * i + carry > radix) continue;
    const Bins bins = bins_of(job, line, place, i);
    loaded[i].near = tensor[offset_of(job, line, view, bins.near, false)];
    loaded[i].far = tensor[offset_of(job, line, view, bins.far, false)];
  }

  UNROLL
  for (int i = 0; i <= radix / 2; ++i) {
    const int opposite = i == 0 ? carry * (radix - 1) : radix - i - carry;
    if (opposite < i || (opposite == i && !is_earlier)) continue;
    const Bins bins = bins_of(job, line, place, i);
    const Complex root = chirp_at(job, bins.near);
    const real weight = bins.at_edge ? 1 : job->inner_weight;
    LOCAL Complex* near = tile + place.cell + i * pitches[LAST_STAGE];
    LOCAL Complex* far = mirror + opposite * pitches[LAST_STAGE];
    if (loads && bins.at_edge) loaded[i] = made_symmetric(loaded[i], job, tensor, view, line, bins);

    Couple z;
    if (READS_BINS) {
      z = loaded[i];
    } else {
      const Couple pairs = {*near, *far};
      z = mixed(pairs, root, ROUND_TRIP ? 0.5f : 0.5f * job->alpha * weight);
    }
    if (OPERATION == multiply) {
      loaded[i].near.im *= job->operation_sign;
      loaded[i].far.im *= job->operation_sign;
      z.near = complex_multiply(z.near, loaded[i].near);
      z.far = complex_multiply(z.far, loaded[i].far);
    }
    if (ROUND_TRIP) {
      z = mixed(z, complex_conjugate(root), READS_BINS ? weight : 1);
      *near = complex_conjugate(z.near);
      *far = complex_conjugate(z.far);
    } else if (line.exists) {
      write_bins(job, z, line, bins);
    }
  }
}

// ---- Twins: two real rows that were transformed as one complex line

FUNCTION void part_twins(const Job* job, LOCAL Complex* tile, Place place) {
  const Line line = line_of(job, place);
  const int length = (int)job->geometry.length;
  UNROLL
  for (int i = 0; i < radices[FINAL_STAGE]; ++i) {
    const Point point = result_point(job, line, place, i);
    if (!line.exists || 2 * point.in_tile[0] > length) continue;
    const u32 opposite = point.in_tile[0] == 0 ? 0 : length - point.in_tile[0];
    int cell = place.line * pitches[LINE_DIGIT];
    UNROLL
    for (int digit = 0; digit < STAGES; ++digit) {
      cell += opposite / PLACE_VALUE(digit) % radices[digit] * pitches[digit];
    }
    const real factor = is_edge(job, point) ? 0.5f : 0.5f * job->inner_weight;
    const Complex near = complex_scale(*cell_of(tile, FINAL_STAGE, place, i), factor);
    const Complex far = complex_scale(tile[cell], factor);
    const index_t offset = offset_of(job, line, result_view, point, false);
    store_point(job, line, offset, make_complex(near.re + far.re, near.im - far.im), job->beta);
    if (!line.has_twin) continue;
    store_point(job, line, offset + job->geometry.result_pair_stride,
                make_complex(near.im + far.im, far.re - near.re), job->beta);
  }
}
