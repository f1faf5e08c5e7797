// The forward pass of a first layer, straight from the images: 16-bit types, up to four channels.
//
// Tiling: a persistent block takes TILE x TILE outputs at a time, and each warp two rows of them.
// The tile's pixels, from each frame that it reads, lie in shared memory with four lanes each. A
// step of mma.sync takes four taps, one for each thread of a quad, so a fragment is two whole
// pixels. Filters are dealt out so that a thread ends with eight neighbouring ones. The next tile's
// pixels wait in registers. Shared memory: the filter as fragments, the epilogue's terms and one
// tile's pixels. Limit: writing y for 3 x 3 filters, and mma.sync from about 7 x 7.
#include "gpu/lib/epilogue.cl"
#include "gpu/lib/pack.cl"

namespace {

constexpr auto format = static_cast<ptx::Format>(FORMAT);
constexpr int taps = FILTER_D * FILTER_H * FILTER_W;
constexpr int patch_pixels = FILTER_D * PATCH_H * PATCH_W;
constexpr int steps = CEIL_DIV(taps, 4);
constexpr int octets = PADDED_FILTERS / 8;
constexpr int pass_octets = 4;
constexpr int rounds = CEIL_DIV(patch_pixels, GROUP_SIZE);

// Four channels of a pixel, or of a filter's tap.
struct alignas(8) Lanes {
  u32 low, high;
};
struct alignas(16) TwoFragments {
  Lanes at[2];
};

FUNCTION Lanes lanes_of(const T (&values)[GROUP_INPUTS]) {
  u32 words[2] = {0, 0};
  UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) words[c / 2] |= u32{values[c]} << c % 2 * 16;
  return {words[0], words[1]};
}

// Of a tap or a pixel, among frames of this many.
FUNCTION u32 frame_of(u32 number, u32 frame_size) { return FILTER_D > 1 ? number / frame_size : 0; }

// The filter in a column of an instruction. A quad's threads each get 8 of every 32.
FUNCTION int filter_at(int octet, int column) {
  return octet / 4 * 32 + column / 2 * 8 + octet % 4 * 2 + column % 2;
}

}  // namespace

KERNEL void conv_stem(INPUT(T, x), INPUT(T, w), OUTPUT(T, y), real alpha, real beta, int tiles,
                      DIVISOR(across), DIVISOR(down), DIVISOR(frames), int depth, int pad_d,
                      int height, int pad_h, int width, int pad_w, int out_height, int out_width,
                      index_t x_n, index_t x_c, index_t x_d, index_t x_h, index_t x_w, index_t y_n,
                      index_t y_k, index_t y_z, index_t y_p, index_t y_q, index_t w_k, index_t w_c,
                      index_t w_t, index_t w_r, index_t w_s, EPILOGUE_PARAMETERS(INPUT)) {
  BEGIN_EPILOGUE;
  const u32 fragments = ptx::dynamic_shared();
  const u32 terms = fragments + steps * octets * 32 * sizeof(Lanes);
  const u32 patch = terms + PADDED_FILTERS * sizeof(Terms);
  const auto terms_of = [&](int k) -> Terms& {
    return ptx::shared_at<Terms>(terms + k * u32{sizeof(Terms)});
  };
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

  struct Corner {
    int n, z, p, q;
  };
  const auto corner_of = [&](int tile) {
    const int strip = DIVIDE(tile, across), frame = DIVIDE(strip, down);
    const int n = VOLUMES ? DIVIDE(frame, frames) : frame;
    return Corner{n, VOLUMES ? int(frame - n * frames) : 0, int(strip - frame * down) * TILE,
                  int(tile - strip * across) * TILE};
  };
  T waiting[rounds][GROUP_INPUTS];
  const auto fetch = [&](int tile) {
    const Corner corner = corner_of(tile);
    UNROLL for (int i = 0; i < rounds; ++i) {
      const u32 pixel = i * GROUP_SIZE + threadIdx.x;
      const int t = frame_of(pixel, PATCH_H * PATCH_W);
      const int d = VOLUMES ? corner.z * STRIDE_D - pad_d + t * DILATION_D : 0;
      const int h = corner.p * STRIDE_H - pad_h + pixel / PATCH_W - t * PATCH_H;
      const int column = corner.q * STRIDE_W - pad_w + pixel % PATCH_W;
      const bool inside = tile < tiles && pixel < patch_pixels &&
                          (!VOLUMES || u32(d) < u32(depth)) && u32(h) < u32(height) &&
                          u32(column) < u32(width);
      const T* source = x + (inside ? corner.n * x_n + d * x_d + h * x_h + column * x_w : 0);
      UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) waiting[i][c] = inside ? source[c * x_c] : 0;
    }
  };
  fetch(blockIdx.x);

  for (int i = warp; i < steps * octets; i += GROUP_SIZE / 32) {
    const int tap = i / octets * 4 + lane % 4, k = filter_at(i % octets, lane / 4);
    const int t = frame_of(tap, FILTER_H * FILTER_W), r = tap / FILTER_W - t * FILTER_H;
    T values[GROUP_INPUTS];
    UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) {
      values[c] = tap < taps && k < GROUP_OUTPUTS
                      ? w[k * w_k + c * w_c + t * w_t + r * w_r + tap % FILTER_W * w_s]
                      : 0;
    }
    ptx::shared_at<Lanes>(fragments + ((i / 2 * 32 + lane) * 2 + i % 2) * sizeof(Lanes)) =
        lanes_of(values);
  }
  for (int k = threadIdx.x; k < PADDED_FILTERS; k += GROUP_SIZE) {
    terms_of(k) = channel_terms(epilogue, k, k < GROUP_OUTPUTS);
  }

  const u32 own_pixel =
      patch + (2 * warp * STRIDE_H * PATCH_PITCH + lane / 4 * STRIDE_W) * sizeof(Lanes);
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    UNROLL for (int i = 0; i < rounds; ++i) {
      const u32 pixel = i * GROUP_SIZE + threadIdx.x;
      const u32 place = pixel / PATCH_W * PATCH_PITCH + pixel % PATCH_W;
      if (pixel < patch_pixels)
        ptx::shared_at<Lanes>(patch + place * sizeof(Lanes)) = lanes_of(waiting[i]);
    }
    __syncthreads();
    fetch(tile + gridDim.x);

    const Corner corner = corner_of(tile);
    NO_UNROLL for (int first = 0; first < octets; first += pass_octets) {
      float sums[2][pass_octets][4] = {};
      _Pragma("unroll 2") for (int step = 0; step < steps; ++step) {
        const u32 tap = 4 * step + lane % 4;
        const u32 t = frame_of(tap, FILTER_H * FILTER_W);
        const u32 row = t * PATCH_H + (tap / FILTER_W - t * FILTER_H) * DILATION_H;
        const u32 window =
            own_pixel + (row * PATCH_PITCH + tap % FILTER_W * DILATION_W) * sizeof(Lanes);
        u32 a[2][4];
        UNROLL for (int i = 0; i < 4; ++i) {
          const u32 place = i / 2 * STRIDE_H * PATCH_PITCH + i % 2 * 8 * STRIDE_W;
          // Taps past the last would meet a zero, which an infinite pixel must not.
          const Lanes pixel =
              tap < taps ? ptx::shared_at<Lanes>(window + place * sizeof(Lanes)) : Lanes{};
          a[i / 2][i % 2] = pixel.low;
          a[i / 2][i % 2 + 2] = pixel.high;
        }
        UNROLL for (int j = 0; j < pass_octets; j += 2) {
          const int pair = (step * octets + first + j) / 2;
          const auto b =
              ptx::shared_at<TwoFragments>(fragments + (pair * 32 + lane) * sizeof(TwoFragments));
          UNROLL for (int i = 0; i < 4; ++i) {
            ptx::mma<format>(sums[i / 2][j + i % 2], a[i / 2], b.at[i % 2].low, b.at[i % 2].high);
          }
        }
      }

      const int k = filter_at(first, lane % 4 * 2);
      UNROLL for (int i = 0; i < 4; ++i) {
        const int p = corner.p + 2 * warp + i / 2, q = corner.q + lane / 4 + i % 2 * 8;
        if (p >= out_height || q >= out_width || k >= GROUP_OUTPUTS) continue;
        float values[8];
        UNROLL for (int e = 0; e < 8; ++e) {
          values[e] = finish_sum(sums[i / 2][e / 2][i % 2 * 2 + e % 2], terms_of(k + e));
        }
        STORE_SCALED_VALUES(T, y + (corner.n * y_n + corner.z * y_z + p * y_p + q * y_q + k),
                            values, 8, alpha, beta);
      }
    }
    __syncthreads();
  }
}
