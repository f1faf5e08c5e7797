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
template <int line_bytes, int panel_lines, int run_lines = 8>
struct SideMajor {
  static constexpr bool in_registers = false;
  static constexpr bool transposed = true;
  static constexpr int block_bytes = panel_lines * 64 * sizeof(T);
  static constexpr int slice_step = 2 * run_lines * line_bytes;
  static constexpr int part_step = 0;  // it is never cut into parts

  static FUNCTION u64 descriptor(u32 address) {
    return describe<line_bytes>(address, panel_lines * line_bytes, run_lines * line_bytes);
  }
};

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
