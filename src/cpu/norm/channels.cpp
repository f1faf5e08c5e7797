// Batch, instance and group norm. A task takes a set of one sample's channels, and a share of their
// values in blocks. Kernels sum each block around the mean of the blocks before it, and those sums
// are joined in double precision. Where the sets alone occupy the workers, a task applies its
// result while the values are still cached.
#include <cmath>
#include <numeric>

#include "cpu/norm/blocks.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t widest_set = 512;
// Adding up a block's sums should cost little beside reading it.
constexpr int64_t fewest_rows = 64;
constexpr int64_t shortest_row = 8;
constexpr int64_t long_row = 4096;  // which a processor's prefetcher follows well
constexpr int64_t column_unit = 16;

// Of some values of a unit: their mean and summed squared deviations. Backward, first and second
// are the sums of g and g * (x - mean).
struct Sums {
  double count = 0;
  double first = 0;
  double second = 0;
};

// The update of Chan, Golub and LeVeque.
void join_moments(Sums& total, const Sums& part) {
  if (total.count == 0) return void(total = part);
  const double count = total.count + part.count;
  const double distance = part.first - total.first;
  const double step = distance * (part.count / count);
  total = {count, total.first + step, total.second + part.second + distance * step * total.count};
}

void join_gradients(Sums& total, const Sums& part, double weight = 1) {
  total.first += weight * part.first;
  total.second += weight * part.second;
}

template <class T>
class NormByChannels final : public NormMethod<T> {
  using Base = NormMethod<T>;
  using Base::block_elements, Base::p_, Base::transfer_, Base::kernels_, Base::row_axis_,
      Base::column_axis_;
  using typename Base::Job;

 public:
  NormByChannels(const ops::Norm& problem, Isa isa)
      : Base(problem, isa), channels_(p_.channels()), groups_(channels_ / p_.members) {
    cut_blocks();
    sets_per_sample_ = ceil_div(channels_, set_size_);
    sets_ = p_.samples * sets_per_sample_;
    const bool balanced = sets_ % this->workers() == 0 || sets_ >= this->wanted_tasks();
    shares_ = balanced ? 1 : std::min(values_.count(), ceil_div(this->wanted_tasks(), sets_));

    const auto extent = [&](int axis) {
      return axis == p_.channel_axis() ? set_size_ : values_.tile_size(axis);
    };
    this->reserve_buffers(extent(row_axis_) * extent(column_axis_));
    for (Scratch<T>& array : set_arrays_) array = this->template reserve_per_worker<T>(set_size_);
    sums_ = this->template reserve_shared<Sums>(p_.needs_totals() ? shares_ * p_.units() : 0);
    for (int which = 0; which < array_count; ++which) {
      arrays_[which] =
          this->template reserve_shared<T>(which < mean ? channels_ : p_.samples * groups_);
    }
  }

  void run(const Call& call) const override {
    read_vectors(call);
    if (shares_ == 1 && (set_size_ % p_.members == 0)) {
      this->for_each_task(sets_, [&](int64_t index, int worker) {
        const Set set = set_at(index);
        measure(call, set, 0, worker);
        finish(call, set);
        apply(call, set, 0, worker);
      });
    } else {
      const auto on_every_share = [&](auto step) {
        this->for_each_task(shares_ * sets_, [&](int64_t task, int worker) {
          (this->*step)(call, set_at(task % sets_), task / sets_, worker);
        });
      };
      if (p_.measures()) on_every_share(&NormByChannels::measure);
      for (int64_t sample = 0; sample < p_.samples; ++sample)
        finish(call, {sample, {0, channels_}});
      if (p_.applies()) on_every_share(&NormByChannels::apply);
    }
    write_vectors(call);
  }

 private:
  // Those before mean have an element for each channel, and the rest for each group of each sample.
  // Backward, dx is g * scale * inverse_std + (x - mean) * slope + offset.
  enum Array {
    scale,
    bias,
    first_total,
    second_total,
    mean,
    inverse_std,
    slope,
    offset,
    array_count
  };
  // A worker's own, with an element for each channel of a set.
  enum SetArray { centres, gains, firsts, seconds, set_array_count };

  struct Set {
    int64_t sample;
    Range channels;
  };

  void cut_blocks() {
    const int channel_axis = p_.channel_axis();
    const int finest = channel_axis - 1;
    Dims shape = p_.x.shape;
    shape[channel_axis] = 1;
    if (p_.samples > 1) shape[0] = 1;
    values_ = Tiling(shape);
    if (p_.mask || p_.interleaved() ||
        (shape[finest] < shortest_row && channels_ > shape[finest])) {
      per_ = Per::column;
      column_axis_ = channel_axis;
      row_axis_ = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
      if (p_.interleaved() && shape[finest] >= shortest_row) row_axis_ = finest;
      const int64_t whole_groups = std::lcm(column_unit, p_.members);
      set_size_ =
          even_part(channels_, widest_set, whole_groups <= widest_set ? whole_groups : column_unit);
      values_.cut(row_axis_, std::clamp(block_elements / set_size_, fewest_rows, 8 * fewest_rows));
    } else if (finest == p_.first_value_axis()) {
      per_ = Per::row;
      column_axis_ = finest;
      row_axis_ = channel_axis;
      // A block with all the rows of a large group would cut each of them short.
      const bool whole_groups =
          p_.members * std::min(shape[finest], widest_set) <= 4 * block_elements;
      set_size_ =
          even_part(channels_, block_elements / shape[finest], whole_groups ? p_.members : 1);
      values_.cut(finest, std::max(block_elements / set_size_, long_row), column_unit);
    } else {
      column_axis_ = finest;
      row_axis_ = finest > p_.first_value_axis() ? finest - 1 : no_axis;
      values_.cut(row_axis_, block_elements / values_.cut(finest, block_elements, column_unit));
    }
  }

  Set set_at(int64_t index) const {
    const int64_t first = index % sets_per_sample_ * set_size_;
    return {index / sets_per_sample_, {first, std::min(first + set_size_, channels_)}};
  }
  T* array(const Call& call, Array which) const { return arrays_[which].in(call); }
  T* own(const Call& call, SetArray which, int worker) const {
    return set_arrays_[which].in(call, worker);
  }
  Sums* sums_of(const Call& call, int64_t share, int64_t sample) const {
    return sums_.in(call) + (share * p_.samples + sample) * channels_;
  }

  void read_vectors(const Call& call) const {
    this->read_vector(call, p_.scale, 1, array(call, scale));
    this->read_vector(call, p_.bias, 0, array(call, bias));
    if (!p_.training) {
      this->read_vector(call, p_.running_mean, 0, array(call, mean));
      this->read_vector(call, p_.running_variance, 0, array(call, inverse_std));
      for (T& spread : std::span(array(call, inverse_std), channels_))
        spread = static_cast<T>(1 / std::sqrt(spread + p_.epsilon));
    } else if (!p_.forward()) {
      transfer_.read(statistics_in(call, p_.saved_mean), {array(call, mean), groups_});
      transfer_.read(statistics_in(call, p_.saved_inverse_std),
                     {array(call, inverse_std), groups_});
    }
  }

  Block statistics_in(const Call& call, const Operand& tensor) const {
    return {pointer_to(call[tensor]), tensor.dtype,     p_.samples, groups_,
            tensor.strides[0],        tensor.strides[1]};
  }

  void write_vectors(const Call& call) const {
    if (p_.forward() && p_.saved_mean) {
      transfer_.write({array(call, mean), groups_}, statistics_in(call, p_.saved_mean), unscaled);
      transfer_.write({array(call, inverse_std), groups_},
                      statistics_in(call, p_.saved_inverse_std), unscaled);
    }
    if (p_.forward() ? !p_.training || !p_.running_mean : !p_.dscale && !p_.dbias) return;

    T* const first = array(call, first_total);
    T* const second = array(call, second_total);
    sum_over_samples(call, first, second);
    if (p_.forward()) {
      const double weight = p_.momentum / static_cast<double>(p_.samples);
      this->write_vector(call, first, p_.running_mean, {weight, 1 - p_.momentum});
      this->write_vector(call, second, p_.running_variance,
                         {weight * p_.unbiasing(), 1 - p_.momentum});
    } else {
      this->write_vector(call, first, p_.dbias, scale_of(call));
      this->write_vector(call, second, p_.dscale, scale_of(call));
    }
  }

  // Of the means and variances, or of the units' parts of dbias and dscale.
  void sum_over_samples(const Call& call, T* first, T* second) const {
    const double per_value = 1 / static_cast<double>(p_.values());
    Sums* const totals = sums_of(call, 0, 0);
    for (int64_t sample = 0; sample < p_.samples; ++sample) {
      const Sums* const sums = sums_of(call, 0, sample);
      const T* const spreads = array(call, inverse_std) + sample * groups_;
      for_each_member({sample, {0, channels_}}, [&](int64_t c, int64_t group) {
        const Sums part = {0, sums[c].first,
                           sums[c].second * (p_.forward() ? per_value : spreads[group])};
        sample == 0 ? void(totals[c] = part) : join_gradients(totals[c], part);
      });
    }
    for (int64_t c = 0; c < channels_; ++c) {
      first[c] = static_cast<T>(totals[c].first);
      second[c] = static_cast<T>(totals[c].second);
    }
  }

  // Calls body(channel, its group), with one division in all.
  template <class Body>
  void for_each_member(Set set, const Body& body) const {
    int64_t group = set.channels.begin / p_.members,
            left = (group + 1) * p_.members - set.channels.begin;
    for (int64_t c = set.channels.begin; c < set.channels.end; ++c) {
      body(c, group);
      if (--left == 0) ++group, left = p_.members;
    }
  }

  // Gives each channel of the set its group's element.
  const T* spread_out(const Call& call, Set set, Array from, T* to) const {
    const T* const values = array(call, from) + set.sample * groups_;
    if (p_.members == 1) return values + set.channels.begin;
    for_each_member(set,
                    [&](int64_t c, int64_t group) { to[c - set.channels.begin] = values[group]; });
    return to;
  }

  NormBlock<T> terms_of(const Call& call, Set set, int worker) const {
    T* const gain = own(call, gains, worker);
    const T* const spreads = spread_out(call, set, inverse_std, gain);
    const T* const scales = array(call, scale) + set.channels.begin;
    for (int64_t c = 0; c < set.channels.size(); ++c) gain[c] = spreads[c] * scales[c];
    return {.per = per_,
            .centre = spread_out(call, set, mean, own(call, centres, worker)),
            .gain = gain,
            .bias = array(call, bias) + set.channels.begin};
  }

  template <class Body>
  void for_each_block(const Call& call, Set set, int64_t share, int worker,
                      const Body& body) const {
    const Range blocks = share_of(values_.count(), share, shares_);
    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      Job job{call, values_[index], worker};
      job.tile.ranges[p_.channel_axis()] = set.channels;
      if (p_.samples > 1) job.tile.ranges[0] = {set.sample, set.sample + 1};
      body(job);
    }
  }

  double values_in(const NormBlock<T>& block) const {
    return static_cast<double>((per_ == Per::row ? 1 : block.rows) *
                               (per_ == Per::column ? 1 : block.columns));
  }

  // The mean of an eighth of the values is near enough, even if one of them is far out. centre
  // is the block's.
  void estimate_means(NormBlock<T> block, int64_t count, T* centre, T* first, T* second) const {
    kernels_.first_values(block, count, centre);
    int64_t& length = per_ == Per::row ? block.columns : block.rows;
    length = std::min(length, round_up(ceil_div(length, 8), per_ == Per::row ? column_unit : 1));
    kernels_.sum(block, first, second);
    const auto weight = static_cast<T>(1 / values_in(block));
    for (int64_t c = 0; c < count; ++c) centre[c] += first[c] * weight;
  }

  void measure(const Call& call, Set set, int64_t share, int worker) const {
    if (!p_.measures()) return;
    const int64_t size = set.channels.size();
    Sums* const totals = sums_of(call, share, set.sample) + set.channels.begin;
    T* const first = own(call, firsts, worker);
    T* const second = own(call, seconds, worker);
    std::fill_n(totals, size, Sums{});
    if (!p_.forward()) {
      const NormBlock<T> terms = terms_of(call, set, worker);
      return for_each_block(call, set, share, worker, [&](const Job& job) {
        kernels_.sum(this->read_for_backward(job, terms), first, second);
        for (int64_t c = 0; c < size; ++c) join_gradients(totals[c], {0, first[c], second[c]});
      });
    }
    T* const centre = own(call, centres, worker);
    for_each_block(call, set, share, worker, [&](const Job& job) {
      const NormBlock<T> block = this->read_x(job, {.per = per_, .centre = centre});
      if (totals->count == 0) estimate_means(block, size, centre, first, second);
      kernels_.sum(block, first, second);
      const double count = values_in(block), weight = 1 / count;
      for (int64_t c = 0; c < size; ++c) {
        const double shift = first[c] * weight;
        join_moments(totals[c],
                     {count, centre[c] + shift, std::max(second[c] - shift * first[c], 0.0)});
        centre[c] = static_cast<T>(totals[c].first);
      }
    });
  }

  // Leaves each unit's sums in the place of its first share's.
  void gather_shares(const Call& call, Set set) const {
    Sums* const totals = sums_of(call, 0, set.sample);
    if (p_.totals) {
      const Dims& strides = p_.totals.strides;
      const double count = p_.forward() ? static_cast<double>(p_.values()) : 1;
      for (int64_t c = set.channels.begin; c < set.channels.end; ++c) {
        const T* const given =
            pointer_to<T>(call[p_.totals]) + set.sample * strides[1] + c * strides[2];
        totals[c] = {count, given[0], given[strides[0]] * count};
      }
      return;
    }
    for (int64_t share = 1; share < shares_; ++share) {
      const Sums* const parts = sums_of(call, share, set.sample);
      for (int64_t c = set.channels.begin; c < set.channels.end; ++c)
        p_.forward() ? join_moments(totals[c], parts[c]) : join_gradients(totals[c], parts[c]);
    }
  }

  // The set is whole groups.
  void finish(const Call& call, Set set) const {
    if (!p_.needs_totals()) return;
    gather_shares(call, set);
    const Sums* const sums = sums_of(call, 0, set.sample);
    const T* const scales = array(call, scale);
    const int64_t members = p_.members,
                  first_group = set.sample * groups_ + set.channels.begin / members;
    T* const means = array(call, mean) + first_group;
    T* const spreads = array(call, inverse_std) + first_group;
    T* const slopes = array(call, slope) + first_group;
    T* const offsets = array(call, offset) + first_group;
    const double per_value = 1 / static_cast<double>(p_.values() * members);
    for (int64_t c = set.channels.begin, group = 0; c < set.channels.end; ++group) {
      Sums total;
      for (const int64_t end = c + members; c < end; ++c)
        p_.forward() ? join_moments(total, sums[c]) : join_gradients(total, sums[c], scales[c]);
      if (p_.forward()) {
        means[group] = static_cast<T>(total.first);
        spreads[group] = 1 / std::sqrt(static_cast<T>(total.second * per_value + p_.epsilon));
      } else {
        const double r = spreads[group];
        offsets[group] = static_cast<T>(-r * total.first * per_value);
        slopes[group] = static_cast<T>(-r * (r * total.second * per_value) * r);
      }
    }
  }

  void apply(const Call& call, Set set, int64_t share, int worker) const {
    if (!p_.applies()) return;
    const NormBlock<T> terms = terms_of(call, set, worker);
    if (p_.forward()) {
      return for_each_block(call, set, share, worker,
                            [&](const Job& job) { this->write_y(job, this->read_x(job, terms)); });
    }
    const T *slopes = nullptr, *offsets = nullptr;
    if (p_.training && p_.output) {
      slopes = spread_out(call, set, slope, own(call, firsts, worker));
      offsets = spread_out(call, set, offset, own(call, seconds, worker));
    }
    for_each_block(call, set, share, worker, [&](const Job& job) {
      this->write_gradients(job, this->read_for_backward(job, terms), slopes, offsets);
    });
  }

  int64_t channels_;
  int64_t groups_;
  Per per_ = Per::block;  // how the channels lie in a block
  Tiling values_;
  int64_t set_size_ = 1;
  int64_t sets_per_sample_ = 0;
  int64_t sets_ = 0;
  int64_t shares_ = 0;
  Scratch<Sums> sums_;
  std::array<Scratch<T>, array_count> arrays_;
  std::array<Scratch<T>, set_array_count> set_arrays_;
};

}  // namespace

MethodPointer norm_by_channels(const ops::Norm& problem, Isa isa) {
  return make_method<NormByChannels>(problem, isa, problem.x.dtype);
}

}  // namespace lamina::cpu
