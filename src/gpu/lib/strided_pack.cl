// Packs of a tensor whose elements may not be neighbours, for kernels that take several layouts at
// once. Where `packed`, a constant, is false, the elements lie `step` apart and move one by one.
#include "gpu/lib/pack.cl"

// bytes is the size of one element.
FUNCTION void gather_words(u32* words, GLOBAL const u16* source, index_t step, int bytes,
                           int width) {
  UNROLL
  for (int j = 0; j < 8; ++j) {
    if (j >= width) break;
    u32 one[2];
    load_words(one, source + (i64)(j * step) * (bytes / 2), bytes);
    if (bytes == 2) words[j / 2] = j % 2 == 0 ? one[0] : words[j / 2] | one[0] << 16;
    if (bytes >= 4) words[j * bytes / 4] = one[0];
    if (bytes == 8) words[j * bytes / 4 + 1] = one[1];
  }
}

#define LOAD_STRIDED(packed, words, pointer, step, width)                                      \
  do {                                                                                         \
    if (packed) {                                                                              \
      LOAD_PACK(words, pointer, width);                                                        \
    } else {                                                                                   \
      gather_words(words, (GLOBAL const u16*)(pointer), step, (int)sizeof(*(pointer)), width); \
    }                                                                                          \
  } while (0)

// The test of beta stands outside the loop, so that the stores follow one another.
#define STORE_STRIDED(packed, type, pointer, step, values, width, alpha, beta) \
  do {                                                                         \
    if (packed) {                                                              \
      STORE_SCALED_VALUES(type, pointer, values, width, alpha, beta);          \
    } else {                                                                   \
      real each_[width];                                                       \
      UNROLL                                                                   \
      for (int j_ = 0; j_ < (width); ++j_) each_[j_] = (alpha) * (values)[j_]; \
      if ((beta) != 0) {                                                       \
        UNROLL                                                                 \
        for (int j_ = 0; j_ < (width); ++j_)                                   \
          each_[j_] += (beta)*TO_REAL(type, (pointer)[j_ * (step)]);           \
      }                                                                        \
      UNROLL                                                                   \
      for (int j_ = 0; j_ < (width); ++j_)                                     \
        STORE_VALUES(type, (pointer) + j_ * (step), each_ + j_, 1);            \
    }                                                                          \
  } while (0)
