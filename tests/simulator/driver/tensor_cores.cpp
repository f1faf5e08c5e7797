// 16-bit floats, matrix loads and stores, mma and wgmma. Lane l holds parts of row l / 4 of a
// fragment, from column 2 * (l % 4) when the elements are 16 bits or accumulators.
#include <bit>
#include <cmath>
#include <cstring>

#include "driver/threads.hpp"

namespace sim {
namespace {

constexpr u32 all_lanes = ~0U;

// For instructions that need all 32 lanes.
template <void (*execute)(Warp&)>
void gather_warp(const char* instruction, void* operands) {
  const Collective checked = [](Warp& warp, u32 lanes) {
    if (lanes != all_lanes) fault("a matrix instruction has only lanes %#x", lanes);
    execute(warp);
  };
  gather(instruction, all_lanes, checked, operands);
}

// ---- 8 x 8 matrices of 16-bit elements

struct MatrixMove {
  u32* registers;
  int count;
  bool transposed;
  u32 row;
};

template <bool store>
void move_matrices(Warp& warp) {
  const auto& first = warp.operands<MatrixMove>(0);
  for (int m = 0; m < first.count; ++m) {
    std::array<u8*, 8> rows{};
    for (int r = 0; r < 8; ++r)
      rows[r] = shared_pointer(warp.operands<MatrixMove>(8 * m + r).row, 16, 16);
    for (int lane = 0; lane < 32; ++lane) {
      auto* pair = reinterpret_cast<u8*>(&warp.operands<MatrixMove>(lane).registers[m]);
      for (int half = 0; half < 2; ++half) {
        const int i = lane / 4;
        const int j = lane % 4 * 2 + half;
        u8* element = first.transposed ? rows[j] + 2 * i : rows[i] + 2 * j;
        std::memcpy(store ? element : pair + 2 * half, store ? pair + 2 * half : element, 2);
      }
    }
  }
}

// ---- Products. Their depth is eight 32-bit words, each of one or two elements.

constexpr int max_columns = 256;

constexpr int elements_per_word(Format format) { return format == Format::tf32 ? 1 : 2; }

float element_of(Format format, u32 word, int index) {
  if (format == Format::tf32) return std::bit_cast<float>(word & ~0x1fffU);
  const u16 bits = word >> 16 * index;
  return format == Format::float16 ? float16_to_float(bits) : std::bit_cast<float>(u32{bits} << 16);
}

// An operand as floats: at[k][row of a, or column of b].
template <int width>
struct Panel {
  float at[16][width];

  void set_word(Format format, int index, int word_index, u32 word) {
    const int count = elements_per_word(format);
    for (int e = 0; e < count; ++e) at[word_index * count + e][index] = element_of(format, word, e);
  }
  void set_a_fragment(Format format, int lane, const u32* a) {
    for (int i = 0; i < 4; ++i) set_word(format, lane / 4 + i % 2 * 8, lane % 4 + i / 2 * 4, a[i]);
  }
};

// One warp's 16 rows. d holds each lane's accumulators.
template <int width>
void multiply(Format format, const Panel<16>& a, const Panel<width>& b, int columns,
              const std::array<float*, 32>& d, bool accumulate) {
  using Quad = float __attribute__((vector_size(16)));
  const int depth = 8 * elements_per_word(format);
  for (int column = 0; column < columns; column += 8) {
    for (int row = 0; row < 8; ++row) {
      Quad sums[2][2] = {};  // rows `row` and `row + 8`, by four columns
      for (int k = 0; k < depth; ++k) {
        Quad quads[2];
        std::memcpy(quads, &b.at[k][column], sizeof quads);
        for (int i = 0; i < 4; ++i) sums[i / 2][i % 2] += a.at[k][row + i / 2 * 8] * quads[i % 2];
      }
      for (int i = 0; i < 16; ++i) {
        float& sum = d[4 * row + i % 8 / 2][column / 2 + i / 8 * 2 + i % 2];
        sum = (accumulate ? sum : 0) + sums[i / 8][i % 8 / 4][i % 4];
      }
    }
  }
}

struct WarpProduct {
  Format format;
  float* d;
  const u32* a;
  std::array<u32, 2> b;
};

void execute_mma(Warp& warp) {
  const Format format = warp.operands<WarpProduct>(0).format;
  Panel<16> a;
  Panel<8> b;
  std::array<float*, 32> d{};
  for (int lane = 0; lane < 32; ++lane) {
    const auto& mine = warp.operands<WarpProduct>(lane);
    a.set_a_fragment(format, lane, mine.a);
    for (int i = 0; i < 2; ++i) b.set_word(format, lane / 4, lane % 4 + 4 * i, mine.b[i]);
    d[lane] = mine.d;
  }
  multiply(format, a, b, 8, d, true);
}

// A matrix descriptor, which README.md explains.
class SharedMatrix {
 public:
  explicit SharedMatrix(u64 descriptor)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        span_(descriptor >> 62 == 0 ? 16 : 256 >> (descriptor >> 62)) {
    if ((descriptor & 0x3fff'c000'c000'c000) != 0) {
      fault("wgmma: descriptor %#llx has a base offset or reserved bits", descriptor);
    }
  }

  // Rows or columns [first, first + count).
  template <int width>
  void read(Panel<width>& panel, Format format, bool transposed, int first, int count) const {
    if (transposed) {
      if (format == Format::tf32) fault("wgmma: tf32 operands must be K-major");
      for (int k = 0; k < 16; ++k) {
        for (int i = 0; i < count; i += 8) {
          const auto words = chunk(mn_major_offset(first + i, k));
          for (int e = 0; e < 8; ++e) panel.at[k][i + e] = element_of(format, words[e / 2], e % 2);
        }
      }
      return;
    }
    for (int i = 0; i < count; ++i) {
      for (int half = 0; half < 2; ++half) {
        const auto words = chunk(k_major_offset(first + i, half));
        for (int w = 0; w < 4; ++w) panel.set_word(format, i, 4 * half + w, words[w]);
      }
    }
  }

 private:
  static u32 field(u64 descriptor, int bit) { return (descriptor >> bit & 0x3fff) * 16; }

  u32 k_major_offset(u32 index, u32 half) const {
    return index % 8 * span_ + index / 8 * stride_ + half * (span_ == 16 ? leading_ : 16);
  }
  u32 mn_major_offset(u32 index, u32 k) const {
    if (span_ == 16) return index / 8 * stride_ + k % 8 * 16 + k / 8 * leading_;
    return 2 * index % span_ + 2 * index / span_ * leading_ + k % 8 * span_ + k / 8 * stride_;
  }
  std::array<u32, 4> chunk(u32 offset) const {
    const u32 address = swizzled((start_ + offset) & 0x3ffff, span_);
    std::array<u32, 4> words{};
    std::memcpy(words.data(),
                shared_pointer((here->shared_address & 0xff00'0000) | address, 16, 16), 16);
    return words;
  }

  u32 start_, leading_, stride_, span_;
};

// Each warp of a warpgroup computes its own 16 rows, when it waits for them.
void execute_wgmma(Warp& warp) {
  const int pending = warp.operands<int>(0);
  const std::span<const Product> due = warp.lanes[0].products.due(pending);
  const int first_row = static_cast<int>(here->thread.x / 32 % 4 * 16);
  for (size_t i = 0; i < due.size(); ++i) {
    const Product& product = due[i];
    Panel<16> a;
    Panel<max_columns> b;
    std::array<float*, 32> d{};
    for (int lane = 0; lane < 32; ++lane) {
      const std::span<const Product> mine = warp.lanes[lane].products.due(pending);
      if (mine.size() != due.size() || mine[i].a != product.a || mine[i].b != product.b) {
        fault("wgmma: lanes 0 and %d disagree", lane);
      }
      if (product.a_in_registers) a.set_a_fragment(product.format, lane, mine[i].a_registers);
      d[lane] = mine[i].d;
    }
    if (!product.a_in_registers)
      SharedMatrix(product.a).read(a, product.format, product.transposed_a, first_row, 16);
    SharedMatrix(product.b).read(b, product.format, product.transposed_b, 0, product.columns);
    multiply(product.format, a, b, product.columns, d, product.accumulate);
  }
  for (int lane = 0; lane < 32; ++lane) warp.lanes[lane].products.drop_due(pending);
}

}  // namespace

float float16_to_float(u16 bits) {
  const u32 sign = u32{bits} >> 15 << 31;
  const u32 magnitude = (bits & 0x7fffU) << 13;
  if (magnitude >= 0x7c00U << 13) return std::bit_cast<float>(sign | 0x7f80'0000 | magnitude);
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

u16 float_to_float16(float value) {
  if (std::isnan(value)) return 0x7fff;
  const u32 sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<u32>(std::nearbyint(magnitude * 0x1p24F));
  const u32 bits = std::bit_cast<u32>(magnitude) - (112 << 23);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

u16 float_to_bfloat16(float value) {
  const auto bits = std::bit_cast<u32>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void load_matrices(u32* registers, int count, bool transposed, u32 row) {
  MatrixMove mine{registers, count, transposed, row};
  gather_warp<move_matrices<false>>("ldmatrix", &mine);
}

void store_matrices(const u32* registers, int count, bool transposed, u32 row) {
  MatrixMove mine{const_cast<u32*>(registers), count, transposed, row};
  gather_warp<move_matrices<true>>("stmatrix", &mine);
}

void mma(Format format, float* d, const u32* a, u32 b0, u32 b1) {
  WarpProduct mine{format, d, a, {b0, b1}};
  gather_warp<execute_mma>("mma", &mine);
}

void wgmma(const Product& product) {
  if (product.columns % 8 != 0 || product.columns > max_columns ||
      (here->thread.x | 127) >= here->block_size.x) {
    fault("wgmma: needs a whole warpgroup and 8, 16, ... 256 columns, not %d", product.columns);
  }
  self().products.push(product);
}

void wgmma_commit() { self().products.commit(); }

void wgmma_await(int pending) { gather_warp<execute_wgmma>("wgmma", &pending); }

}  // namespace sim
