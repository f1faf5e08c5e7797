// CUDA C++'s keywords and built-in functions, for the host's compiler.
#pragma once

#include "machine.hpp"

#define __global__
#define __device__
#define __forceinline__ inline
#define __restrict__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks take turns, so they can share one copy.
#define __shared__ static

#define threadIdx (sim::here->thread)
#define blockIdx (sim::here->block)
#define blockDim (sim::here->block_size)
#define gridDim (sim::here->grid_size)

using size_t = decltype(sizeof 0);

#define SIM_VECTORS(name, T)                                 \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIM_VECTORS(int, int)
SIM_VECTORS(uint, unsigned)
SIM_VECTORS(ushort, unsigned short)
SIM_VECTORS(float, float)

// ---- Threads

inline void __syncthreads() { sim::block_barrier(0, 0, false); }
inline int __syncthreads_count(int vote) { return sim::block_barrier(0, 0, vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline void __syncwarp(unsigned mask = ~0U) { sim::ballot(mask, false); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return sim::ballot(mask, vote != 0); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __any_sync(unsigned mask, int vote) { return sim::ballot(mask, vote != 0) != 0; }
inline int __all_sync(unsigned mask, int vote) { return sim::ballot(mask, vote == 0) == 0; }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  sim::u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = sim::shuffle(mask, bits, (threadIdx.x % 32 & -width) | (lane & (width - 1)));
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32) {
  return __shfl_sync(mask, value, threadIdx.x ^ lanes, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = threadIdx.x % width;
  return __shfl_sync(mask, value, lane + delta < unsigned(width) ? lane + delta : lane, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = threadIdx.x % width;
  return __shfl_sync(mask, value, lane >= delta ? lane - delta : lane, width);
}

// ---- Integers and bits

template <class A, class B>
auto min(A a, B b) {
  return b < a ? b : a;
}
template <class A, class B>
auto max(A a, B b) {
  return a < b ? b : a;
}
inline float min(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
inline int abs(int value) { return value < 0 ? -value : value; }

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return sim::u64{a} * b >> 32; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const sim::u64 bytes = sim::u64{high} << 32 | low;
  const auto pick = [&](int i) { return unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255); };
  return pick(0) | pick(1) << 8 | pick(2) << 16 | pick(3) << 24;
}

// ---- Mathematics

#define SIM_MATH(name, parameters, arguments)                                      \
  inline float name##f parameters(float) { return __builtin_##name##f arguments; } \
  inline float name parameters(float) { return __builtin_##name##f arguments; }    \
  inline double name parameters(double) { return __builtin_##name arguments; }
#define SIM_ONE(T) (T a)
#define SIM_TWO(T) (T a, T b)
#define SIM_THREE(T) (T a, T b, T c)
SIM_MATH(fabs, SIM_ONE, (a));
SIM_MATH(floor, SIM_ONE, (a));
SIM_MATH(ceil, SIM_ONE, (a));
SIM_MATH(rint, SIM_ONE, (a));
SIM_MATH(sqrt, SIM_ONE, (a));
SIM_MATH(exp, SIM_ONE, (a));
SIM_MATH(exp2, SIM_ONE, (a));
SIM_MATH(expm1, SIM_ONE, (a));
SIM_MATH(erfc, SIM_ONE, (a));
SIM_MATH(log, SIM_ONE, (a));
SIM_MATH(log2, SIM_ONE, (a));
SIM_MATH(log1p, SIM_ONE, (a));
SIM_MATH(sin, SIM_ONE, (a));
SIM_MATH(cos, SIM_ONE, (a));
SIM_MATH(tanh, SIM_ONE, (a));
SIM_MATH(pow, SIM_TWO, (a, b));
SIM_MATH(fmin, SIM_TWO, (a, b));
SIM_MATH(fmax, SIM_TWO, (a, b));
SIM_MATH(hypot, SIM_TWO, (a, b));
SIM_MATH(atan2, SIM_TWO, (a, b));
SIM_MATH(copysign, SIM_TWO, (a, b));
SIM_MATH(fma, SIM_THREE, (a, b, c));

inline float rsqrtf(float a) { return 1 / sqrt(a); }
inline float rsqrt(float a) { return 1 / sqrt(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline bool isnan(double a) { return __builtin_isnan(a); }
inline bool isinf(double a) { return __builtin_isinf(a); }
inline bool isfinite(double a) { return __builtin_isfinite(a); }

// ---- The entry point, which the stand-in NVRTC appends to a kernel's text

namespace sim {

template <class Kernel, class... Values>
void unpack(Kernel kernel, void (*)(), void**, const Values&... values) {
  kernel(values...);
}

template <class Kernel, class Next, class... Rest, class... Values>
void unpack(Kernel kernel, void (*)(Next, Rest...), void** arguments, const Values&... values) {
  Next next;
  __builtin_memcpy(&next, *arguments, sizeof next);
  unpack(kernel, static_cast<void (*)(Rest...)>(nullptr), arguments + 1, values..., next);
}

template <class Kernel>
constexpr u32 argument_bytes[] = {0};
template <class... Parameters>
constexpr u32 argument_bytes<void(Parameters...)>[] = {sizeof(Parameters)..., 0};

}  // namespace sim

// A kernel is linked with no runtime, so its zero-initialised data is its static shared memory.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define SIM_ENTRY(kernel)                                                                  \
  extern "C" __attribute__((visibility("default"))) const sim::Entry sim_##kernel = {      \
      [](void** arguments) { sim::unpack(kernel, kernel, arguments); }, __bss_start, _end, \
      sim::argument_bytes<decltype(kernel)>};
