// Kernels that expose what single instructions do. probes.cpp runs them.

using ptx::Format;

FUNCTION u32& word_at(u32 base, int index) { return ptx::shared_at<u32>(base + 4 * index); }

FUNCTION u32 fill_shared(const u32* input, int words) {
  const u32 base = ptx::dynamic_shared();
  for (int i = threadIdx.x; i < words; i += GROUP_SIZE) word_at(base, i) = input[i];
  ptx::fence_async_proxy();
  __syncthreads();
  return base;
}

// Appends words to this thread's column of the output.
struct Recorder {
  u32* next;

  FUNCTION void operator()(u32 word) {
    next[threadIdx.x] = word;
    next += GROUP_SIZE;
  }
  FUNCTION void operator()(float value) { (*this)(bits_of(value + 0.0f)); }
  template <class T, int count>
  FUNCTION void operator()(const T (&values)[count]) {
    UNROLL
    for (int i = 0; i < count; ++i) (*this)(values[i]);
  }
};

KERNEL void moves(const u32* input, u32* output) {
  const u32 base = fill_shared(input, 1024);
  const u32 row = base + threadIdx.x * 7 % 32 * 48;
  Recorder record{output};
  u32 four[4];
  u32 two[2];
  ptx::load_matrices(two, row);
  record(two);
  ptx::load_matrices<true>(two, row);
  record(two);
  ptx::load_matrices(four, row);
  record(four);
  ptx::load_matrices<true>(four, row);
  record(four);
  record(__shfl_xor_sync(~0u, four[0], 5));
  record(__shfl_up_sync(~0u, four[0], 3, 8));
  record(__shfl_down_sync(~0u, four[0], 3, 16));
  record(__byte_perm(four[0], four[1], 0x5432));
  __syncwarp();
  ptx::store_matrices(row, four);
  ptx::store_matrices<true>(row + 16, four);
  __syncwarp();
  for (int i = 0; i < 12; ++i) record(word_at(base, 32 * i + threadIdx.x));
}

KERNEL void conversions(const u32* input, u32* output) {
  Recorder record{output};
  for (int i = threadIdx.x; i < 1024; i += GROUP_SIZE) {
    const float value = float_from_bits(input[i]);
    record(ptx::pack_pair<Format::float16>(value, -value));
    record(ptx::pack_pair<Format::bfloat16>(value, -value));
    record(ptx::float16_to_float(ptx::float_to_float16(value)));
    record(ptx::round_to_tf32(input[i]));
  }
}

KERNEL void mma(const u32* input, u32* output, Format format) {
  const u32* mine = input + 6 * threadIdx.x;
  const u32 a[4] = {mine[0], mine[1], mine[2], mine[3]};
  float d[4] = {1, 2, 3, 4};
  if (format == Format::float16) ptx::mma<Format::float16>(d, a, mine[4], mine[5]);
  if (format == Format::bfloat16) ptx::mma<Format::bfloat16>(d, a, mine[4], mine[5]);
  if (format == Format::tf32) ptx::mma<Format::tf32>(d, a, mine[4], mine[5]);
  Recorder{output}(d);
}

#ifdef WGMMA_N

// The descriptors' addresses are offsets.
KERNEL void wgmma(const u32* input, u32* output, u64 a, u64 b) {
  constexpr Format format = static_cast<Format>(FORMAT);
  const u32 start = fill_shared(input, 16384) >> 4;
  float d[WGMMA_N / 2] = {};
  ptx::wgmma_fence();
  UNROLL
  for (int round = 0; round < 2; ++round) {
    ptx::wgmma<format, TRANSPOSED, TRANSPOSED>(d, a + start, b + start, round > 0);
  }
  ptx::wgmma_commit();
  ptx::wgmma_await<0>();
  UNROLL
  for (float& value : d) ptx::pin(value);
  Recorder{output}(d);
}

#endif

// Shared memory starts as `input` and, after one load, ends in `output`.
KERNEL void tma(const u32* input, u32* output, const __grid_constant__ ptx::TensorMap map,
                int im2col, int offset, int bytes, int x0, int x1, int x2, int x3, int tap_w,
                int tap_h) {
  const u32 base = fill_shared(input, 1024);
  const u32 tile = base + offset;
  const u32 barrier = base + 4096;
  if (threadIdx.x == 0) ptx::barrier_init(barrier, 1);
  ptx::cluster_barrier();
  if (threadIdx.x == 0) {
    ptx::barrier_arrive_expecting(barrier, bytes);
    if (im2col) ptx::load_im2col(tile, map, barrier, x0, x1, x2, x3, tap_w, tap_h);
    if (!im2col) ptx::load_tile(tile, map, barrier, x0, x1, x2, x3);
  }
  ptx::barrier_wait(barrier, 0);
  Recorder record{output};
  for (int i = threadIdx.x; i < 1024; i += GROUP_SIZE) record(word_at(base, i));
}
