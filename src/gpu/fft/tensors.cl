// How points travel between a pass's tensors and the registers, and all that is done to them on the
// way. pass.hpp explains the options.
#include "gpu/fft/butterfly.cl"

#define LOOP_VIEWS 9
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"

#define LAST_AXIS (AXES - 1)

enum {
  result_view,
  source_view,
  other_view,
  factor_view,
  side_view,
  weights_view,
  source_index,
  result_index,
  column_index
};
enum { no_operation, multiply, project, project_gradient, correlate };

typedef struct {
  index_t strides[2][LOOP_VIEWS];  // along each axis of the tile
  index_t source_limit, source_pair_stride, result_limit, result_pair_stride;
  index_t length;  // of the whole split axis, or else the last
  index_t twinned_rows, columns;
  index_t first_tile, tile_step;
  index_t terms, terms_per_line, source_term_stride, other_term_stride, weights_term_stride;
  index_t twiddles, chirp, spectrum, twists, twist_bits;  // places in the tables
} Geometry;

typedef struct {
  GLOBAL RESULT* result;
  GLOBAL const SOURCE* source;
  GLOBAL const SOURCE* other;  // or a spectrum, unless the pass is paired
  GLOBAL const FACTOR* factor;
  GLOBAL real* side;
  GLOBAL const Complex* weighting;
  GLOBAL const Complex* tables;
  Loops lines;
  Geometry geometry;
  real alpha, beta, side_scale, inner_weight;
  real source_sign, result_sign, operation_sign;  // -1 conjugates
  int has_side;
  index_t term;
} Job;

// The lines that overhang the last tile, or a row, repeat the last one, so that no load needs a
// branch.
typedef struct {
  Offsets at;
  bool exists, has_twin;
} Line;

FUNCTION Line line_of(const Job* job, Place place) {
  const index_t tile =
      job->geometry.first_tile + (index_t)((u32)group_id() / CLUSTER) * job->geometry.tile_step;
  const index_t number = tile * radices[LINE_DIGIT] + place.line;
  Line line;
  line.at = offsets_at(job->lines, MIN(number, job->lines.count - 1));
  line.exists = radices[LINE_DIGIT] == 1 || number < job->lines.count;
  const index_t excess = line.at.of[column_index] + 1 - job->geometry.columns;
  if (PADDED_ROWS && excess > 0) {
    line.at = offsets_at(job->lines, MIN(number, job->lines.count - 1) - excess);
    line.exists = false;
  }
  line.has_twin = TWINS && line.at.of[result_index] + 1 < job->geometry.twinned_rows;
  if (SUMS) {
    const index_t term = line.at.of[source_index] + job->term;
    const index_t read = MIN(term, job->geometry.terms - 1);
    line.at.of[source_view] += read * job->geometry.source_term_stride;
    line.at.of[other_view] += read * job->geometry.other_term_stride;
    line.at.of[weights_view] += read * job->geometry.weights_term_stride;
    line.exists = line.exists && term < job->geometry.terms;
  }
  return line;
}

// A point's indices in the tile, and where the tile lies along its first axis if that is split.
typedef struct {
  int in_tile[2];
  index_t first, step;
} Point;

FUNCTION Point point_at(const Job* job, Line line, int index_view, const int* indices, int stage,
                        int advance) {
  Point point = {{indices[0], indices[1]}, 0, 1};
  point.in_tile[axes[stage]] += advance;
  if (SPLIT) {
    point.first = line.at.of[index_view];
    point.step = job->geometry.strides[0][index_view];
  }
  return point;
}

FUNCTION index_t index_of(Point point, int axis) {
  return axis == 0 ? point.first + point.in_tile[0] * point.step : point.in_tile[axis];
}

FUNCTION index_t offset_of(const Job* job, Line line, int view, Point point, bool centered) {
  index_t offset = line.at.of[view];
  UNROLL
  for (int axis = 0; axis < AXES; ++axis) {
    unsigned_index_t index = index_of(point, axis);
    // Frames are split only along columns that an earlier pass has read.
    const bool was_rotated = SPLIT && axis < LAST_AXIS && view == source_view;
    if (centered && !was_rotated) {
      const unsigned_index_t length = axis == 1            ? SECOND_LENGTH
                                      : SPLIT || CONVOLVES ? job->geometry.length
                                                           : FIRST_LENGTH;
      // The difference wraps round unless the sum is past the end.
      index = MIN(index + length / 2, index + length / 2 - length);
    }
    offset += ((index_t)index - (axis == 0 ? point.first : 0)) * job->geometry.strides[axis][view];
  }
  return offset;
}

// The twiddle between two passes over a split axis, from a coarse table and a fine one.
FUNCTION Complex twisted(const Job* job, Complex z, Point point) {
  const index_t power = point.first * point.in_tile[0];
  const int bits = (int)job->geometry.twist_bits;
  GLOBAL const Complex* fine = job->tables + job->geometry.twists;
  return complex_multiply(
      z, complex_multiply(fine[power & ((1 << bits) - 1)], fine[(1 << bits) + (power >> bits)]));
}

// Whether a bin of a real line is its own mirror image.
FUNCTION bool is_edge(const Job* job, Point point) {
  const index_t bin = index_of(point, LAST_AXIS);
  return bin == 0 || 2 * bin == job->geometry.length;
}

FUNCTION Complex weighed_as_bin(const Job* job, Complex z, Point point) {
  if (!is_edge(job, point)) return complex_scale(z, job->inner_weight);
  return make_complex(z.re, AXES == 1 ? 0 : z.im);
}

FUNCTION Complex load_point(const Job* job, GLOBAL const SOURCE* tensor, Line line,
                            index_t offset) {
  if (SOURCE_PARTS == 2) return ((GLOBAL const Complex*)tensor)[offset];
  if (PACKED_SOURCE) {
    u32 pack[PACK_WORDS(SOURCE, 2)];
    LOAD_PACK(pack, tensor + offset, 2);
    return make_complex(UNPACK(SOURCE, pack, 0), UNPACK(SOURCE, pack, 1));
  }
  const index_t second = offset + job->geometry.source_pair_stride;
  return make_complex(TO_REAL(SOURCE, tensor[offset]),
                      MIRRORS || line.has_twin ? TO_REAL(SOURCE, tensor[second]) : 0);
}

FUNCTION void store_point(const Job* job, Line line, index_t offset, Complex z, real beta) {
  if (RESULT_PARTS == 2) {
    GLOBAL Complex* place = (GLOBAL Complex*)job->result + offset;
    *place = beta != 0 ? add_multiple(z, *place, beta) : z;
  } else if (PACKED_RESULT) {
    const real pair[2] = {z.re, z.im};
    STORE_SCALED_VALUES(RESULT, job->result + offset, pair, 2, 1, beta);
  } else {
    const index_t second = offset + job->geometry.result_pair_stride;
    STORE_SCALED(RESULT, job->result + offset, z.re, 1, beta);
    if (MIRRORS || line.has_twin) STORE_SCALED(RESULT, job->result + second, z.im, 1, beta);
  }
}

// A bin of the complex line that twins make, from the halves of their own spectra.
FUNCTION Complex joined_twins(const Job* job, Line line, Point point) {
  const int bin = point.in_tile[0];
  point.in_tile[0] = MIN(bin, (int)job->geometry.length - bin);
  GLOBAL const Complex* own =
      (GLOBAL const Complex*)job->source + offset_of(job, line, source_view, point, false);
  const Complex a = weighed_as_bin(job, *own, point);
  const Complex b = weighed_as_bin(
      job, line.has_twin ? own[job->geometry.source_pair_stride] : make_complex(0, 0), point);
  const real sign = point.in_tile[0] == bin ? 1 : -1;
  return make_complex(a.re - sign * b.im, b.re + sign * a.im);
}

FUNCTION Complex chirp_at(const Job* job, Point point) {
  return job->tables[job->geometry.chirp + index_of(point, LAST_AXIS)];
}

FUNCTION Complex weight_at(const Job* job, Line line, Point point) {
  return job->weighting[offset_of(job, line, weights_view, point, false)];
}

// Bluestein's algorithm pads a line to twice its length, so the compiler can drop the second half
// of each butterfly's points at either end.
FUNCTION bool is_padding(bool chirps, int i) { return chirps && 2 * i >= radices[0]; }

FUNCTION void read_points(Complex* points, const Job* job, int view, Line line, Place place) {
  GLOBAL const SOURCE* tensor = view == source_view ? job->source : job->other;
  UNROLL
  for (int i = 0; i < radices[0]; ++i) {
    const Point point = point_at(job, line, source_index, place.position, 0, i * spans[0]);
    Complex z = make_complex(0, 0);
    if (!is_padding(CHIRPS_SOURCE, i) &&
        (!SHORT_SOURCE || index_of(point, LAST_AXIS) < job->geometry.source_limit)) {
      z = TWINS && SOURCE_PARTS == 2
              ? joined_twins(job, line, point)
              : load_point(job, tensor, line, offset_of(job, line, view, point, CENTERED_SOURCE));
      if (WEIGHS_SOURCE) z = complex_multiply(z, weight_at(job, line, point));
      if (HALVED_SOURCE) z = weighed_as_bin(job, z, point);
      if (SOURCE_PARTS == 2) z.im *= job->source_sign;
      if (MODULATES_SOURCE) z = complex_scale(chirp_at(job, point), z.re);
      if (CHIRPS_SOURCE) z = complex_multiply(z, chirp_at(job, point));
      if (TWISTS_SOURCE) z = twisted(job, z, point);
    }
    points[i] = z;
  }
}

FUNCTION real real_factor(const Job* job, index_t offset) {
  return TO_REAL(FACTOR, job->factor[offset]);
}

// z is a point of the source's spectrum, and `paired` that of the other's if this pass makes it.
FUNCTION Complex operate(const Job* job, Complex z, Complex paired, Line line, Point point) {
  const index_t factor_at = offset_of(job, line, factor_view, point, false);
  if (OPERATION == multiply && FACTOR_PARTS == 1)
    return complex_scale(z, real_factor(job, factor_at));
  if (OPERATION == multiply) {
    if (HALVED_FACTOR && 2 * index_of(point, LAST_AXIS) > job->geometry.length) {
      return make_complex(0, 0);
    }
    Complex h = ((GLOBAL const Complex*)job->factor)[factor_at];
    if (HALVED_FACTOR) h = weighed_as_bin(job, h, point);
    return complex_multiply(z, make_complex(h.re, h.im * job->operation_sign));
  }
  if (OPERATION == project) {
    const Complex projected = complex_scale(complex_sign(z), real_factor(job, factor_at));
    return RESIDUAL ? complex_subtract(z, projected) : projected;
  }
  if (OPERATION == correlate || OPERATION == project_gradient) {
    GLOBAL const Complex* spectrum = (GLOBAL const Complex*)job->other;
    const Complex x = PAIRED ? paired : spectrum[offset_of(job, line, other_view, point, false)];
    const Complex u = OPERATION == correlate ? x : complex_sign(x);
    const Complex turned = complex_multiply(complex_conjugate(u), z);
    if (OPERATION == correlate) return make_complex(turned.re, turned.im * job->operation_sign);

    if (job->has_side && line.exists) {
      job->side[offset_of(job, line, side_view, point, false)] = turned.re * job->side_scale;
    }
    const real square = squared_modulus(moderated(x));
    const real slope = square == 0 ? 0 : real_factor(job, factor_at) * rsqrt(square);
    const Complex gradient = complex_scale(
        make_complex(-u.im, u.re), slope * (turned.im * moderating_factor(larger_part(x), false)));
    return RESIDUAL ? complex_subtract(z, gradient) : gradient;
  }
  return z;
}

// The results are those of the first stage after a round trip, and else of the last.
#define FINAL_STAGE (ROUND_TRIP ? 0 : LAST_STAGE)
#define PLACE_VALUE(digit) (ROUND_TRIP ? spans[digit] : weights[digit])
// The spectrum of twins goes back to the tile, where mirror.cl parts it.
#define PARTS_TWINS (TWINS && RESULT_PARTS == 2)

FUNCTION Point result_point(const Job* job, Line line, Place place, int i) {
  return point_at(job, line, result_index, ROUND_TRIP ? place.position : place.frequency,
                  FINAL_STAGE, i * PLACE_VALUE(FINAL_STAGE));
}

FUNCTION void write_points(const Job* job, LOCAL Complex* tile, Complex* points, Line line,
                           Place place) {
  const int stage = FINAL_STAGE;
  index_t offsets[MAX_RADIX];
  bool kept[MAX_RADIX];
  if (!line.exists) return;
  UNROLL
  for (int i = 0; i < radices[stage]; ++i) {
    const Point point = result_point(job, line, place, i);
    offsets[i] = offset_of(job, line, result_view, point, CENTERED_RESULT);
    kept[i] = !is_padding(CHIRPS_RESULT && ROUND_TRIP, i) &&
              (!SHORT_RESULT || index_of(point, LAST_AXIS) < job->geometry.result_limit);
    if (!kept[i]) continue;
    Complex z = points[i];
    if (TWISTS_RESULT) z = twisted(job, z, point);
    if (CHIRPS_RESULT) z = complex_multiply(z, complex_conjugate(chirp_at(job, point)));
    // These two follow an inverse transform, so z is the result's conjugate unless it was chirped.
    if (MODULATES_RESULT) z = complex_multiply(z, chirp_at(job, point));
    if (WEIGHS_RESULT && !SUMS) {
      const Complex weight = weight_at(job, line, point);
      z = complex_multiply(z, CHIRPS_RESULT ? complex_conjugate(weight) : weight);
    }
    if (HALVED_RESULT) z = weighed_as_bin(job, z, point);
    if (OPERATION != no_operation && OPERATES_LAST) {
      z.im *= job->result_sign;
      points[i] = complex_scale(operate(job, z, z, line, point), job->alpha);
    } else {
      points[i] = make_complex(z.re * job->alpha, z.im * (job->alpha * job->result_sign));
    }
  }
  if (PARTS_TWINS) {
    UNROLL
    for (int i = 0; i < radices[stage]; ++i) {
      if (kept[i]) *cell_of(tile, stage, place, i) = points[i];
    }
  } else if (job->beta != 0) {
    UNROLL
    for (int i = 0; i < radices[stage]; ++i) {
      if (kept[i]) store_point(job, line, offsets[i], points[i], job->beta);
    }
  } else {
    UNROLL
    for (int i = 0; i < radices[stage]; ++i) {
      if (kept[i]) store_point(job, line, offsets[i], points[i], 0);
    }
  }
}
