// Layer and RMS norm. A block is a few whole rows, which stay cached between the sums and the
// result. A task takes a share of the blocks, and keeps its own sums of the parameters' gradients.
#include "cpu/norm/blocks.hpp"

namespace lamina::cpu {
namespace {

// Rows whose terms are added in the working type, before their sum goes into a double.
constexpr int64_t rows_per_partial_sum = 256;
// Clearing and adding a share's sums costs as much as several rows do.
constexpr int64_t fewest_rows_in_share = 32;
// Where the rows are neighbours in memory, a block takes at least a cache line of them.
constexpr int64_t row_unit = 16;

template <class T>
class NormByRows final : public NormMethod<T> {
  using Base = NormMethod<T>;
  using Base::block_elements, Base::p_, Base::transfer_, Base::kernels_, Base::row_axis_,
      Base::column_axis_;
  using typename Base::Job;

 public:
  NormByRows(const ops::Norm& problem, Isa isa)
      : Base(problem, isa), features_(p_.channels()), blocks_(p_.x.shape) {
    column_axis_ = p_.channel_axis();
    row_axis_ = column_axis_ - 1;
    blocks_.cut(column_axis_, features_);
    const bool transposes = !p_.interleaved() && features_ <= block_elements;
    // Each step of a block reads other tensors, so short blocks keep more streams going. One that
    // is transposed takes a run from every feature's plane, and those should be long.
    const int64_t short_block = block_elements / (p_.forward() ? 4 : 8);
    const int64_t transposed_rows = std::max(2 * block_elements / features_, 2 * row_unit);
    const int64_t rows = transposes ? blocks_.cut(row_axis_, transposed_rows, row_unit)
                                    : blocks_.cut(row_axis_, short_block / features_);
    const int64_t worthwhile =
        std::max<int64_t>(this->workers(), p_.x.count() / features_ / fewest_rows_in_share);
    shares_ = std::min({blocks_.count(), this->wanted_tasks(), worthwhile});

    this->reserve_buffers(rows * features_);
    for (Scratch<T>& array : row_arrays_) array = this->template reserve_per_worker<T>(rows);
    scale_ = this->template reserve_shared<T>(features_);
    bias_ = this->template reserve_shared<T>(features_);
    if (p_.forward()) return;
    partial_sums_ = this->template reserve_per_worker<T>(2 * features_);
    share_sums_ = this->template reserve_shared<double>(2 * features_, shares_);
  }

  void run(const Call& call) const override {
    this->read_vector(call, p_.scale, 1, scale_.in(call));
    this->read_vector(call, p_.bias, 0, bias_.in(call));
    this->for_each_task(shares_, [&](int64_t share, int worker) {
      p_.forward() ? normalise_share(call, share, worker)
                   : differentiate_share(call, share, worker);
    });
    if (p_.forward()) return;

    double* const totals = share_sums_.in(call);
    for (int64_t share = 1; share < shares_; ++share) {
      for (int64_t i = 0; i < 2 * features_; ++i) totals[i] += totals[share * 2 * features_ + i];
    }
    T* const rounded = partial_sums_.in(call);
    for (int64_t i = 0; i < 2 * features_; ++i) rounded[i] = static_cast<T>(totals[i]);
    this->write_vector(call, rounded, p_.dbias, scale_of(call));
    this->write_vector(call, rounded + features_, p_.dscale, scale_of(call));
  }

 private:
  // A worker's own, with an element for each row of a block.
  struct RowArrays {
    T *mean, *inverse_std, *first, *second;
  };

  RowArrays arrays_of(const Job& job) const {
    const auto own = [&](int which) { return row_arrays_[which].in(job.call, job.worker); };
    return {own(0), own(1), own(2), own(3)};
  }

  NormBlock<T> terms_of(const Job& job) const {
    const RowArrays own = arrays_of(job);
    return {.per = Per::row,
            .centre = own.mean,
            .gain = own.inverse_std,
            .bias = bias_.in(job.call),
            .factor = scale_.in(job.call)};
  }

  Block statistics_in(const Job& job, const Operand& tensor) const {
    return job.tile.block_of(job.call, tensor, no_axis, row_axis_);
  }

  void normalise_share(const Call& call, int64_t share, int worker) const {
    const Range blocks = share_of(blocks_.count(), share, shares_);
    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      const Job job{call, blocks_[index], worker};
      const NormBlock<T> block = this->read_x(job, terms_of(job));
      const auto [mean, inverse_std, first, second] = arrays_of(job);
      kernels_.measure_rows(block, p_.centred(), static_cast<T>(p_.epsilon), mean, inverse_std);
      if (p_.saved_mean) transfer_.write({mean, 0}, statistics_in(job, p_.saved_mean), unscaled);
      if (p_.saved_inverse_std)
        transfer_.write({inverse_std, 0}, statistics_in(job, p_.saved_inverse_std), unscaled);
      this->write_y(job, block);
    }
  }

  void differentiate_share(const Call& call, int64_t share, int worker) const {
    double* const totals = share_sums_.in(call) + share * 2 * features_;
    T* const partial = partial_sums_.in(call, worker);
    std::fill_n(totals, 2 * features_, 0.0);
    std::fill_n(partial, 2 * features_, T{0});
    const Range blocks = share_of(blocks_.count(), share, shares_);
    for (int64_t index = blocks.begin, pending = 0; index < blocks.end; ++index) {
      const Job job{call, blocks_[index], worker};
      differentiate_block(job, partial, partial + features_);
      pending += job.tile.size(row_axis_);
      if (pending < rows_per_partial_sum && index + 1 < blocks.end) continue;
      for (int64_t i = 0; i < 2 * features_; ++i) totals[i] += std::exchange(partial[i], T{0});
      pending = 0;
    }
  }

  void differentiate_block(const Job& job, T* dbias, T* dscale) const {
    const auto [mean, inverse_std, first, second] = arrays_of(job);
    const int64_t rows = job.tile.size(row_axis_);
    std::fill_n(mean, rows, T{0});
    if (p_.centred()) transfer_.read(statistics_in(job, p_.saved_mean), {mean, 0});
    transfer_.read(statistics_in(job, p_.saved_inverse_std), {inverse_std, 0});
    const NormBlock<T> block = this->read_for_backward(job, terms_of(job));
    kernels_.sum_both_ways(block, first, second, dbias, dscale);

    const T per_feature = 1 / static_cast<T>(features_);
    for (int64_t row = 0; row < rows; ++row) {
      const T r = inverse_std[row];
      first[row] = p_.centred() ? -r * (first[row] * per_feature) : 0;
      second[row] = -r * (second[row] * per_feature) * r;
    }
    this->write_gradients(job, block, second, first);
  }

  int64_t features_;
  Tiling blocks_;
  int64_t shares_ = 1;
  Scratch<T> scale_, bias_, partial_sums_;
  Scratch<double> share_sums_;
  std::array<Scratch<T>, 4> row_arrays_;
};

}  // namespace

MethodPointer norm_by_rows(const ops::Norm& problem, Isa isa) {
  return make_method<NormByRows>(problem, isa, problem.x.dtype);
}

}  // namespace lamina::cpu
