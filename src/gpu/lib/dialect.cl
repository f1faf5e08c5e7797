// The C dialect that both NVRTC and OpenCL 1.2 compile. A kernel written in it uses no vector
// literals, swizzles or vector operators, no return before a barrier, no unsuffixed float
// constants, and no #if on the back end.

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define PASTE_EXPANDED(a, b) a##b
#define PASTE(a, b) PASTE_EXPANDED(a, b)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))

#ifdef WIDE_REALS
typedef double real;
#else
typedef float real;
#endif
#ifdef WIDE_INDICES
typedef i64 index_t;
typedef u64 unsigned_index_t;
#else
typedef int index_t;
typedef u32 unsigned_index_t;
#endif

// ---- Division by a value known only at launch: see Arguments::divisor

#define DIVISOR(name) index_t name, u32 name##_multiplier, int name##_shift
#define PASS_DIVISOR(name) name, name##_multiplier, name##_shift
// The same as members of a struct that IndexFields fills.
#define DIVISOR_FIELDS(name) index_t name, name##_multiplier, name##_shift
#define DIVISOR_OF_1 1, 1, 0
#ifdef WIDE_INDICES
#define DIVIDE(value, name) ((value) / name)
#else
#define DIVIDE(value, name) \
  ((int)((multiply_high((u32)(value), (u32)name##_multiplier) + (u32)(value)) >> name##_shift))
#endif

// ---- Element types. 16-bit floats are stored as integers and computed as `real`.

typedef float float32_element;
typedef u16 float16_element;
typedef u16 bfloat16_element;
typedef u8 uint8_element;
typedef int int32_element;
typedef i64 int64_element;
#ifdef HAS_FLOAT64
typedef double float64_element;
#endif

#define from_float32_element(value) (value)
#define from_float64_element(value) (value)
#define from_bfloat16_element(bits) float_from_bits((u32)(bits) << 16)
#define from_uint8_element(value) (value)
#define from_int32_element(value) (value)
#define from_int64_element(value) (value)
#define to_float32_element(value) ((float)(value))
#define to_float64_element(value) ((double)(value))

#define TO_REAL(type, element) ((real)PASTE(from_, type)(element))
#define FROM_REAL(type, value) PASTE(to_, type)(value)

// The old contents are not read when beta is 0, for they may be NaN.
#define STORE_SCALED(type, pointer, value, alpha, beta)        \
  *(pointer) = FROM_REAL(type, (beta) == 0 ? (alpha) * (value) \
                                           : (alpha) * (value) + (beta)*TO_REAL(type, *(pointer)))

// ---- One aligned access to `width` elements, a power of two within 16 bytes

#define VECTOR_TYPE(name, type, width)                              \
  typedef struct __attribute__((aligned(sizeof(type) * (width)))) { \
    type at[width];                                                 \
  } name
