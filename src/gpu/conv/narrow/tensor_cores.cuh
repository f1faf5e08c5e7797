// What the diagonal and the banded kernels share. Both pad the filter with zeros to fit the tensor
// cores, and zero times infinity is NaN, so both check their sums and may mend a tile.
#include "gpu/conv/narrow/tile.cuh"

#define CHANNEL_BLOCKS CEIL_DIV(TARGET_CHANNELS, TILE_CHANNELS)

constexpr auto format = static_cast<ptx::Format>(FORMAT);

constexpr bool is_tf32 = format == ptx::Format::tf32;

FUNCTION u32 rounded(u32 word) { return is_tf32 ? ptx::round_to_tf32(word) : word; }

// A slice is 16 rows of one chunk, half the reduction of a product. Loads the pair of slices that
// starts at `first` of `count`, or the last alone.
FUNCTION void load_slices(u32 (&pair)[4], u32 row, int first, int count) {
  if (first + 1 < count) return ptx::load_matrices(pair, row);
  u32 last[2];
  ptx::load_matrices(last, row);
  pair[0] = last[0];
  pair[1] = last[1];
}

class FinitenessCheck {
 public:
  FUNCTION void add(float sum) { zero_ = fmaf(sum, 0.0f, zero_); }
  // Also a barrier.
  FUNCTION bool failed_in_block() const { return __syncthreads_or(zero_ != 0); }

 private:
  float zero_ = 0;
};

// Puts two results in the target tile, which holds the old values unless beta is 0.
FUNCTION void finish_pair(u32 address, float low, float high, Terms low_terms, Terms high_terms,
                          float alpha, float beta, FinitenessCheck& check, bool wanted = true) {
  check.add(low);
  check.add(high);
  const bool reads = wanted && beta != 0;
  const auto scaled = [&](float sum, Terms terms, ELEMENT old) {
    return alpha * finish_started_sum(sum, terms) + beta * TO_REAL(ELEMENT, old);
  };
  if constexpr (is_tf32) {
    float2& pair = ptx::shared_at<float2>(address);
    const float2 old = reads ? pair : float2{};
    if (wanted) pair = {scaled(low, low_terms, old.x), scaled(high, high_terms, old.y)};
  } else {
    u32& pair = ptx::shared_at<u32>(address);
    const u32 old = reads ? pair : 0;
    const u32 result = ptx::pack_pair<format>(scaled(low, low_terms, u16(old)),
                                              scaled(high, high_terms, u16(old >> 16)));
    if (wanted) pair = result;
  }
}

// Sums the results that are NaN again, directly. The others keep their bits.
FUNCTION void mend_tile(u32 tile, const ELEMENT* source, const Images& from, const ELEMENT* filter,
                        Epilogue epilogue, const ELEMENT* target, const Images& to, int batch,
                        int first_channel, const Corner& corner, float alpha, float beta) {
  NO_UNROLL
  for (u32 item = threadIdx.x; item < TILE_CHANNELS * TILE_COLUMNS * TILE_ROWS * TILE_IMAGES;
       item += GROUP_SIZE) {
    const int channel = first_channel + item % TILE_CHANNELS;
    const int q = corner.column + item / TILE_CHANNELS % TILE_COLUMNS;
    const int p = corner.row + item / TILE_CHANNELS / TILE_COLUMNS % TILE_ROWS;
    const int image = corner.image + item / TILE_CHANNELS / TILE_COLUMNS / TILE_ROWS;
    if (channel >= TARGET_CHANNELS || q >= to.width || p >= to.height || image >= batch) continue;
    ELEMENT& result = ptx::shared_at<ELEMENT>(
        tile + TargetTile::offset_of(channel - first_channel, q - corner.column, p - corner.row,
                                     image - corner.image));
    if (!isnan(TO_REAL(ELEMENT, result))) continue;
    const Terms terms = terms_of(epilogue, channel);
    float sum = start_of_sum(terms);
    NO_UNROLL
    for (int term = 0; term < TAPS * SOURCE_GROUP; ++term) {
      const int i = term % SOURCE_GROUP;
      const int s = term / SOURCE_GROUP % COLUMN_TAPS;
      const int r = term / SOURCE_GROUP / COLUMN_TAPS;
      const int row = MEETS(ROW, p, r) / ROW_UP;
      const int column = MEETS(COLUMN, q, s) / COLUMN_UP;
      if (MEETS(ROW, p, r) % ROW_UP != 0 || !within(row, from.height)) continue;
      if (MEETS(COLUMN, q, s) % COLUMN_UP != 0 || !within(column, from.width)) continue;
      const int source_channel = channel / TARGET_GROUP * SOURCE_GROUP + i;
      sum += TO_REAL(ELEMENT, source[PIXEL_OFFSET(from, image, source_channel, row, column)]) *
             TO_REAL(ELEMENT, filter[FILTER_OFFSET(channel, i, r, s)]);
    }
    if (beta != 0) result = target[PIXEL_OFFSET(to, image, channel, p, q)];
    STORE_SCALED(ELEMENT, &result, finish_started_sum(sum, terms), alpha, beta);
  }
  __syncthreads();
}
