// Tiles of images in shared memory, and their way to and from any layout; tile.hpp explains
// the parameters.
#include "gpu/conv/narrow/sweep.cl"

constexpr int element_bytes = sizeof(ELEMENT);
constexpr int chunk_elements = 16 / element_bytes;

// A tensor with its axes in a tile's order (along a chunk, line, row, image), and where on each
// the tile starts.
struct Region {
  ELEMENT* data;
  index_t stride[4];
  int size[4];
  int first[4];

  FUNCTION bool holds(int axis, int index) const { return within(first[axis] + index, size[axis]); }
  FUNCTION index_t offset(int element, int line, int row, int image) const {
    return (first[0] + element) * stride[0] + (first[1] + line) * stride[1] +
           (first[2] + row) * stride[2] + (first[3] + image) * stride[3];
  }
};

template <int bytes>
struct alignas(bytes) Bits {
  u32 words[bytes / 4];
};

template <bool chunks_of_channels, int chunks, int lines, int rows, int chunk_pitch_,
          int line_pitch_, int deal, int row_pitch_, int image_pitch_, int bytes_, int run,
          int pair>
class Tile {
 public:
  static constexpr int chunk_pitch = chunk_pitch_, line_pitch = line_pitch_, row_pitch = row_pitch_;
  static constexpr int image_pitch = image_pitch_, bytes = bytes_;

  static FUNCTION int element_offset(u32 element) {
    return element / chunk_elements * chunk_pitch + element % chunk_elements * element_bytes;
  }
  static FUNCTION int line_offset(int line) {
    return (line % deal * CEIL_DIV(lines, deal) + line / deal) * line_pitch;
  }
  static FUNCTION int offset_of(int channel, int column, int row, int image) {
    return element_offset(chunks_of_channels ? channel : column) +
           line_offset(chunks_of_channels ? column : channel) + row * row_pitch +
           image * image_pitch;
  }

  static FUNCTION Region region(const ELEMENT* data, const Images& images, int batch, int channel,
                                const Corner& at) {
    ELEMENT* start = const_cast<ELEMENT*>(data);
    if (chunks_of_channels) {
      return {start,
              {images.c, images.w, images.h, images.n},
              {TARGET_CHANNELS, images.width, images.height, batch},
              {channel, at.column, at.row, at.image}};
    }
    return {start,
            {images.w, images.c, images.h, images.n},
            {images.width, TARGET_CHANNELS, images.height, batch},
            {at.column, channel, at.row, at.image}};
  }

  // What lies outside the tensor becomes zero. The caller commits and awaits the copies.
  static FUNCTION void load(u32 tile, const Region& region) {
    if constexpr (run > 1) {
      for_each_run(tile, region, ptx::copy_async<element_bytes * run>);
    } else {
      gather(tile, region);
    }
  }

  static FUNCTION void store(u32 tile, const Region& region) {
    if constexpr (run > 1) {
      for_each_run(tile, region, [](u32 address, ELEMENT* global, bool inside) {
        const auto bits = ptx::shared_at<Bits<element_bytes * run>>(address);
        if (inside) *reinterpret_cast<Bits<element_bytes * run>*>(global) = bits;
      });
    } else {
      scatter(tile, region);
    }
  }

 private:
  static constexpr bool moves_words = pair * element_bytes == 4;

  // A thread keeps to one run of one line and walks down the rows, which costs only additions.
  template <class Move>
  static FUNCTION void for_each_run(u32 tile, const Region& region, const Move& move) {
    constexpr u32 runs = chunks * chunk_elements / run;
    constexpr u32 columns = runs * lines * TILE_IMAGES;
    constexpr int row_lanes = MAX(1, MIN(GROUP_SIZE / columns, rows));
    NO_UNROLL
    for (u32 item = threadIdx.x; item < columns * row_lanes; item += GROUP_SIZE) {
      const int element = item % runs * run;
      const int line = item / runs % lines;
      const int image = item / runs / lines % TILE_IMAGES;
      const int first_row = row_lanes > 1 ? item / columns : 0;
      const bool inside =
          region.holds(0, element) && region.holds(1, line) && region.holds(3, image);
      const u32 address = tile + element_offset(element) + line_offset(line) +
                          first_row * row_pitch + image * image_pitch;
      ELEMENT* global = region.data + region.offset(element, line, first_row, image);
      UNROLL
      for (int row = 0; row < rows; row += row_lanes) {
        if (row + row_lanes > rows && first_row + row >= rows) break;
        move(address + row * row_pitch, global, inside && region.holds(2, first_row + row));
        global += row_lanes * region.stride[2];
      }
    }
  }

  // One chunk of `pair` neighbouring lines, which a thread transposes in its registers.
  struct Patch {
    static constexpr u32 count = lines / pair * rows * chunks * TILE_IMAGES;

    FUNCTION Patch(u32 number, const Region& region)
        : line(number % (lines / pair) * pair),
          element(number / (lines / pair * rows) % chunks * chunk_elements) {
      const int row = number / (lines / pair) % rows;
      const int image = TILE_IMAGES > 1 ? number / (lines / pair * rows * chunks) : 0;
      inside =
          number < count && region.holds(1, line) && region.holds(2, row) && region.holds(3, image);
      global = region.data + region.offset(element, line, row, image);
      offset = element_offset(element) + row * row_pitch + image * image_pitch;
    }
    FUNCTION bool holds(const Region& region, int i) const {
      constexpr bool whole_chunks = chunks_of_channels && TARGET_CHANNELS % chunk_elements == 0;
      return inside && region.holds(0, whole_chunks ? element : element + i);
    }
    // Which line of the pair comes at a turn. Half of each eight lanes start with the second, so
    // that together they reach all banks.
    static FUNCTION int side(int turn) {
      return pair == 2 && deal == 1 ? (threadIdx.x >> 2 & 1) ^ turn : turn;
    }

    int line, element;
    bool inside;
    ELEMENT* global;
    u32 offset;
  };

  static FUNCTION void gather(u32 tile, const Region& region) {
    // Enough loads in flight to cover the memory's latency.
    constexpr int rounds = CEIL_DIV(Patch::count, GROUP_SIZE);
    constexpr int batch = CEIL_DIV(rounds, CEIL_DIV(rounds, GATHER_REGISTERS / chunk_elements));
    NO_UNROLL
    for (u32 first = threadIdx.x; first < Patch::count; first += batch * GROUP_SIZE) {
      u32 words[batch][chunk_elements];
      UNROLL
      for (int b = 0; b < batch; ++b) {
        const Patch patch(first + b * GROUP_SIZE, region);
        UNROLL
        for (int i = 0; i < chunk_elements; ++i) {
          const ELEMENT* global = patch.global + i * region.stride[0];
          words[b][i] = !patch.holds(region, i) ? 0
                        : moves_words           ? *reinterpret_cast<const u32*>(global)
                                                : u32(*global);
        }
      }
      UNROLL
      for (int b = 0; b < batch; ++b) {
        if (first + b * GROUP_SIZE >= Patch::count) break;
        const Patch patch(first + b * GROUP_SIZE, region);
        UNROLL
        for (int turn = 0; turn < pair; ++turn) {
          const int side = Patch::side(turn);
          Bits<16> chunk;
          UNROLL
          for (int i = 0; i < 4; ++i) {
            chunk.words[i] = element_bytes == 4 ? words[b][i]
                                                : __byte_perm(words[b][2 * i], words[b][2 * i + 1],
                                                              side ? 0x7632 : 0x5410);
          }
          ptx::shared_at<Bits<16>>(tile + patch.offset + line_offset(patch.line + side)) = chunk;
        }
      }
    }
  }

  static FUNCTION void scatter(u32 tile, const Region& region) {
    _Pragma("unroll 2") for (u32 number = threadIdx.x; number < Patch::count;
                             number += GROUP_SIZE) {
      const Patch patch(number, region);
      const u32 address = tile + patch.offset;
      const auto one = ptx::shared_at<Bits<16>>(address + line_offset(patch.line + Patch::side(0)));
      const auto other =
          ptx::shared_at<Bits<16>>(address + line_offset(patch.line + Patch::side(pair - 1)));
      const u32 low_halves = Patch::side(0) ? 0x1054 : 0x5410;
      UNROLL
      for (int i = 0; i < chunk_elements; ++i) {
        const u32 word = element_bytes == 4 ? one.words[i]
                                            : __byte_perm(one.words[i / 2], other.words[i / 2],
                                                          low_halves + i % 2 * 0x2222);
        ELEMENT* global = patch.global + i * region.stride[0];
        if (!patch.holds(region, i)) continue;
        if (moves_words) *reinterpret_cast<u32*>(global) = word;
        if (!moves_words) *global = word;
      }
    }
  }
};

using SourceTile = Tile<SOURCE_TILE>;
using TargetTile = Tile<TARGET_TILE>;

FUNCTION Corner source_corner(const Corner& corner) {
  return {corner.image, SOURCE_START(ROW, corner.row), SOURCE_START(COLUMN, corner.column)};
}
