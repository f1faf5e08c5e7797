// Images in shared memory. They arrive with the batch innermost, and a "line" is TILE_BATCH values
// of one channel of one pixel.
#include "gpu/conv/local/pipeline.cuh"

namespace {

constexpr int line_bytes = TILE_BATCH * element_bytes;
constexpr int line_vectors = line_bytes / 16;

// Vector v of a line is kept in place v ^ swizzle(key), so that lines with consecutive keys take
// different banks.
FUNCTION u32 swizzle(u32 key) { return key % 4 * 2 + key / 4 % 2; }

// That of vector 0. Vector v is at this address ^ 16 * v.
FUNCTION u32 line_address(u32 lines, u32 index, u32 key) {
  return lines + index * line_bytes + 16 * swizzle(key);
}

struct Line {
  bool exists;
  int offset;
  u32 key;
};

template <int count, int threads>
class LineCopies {
 public:
  // line_of(i) is the i-th Line. Images from `batch` on become zeros, as do lines that do not
  // exist.
  template <class LineOf>
  FUNCTION LineCopies(u32 thread, int batch, LineOf line_of)
      : copies_(thread, [&](u32 i) {
          const Line line = line_of(i / line_vectors);
          const int n = (i % line_vectors ^ swizzle(line.key)) * vector_size;
          return line.exists && n < batch ? line.offset + n : absent;
        }) {}

  FUNCTION void start(u32 lines, const T* images, int origin) const {
    copies_.start(lines, origin, [&](int index) { return images + index; });
  }

 private:
  Copies<count * line_vectors, threads> copies_;
};

// The lines of one chunk of x that a tile of positions reads. Keys are chosen so that they rise by
// one along the (c, r, s) order of every window.
class Patch {
  static constexpr int height = (TILE_H - 1) * STRIDE_H + (FILTER_H - 1) * DILATION_H + 1;
  static constexpr int width = (TILE_W - 1) * STRIDE_W + (FILTER_W - 1) * DILATION_W + 1;
  static constexpr int pixels = height * width;

  static FUNCTION u32 key(u32 h, u32 w) { return h / DILATION_H * FILTER_W + w / DILATION_W; }
  // Exact below 1,024, the deepest chunk, and cheaper than a division that must take any number.
  template <u32 divisor>
  static FUNCTION u32 quotient(u32 term) {
    return term * CEIL_DIV(1U << 20, divisor) >> 20;
  }

  const T* x_;
  int origin_;
  int chunk_stride_;
  LineCopies<CHUNK_CHANNELS * pixels, GROUP_SIZE> copies_;

 public:
  static constexpr int bytes = CHUNK_CHANNELS * pixels * line_bytes;

  FUNCTION Patch(const T* x, const Layer& layer, const Tile& tile)
      : x_(x),
        origin_(tile.group * GROUP_INPUTS * layer.x.c + tile.first_n),
        chunk_stride_(CHUNK_CHANNELS * layer.x.c),
        copies_(threadIdx.x, layer.batch - tile.first_n, [&](u32 i) {
          const int c = i / pixels;
          const int h = tile.first_h * STRIDE_H - layer.pad_h + int(i % pixels / width);
          const int w = tile.first_w * STRIDE_W - layer.pad_w + int(i % width);
          return Line{within(h, layer.x.height) && within(w, layer.x.width),
                      c * layer.x.c + h * layer.x.h + w * layer.x.w,
                      c * taps + key(i % pixels / width, i % width)};
        }) {}

  FUNCTION void fetch(u32 lines, int chunk) const {
    copies_.start(lines, x_, origin_ + chunk * chunk_stride_);
  }

  // The window of the tile's position (p, q) has the line of a term at start + distance(term).
  // Only term % 8 counts in start, so one start serves a lane for a whole chunk.
  static FUNCTION u32 start(u32 lines, u32 p, u32 q, u32 term) {
    return line_address(lines, p * STRIDE_H * width + q * STRIDE_W,
                        term + key(p * STRIDE_H, q * STRIDE_W));
  }
  // A step for each term, and a jump at the end of each row and each channel of the window.
  static FUNCTION u32 distance(u32 term) {
    constexpr int row_jump = DILATION_H * width - FILTER_W * DILATION_W;
    constexpr int channel_jump = pixels - FILTER_H * DILATION_H * width;
    return term * (DILATION_W * line_bytes) + quotient<FILTER_W>(term) * (row_jump * line_bytes) +
           (CHUNK_CHANNELS > 1 ? quotient<taps>(term) * (channel_jump * line_bytes) : 0);
  }
};

// A slice is 32 images: the columns of four products. In the 16-bit formats, column j of product i
// is image 8 * i + j. tf32 has no transposing load, and there it is image 4 * j + i.
using SliceSums = float[4][4];

// The right operands of instructions whose line d is at start_at(d), and some whole lines further.
class SliceReader {
 public:
  template <class StartAt>
  FUNCTION SliceReader(StartAt start_at, int first_slice) {
    UNROLL for (int i = 0; i < 2; ++i) {
      const u32 vector = element_bytes == 2 ? lane() / 16 + 2 * i : lane() / 4;
      starts_[i] = start_at(term(i)) ^ (first_slice * slice_bytes + 16 * vector);
    }
  }

  // sums[i][slice] += a[i] times the slice, for every i and slice. Line d is distance_at(d) bytes
  // from its start.
  template <int fragments, int slices, class DistanceAt>
  FUNCTION void multiply(SliceSums (&sums)[fragments][slices], const u32 (&a)[fragments][4],
                         DistanceAt distance_at) const {
    UNROLL for (int slice = 0; slice < slices; ++slice) {
      Vector<u32, 4> b[2];
      UNROLL for (int i = 0; i < 2; ++i) {
        const u32 address = (starts_[i] ^ slice * slice_bytes) + distance_at(term(i));
        if constexpr (element_bytes == 2) {
          ptx::load_matrices<true>(b[i].at, address);
        } else {
          b[i] = ptx::shared_at<Vector<u32, 4>>(address);
        }
        round_operands(b[i].at);
      }
      UNROLL for (int j = 0; j < 4; ++j) {
        const u32 b0 = element_bytes == 2 ? b[j / 2].at[j % 2 * 2] : b[0].at[j];
        const u32 b1 = element_bytes == 2 ? b[j / 2].at[j % 2 * 2 + 1] : b[1].at[j];
        UNROLL for (int i = 0; i < fragments; ++i)
            ptx::mma<format>(sums[i][slice][j], a[i], b0, b1);
      }
    }
  }

 private:
  static constexpr int slice_bytes = 32 * element_bytes;

  // The line that this lane addresses in each of a slice's two loads.
  static FUNCTION int term(int load) {
    return element_bytes == 2 ? lane() % 16 : lane() % 4 + 4 * load;
  }

  u32 starts_[2];
};

}  // namespace
