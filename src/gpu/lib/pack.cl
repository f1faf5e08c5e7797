// A pack is up to 8 neighbouring elements held as 32-bit words, just as they lie in memory. It
// moves in accesses of up to 16 bytes, and its address is aligned to its size or to 16. Kernels
// load all their packs before they unpack the first, which keeps many bytes in flight.

#define PACK_WORDS(type, width) CEIL_DIV((int)sizeof(type) * (width), 4)
#define MAX_PACK_WORDS 16

VECTOR_TYPE(TwoWords, u32, 2);
VECTOR_TYPE(FourWords, u32, 4);

// bytes is a constant at every call, so one branch remains.
FUNCTION void load_words(u32* words, GLOBAL const void* source, int bytes) {
  if (bytes == 1) words[0] = *(GLOBAL const u8*)source;
  if (bytes == 2) words[0] = *(GLOBAL const u16*)source;
  if (bytes == 4) words[0] = *(GLOBAL const u32*)source;
  if (bytes == 8) {
    const TwoWords two = *(GLOBAL const TwoWords*)source;
    UNROLL
    for (int i = 0; i < 2; ++i) words[i] = two.at[i];
  }
  UNROLL
  for (int first = 0; first < MAX_PACK_WORDS; first += 4) {
    if (4 * first + 16 > bytes) break;
    const FourWords four = ((GLOBAL const FourWords*)source)[first / 4];
    UNROLL
    for (int i = 0; i < 4; ++i) words[first + i] = four.at[i];
  }
}

FUNCTION void store_words(GLOBAL void* destination, const u32* words, int bytes) {
  if (bytes == 1) *(GLOBAL u8*)destination = (u8)words[0];
  if (bytes == 2) *(GLOBAL u16*)destination = (u16)words[0];
  if (bytes == 4) *(GLOBAL u32*)destination = words[0];
  if (bytes == 8) {
    const TwoWords two = {{words[0], words[1]}};
    *(GLOBAL TwoWords*)destination = two;
  }
  UNROLL
  for (int first = 0; first < MAX_PACK_WORDS; first += 4) {
    if (4 * first + 16 > bytes) break;
    const FourWords four = {{words[first], words[first + 1], words[first + 2], words[first + 3]}};
    ((GLOBAL FourWords*)destination)[first / 4] = four;
  }
}

#define LOAD_PACK(pack, pointer, width) load_words(pack, pointer, (int)sizeof(*(pointer)) * (width))
#define STORE_PACK(pointer, pack, width) \
  store_words(pointer, pack, (int)sizeof(*(pointer)) * (width))

// ---- Element i of a pack

FUNCTION int unpack_uint8_element(const u32* pack, int i) {
  return pack[i / 4] >> i % 4 * 8 & 0xff;
}
FUNCTION int unpack_int32_element(const u32* pack, int i) { return (int)pack[i]; }
FUNCTION i64 unpack_int64_element(const u32* pack, int i) {
  return (i64)((u64)pack[2 * i + 1] << 32 | pack[2 * i]);
}
FUNCTION float unpack_float16_element(const u32* pack, int i) {
  return from_float16_element((u16)(pack[i / 2] >> i % 2 * 16));
}
FUNCTION float unpack_bfloat16_element(const u32* pack, int i) {
  return float_from_bits(i % 2 == 0 ? pack[i / 2] << 16 : pack[i / 2] & 0xffff0000);
}
FUNCTION float unpack_float32_element(const u32* pack, int i) { return float_from_bits(pack[i]); }

// ---- Sets element i of a pack from values[i]. It is called for each i below width, in order.

FUNCTION void pack_uint8_element(u32* pack, const index_t* values, int i, int width) {
  pack[i / 4] = (i % 4 == 0 ? 0 : pack[i / 4]) | ((u32)values[i] & 0xff) << i % 4 * 8;
}
FUNCTION void pack_int32_element(u32* pack, const index_t* values, int i, int width) {
  pack[i] = (u32)values[i];
}
FUNCTION void pack_int64_element(u32* pack, const index_t* values, int i, int width) {
  pack[2 * i] = (u32)values[i];
  pack[2 * i + 1] = (u32)((i64)values[i] >> 32);
}
FUNCTION void pack_float16_element(u32* pack, const real* values, int i, int width) {
  if (width == 1) pack[0] = to_float16_element((float)values[0]);
  if (i % 2 == 1) pack[i / 2] = to_float16_pair((float)values[i - 1], (float)values[i]);
}
FUNCTION void pack_bfloat16_element(u32* pack, const real* values, int i, int width) {
  // Converting a pair is the faster instruction, even for one value.
  if (width == 1) pack[0] = to_bfloat16_pair((float)values[0], 0);
  if (i % 2 == 1) pack[i / 2] = to_bfloat16_pair((float)values[i - 1], (float)values[i]);
}
FUNCTION void pack_float32_element(u32* pack, const real* values, int i, int width) {
  pack[i] = bits_of((float)values[i]);
}

#ifdef WIDE_REALS
typedef union {
  double value;
  i64 bits;
} Float64Bits;

FUNCTION double unpack_float64_element(const u32* pack, int i) {
  Float64Bits both;
  both.bits = unpack_int64_element(pack, i);
  return both.value;
}
FUNCTION void pack_float64_element(u32* pack, const real* values, int i, int width) {
  Float64Bits both;
  both.value = values[i];
  pack[2 * i] = (u32)both.bits;
  pack[2 * i + 1] = (u32)(both.bits >> 32);
}
#endif

#define PACK(type, pack, values, i, width) PASTE(pack_, type)(pack, values, i, width)
#define UNPACK(type, pack, i) PASTE(unpack_, type)(pack, i)

// ---- Whole packs

#define CLEAR_PACK(pack) \
  UNROLL                 \
  for (int i_ = 0; i_ < (int)(sizeof(pack) / 4); ++i_) (pack)[i_] = 0

// values is an array of real, or of index_t for an integer type.
#define STORE_VALUES(type, pointer, values, width)                             \
  do {                                                                         \
    u32 pack_[PACK_WORDS(type, width)];                                        \
    UNROLL                                                                     \
    for (int i_ = 0; i_ < (width); ++i_) PACK(type, pack_, values, i_, width); \
    STORE_PACK(pointer, pack_, width);                                         \
  } while (0)

// The old contents are not read when beta is 0, for they may be NaN.
#define STORE_SCALED_VALUES(type, pointer, values, width, alpha, beta)                   \
  do {                                                                                   \
    real scaled_[width];                                                                 \
    UNROLL                                                                               \
    for (int i_ = 0; i_ < (width); ++i_) scaled_[i_] = (alpha) * (values)[i_];           \
    if ((beta) != 0) {                                                                   \
      u32 old_[PACK_WORDS(type, width)];                                                 \
      LOAD_PACK(old_, pointer, width);                                                   \
      UNROLL                                                                             \
      for (int i_ = 0; i_ < (width); ++i_) scaled_[i_] += (beta)*UNPACK(type, old_, i_); \
    }                                                                                    \
    STORE_VALUES(type, pointer, scaled_, width);                                         \
  } while (0)
