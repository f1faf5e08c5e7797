// The filter in shared memory. It is read where it lies: a "row" is the (c, r, s) run of one
// position and output channel. A chunk of a row need not start on a 16-byte boundary, so the
// vectors that cover it are copied, and it starts `shift` elements into them: at most MAX_SHIFT.
#include "gpu/conv/local/pipeline.cuh"

namespace {

constexpr int row_vectors = CEIL_DIV(chunk_length + MAX_SHIFT, vector_size);
// When all rows have the same shift, the products run over the covering vectors as they are.
constexpr int padded_length = chunk_length + (EQUAL_SHIFTS ? MAX_SHIFT : 0);

// One chunk of consecutive rows of one position, and its copy in shared memory.
struct Rows {
  u32 shared;
  int start;   // in the filter
  int stride;  // between rows
  int count;   // of rows that exist

  FUNCTION Rows(u32 shared, const Layer& layer, int group, int p, int q, int first_k, int chunk)
      : shared(shared),
        start(p * layer.filter_p + q * layer.filter_q +
              (group * GROUP_OUTPUTS + first_k) * layer.filter_k + chunk * chunk_length),
        stride(layer.filter_k),
        count(GROUP_OUTPUTS - first_k) {}

  FUNCTION int shift(u32 row) const {
    if (MAX_SHIFT == 0) return 0;
    return (u32(start) + (EQUAL_SHIFTS ? 0 : row % vector_size * stride)) % vector_size;
  }
  // The padded term at which the chunk starts.
  FUNCTION int lead() const { return EQUAL_SHIFTS ? shift(0) : 0; }
  // Where a row's first covering vector is in the filter.
  FUNCTION int cover(int row) const {
    return EQUAL_SHIFTS ? start - shift(0) + row * stride : (start + row * stride) & -vector_size;
  }
  FUNCTION u32 address(u32 row, int padded) const {
    return shared + row * ROW_PITCH + (padded + (EQUAL_SHIFTS ? 0 : shift(row))) * element_bytes;
  }

  // The left operand that starts at a row and a padded term. It sums over the reduction, or over
  // the rows if transposed. Terms outside the chunk hold anything.
  template <bool transposed>
  FUNCTION void load(u32 (&a)[4], int row, int padded) const {
    if constexpr (EQUAL_SHIFTS && !transposed) {
      ptx::load_matrices(a, address(row + lane() % 16, padded + lane() / 16 * vector_size));
    } else if constexpr (EQUAL_SHIFTS && element_bytes == 2) {
      ptx::load_matrices<true>(
          a, address(row + lane() % 8 + lane() / 16 * 8, padded + lane() / 8 % 2 * 8));
    } else {
      gather(a, [&](u32 kept, u32 summed) {
        return transposed ? address(row + summed, padded + kept)
                          : address(row + kept, padded + summed);
      });
    }
    round_operands(a);
  }

  // A left operand whose elements are at address_of(its row, its summed index).
  template <class AddressOf>
  static FUNCTION void gather(u32 (&a)[4], AddressOf address_of) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const auto at = [&](int e) {
        return address_of(lane() / 4 + i % 2 * 8,
                          lane() % 4 * (vector_size / 4) + i / 2 * vector_size + e);
      };
      a[i] = element_bytes == 4
                 ? ptx::shared_at<u32>(at(0))
                 : ptx::shared_at<u16>(at(0)) | u32{ptx::shared_at<u16>(at(1))} << 16;
    }
  }
};

// Brings `count` Rows to shared memory. Those past the first `existing` become zeros.
template <int count, int threads>
class RowCopies {
 public:
  FUNCTION RowCopies(const T* w, const Layer& layer, int existing, u32 thread)
      : w_(w), last_vector_(layer.last_filter_vector), copies_(thread, [&](u32 i) {
          const int row = i / pitch;
          const int first = MIN(i % pitch, row_vectors - 1) * vector_size;
          return !ragged || row < existing ? row * layer.filter_k + first : absent;
        }) {}

  FUNCTION void start(const Rows& rows) const {
    copies_.template start<ragged>(rows.shared, rows.start, [&](int index) {
      // A chunk with a small shift needs one vector less, and the last may be past the filter.
      return w_ + (MAX_SHIFT == 0 ? index : MIN(index & -vector_size, last_vector_));
    });
  }

 private:
  static constexpr int pitch = ROW_PITCH / 16;
  static constexpr bool ragged = GROUP_OUTPUTS % count != 0;

  const T* w_;
  int last_vector_;
  Copies<count * pitch, threads> copies_;
};

}  // namespace
