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
  UNROLL
  for (int digit = 0; digit < LAST_STAGE; ++digit) {
    const u32 frequency = negated(place.frequency[axes[digit]], axes[digit]);
    const int value = frequency / weights[digit] % radices[digit];
    cell += (digit == 0 ? (u32)slot_of(value) % HELD_VALUES : value) * pitches[digit];
  }
  return tile + cell;
}

// Where a couple lies in the signal's spectrum. At its edge, where k is 0, each bin has a twin in
// the other's row, which is its conjugate.
typedef struct {
  Point near, far;
  bool at_edge, in_one_row;
} Bins;

// Whether a butterfly's point lies between bin 0 and the middle in every work-item. Most do, which
// spares them the tests for either.
FUNCTION bool is_inner(int i) { return i > 0 && 2 * i + 1 < radices[LAST_STAGE]; }

FUNCTION Bins bins_of(const Job* job, Line line, Place place, int i) {
  Bins bins;
  bins.near =
      point_at(job, line, result_index, place.frequency, LAST_STAGE, i * weights[LAST_STAGE]);
  bins.far = bins.near;
  const int row = bins.near.in_tile[0];
  const bool inner_row = axes[LAST_STAGE] == 0 && is_inner(i);
  if (AXES == 2) bins.far.in_tile[0] = inner_row ? FIRST_LENGTH - row : negated(row, 0);
  bins.far.in_tile[LAST_AXIS] = SECOND_LENGTH - bins.near.in_tile[LAST_AXIS];
  bins.at_edge = (i == 0 || axes[LAST_STAGE] != LAST_AXIS) && bins.near.in_tile[LAST_AXIS] == 0;
  bins.in_one_row = AXES == 1 || (!inner_row && bins.far.in_tile[0] == row);
  return bins;
}

FUNCTION index_t twin_offset(const Job* job, Line line, int view, Point bin, Point other) {
  bin.in_tile[0] = other.in_tile[0];
  return offset_of(job, line, view, bin, false);
}

// Leaves out the part of an edge's bin that no real signal has.
FUNCTION Complex made_symmetric(Complex z, Complex twin, Bins bins) {
  if (bins.in_one_row) return make_complex(z.re, 0);
  return complex_scale(complex_add(z, complex_conjugate(twin)), 0.5f);
}

// Which of a butterfly's first points make a couple with a point of its mirror image.
typedef struct {
  int carry;
  bool takes_middle;
} Couples;

FUNCTION Couples couples_of(Place place) {
  const int along = axes[LAST_STAGE];
  // Negation carries into the last digit unless the others along its axis are 0.
  const int carry = place.frequency[along] != 0;
  // Of two butterflies whose middle points mirror each other, the earlier takes the couple.
  const int across = AXES == 2 ? place.frequency[1 - along] : 0;
  const int excess = carry ? 2 * place.frequency[along] - weights[LAST_STAGE] : 0;
  const Couples couples = {carry, excess != 0 ? excess < 0 : across <= negated(across, 1 - along)};
  return couples;
}

FUNCTION int opposite_of(Couples couples, int i) {
  return i == 0 ? couples.carry * (radices[LAST_STAGE] - 1)
                : radices[LAST_STAGE] - i - couples.carry;
}

FUNCTION bool is_taken(Couples couples, int i) {
  if (is_inner(i)) return true;
  return opposite_of(couples, i) > i || (opposite_of(couples, i) == i && couples.takes_middle);
}

#define FOR_COUPLES(i) UNROLL for (int i = 0; i <= radices[LAST_STAGE] / 2; ++i)

// Each loop has all its loads in flight together. The few work-items at the edge hold up the rest.
FUNCTION void read_bins(Couple* z, const Job* job, Line line, Place place) {
  const int view = READS_BINS ? source_view : factor_view;
  GLOBAL const Complex* tensor =
      READS_BINS ? (GLOBAL const Complex*)job->source : (GLOBAL const Complex*)job->factor;
  FOR_COUPLES(i) {
    const Bins bins = bins_of(job, line, place, i);
    z[i].near = tensor[offset_of(job, line, view, bins.near, false)];
    z[i].far = tensor[offset_of(job, line, view, bins.far, false)];
  }
  if (place.frequency[LAST_AXIS] != 0) return;
  FOR_COUPLES(i) {
    const Bins bins = bins_of(job, line, place, i);
    if (!bins.at_edge) continue;
    const Couple twins = {tensor[twin_offset(job, line, view, bins.near, bins.far)],
                          tensor[twin_offset(job, line, view, bins.far, bins.near)]};
    z[i].near = made_symmetric(z[i].near, twins.near, bins);
    z[i].far = made_symmetric(z[i].far, twins.far, bins);
  }
}

FUNCTION void write_bins(const Job* job, Couple z, Line line, Bins bins, bool distinct, real beta) {
  store_point(job, line, offset_of(job, line, result_view, bins.near, false), z.near, beta);
  if (distinct)
    store_point(job, line, offset_of(job, line, result_view, bins.far, false), z.far, beta);
  if (!bins.at_edge || bins.in_one_row) return;
  store_point(job, line, twin_offset(job, line, result_view, bins.near, bins.far),
              complex_conjugate(z.near), beta);
  store_point(job, line, twin_offset(job, line, result_view, bins.far, bins.near),
              complex_conjugate(z.far), beta);
}

// `loaded` is the couple's bins of the source or of the factor, if the pass reads either.
FUNCTION void mirror_couple(const Job* job, LOCAL Complex* tile, Line line, Place place, int i,
                            Couple loaded, Complex first_root, real beta) {
  const Couples couples = couples_of(place);
  if (!is_taken(couples, i)) return;
  const Bins bins = bins_of(job, line, place, i);
  const Complex root =
      axes[LAST_STAGE] == LAST_AXIS && i > 0 ? chirp_at(job, bins.near) : first_root;
  const real weight = bins.at_edge ? 1 : job->inner_weight;
  LOCAL Complex* near = tile + place.cell + i * pitches[LAST_STAGE];
  LOCAL Complex* far = mirror_cell(tile, place) + opposite_of(couples, i) * pitches[LAST_STAGE];

  Couple z = loaded;
  if (!READS_BINS) {
    const Couple pairs = {*near, *far};
    z = mixed(pairs, root, ROUND_TRIP ? 0.5f : 0.5f * job->alpha * weight);
  }
  if (OPERATION == multiply) {
    loaded.near.im *= job->operation_sign;
    loaded.far.im *= job->operation_sign;
    z.near = complex_multiply(z.near, loaded.near);
    z.far = complex_multiply(z.far, loaded.far);
  }
  if (ROUND_TRIP) {
    z = mixed(z, complex_conjugate(root), READS_BINS ? weight : 1);
    *near = complex_conjugate(z.near);
    *far = complex_conjugate(z.far);
  } else {
    const bool is_middle =
        !is_inner(i) && bins.in_one_row && 2 * bins.near.in_tile[LAST_AXIS] == SECOND_LENGTH;
    write_bins(job, z, line, bins, !is_middle, beta);
  }
}

FUNCTION void mirror_butterfly(const Job* job, LOCAL Complex* tile, Place place) {
  const Line line = line_of(job, place);
  if (!ROUND_TRIP && !line.exists) return;
  const Complex root = chirp_at(job, bins_of(job, line, place, 0).near);
  Couple loaded[MAX_COUPLES] = {{{0, 0}, {0, 0}}};
  if (READS_BINS || OPERATION == multiply) read_bins(loaded, job, line, place);

  // A beta is rare, so its path is kept short and out of the other's way. Nothing is loaded then:
  // a product on the way to bins is only ever written to the workspace.
  if (!ROUND_TRIP && OPERATION != multiply && job->beta != 0) {
    NO_UNROLL
    for (int i = 0; i <= radices[LAST_STAGE] / 2; ++i)
      mirror_couple(job, tile, line, place, i, loaded[0], root, job->beta);
  } else {
    FOR_COUPLES(i) mirror_couple(job, tile, line, place, i, loaded[i], root, 0);
  }
}

// ---- Twins: two real rows that were transformed as one complex line

FUNCTION void part_twins(const Job* job, LOCAL Complex* tile, Place place) {
  const Line line = line_of(job, place);
  const int length = (int)job->geometry.length;
  // The bins are the first half of the points that are not padding.
  UNROLL
  for (int i = 0; i <= radices[FINAL_STAGE] / (CHIRPS_RESULT ? 4 : 2); ++i) {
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
