// One pass of a Fourier transform. A group, or a cluster of groups, takes a tile of lines or of
// whole frames. Each stage transforms one digit of the points' indices: a work-item reads the
// points that differ in that digit alone, and puts the results back in the same cells, so one
// barrier is enough between stages and nothing is ever reordered. The first stage reads the source
// itself, and the last writes the result.
//
// A round trip applies an operation to the spectrum while the last stage has it in registers, and
// then runs the transposed stages backwards. They are forward transforms too, of the conjugate.
//
// A pass that mirrors has one more stage at the turn, and may lack the way there or the way back.
//
// Memory is the limit for lines. For a round trip of frames, it is the rate of instructions.
#include "gpu/fft/mirror.cl"

// A paired pass has a second tile, for the other tensor.
#define TILES (PAIRED ? 2 : 1)

// Code that outgrows the instruction cache runs at half the speed.
#if UNROLLS_ROUNDS
#define ROUND_LOOP UNROLL
#else
#define ROUND_LOOP NO_UNROLL
#endif
// Sums stay in registers only if their indices are constants.
#if SUMS
#define LAST_ROUND_LOOP UNROLL
#else
#define LAST_ROUND_LOOP ROUND_LOOP
#endif

// Stage 0 reaches into the whole cluster. The global fence is for a result that
// replaces the source.
//
// A tile is free for stage 0 once its group has started, and has read the last of the term before.
#if CLUSTER > 1
#define first_stage_barrier() ptx::cluster_barrier()
#define release_tile() ptx::cluster_arrive()
#define await_release() ptx::cluster_wait()
#else
#define first_stage_barrier() global_group_barrier()
#define release_tile()
#define await_release()
#endif

FUNCTION void first_stage(const Job* job, LOCAL Complex* tile, int view) {
  ROUND_LOOP
  for (int round = 0; round < ROUNDS(0); ++round) {
    const Place place = place_of(0, round);
    Complex points[MAX_RADIX];
    if (has_butterfly(0, round)) {
      read_points(points, job, view, line_of(job, place), place);
      butterfly(points, 0);
      twiddle(points, 0, place, job->tables + job->geometry.twiddles);
    }
    if (round == 0 && view == source_view) await_release();
    if (has_butterfly(0, round)) write_tile(tile, points, 0, place);
  }
}

FUNCTION void inner_stage(const Job* job, LOCAL Complex* tiles, int stage, bool transposed) {
  ROUND_LOOP
  for (int tile = 0; tile < (transposed ? 1 : TILES); ++tile) {
    ROUND_LOOP
    for (int round = 0; round < ROUNDS(stage); ++round) {
      if (!has_butterfly(stage, round)) break;
      const Place place = place_of(stage, round);
      Complex points[MAX_RADIX];
      read_tile(points, tiles + tile * TILE_CELLS, stage, place);
      if (transposed) twiddle(points, stage, place, job->tables + job->geometry.twiddles);
      butterfly(points, stage);
      if (!transposed) twiddle(points, stage, place, job->tables + job->geometry.twiddles);
      write_tile(tiles + tile * TILE_CELLS, points, stage, place);
    }
  }
}

FUNCTION void finish_spectrum(Complex* points, const Job* job, LOCAL Complex* tile, int view,
                              Line line, Place place) {
  if (STAGES == 1) {
    read_points(points, job, view, line, place);
  } else {
    read_tile(points, tile, LAST_STAGE, place);
  }
  butterfly(points, LAST_STAGE);
}

FUNCTION void last_stage(const Job* job, LOCAL Complex* tiles, Complex* sums) {
  LAST_ROUND_LOOP
  for (int round = 0; round < ROUNDS(LAST_STAGE); ++round) {
    if (!has_butterfly(LAST_STAGE, round)) break;
    const Place place = place_of(LAST_STAGE, round);
    const Line line = line_of(job, place);
    // No barrier would keep a repeated line from being read while it is replaced.
    if (STAGES == 1 && !line.exists) continue;
    Complex points[MAX_RADIX];
    Complex paired[MAX_RADIX];
    finish_spectrum(points, job, tiles, source_view, line, place);
    if (PAIRED) finish_spectrum(paired, job, tiles + TILE_CELLS, other_view, line, place);

    UNROLL
    for (int i = 0; i < radices[LAST_STAGE]; ++i) {
      const Point point =
          point_at(job, line, result_index, place.frequency, LAST_STAGE, i * weights[LAST_STAGE]);
      Complex z = points[i];
      if (CONVOLVES) {
        z = complex_multiply(z, job->tables[job->geometry.spectrum + index_of(point, 0)]);
      }
      if (!OPERATES_LAST) z = operate(job, z, PAIRED ? paired[i] : z, line, point);
      if (SUMS && WEIGHS_RESULT) z = complex_multiply(z, weight_at(job, line, point));
      if (SUMS && line.exists) {
        Complex* sum = sums + round * radices[LAST_STAGE] + i;
        *sum = complex_add(*sum, z);
      }
      points[i] = ROUND_TRIP ? complex_conjugate(z) : z;
    }

    if (ROUND_TRIP) butterfly(points, LAST_STAGE);
    if (ROUND_TRIP && STAGES > 1) {
      write_tile(tiles, points, LAST_STAGE, place);
    } else if (!SUMS) {
      write_points(job, tiles, points, line, place);
    }
  }
}

FUNCTION void mirror_stage(const Job* job, LOCAL Complex* tile) {
  ROUND_LOOP
  for (int round = 0; round < ROUNDS(LAST_STAGE); ++round) {
    if (has_butterfly(LAST_STAGE, round)) mirror_butterfly(job, tile, place_of(MIRRORING, round));
  }
}

FUNCTION void closing_stage(const Job* job, LOCAL Complex* tile) {
  ROUND_LOOP
  for (int round = 0; round < ROUNDS(0); ++round) {
    if (!has_butterfly(0, round)) break;
    const Place place = place_of(CLOSING, round);
    Complex points[MAX_RADIX];
    read_tile(points, tile, 0, place);
    twiddle(points, 0, place, job->tables + job->geometry.twiddles);
    butterfly(points, 0);
    write_points(job, tile, points, line_of(job, place), place);
  }
}

FUNCTION void parting_stage(const Job* job, LOCAL Complex* tile) {
  ROUND_LOOP
  for (int round = 0; round < ROUNDS(FINAL_STAGE); ++round) {
    if (!has_butterfly(FINAL_STAGE, round)) break;
    part_twins(job, tile, place_of(ROUND_TRIP ? CLOSING : LAST_STAGE, round));
  }
}

FUNCTION void write_sums(const Job* job, LOCAL Complex* tile, Complex* sums) {
  LAST_ROUND_LOOP
  for (int round = 0; round < ROUNDS(LAST_STAGE); ++round) {
    if (!has_butterfly(LAST_STAGE, round)) break;
    const Place place = place_of(LAST_STAGE, round);
    write_points(job, tile, sums + round * radices[LAST_STAGE], line_of(job, place), place);
  }
}

// The stages before the turn, and whether the pass starts with them.
#define OUTER_STAGES (LAST_STAGE + MIRRORS)
#define DESCENDS (OUTER_STAGES > 0 && !(MIRRORS && READS_BINS))

// A loop over the stages would leave their own loops without constant bounds.
#define DESCEND(stage)                      \
  if (DESCENDS && stage < OUTER_STAGES) {   \
    inner_stage(&job, tiles, stage, false); \
    group_barrier();                        \
  }
#define ASCEND(stage)                      \
  if (stage < OUTER_STAGES) {              \
    group_barrier();                       \
    inner_stage(&job, tiles, stage, true); \
  }

// As an INPUT, the twiddles of a round trip would be kept in registers from one visit to the next.
KERNEL void fft_pass(IN_PLACE(RESULT, result), IN_PLACE(const SOURCE, source),
                     IN_PLACE(const SOURCE, other), IN_PLACE(const FACTOR, factor),
                     IN_PLACE(real, side), IN_PLACE(const real, weighting),
                     IN_PLACE(const Complex, tables), Loops lines, Geometry geometry, real alpha,
                     real beta, real side_scale, real inner_weight, real source_sign,
                     real result_sign, real operation_sign, int has_side) {
  LARGE_SHARED(Complex, tiles, TILES * TILE_CELLS);
  LOCATE(result);
  LOCATE(source);
  LOCATE(other);
  LOCATE(factor);
  LOCATE(side);
  LOCATE(weighting);
  LOCATE(tables);
  Job job = {result,         source,      other,
             factor,         side,        (GLOBAL const Complex*)weighting,
             tables,         lines,       geometry,
             alpha,          beta,        side_scale,
             inner_weight,   source_sign, result_sign,
             operation_sign, has_side,    0};
  job.lines.inner_loops = MIN(lines.inner_loops, INNER_LOOPS);
  Complex sums[SUMS ? SUMS : 1];
  UNROLL
  for (int i = 0; i < SUMS; ++i) sums[i] = make_complex(0, 0);
  await_earlier_kernels();

#if SUMS
  NO_UNROLL
  for (; job.term < geometry.terms_per_line; ++job.term)
#endif
  {
    release_tile();
    if (SUMS && CLUSTER == 1) group_barrier();
    if (DESCENDS) {
      first_stage(&job, tiles, source_view);
      if (PAIRED) first_stage(&job, tiles + TILE_CELLS, other_view);
      first_stage_barrier();
    }
    DESCEND(1);
    DESCEND(2);
    DESCEND(3);
    DESCEND(4);
    DESCEND(5);
#if MIRRORS
    if (!DESCENDS) await_release();
    mirror_stage(&job, tiles);
#else
    last_stage(&job, tiles, sums);
#endif
  }

  job.term = 0;
  if (SUMS) write_sums(&job, tiles, sums);
  if (ROUND_TRIP && OUTER_STAGES > 0) {
    ASCEND(5);
    ASCEND(4);
    ASCEND(3);
    ASCEND(2);
    ASCEND(1);
    first_stage_barrier();
    closing_stage(&job, tiles);
    // A group's tile lasts only as long as the group.
    release_tile();
    await_release();
  }
  if (PARTS_TWINS) {
    group_barrier();
    parting_stage(&job, tiles);
  }
}
