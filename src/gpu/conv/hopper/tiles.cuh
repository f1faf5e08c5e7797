// How TMA lays out an operand in shared memory, and the descriptors through which wgmma reads it.
// A tile is made of lines of 32, 64 or 128 bytes, swizzled over that same width. The swizzle is a
// function of the address alone, so a descriptor may start at any line of a tile.

namespace hopper {

constexpr auto format = static_cast<ptx::Format>(FORMAT);
// One wgmma takes this much of the reduction.
constexpr int slice_bytes = 32;
constexpr int slice_length = slice_bytes / sizeof(T);

template <int line_bytes>
FUNCTION u64 describe(u32 address, u32 leading_bytes, u32 stride_bytes) {
  constexpr u64 swizzle = line_bytes == 128 ? 1 : line_bytes == 64 ? 2 : 3;
  return swizzle << 62 | u64{stride_bytes / 16} << 32 | leading_bytes / 16 << 16 | address / 16;
}

// Nothing carries into the upper half, and saying so saves the issuing warp many instructions.
FUNCTION u64 moved_by(u64 descriptor, u32 bytes) {
  return descriptor >> 32 << 32 | (u32(descriptor) + bytes / 16);
}

// The upper of a thread's two rows, which are 8 apart, in a block of 64.
FUNCTION int thread_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
FUNCTION int thread_half() { return threadIdx.x % 128 / 64; }

// Each line runs along the reduction. Runs of eight lines are run_bytes apart.
template <int line_bytes, int run_bytes = 8 * line_bytes>
struct ReductionMajor {
  static constexpr bool in_registers = false;
  static constexpr bool transposed = false;
  static constexpr int block_bytes = 8 * run_bytes;  // of 64 rows
  static constexpr int slice_step = slice_bytes;
  static constexpr int part_step = 8 * line_bytes;

  static FUNCTION u64 descriptor(u32 address) {
    return describe<line_bytes>(address, 16, run_bytes);
  }
};

// Each line has one term. Runs of eight terms start run_lines apart, and the next line's worth
// of rows or columns starts panel_lines further on.
template <int line_bytes, int panel_lines, int run_lines = 8, int part_lines = 0>
struct SideMajor {
  static constexpr bool in_registers = false;
  static constexpr bool transposed = true;
  static constexpr int block_bytes = panel_lines * 64 * sizeof(T);
  static constexpr int slice_step = 2 * run_lines * line_bytes;
  static constexpr int part_step = part_lines * line_bytes;

  static FUNCTION u64 descriptor(u32 address) {
    return describe<line_bytes>(address, panel_lines * line_bytes, run_lines * line_bytes);
  }
};

// wgmma cannot transpose tf32. Such an operand comes in square boxes, with a line for each
// reduction, and takes one of the two ways below.
constexpr int box_side = 32;
constexpr int box_bytes = box_side * 128;

// The left one passes through registers. With evens_first, each slice's even stretches come before
// its odd ones, which spares the loads their bank conflicts.
template <bool evens_first>
struct ThroughRegisters {
  static constexpr bool in_registers = true;
  static constexpr int block_bytes = 2 * box_bytes;

  static FUNCTION void load(u32 (&fragment)[4], u32 block, int slice) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const u32 row = thread_row() + i % 2 * 8;
      const u32 reduction = evens_first ? threadIdx.x % 4 * 2 + i / 2 : threadIdx.x % 4 + i / 2 * 4;
      const u32 line = row / box_side * box_bytes + (slice * slice_length + reduction) * 128;
      fragment[i] = ptx::shared_at<u32>(block + line + (row % box_side * 4 ^ reduction * 16));
    }
  }
};

// The right one is transposed where it lies, to become ReductionMajor<128> with its evens first. A
// warp turns one quarter of each box: four squares of 8 x 8, which hold one another's mirror
// images.
template <int boxes>
FUNCTION void turn_quarter(u32 first_box, u32 quarter) {
  constexpr int together = MIN(boxes, 2);
  struct alignas(16) Terms {
    u32 at[4];
  } halves[together][2];
  const u32 column = threadIdx.x % 32, slice = column / 8 ^ quarter;
  const u32 from = first_box + slice * 8 * 128 + column * 4;
  const u32 to = first_box + column * 128 + (2 * slice ^ column % 8) * 16;
  UNROLL for (int i = 0; i < 8 * together; ++i) {
    const int box = i % together, reduction = i / together;
    halves[box][reduction % 2].at[reduction / 2] =
        ptx::shared_at<u32>((from ^ reduction * 16) + (box * box_bytes + reduction * 128));
  }
  __syncwarp();
  UNROLL for (int i = 0; i < 2 * together; ++i) {
    ptx::shared_at<Terms>((to ^ i % 2 * 16) + i / 2 * box_bytes) = halves[i / 2][i % 2];
  }
  if constexpr (boxes > together)
    turn_quarter<boxes - together>(first_box + together * box_bytes, quarter);
}

template <bool first, class First, class Second>
struct Choice {
  using Type = First;
};
template <class First, class Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool first, class First, class Second>
using Either = typename Choice<first, First, Second>::Type;

}  // namespace hopper
