// What the dialect means under OpenCL 1.2. prelude_cuda.cuh defines the same names.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_FLOAT64 1
#endif

// Kernels test their constants with && and ||, and some drivers print a count of the warnings.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local __attribute__((aligned(16)))
#define LARGE_SHARED(type, name, count) SHARED type name[count]
#define CONSTANT __constant

// Buffer handles allow no arithmetic, so a tensor arrives as a buffer and a byte offset.
#define INPUT(type, name) __global const type *restrict name, long byte_offset_of_##name
#define OUTPUT(type, name) __global type *restrict name, long byte_offset_of_##name
#define IN_PLACE(type, name) __global type *name, long byte_offset_of_##name
#define LOCATE(name) name += byte_offset_of_##name / (long)sizeof(*name)

typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef long i64;

FUNCTION int local_id(void) { return get_local_id(0); }
FUNCTION int group_id(void) { return get_group_id(0); }
FUNCTION int group_count(void) { return get_num_groups(0); }
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define global_group_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define await_earlier_kernels()
#define AWAITED INPUT

FUNCTION u32 bits_of(float value) { return as_uint(value); }
FUNCTION float float_from_bits(u32 bits) { return as_float(bits); }
FUNCTION u32 multiply_high(u32 a, u32 b) { return mul_hi(a, b); }

FUNCTION float from_float16_element(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 to_float16_element(float value) {
  u16 bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
FUNCTION u16 to_bfloat16_element(float value) {
  const u32 bits = as_uint(value);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FUNCTION u32 to_float16_pair(float low, float high) {
  return to_float16_element(low) | (u32)to_float16_element(high) << 16;
}

// NVIDIA's compiler takes PTX, which does in one instruction what otherwise takes four to twelve.
#if NVIDIA_GENERATION >= 8
FUNCTION u32 to_bfloat16_pair(float low, float high) {
  u32 pair;
  __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
FUNCTION void prefetch_to_l2(GLOBAL const void* address) {
  __asm__ __volatile__("prefetch.global.L2 [%0];" ::"l"(address));
}
#else
FUNCTION u32 to_bfloat16_pair(float low, float high) {
  return to_bfloat16_element(low) | (u32)to_bfloat16_element(high) << 16;
}
FUNCTION void prefetch_to_l2(GLOBAL const void* address) { prefetch((GLOBAL const u8*)address, 1); }
#endif

#if NVIDIA_GENERATION >= 7
#define WARP_SIZE 32
FUNCTION u32 swap_in_warp(u32 word, int bits) {
  __asm__ __volatile__("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(bits));
  return word;
}
#else
#define WARP_SIZE 1
FUNCTION u32 swap_in_warp(u32 word, int bits) { return word; }
#endif

// OpenCL's native_ functions promise no accuracy, and Intel's have little. PTX states its bounds.
#ifdef NVIDIA_GENERATION
#define QUICK_FUNCTION(name, instruction, standard_form)          \
  FUNCTION float name(float value) {                              \
    __asm__(instruction ".approx.ftz.f32 %0, %0;" : "+f"(value)); \
    return value;                                                 \
  }
#else
#define QUICK_FUNCTION(name, instruction, standard_form) \
  FUNCTION float name(float value) { return standard_form; }
#endif

QUICK_FUNCTION(quick_exp2, "ex2", exp2(value))
QUICK_FUNCTION(quick_log2, "lg2", log2(value))
QUICK_FUNCTION(quick_reciprocal, "rcp", 1 / value)
