// A task adds up one band of rows of one result, patch by patch in their order. It needs a buffer
// only if the result is strided or scaled.
#include "core/complex.hpp"
#include "cpu/candidates.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "cpu/patches/kernel.hpp"
#include "ops/patches.hpp"

namespace lamina::cpu {
namespace {

// A band of patches stays in the first-level cache. One of the image is taller, since each band
// reads every corner, and a piece of each patch that meets it.
constexpr int64_t patch_band_bytes = 16 << 10;
constexpr int64_t image_band_bytes = 256 << 10;

Range overlap(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }
Range moved(Range range, int64_t by) { return {range.begin + by, range.end + by}; }

template <class T>
class PatchesByBands final : public Method {
 public:
  PatchesByBands(const ops::Patches& p, Isa isa)
      : Method(isa, p.terms() * streaming_cycles(isa, 2 * size_of(p.image.dtype)) +
                        streaming_cycles(isa, p.result().bytes())),
        p_(p),
        parts_(parts_in(p.image.dtype)),
        rows_(p.scatters ? p.image_rows : p.rows),
        columns_(p.scatters ? p.image_columns : p.columns),
        runs_(p.scatters ? 1 : p.runs()),
        kernels_(kernels_for<PatchKernels<T>>(isa)),
        transfer_(isa) {
    const int64_t bytes = p.scatters ? image_band_bytes : patch_band_bytes;
    const int64_t wanted = std::max(ceil_div(rows_ * columns_ * size_of(p.image.dtype), bytes),
                                    ceil_div(wanted_tasks(), p.batch.product() * runs_));
    bands_ = std::min(rows_, wanted);
    sums_ = reserve_per_worker<T>(ceil_div(rows_, bands_) * columns_ * parts_);
  }

  void run(const Call& call) const override {
    for_each_task(p_.batch.product() * runs_ * bands_, [&](int64_t task, int worker) {
      const int64_t result = task / bands_;
      run_band(call, result / runs_, result % runs_, share_of(rows_, task % bands_, bands_),
               sums_.in(call, worker));
    });
  }

 private:
  // A corner far outside the image is brought to where its patch only just misses it.
  int64_t corner(const Call& call, int64_t patch, int axis) const {
    const int64_t at = patch * p_.corners.strides[0] + axis * p_.corners.strides[1];
    const int64_t value = p_.corners.dtype == DType::int64
                              ? pointer_to<int64_t>(call[p_.corners])[at]
                              : pointer_to<int32_t>(call[p_.corners])[at];
    return std::clamp(value, -ops::max_extent, ops::max_extent);
  }

  void run_band(const Call& call, int64_t item, int64_t run, Range band, T* buffer) const {
    const auto start_of = [&](const ops::PatchOperand& operand) {
      return pointer_to<T>(call[operand]) +
             parts_ * offset_at(item, p_.batch, operand.batch_strides);
    };
    const auto rows_of = [&](const ops::PatchOperand& operand, int64_t patch, int64_t row,
                             int64_t column) {
      const int64_t offset =
          patch * operand.patch_stride + row * operand.row_stride + column * operand.column_stride;
      return PatchRows<T>{start_of(operand) + parts_ * offset, operand.row_stride,
                          operand.column_stride};
    };
    const ops::PatchOperand& y = p_.scatters ? p_.image : p_.patches;
    T* first = start_of(y) + parts_ * (run * y.patch_stride + band.begin * y.row_stride);
    const bool direct = y.column_stride == 1 && is_unscaled(scale_of(call));
    T* sums = direct ? first : buffer;
    const int64_t stride = parts_ * (direct ? y.row_stride : columns_);
    for (int64_t row = 0; row < band.size(); ++row) {
      std::fill_n(sums + row * stride, parts_ * columns_, T{0});
    }

    const int64_t end = p_.scatters ? p_.count : std::min(p_.count, (run + 1) * p_.run);
    for (int64_t patch = run * p_.run; patch < end; ++patch) {
      // These ranges are within the patch.
      const int64_t top = corner(call, patch, 0);
      const Range rows = p_.scatters ? overlap({0, p_.rows}, moved(band, -top))
                                     : overlap(band, {-top, p_.image_rows - top});
      if (rows.empty()) continue;
      const int64_t left = corner(call, patch, 1);
      const Range columns = overlap({0, p_.columns}, {-left, p_.image_columns - left});
      if (columns.empty()) continue;

      const PatchRows<T> factor = rows_of(p_.factor, patch, rows.begin, columns.begin);
      const int64_t at = (rows.begin - band.begin) * stride + parts_ * columns.begin;
      if (p_.scatters) {
        kernels_.add_products(factor, rows_of(p_.patches, patch, rows.begin, columns.begin), parts_,
                              true, rows.size(), columns.size(),
                              sums + (at + top * stride + parts_ * left), stride);
      } else {
        kernels_.add_products(rows_of(p_.image, 0, top + rows.begin, left + columns.begin), factor,
                              parts_, p_.conjugates, rows.size(), columns.size(), sums + at,
                              stride);
      }
    }

    if (direct) return;
    transfer_.write(sums,
                    {{band.size(), parts_ * y.row_stride, stride},
                     {columns_, parts_ * y.column_stride, parts_},
                     {parts_, 1, 1}},
                    {first, dtype_of<T>}, scale_of(call));
  }

  ops::Patches p_;
  int parts_;
  int64_t rows_, columns_;  // of a result
  int64_t runs_;
  int64_t bands_ = 1;
  PatchKernels<T> kernels_;
  Transfer<T> transfer_;
  Scratch<T> sums_;
};

}  // namespace

Candidates candidates(const ops::Patches& problem) {
  Candidates all;
  offer<PatchesByBands>(all, "bands", problem, part_of(problem.image.dtype));
  return all;
}

}  // namespace lamina::cpu
