// An AMX tile is 16 rows of 16 words, a constant stride apart. Four hold a 32 x 32 block of c,
// which each slice of 16 terms feeds with two tiles of a and two of b. A tile that does
// not lie evenly in memory is copied first: a's once for all columns, and b's once for all rows.
// Loading tiles from the second-level cache is the limit, at about half the multipliers' rate.
#include "cpu/conv/dot_kernel.hpp"

#include "cpu/conv/merge_loops.hpp"
#include "cpu/conv/product_ending.hpp"
#include "cpu/simd/formats.hpp"
#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {

#ifdef __AVX512F__
namespace {

constexpr int side = lanes<float>;
constexpr int most_columns = 4 * side;
// The slices between two visits to c.
constexpr int most_slices = 32;
constexpr int64_t a_copy_size = int64_t{side} * side;
constexpr int64_t b_copy_size = int64_t{side} * most_columns;

struct TileAt {
  const float* data;
  int64_t stride;
};

// ---- The instructions, in assembly so that no other code is built for them.

void configure_tiles() {
  struct alignas(64) Configuration {
    uint8_t palette[16];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  static constexpr Configuration whole{
      {1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  asm volatile("ldtilecfg %0" : : "m"(whole));
}

void release_tiles() { asm volatile("tilerelease"); }

template <int tile>
ALWAYS_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(tile));
}

template <int tile>
ALWAYS_INLINE void load_tile(const float* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

template <int tile>
ALWAYS_INLINE void store_tile(float* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(tile) : "memory");
}

template <int c, int a, int b>
ALWAYS_INLINE void add_tile_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(c), "i"(a), "i"(b));
}

ALWAYS_INLINE Vec<uint32_t> load_halves(const uint16_t* from, int count) {
  return extend_to_32_bits(load<uint16_t, side>(from, count));
}

// ---- Operands as tiles

// The offsets of up to 16 steps of the reduction.
struct Slice {
  int64_t a[side], b[side];
  int count;
  bool in_one_run;  // of the innermost loop
};

class Slicer {
 public:
  explicit Slicer(const ReductionLoop (&reduction)[3])
      : reduction_(reduction),
        left_(reduction[0].count * reduction[1].count * reduction[2].count) {}

  bool done() const { return left_ <= 0; }

  void cut(Slice& slice) {
    const auto& [outer, middle, inner] = reduction_;
    slice.count = 0;
    // Where a's rows run along the reduction, a short slice is cheaper than one in two pieces.
    do {
      const int64_t a = u_ * outer.a_step + run_ * middle.a_step;
      const int64_t b = u_ * outer.b_step + run_ * middle.b_step;
      const int64_t steps = lesser(side - slice.count, inner.count - step_);
      slice.in_one_run = slice.count == 0;
      for (const int64_t end = step_ + steps; step_ < end; ++step_, ++slice.count) {
        slice.a[slice.count] = a + step_ * inner.a_step;
        slice.b[slice.count] = b + step_ * inner.b_step;
      }
      left_ -= steps;
      if (step_ < inner.count) return;
      step_ = 0;
      if (++run_ == middle.count) run_ = 0, ++u_;
    } while (inner.a_step != 1 && slice.count < side && !done());
  }

 private:
  const ReductionLoop (&reduction_)[3];
  int64_t left_;
  int64_t u_ = 0, run_ = 0, step_ = 0;
};

TileAt tile_of_b(const Product<float>& product, const Slice& slice, float* copy) {
  if (slice.in_one_run && slice.count == side)
    return {product.b + slice.b[0], product.reduction[2].b_step};
  for (int64_t step = 0; step < side; ++step) {
    for (int64_t column = 0; column < product.columns; column += side) {
      store(copy + step * most_columns + column,
            step < slice.count ? load(product.b + slice.b[step] + column) : Vec<float>{});
    }
  }
  return {copy, most_columns};
}

// Up to 16 rows of a product.
struct Band {
  Band(const ProductRow* rows, int64_t left)
      : rows(rows), count(static_cast<int>(lesser(side, left))) {
    stride = count > 1 ? rows[1].a - rows[0].a : 1;
    for (int i = 2; i < count; ++i) even &= rows[i].a - rows[i - 1].a == stride;
  }

  const ProductRow* rows;
  int count;
  int64_t stride;
  bool even = true;
};

// Steps past the slice's end are zeros. Rows past the band's are anything, as none is stored.
ALWAYS_INLINE TileAt tile_of_a(const Product<float>& product, const Band& band, const Slice& slice,
                               float* copy) {
  const float* const a = product.a;
  if (product.reduction[2].a_step == 1) {
    if (band.even && band.count == side && slice.count == side)
      return {a + band.rows[0].a + slice.a[0], band.stride};
    for (int64_t i = 0; i < band.count; ++i)
      store(copy + i * side, load(a + band.rows[i].a + slice.a[0], slice.count));
  } else if (band.even && band.stride == 1) {
    Vec<float> square[side];
    UNROLL for (int step = 0; step < side; ++step) {
      square[step] =
          step < slice.count ? load(a + band.rows[0].a + slice.a[step], band.count) : Vec<float>{};
    }
    transpose(square);
    UNROLL for (int64_t i = 0; i < side; ++i) store(copy + i * side, square[i]);
  } else {
    for (int64_t i = 0; i < band.count; ++i) {
      const float* row = a + band.rows[i].a;
      store(copy + i * side, Vec<float>{});
      for (int step = 0; step < slice.count; ++step)
        __builtin_memcpy(copy + i * side + step, row + slice.a[step], sizeof(float));
    }
  }
  return {copy, side};
}

// ---- The product

struct Stretch {
  int slices = 0;
  TileAt a[2][most_slices];
  TileAt b[most_slices];
};

using Sums = float[2 * side][2 * side];

template <bool tall, bool wide>
void sum_block(const Stretch& stretch, int64_t column, Sums& sums) {
  zero_tile<0>(), zero_tile<1>(), zero_tile<2>(), zero_tile<3>();
  for (int i = 0; i < stretch.slices; ++i) {
    const TileAt upper = stretch.a[0][i], b = stretch.b[i];
    load_tile<4>(upper.data, upper.stride);
    load_tile<6>(b.data + column, b.stride);
    add_tile_product<0, 4, 6>();
    if (wide) {
      load_tile<7>(b.data + column + side, b.stride);
      add_tile_product<1, 4, 7>();
    }
    if (tall) {
      load_tile<5>(stretch.a[1][i].data, stretch.a[1][i].stride);
      add_tile_product<2, 5, 6>();
    }
    if (tall && wide) add_tile_product<3, 5, 7>();
  }
  store_tile<0>(&sums[0][0], 2L * side);
  if (wide) store_tile<1>(&sums[0][side], 2L * side);
  if (tall) store_tile<2>(&sums[side][0], 2L * side);
  if (tall && wide) store_tile<3>(&sums[side][side], 2L * side);
}

void finish_block(const Product<float> product, const ProductRow* rows, int64_t height,
                  int64_t column, const Sums& sums) {
  const int64_t width = lesser(2L * side, product.columns - column);
  for (int64_t i = 0; i < height; ++i) {
    const ProductRow row = rows[i];
    for_each_vector<float>(width, [&](int64_t j, int count) INLINE_LAMBDA {
      store_sum<true>(product, row, column + j, load(&sums[i][j]), count);
    });
  }
}

void multiply_stretch(const Product<float>& product, const Slice* slices, Stretch& stretch) {
  float* const a_copies = product.scratch + most_slices * b_copy_size;
  for (int i = 0; i < stretch.slices; ++i)
    stretch.b[i] = tile_of_b(product, slices[i], product.scratch + i * b_copy_size);

  for (int64_t row = 0; row < product.row_count; row += 2L * side) {
    const int64_t height = lesser(2L * side, product.row_count - row);
    for (int64_t half = 0; half * side < height; ++half) {
      const Band band(product.rows + row + half * side, height - half * side);
      for (int64_t i = 0; i < stretch.slices; ++i) {
        stretch.a[half][i] =
            tile_of_a(product, band, slices[i], a_copies + (2 * i + half) * a_copy_size);
      }
    }
    for (int64_t column = 0; column < product.columns; column += 2L * side) {
      static constexpr decltype(&sum_block<true, true>) of_size[2][2] = {
          {sum_block<false, false>, sum_block<false, true>},
          {sum_block<true, false>, sum_block<true, true>}};
      alignas(64) Sums sums;
      of_size[height > side][product.columns - column > side](stretch, column, sums);
      finish_block(product, product.rows + row, height, column, sums);
    }
  }
}

void multiply_tiles(const Product<float>& given) {
  Product<float> product = given;
  merge_loops(product.reduction);
  Slicer slicer(product.reduction);
  configure_tiles();
  do {
    Slice slices[most_slices];
    Stretch stretch;
    while (stretch.slices < most_slices && !slicer.done()) slicer.cut(slices[stretch.slices++]);
    product.ending = slicer.done() ? given.ending : ProductEnding<float>{};
    multiply_stretch(product, slices, stretch);
    product.accumulate = true;
  } while (!slicer.done());
  release_tiles();
}

// count words, from that column of a row on.
ALWAYS_INLINE Vec<uint32_t> load_pairs(const PairBlock& block, int64_t row, int64_t column,
                                       int count) {
  const int64_t from = row * block.from_row + column * block.from_column;
  // A pair may start at an odd element, so it cannot be read as a uint32_t.
  if (block.from_column == 2 && block.low != nullptr && block.high == block.low + 1)
    return bits_as<Vec<uint32_t>>(_mm512_maskz_loadu_ps((1U << count) - 1, block.low + from));
  const auto halves = [&](const uint16_t* data) INLINE_LAMBDA {
    if (data == nullptr) return Vec<uint32_t>{};
    if (block.from_column == 1) return load_halves(data + from, count);
    uint16_t gathered[side] = {};
    for (int i = 0; i < count; ++i) gathered[i] = data[from + i * block.from_column];
    return load_halves(gathered, side);
  };
  return halves(block.low) | halves(block.high) << 16;
}

bool make_pairs(const PairBlock& given) {
  const PairBlock block = given;
  Mask<float> spoilt{};
  for (int64_t row = 0; row < block.rows; ++row) {
    uint32_t* const to = block.to + row * block.to_row;
    for_each_vector<uint32_t>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      const Vec<uint32_t> words = load_pairs(block, row, column, count);
      spoilt |= ((~words & 0x7f80) == 0) | ((~words & 0x7f800000) == 0);
      if (block.to_column == 1) return store(to + column, words, count);
      for (int i = 0; i < count; ++i) to[(column + i) * block.to_column] = words[i];
    });
  }
  return !any(spoilt);
}

}  // namespace
#endif

template <Isa>
DotKernels DotKernels::built_for() {
#ifdef __AVX512F__
  return {cpu::make_pairs, cpu::multiply_tiles, most_slices * (b_copy_size + 2 * a_copy_size)};
#else
  return {};
#endif
}
template DotKernels DotKernels::built_for<Isa::LAMINA_ISA>();

}  // namespace lamina::cpu
