// Adds the parts of a sum that was split among groups, in a fixed order. SLICES work-items share
// the parts of each run of WIDTH results.

#define LANES (GROUP_SIZE / SLICES)

typedef struct __attribute__((aligned(MIN(16, WIDTH * sizeof(real))))) {
  real at[WIDTH];
} Sums;

FUNCTION int own_slice(void) { return local_id() / LANES; }
FUNCTION index_t own_result(void) {
  return ((index_t)group_id() * LANES + local_id() % LANES) * WIDTH;
}

FUNCTION Sums add_sums(Sums a, Sums b) {
  UNROLL for (int i = 0; i < WIDTH; ++i) a.at[i] += b.at[i];
  return a;
}

// The whole group calls these two, and every slice gets the total. scratch has GROUP_SIZE entries.
FUNCTION Sums join_slices(Sums sums, LOCAL Sums* scratch) {
  if (SLICES == 1) return sums;
  scratch[local_id()] = sums;
  group_barrier();
  Sums total = {{0}};
  UNROLL for (int slice = 0; slice < SLICES; ++slice) {
    total = add_sums(total, scratch[slice * LANES + local_id() % LANES]);
  }
  return total;
}

FUNCTION Sums add_parts(GLOBAL const real* partials, int parts, index_t results,
                        LOCAL Sums* scratch) {
  Sums sums = {{0}};
  if (own_result() < results) {
    _Pragma("unroll 8") for (int part = own_slice(); part < parts; part += SLICES) {
      sums = add_sums(sums, *(GLOBAL const Sums*)(partials + part * results + own_result()));
    }
  }
  return join_slices(sums, scratch);
}
