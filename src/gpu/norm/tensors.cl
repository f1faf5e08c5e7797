// How the normalisations' kernels read and write the tensors that are as large as x.
//
// X, DY, EXTRA, RESULT, DRESIDUAL  their types. extra is the residual, or forward's result
// X_PACKED and so on               a pack's elements are neighbours in that tensor, and aligned
// HAS_EXTRA and so on              the optional ones that are present
// EXTRA_IS_RESULT                  the gate comes from forward's result
// WIDTH                            elements in a pack
// FORWARD, ACTIVATION              the pass, and the id of the activation
// STARTS_EARLY                     the launch may start while the one before it still runs
#define LOOP_VIEWS 7
#include "gpu/lib/activations.cl"
#include "gpu/lib/loops.cl"
#include "gpu/lib/strided_pack.cl"

// Each kernel has two more views of its own.
enum { result_view, x_view, dy_view, extra_view, dresidual_view, first_own_view };

typedef struct {
  GLOBAL RESULT* result;
  GLOBAL DRESIDUAL* dresidual;
  GLOBAL const X* x;
  GLOBAL const DY* dy;
  GLOBAL const EXTRA* extra;
  Offsets steps;  // between a pack's elements
  real alpha, beta, activation_parameter;
} Tensors;

#define TENSOR_PARAMETERS                                                               \
  OUTPUT(RESULT, result), OUTPUT(DRESIDUAL, dresidual), AWAITED(X, x), AWAITED(DY, dy), \
      AWAITED(EXTRA, extra), Offsets steps
#define BEGIN_TENSORS                                                               \
  LOCATE(result);                                                                   \
  LOCATE(dresidual);                                                                \
  LOCATE(x);                                                                        \
  LOCATE(dy);                                                                       \
  LOCATE(extra);                                                                    \
  const Tensors tensors = {result, dresidual,           x, dy, extra, steps, alpha, \
                           beta,   activation_parameter}

// The macros take the name of a type, such as X.
#define LOAD_ANY(T, words, pointer, step) LOAD_STRIDED(T##_PACKED, words, pointer, step, WIDTH)

// Stores values[first] to values[end - 1]. Only packed tensors have a part of a pack stored.
#define STORE_ANY(T, t, pointer, step, values, first, end)                           \
  if ((first) <= 0 && (end) >= WIDTH) {                                              \
    STORE_STRIDED(T##_PACKED, T, pointer, step, values, WIDTH, (t).alpha, (t).beta); \
  } else {                                                                           \
    UNROLL                                                                           \
    for (int j_ = 0; j_ < WIDTH; ++j_) {                                             \
      if (j_ >= (first) && j_ < (end))                                               \
        STORE_SCALED(T, (pointer) + j_, (values)[j_], (t).alpha, (t).beta);          \
    }                                                                                \
  }

// One pack of each input.
typedef struct {
  u32 x[PACK_WORDS(X, WIDTH)];
  u32 dy[PACK_WORDS(DY, WIDTH)];
  u32 extra[PACK_WORDS(EXTRA, WIDTH)];
} Packs;

FUNCTION void load_packs(Packs* packs, Tensors t, Offsets at) {
  LOAD_ANY(X, packs->x, t.x + at.of[x_view], t.steps.of[x_view]);
  if (!FORWARD) {
    LOAD_ANY(DY, packs->dy, t.dy + at.of[dy_view], t.steps.of[dy_view]);
  }
  if (HAS_EXTRA) {
    LOAD_ANY(EXTRA, packs->extra, t.extra + at.of[extra_view], t.steps.of[extra_view]);
  }
}

// Unlike a load, it may come before await_earlier_kernels.
FUNCTION void prefetch_packs(Tensors t, Offsets at) {
  prefetch_to_l2(t.x + at.of[x_view]);
  if (!FORWARD) prefetch_to_l2(t.dy + at.of[dy_view]);
  if (HAS_EXTRA) prefetch_to_l2(t.extra + at.of[extra_view]);
}

// gradients are dy after the activation's derivative, which are also the residual's.
FUNCTION void store_packs(Tensors t, Offsets at, const real* results, const real* gradients,
                          index_t first, index_t end) {
  if (HAS_RESULT) {
    STORE_ANY(RESULT, t, t.result + at.of[result_view], t.steps.of[result_view], results, first,
              end);
  }
  if (HAS_DRESIDUAL) {
    STORE_ANY(DRESIDUAL, t, t.dresidual + at.of[dresidual_view], t.steps.of[dresidual_view],
              gradients, first, end);
  }
}

// What the activation takes at element j, given the normalised, scaled and shifted x. Forward's
// result serves as well where the derivative is the same there.
FUNCTION real activation_input(const Packs* packs, int j, real normalised) {
  if (!HAS_EXTRA) return normalised;
  return EXTRA_IS_RESULT ? UNPACK(EXTRA, packs->extra, j)
                         : normalised + UNPACK(EXTRA, packs->extra, j);
}

FUNCTION real gated_dy(Tensors t, const Packs* packs, int j, real normalised) {
  return activation_gradient(ACTIVATION, UNPACK(DY, packs->dy, j),
                             activation_input(packs, j, normalised), t.activation_parameter);
}
