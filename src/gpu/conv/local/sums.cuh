// A block's float32 results in shared memory, and their way out to images of any layout.
#include "gpu/conv/local/lines.cuh"
#include "gpu/lib/epilogue.cl"

namespace {

using Quad = Vector<float, 4>;

struct Output {
  T* result;
  const Images& images;
  Epilogue epilogue;
  const Layer& layer;
  float alpha, beta;
};

// channels x TILE_H x TILE_W cells of TILE_BATCH sums. A cell has 64 bytes in each of several
// planes: one quad for each of the four lanes that hold a row of a product. Two cells whose numbers
// differ by an odd amount take different banks.
template <int channels, int channel_pitch, int row_pitch, int pixel_pitch>
struct Sums {
  static constexpr int planes = TILE_BATCH / 16;
  static constexpr int cells =
      (channels - 1) * channel_pitch + (TILE_H - 1) * row_pitch + (TILE_W - 1) * pixel_pitch + 1;
  static constexpr int plane_bytes = cells * 64 + 16;
  static constexpr int bytes = planes * plane_bytes;

  u32 shared;

  static FUNCTION int cell(int channel, int h, int w) {
    return channel * channel_pitch + h * row_pitch + w * pixel_pitch;
  }
  FUNCTION Quad& quad(int cell, int plane, int index) const {
    return ptx::shared_at<Quad>(shared + plane * plane_bytes + cell * 64 + index * 16);
  }
  // This lane's quad for one of a slice's two planes, from the upper or lower 8 rows.
  static FUNCTION Quad quad_of(const SliceSums& sums, int lower, int plane) {
    Quad quad;
    UNROLL for (int i = 0; i < 4; ++i) {
      quad.at[i] = element_bytes == 2 ? sums[2 * plane + i / 2][2 * lower + i % 2]
                                      : sums[i][2 * lower + plane];
    }
    return quad;
  }

  // Stores channels [first_channel, first_channel + count) of the tile.
  FUNCTION void store(const Output& output, const Tile& tile, int first_channel, int count) const {
    const Images& images = output.images;
    const Layer& layer = output.layer;
    const float beta = output.beta;
    constexpr int pixels = TILE_H * TILE_W;
    constexpr int sharers = RESULT_VECTORS ? line_vectors : 2;  // threads to a cell
    const int batch = layer.batch - tile.first_n;
    NO_UNROLL for (u32 i = threadIdx.x; i < channels * pixels * sharers; i += GROUP_SIZE) {
      const int channel = RESULT_INTERLEAVED ? i / sharers % channels : i / sharers / pixels;
      const u32 pixel = RESULT_INTERLEAVED ? i / sharers / channels : i / sharers % pixels;
      const int c = first_channel + channel;
      const int h = tile.first_h + pixel / TILE_W;
      const int w = tile.first_w + pixel % TILE_W;
      if (channel >= count || h >= images.height || w >= images.width) continue;
      const Terms terms = terms_at(output.epilogue, c, h, w);
      const auto finish = [&](float sum) { return output.alpha * finish_sum(sum, terms); };
      T* const line =
          output.result + (tile.first_n * images.n + c * images.c + h * images.h + w * images.w);
      const int source = cell(channel, pixel / TILE_W, pixel % TILE_W);
      if constexpr (RESULT_VECTORS) {
        store_vector(line, source, i % sharers, batch, beta, finish);
      } else if (beta == 0 && batch >= TILE_BATCH) {
        scatter<true>(line, images.n, source, i % sharers,
                      [&](int, float sum, T* target) { *target = FROM_REAL(T, finish(sum)); });
      } else {
        scatter<false>(line, images.n, source, i % sharers, [&](int n, float sum, T* target) {
          if (n < batch) STORE_SCALED(T, target, finish(sum), 1.0F, beta);
        });
      }
    }
  }

 private:
  template <class Finish>
  FUNCTION void store_vector(T* line, int source, int vector, int batch, float beta,
                             Finish finish) const {
    if (vector * vector_size >= batch) return;
    auto& target = reinterpret_cast<Vector<T, vector_size>*>(line)[vector];
    Vector<T, vector_size> values = {};
    if (beta != 0) values = target;
    UNROLL for (int i = 0; i < vector_size / 2; ++i) {
      const Quad& holder = element_bytes == 2
                               ? quad(source, vector / 2, i)
                               : quad(source, vector / 8 * 2 + vector % 2, vector / 2 % 4);
      const auto pair =
          reinterpret_cast<const Vector<float, 2>*>(&holder)[element_bytes == 2 ? vector % 2 : i];
      UNROLL for (int e = 0; e < 2; ++e) {
        T& value = values.at[2 * i + e];
        value = FROM_REAL(T, finish(pair.at[e]) + beta * TO_REAL(T, value));
      }
    }
    target = values;
  }

  // Calls put(n, sum, target) for the even or the odd quads of a cell.
  template <bool unrolled, class Put>
  FUNCTION void scatter(T* line, i64 stride, int source, int odd, Put put) const {
    constexpr int quad_step = element_bytes == 2 ? 2 : 8;  // in images
    UNROLL_BY(unrolled ? 2 : 1) for (int plane = 0; plane < planes; ++plane) {
      const int first =
          odd * quad_step + (element_bytes == 2 ? 16 * plane : plane / 2 * 32 + plane % 2 * 4);
      T* const start = line + first * stride;
      const Quad quads[2] = {quad(source, plane, odd), quad(source, plane, odd + 2)};
      UNROLL for (int i = 0; i < 8; ++i) {
        const int n = i / 4 * 2 * quad_step + (element_bytes == 2 ? i / 2 % 2 * 8 + i % 2 : i % 4);
        put(first + n, quads[i / 4].at[i % 4], start + n * stride);
      }
    }
  }
};

}  // namespace
