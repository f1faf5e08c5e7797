// The host twin of src/gpu/lib/ptx.cuh, which says what each function does.
#pragma once
#define LAMINA_PTX

#include "builtins.hpp"

using sim::u16;
using sim::u32;
using sim::u64;
using sim::u8;

#define PTX_FUNCTION inline

namespace ptx {

using sim::float16_to_float;
using sim::float_to_bfloat16;
using sim::float_to_float16;
using sim::Format;

inline float flushed(float value) {
  return fabs(value) < 0x1p-126F ? copysign(0.0F, value) : value;
}
inline float approximate_exp2(float value) { return flushed(exp2(value)); }
inline float approximate_log2(float value) { return log2(flushed(value)); }
inline float approximate_reciprocal(float value) { return flushed(1 / flushed(value)); }

#if __CUDA_ARCH__ >= 800

template <Format format>
u32 pack_pair(float low, float high) {
  const auto convert = format == Format::float16 ? float_to_float16 : float_to_bfloat16;
  return convert(low) | u32{convert(high)} << 16;
}

#if __CUDA_ARCH__ >= 900
template <Format format>
float half_of(u32 pair, int shift) {
  const auto bits = static_cast<u16>(pair >> shift);
  return format == Format::float16 ? float16_to_float(bits) : __uint_as_float(u32{bits} << 16);
}

template <Format format>
u32 greater_pair(u32 a, u32 b) {
  return (half_of<format>(a, 0) > half_of<format>(b, 0) ? 0xffffU : 0) |
         (half_of<format>(a, 16) > half_of<format>(b, 16) ? 0xffff0000U : 0);
}

template <Format format>
u32 max_pair(u32 a, u32 b) {
  const auto larger = [&](int shift) {
    const float first = half_of<format>(a, shift), second = half_of<format>(b, shift);
    return first != first || first > second ? first : second;
  };
  return pack_pair<format>(larger(0), larger(16));
}
#endif

inline u32 round_to_tf32(u32 bits) {
  const u32 half = __CUDA_ARCH__ >= 900 ? 0xfff + (bits >> 13 & 1) : 0x1000;
  return (isfinite(__uint_as_float(bits)) ? bits + half : bits) & ~0x1fffU;
}

inline void prefetch_to_l2(const void* /*address*/) {}
// Kernels run one after another.
inline void await_earlier_kernels() {}

inline u32 dynamic_shared() { return sim::here->shared_address; }

template <class T>
T& shared_at(u32 address) {
  return *reinterpret_cast<T*>(sim::shared_pointer(address, sizeof(T), alignof(T)));
}

template <int bytes>
void copy_async(u32 destination, const void* source, bool inside) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  sim::copy_async(destination, source, bytes, inside);
}

using sim::commit_copies;

template <int pending>
void await_copies() {
  sim::await_copies(pending);
}

template <bool transposed = false, int count>
void load_matrices(u32 (&m)[count], u32 row) {
  sim::load_matrices(m, count, transposed, row);
}

inline void named_barrier(int id, int threads) { sim::block_barrier(id, threads, false); }

template <Format format>
void mma(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  sim::mma(format, d, a, b0, b1);
}

template <Format format>
void half_mma(float (&d)[4], u32 a0, u32 a1, u32 b) {
  mma<format>(d, {a0, a1, 0, 0}, b, 0);
}

#endif
#if __CUDA_ARCH__ == 900

template <bool transposed = false, int count>
void store_matrices(u32 row, const u32 (&m)[count]) {
  sim::store_matrices(m, count, transposed, row);
}

inline void fence_async_proxy() {}
inline bool elect_one() { return threadIdx.x % 32 == 0; }

template <int count>
void shrink_registers() {
  static_assert(count >= 24 && count <= 256 && count % 8 == 0);
}

template <int count>
void grow_registers() {
  shrink_registers<count>();
}

using sim::barrier_init;
using sim::barrier_wait;
using sim::cluster_barrier;
inline void cluster_arrive() {}
inline void cluster_wait() { cluster_barrier(); }

template <class T>
T* in_cluster_block(T* shared, int rank) {
  return reinterpret_cast<T*>(sim::shared_of(rank) +
                              (reinterpret_cast<sim::u8*>(shared) - sim::here->shared));
}

inline void barrier_arrive(u32 barrier) { sim::barrier_arrive(barrier, 0); }
inline void barrier_arrive_expecting(u32 barrier, int bytes) {
  sim::barrier_arrive(barrier, bytes);
}

struct alignas(64) TensorMap {
  u64 opaque[16];
};

inline void load_tile(u32 destination, const TensorMap& map, u32 barrier, int x0, int x1, int x2,
                      int x3) {
  sim::tma_load(destination, &map, barrier, {4, {x0, x1, x2, x3}, {}, false});
}

inline void load_tile(u32 destination, const TensorMap& map, u32 barrier, int x0, int x1, int x2,
                      int x3, int x4) {
  sim::tma_load(destination, &map, barrier, {5, {x0, x1, x2, x3, x4}, {}, false});
}

inline void load_im2col(u32 destination, const TensorMap& map, u32 barrier, int c, int w, int h,
                        int n, u16 tap_w, u16 tap_h) {
  sim::tma_load(destination, &map, barrier, {4, {c, w, h, n}, {tap_w, tap_h}, true});
}

inline void load_im2col(u32 destination, const TensorMap& map, u32 barrier, int c, int w, int h,
                        int d, int n, u16 tap_w, u16 tap_h, u16 tap_d) {
  sim::tma_load(destination, &map, barrier, {5, {c, w, h, d, n}, {tap_w, tap_h, tap_d}, true});
}

inline void store_tile(const TensorMap& map, u32 source, int x0, int x1, int x2, int x3) {
  sim::tma_store(&map, source, {4, {x0, x1, x2, x3}, {}, false});
}

inline void store_tile(const TensorMap& map, u32 source, int x0, int x1, int x2, int x3, int x4) {
  sim::tma_store(&map, source, {5, {x0, x1, x2, x3, x4}, {}, false});
}

using sim::commit_stores;

template <int pending>
void await_stores() {
  sim::await_stores(pending);
}

template <class Value>
void store_whole(Value* target, const Value& value) {
  *target = value;
}

inline void prefetch_map(const TensorMap& /*map*/) {}
inline void prefetch_range_to_l2(const void* /*address*/, int /*bytes*/) {}

inline void wgmma_fence() {}
using sim::wgmma_commit;

template <int pending>
void wgmma_await() {
  sim::wgmma_await(pending);
}

inline void pin(float& /*value*/) {}

template <Format format, bool transposed_a, bool transposed_b, int count>
void wgmma(float (&d)[count], u64 a, u64 b, bool accumulate) {
  sim::wgmma({format, 2 * count, transposed_a, transposed_b, accumulate, a, b, d});
}

template <int count>
void wgmma_from_registers(float (&d)[count], const u32 (&a)[4], u64 b, bool accumulate) {
  sim::wgmma(
      {Format::tf32, 2 * count, false, false, accumulate, 0, b, d, true, {a[0], a[1], a[2], a[3]}});
}

#endif

}  // namespace ptx
