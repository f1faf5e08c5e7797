// y = function(a, b), for views that are best walked in the same order. A work-item takes PACKS
// packs of WIDTH elements, GROUP_SIZE packs apart. Memory bandwidth is the limit.
//
// Y, A         element types; b has A's
// INPUTS       how many the function takes
// FUNCTION_ID  a value of lamina_function
// A_WIDTH, B_WIDTH  WIDTH, or 1 for an input that is constant along a pack
// INTEGER      y is of an integer type, whose bits are moved and never scaled
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"

enum { y_view, a_view, b_view };
enum { fill_id, copy_id, relu_id, relu_backward_id };

FUNCTION real apply(real a, real b, real scalar) {
  switch (FUNCTION_ID) {
    case fill_id:
      return scalar;
    case relu_id:
      return a < 0 ? 0 : a;
    case relu_backward_id:
      return b <= 0 ? 0 : a;
    default:
      return a;
  }
}

KERNEL void map(IN_PLACE(Y, y), IN_PLACE(const A, a), IN_PLACE(const A, b), Loops loops, real alpha,
                real beta, real scalar, u32 scalar_low_word, u32 scalar_high_word) {
  LOCATE(y);
  LOCATE(a);
  LOCATE(b);
  const index_t first = (index_t)group_id() * (PACKS * GROUP_SIZE) + local_id();

  index_t y_offsets[PACKS];
  u32 a_packs[PACKS][PACK_WORDS(A, A_WIDTH)];
  u32 b_packs[PACKS][PACK_WORDS(A, B_WIDTH)];
  UNROLL
  for (int pack = 0; pack < PACKS; ++pack) {
    CLEAR_PACK(a_packs[pack]);
    CLEAR_PACK(b_packs[pack]);
    y_offsets[pack] = 0;
    if (first + pack * GROUP_SIZE >= loops.count) continue;
    const Offsets at = offsets_at(loops, first + pack * GROUP_SIZE);
    y_offsets[pack] = at.of[y_view];
    if (INPUTS > 0) LOAD_PACK(a_packs[pack], a + at.of[a_view], A_WIDTH);
    if (INPUTS > 1) LOAD_PACK(b_packs[pack], b + at.of[b_view], B_WIDTH);
  }

  UNROLL
  for (int pack = 0; pack < PACKS; ++pack) {
    if (first + pack * GROUP_SIZE >= loops.count) break;
#if INTEGER
    UNROLL
    for (int i = 0; i < PACK_WORDS(Y, WIDTH); ++i) {
      if (INPUTS == 0) a_packs[pack][i] = i % 2 == 0 ? scalar_low_word : scalar_high_word;
    }
    STORE_PACK(y + y_offsets[pack], a_packs[pack], WIDTH);
#else
    real results[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      results[i] = apply((real)UNPACK(A, a_packs[pack], i % A_WIDTH),
                         (real)UNPACK(A, b_packs[pack], i % B_WIDTH), scalar);
    }
    STORE_SCALED_VALUES(Y, y + y_offsets[pack], results, WIDTH, alpha, beta);
#endif
  }
}
