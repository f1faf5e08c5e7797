// What the dialect means under CUDA. prelude_opencl.cl defines the same names.
#include "gpu/lib/ptx.cuh"

// RESIDENT_GROUPS caps the registers so that this many groups fit a multiprocessor. Without it
// ptxas guesses, and will spill a few registers to fit one group more.
#ifdef RESIDENT_GROUPS
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, RESIDENT_GROUPS)
#else
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#endif
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__ __align__(16)
// An array that may pass 48 KiB. A kernel has at most one, and its Grid gives the bytes.
#define LARGE_SHARED(type, name, count) type* name = &ptx::shared_at<type>(ptx::dynamic_shared())
// A table at file scope, whose entries fold into the code where the index is a constant.
#define CONSTANT static __device__ const

// A tensor parameter. LOCATE it before use. IN_PLACE is for one that may alias another.
#define INPUT(type, name) const type* __restrict__ name
#define OUTPUT(type, name) type* __restrict__ name
#define IN_PLACE(type, name) type* name
#define LOCATE(name) (void)name

typedef long long i64;
#define HAS_FLOAT64 1

FUNCTION int local_id() { return threadIdx.x; }
FUNCTION int group_id() { return blockIdx.x; }
FUNCTION int group_count() { return gridDim.x; }
FUNCTION void group_barrier() { __syncthreads(); }
// Also orders the group's accesses to global memory.
FUNCTION void global_group_barrier() { __syncthreads(); }
// For a kernel whose Grid starts early. Its inputs are AWAITED: the compiler takes an INPUT for
// constant, and so may load it before the wait.
using ptx::await_earlier_kernels;
#define AWAITED(type, name) const type* name

// Work-items whose local ids differ only below WARP_SIZE can swap words with no barrier. All of
// them call it, and each gets the word of the one whose id differs in these bits.
#define WARP_SIZE 32
FUNCTION u32 swap_in_warp(u32 word, int bits) { return __shfl_xor_sync(0xffffffff, word, bits); }

// Asks for a cache line that will soon be loaded. It is only a hint.
using ptx::prefetch_to_l2;

FUNCTION u32 bits_of(float value) { return __float_as_uint(value); }
FUNCTION float float_from_bits(u32 bits) { return __uint_as_float(bits); }
FUNCTION u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }

FUNCTION float from_float16_element(u16 bits) { return ptx::float16_to_float(bits); }
FUNCTION u16 to_float16_element(float value) { return ptx::float_to_float16(value); }
FUNCTION u16 to_bfloat16_element(float value) { return ptx::float_to_bfloat16(value); }

// Two values in one word, the first in its low half.
#if __CUDA_ARCH__ >= 800
FUNCTION u32 to_float16_pair(float low, float high) {
  return ptx::pack_pair<ptx::Format::float16>(low, high);
}
FUNCTION u32 to_bfloat16_pair(float low, float high) {
  return ptx::pack_pair<ptx::Format::bfloat16>(low, high);
}
#else
FUNCTION u32 to_float16_pair(float low, float high) {
  return to_float16_element(low) | (u32)to_float16_element(high) << 16;
}
FUNCTION u32 to_bfloat16_pair(float low, float high) {
  return to_bfloat16_element(low) | (u32)to_bfloat16_element(high) << 16;
}
#endif

// Where this is defined, one instruction compares both halves of two words: see ptx.cuh.
#if __CUDA_ARCH__ >= 900
#define COMPARES_PAIRS
#define greater_pair_float16_element ptx::greater_pair<ptx::Format::float16>
#define greater_pair_bfloat16_element ptx::greater_pair<ptx::Format::bfloat16>
#define max_pair_float16_element ptx::max_pair<ptx::Format::float16>
#define max_pair_bfloat16_element ptx::max_pair<ptx::Format::bfloat16>
#endif

// One instruction each, good to about 2^-22. Subnormal arguments and results may count as 0.
FUNCTION float quick_exp2(float value) { return ptx::approximate_exp2(value); }
FUNCTION float quick_log2(float value) { return ptx::approximate_log2(value); }
FUNCTION float quick_reciprocal(float value) { return ptx::approximate_reciprocal(value); }
