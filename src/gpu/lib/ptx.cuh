// All the inline PTX of the CUDA kernels. The simulator in tests/ predefines LAMINA_PTX and
// supplies a host twin of these functions, so that the kernels above them run without a GPU.
//
// Shared memory is named by 32-bit addresses. Fragment layouts are those of the PTX manual.
#ifndef LAMINA_PTX
#define LAMINA_PTX

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define PTX_FUNCTION __device__ __forceinline__

namespace ptx {

// The operand type of a tensor-core product.
enum class Format { float16, bfloat16, tf32 };

// ---- The special-function unit, which flushes subnormal values to 0

PTX_FUNCTION float approximate_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

PTX_FUNCTION float approximate_log2(float value) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

PTX_FUNCTION float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// ---- Global memory

// A hint, which never faults.
PTX_FUNCTION void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Writes an aligned value of up to 16 bytes to global memory in one instruction. The compiler
// splits some plain assignments into one for each word.
template <class Value>
PTX_FUNCTION void store_whole(Value* target, const Value& value) {
  u32 words[4];
  memcpy(words, &value, sizeof value);
  if constexpr (sizeof(Value) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(target), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  } else if constexpr (sizeof(Value) == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1,%2};" ::"l"(target), "r"(words[0]), "r"(words[1])
                 : "memory");
  } else {
    *target = value;
  }
}

// Returns when the earlier kernels have ended and their writes are visible. Only then may the next
// kernel start early.
PTX_FUNCTION void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// ---- Shared memory

// The start of the block's dynamic shared memory, which is aligned to 1,024 bytes when the kernel
// has no static shared memory.
PTX_FUNCTION u32 dynamic_shared() {
  extern __shared__ __align__(1024) u8 memory[];
  return static_cast<u32>(__cvta_generic_to_shared(memory));
}

template <class T>
PTX_FUNCTION T& shared_at(u32 address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// ---- Conversions, all to nearest

PTX_FUNCTION float float16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

PTX_FUNCTION u16 float_to_float16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

PTX_FUNCTION u16 float_to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

#if __CUDA_ARCH__ >= 800

// Two 16-bit values in one register.
template <Format format>
PTX_FUNCTION u32 pack_pair(float low, float high) {
  u32 pair;
  if constexpr (format == Format::float16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

#if __CUDA_ARCH__ >= 900
// Each half is all ones where a's is the greater, and otherwise 0.
template <Format format>
PTX_FUNCTION u32 greater_pair(u32 a, u32 b) {
  if constexpr (format == Format::float16) {
    asm("set.gt.u32.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("set.gt.u32.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}

// A half is NaN where either's is.
template <Format format>
PTX_FUNCTION u32 max_pair(u32 a, u32 b) {
  if constexpr (format == Format::float16) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}
#endif

// Without this, the tensor cores would truncate. Ties go to even from Hopper on, where that is one
// instruction instead of three, and before it away from zero.
PTX_FUNCTION u32 round_to_tf32(u32 bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

// ---- Asynchronous copies and matrix loads

// Copies 4, 8 or 16 aligned bytes, or writes that many zeros without reading when !inside.
template <int bytes>
PTX_FUNCTION void copy_async(u32 destination, const void* source, bool inside) {
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
                 "r"(inside ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(destination), "l"(source),
                 "n"(bytes), "r"(inside ? bytes : 0));
  }
}

PTX_FUNCTION void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Returns when at most `pending` of this thread's committed groups are unfinished.
template <int pending>
PTX_FUNCTION void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// Loads 8x8 matrices of 16-bit elements; lane 8 * m + r gives the address of row r of matrix m.
template <bool transposed = false>
PTX_FUNCTION void load_matrices(u32 (&m)[4], u32 row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  }
}

template <bool transposed = false>
PTX_FUNCTION void load_matrices(u32 (&m)[2], u32 row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(m[0]), "=r"(m[1])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                 : "=r"(m[0]), "=r"(m[1])
                 : "r"(row)
                 : "memory");
  }
}

// A barrier among `threads` threads, whole warps. Barrier 0 is that of __syncthreads.
PTX_FUNCTION void named_barrier(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// ---- Warp-wide products

#define PTX_MMA(shape_and_types)                       \
  asm("mma.sync.aligned." shape_and_types              \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "   \
      "{%0,%1,%2,%3};"                                 \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// d (16 x 8) += a (16 x 32 bytes) times b (32 bytes x 8).
template <Format format>
PTX_FUNCTION void mma(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (format == Format::float16) {
    PTX_MMA("m16n8k16.row.col.f32.f16.f16");
  } else if constexpr (format == Format::bfloat16) {
    PTX_MMA("m16n8k16.row.col.f32.bf16.bf16");
  } else {
    PTX_MMA("m16n8k8.row.col.f32.tf32.tf32");
  }
}

#define PTX_HALF_MMA(types)                               \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." types       \
      ".f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])    \
      : "r"(a0), "r"(a1), "r"(b))

// The same at half the reduction, for the 16-bit formats.
template <Format format>
PTX_FUNCTION void half_mma(float (&d)[4], u32 a0, u32 a1, u32 b) {
  static_assert(format != Format::tf32);
  if constexpr (format == Format::float16) {
    PTX_HALF_MMA("f16.f16");
  } else {
    PTX_HALF_MMA("bf16.bf16");
  }
}

#endif
#if __CUDA_ARCH__ == 900

// ---- Hopper: matrix stores and fences

template <bool transposed = false>
PTX_FUNCTION void store_matrices(u32 row, const u32 (&m)[4]) {
  if constexpr (transposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row),
                 "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row),
                 "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
                 : "memory");
  }
}

// Makes this thread's ordinary writes to shared memory visible to TMA and wgmma.
PTX_FUNCTION void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// True in one lane of the warp. Unlike a test of the lane's number, it lets the compiler keep what
// follows in the uniform registers, from which TMA takes its operands.
PTX_FUNCTION bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred one;\nelect.sync _|one, 0xffffffff;\nselp.u32 %0, 1, 0, one; }"
               : "=r"(elected));
  return elected != 0;
}

// Every thread of a warpgroup gives up, or waits for, registers.
template <int count>
PTX_FUNCTION void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
PTX_FUNCTION void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

// ---- Hopper: clusters

// Also publishes barriers that were just initialised.
PTX_FUNCTION void cluster_barrier() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n"
      "barrier.cluster.arrive;\n"
      "barrier.cluster.wait;" ::
          : "memory");
}

// A barrier in two halves, which publishes nothing and so does not wait for earlier stores.
PTX_FUNCTION void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
PTX_FUNCTION void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of block `rank` of the cluster. Being volatile, it is
// computed afresh at each use, which is cheaper than keeping it in registers.
template <class T>
PTX_FUNCTION T* in_cluster_block(T* shared, int rank) {
  asm volatile("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}

// ---- Hopper: barriers in shared memory (8 bytes). A phase ends when all arrivals and all expected
// bytes are in.

PTX_FUNCTION void barrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

PTX_FUNCTION void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

PTX_FUNCTION void barrier_arrive_expecting(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Returns when the phase of this parity is over; on a new barrier, parity 1 is. A wait of many
// seconds can only be a fault, and ends the kernel with an error instead of hanging the GPU.
PTX_FUNCTION void barrier_wait(u32 barrier, int parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      ".reg .u32 tries;\n"
      "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@done bra DONE;\n"
      "mov.u32 tries, 0;\n"
      "RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@done bra DONE;\n"
      "add.u32 tries, tries, 1;\n"
      "setp.lt.u32 done, tries, 0x4000000;\n"
      "@done bra RETRY;\n"
      "trap;\n"
      "DONE: }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// ---- Hopper: the tensor memory accelerator. Coordinates run from the innermost axis outwards.

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// A map has four axes or five.
PTX_FUNCTION void load_tile(u32 destination, const TensorMap& map, u32 barrier, int x0, int x1,
                            int x2, int x3) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3,%4,%5,%6}], [%2];" ::"r"(destination),
      "l"(&map), "r"(barrier), "r"(x0), "r"(x1), "r"(x2), "r"(x3)
      : "memory");
}

PTX_FUNCTION void load_tile(u32 destination, const TensorMap& map, u32 barrier, int x0, int x1,
                            int x2, int x3, int x4) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3,%4,%5,%6,%7}], [%2];" ::"r"(destination),
      "l"(&map), "r"(barrier), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4)
      : "memory");
}

// (w, h, n) is the first window's corner, and (tap_w, tap_h) the offset read within each window.
PTX_FUNCTION void load_im2col(u32 destination, const TensorMap& map, u32 barrier, int c, int w,
                              int h, int n, u16 tap_w, u16 tap_h) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3,%4,%5,%6}], [%2], {%7,%8};" ::"r"(destination),
      "l"(&map), "r"(barrier), "r"(c), "r"(w), "r"(h), "r"(n), "h"(tap_w), "h"(tap_h)
      : "memory");
}

PTX_FUNCTION void load_im2col(u32 destination, const TensorMap& map, u32 barrier, int c, int w,
                              int h, int d, int n, u16 tap_w, u16 tap_h, u16 tap_d) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3,%4,%5,%6,%7}], [%2], {%8,%9,%10};" ::"r"(destination),
      "l"(&map), "r"(barrier), "r"(c), "r"(w), "r"(h), "r"(d), "r"(n), "h"(tap_w), "h"(tap_h),
      "h"(tap_d)
      : "memory");
}

// What lies outside the tensor is not written.
PTX_FUNCTION void store_tile(const TensorMap& map, u32 source, int x0, int x1, int x2, int x3) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2,%3,%4,%5}], [%1];" ::"l"(
          &map),
      "r"(source), "r"(x0), "r"(x1), "r"(x2), "r"(x3)
      : "memory");
}

PTX_FUNCTION void store_tile(const TensorMap& map, u32 source, int x0, int x1, int x2, int x3,
                             int x4) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%2,%3,%4,%5,%6}], [%1];" ::"l"(
          &map),
      "r"(source), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4)
      : "memory");
}

PTX_FUNCTION void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Returns when all but `pending` of this thread's committed groups have read their source.
template <int pending>
PTX_FUNCTION void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

// A hint that the map will soon be used.
PTX_FUNCTION void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Likewise for global memory. The address and the size are multiples of 16.
PTX_FUNCTION void prefetch_range_to_l2(const void* address, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes) : "memory");
}

// ---- Hopper: warpgroup-wide asynchronous products

// Comes before a batch of products whose registers were last touched by other instructions.
PTX_FUNCTION void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
PTX_FUNCTION void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int pending>
PTX_FUNCTION void wgmma_await() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// Keeps the compiler from moving a use of an accumulator across this point.
PTX_FUNCTION void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

#ifdef WGMMA_N

#define PTX_QUOTE_EXPANDED(text) #text
#define PTX_QUOTE(text) PTX_QUOTE_EXPANDED(text)
#define PTX_WGMMA(length_and_types, a, tail, ...)                                            \
  asm volatile("{ .reg .pred add;\nsetp.ne.b32 add, " WGMMA_IN0                              \
               ", 0;\nwgmma.mma_async.sync.aligned.m64n" PTX_QUOTE(WGMMA_N) length_and_types \
               " {" WGMMA_PLACEHOLDERS "}, " a ", " WGMMA_IN1 ", add, 1, 1" tail "; }"       \
               : WGMMA_OPERANDS(d)                                                           \
               : "r"(static_cast<int>(accumulate)), "l"(b), __VA_ARGS__)

// d (64 x WGMMA_N) = a (64 x 32 bytes) times b (32 bytes x WGMMA_N), plus d if accumulate. a and b
// are matrix descriptors. A transposed operand is M- or N-major, which tf32 does not allow.
template <Format format, bool transposed_a, bool transposed_b>
PTX_FUNCTION void wgmma(float (&d)[WGMMA_N / 2], u64 a, u64 b, bool accumulate) {
  if constexpr (format == Format::float16) {
    PTX_WGMMA("k16.f32.f16.f16", WGMMA_IN2, ", " WGMMA_IN3 ", " WGMMA_IN4, "l"(a),
              "n"(int{transposed_a}), "n"(int{transposed_b}));
  } else if constexpr (format == Format::bfloat16) {
    PTX_WGMMA("k16.f32.bf16.bf16", WGMMA_IN2, ", " WGMMA_IN3 ", " WGMMA_IN4, "l"(a),
              "n"(int{transposed_a}), "n"(int{transposed_b}));
  } else {
    static_assert(format != Format::tf32 || !(transposed_a || transposed_b));
    PTX_WGMMA("k8.f32.tf32.tf32", WGMMA_IN2, "", "l"(a));
  }
}

// The same in tf32, with a in registers: each warp holds 16 rows, as for mma. They must stay as
// they are until the product has been awaited.
PTX_FUNCTION void wgmma_from_registers(float (&d)[WGMMA_N / 2], const u32 (&a)[4], u64 b,
                                       bool accumulate) {
  PTX_WGMMA("k8.f32.tf32.tf32", "{" WGMMA_IN2 "," WGMMA_IN3 "," WGMMA_IN4 "," WGMMA_IN5 "}", "",
            "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
}

#endif
#endif

}  // namespace ptx

#endif
