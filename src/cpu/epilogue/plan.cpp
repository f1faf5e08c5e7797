// An epilogue as a pass of its own. A tile is a set of channels over a stretch of pixels, small
// enough that each step of the formula finds it in the first-level cache. A task takes a share of
// one set's tiles, and leaves its part of the totals. Memory is the limit.
#include "cpu/candidates.hpp"
#include "cpu/elementwise/kernel.hpp"
#include "cpu/epilogue/kernel.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "ops/epilogue.hpp"

namespace lamina::cpu {
namespace {

enum Axis { images, channels, rows, pixels };

constexpr int64_t tile_elements = 2048;
constexpr int64_t most_channels = 256;

// The sums of e and of e * (x - centre), as in the kernel. Moments keep the centre at their mean.
struct Totals {
  double first = 0, second = 0, centre = 0, count = 0;

  void add_sums(const Totals& other) {
    first += other.first;
    second += other.second;
  }
  void add_moments(const Totals& other) {
    const double offset = other.first / other.count;
    const double step = other.centre - centre + offset;
    const double weight = other.count / (count + other.count);
    second += std::max(other.second - other.first * offset, 0.0) + step * weight * count * step;
    centre += step * weight;
    count += other.count;
  }
};

template <class T>
class TiledEpilogue final : public Method {
 public:
  TiledEpilogue(const ops::EpiloguePass& pass, Isa isa)
      : Method(isa, 2 * streaming_cycles(isa, pass.bytes())),
        result_(pass.result),
        epilogue_(pass.epilogue),
        changes_results_(pass.changes_results()),
        interleaved_(pass.interleaved()),
        segments_(pass.segments()),
        transfer_(isa),
        kernels_(kernels_for<EpilogueKernels<T>>(isa)),
        elementwise_(kernels_for<ElementwiseKernels<T>>(isa)) {
    const Dims& shape = result_.shape;
    // A set holds whole bytes of a mask.
    const int64_t wanted = interleaved_ ? most_channels : tile_elements / shape[pixels];
    set_size_ =
        even_part(shape[channels], std::clamp<int64_t>(wanted / 8 * 8, 8, most_channels), 8);
    sets_ = ceil_div(shape[channels], set_size_);
    stretches_ = Tiling({shape[images], 1, shape[rows], shape[pixels]});
    stretches_.cut(pixels, tile_elements / set_size_);
    shares_ = std::min(ceil_div(wanted_tasks(), segments_ * sets_), stretches_.count() / segments_);
    if (epilogue_.totals) parts_ = reserve_shared<Totals>(segments_ * shares_ * shape[channels]);
  }

  void run(const Call& call) const override {
    for_each_task(segments_ * shares_ * sets_, [&](int64_t task, int) { run_task(call, task); });
    if (epilogue_.totals) join_parts(call);
  }

 private:
  using Buffer = std::array<T, tile_elements>;

  struct Lines {
    std::array<T, most_channels> centre, slope, offset;
    operator ChannelLines<T>() const { return {centre.data(), slope.data(), offset.data()}; }
  };

  // One tile, and how the kernels see it.
  struct Work {
    const Call& call;
    Tile tile;
    ChannelBlock block;

    Matrix<T> in(Buffer& buffer) const { return {buffer.data(), block.columns}; }
  };

  // The values of a vector, or of a statistic for each image and group, at a set's channels.
  void read_channels(const Call& call, const Operand& operand, int64_t image, Range set, T absent,
                     T* values) const {
    std::fill_n(values, set.size(), absent);
    if (!operand) return;
    const int axis = operand.rank() == 1 ? 0 : 1;
    const int64_t group_size = result_.shape[channels] / operand.shape[axis];
    const int64_t first = set.begin / group_size;
    const int64_t start = image * operand.strides[0] * axis + first * operand.strides[axis];
    transfer_.read(place_in(call, operand, start),
                   {{ceil_div(set.end, group_size) - first, operand.strides[axis], 1}}, values);
    for (int64_t c = set.size(); c-- > 0;) values[c] = values[(set.begin + c) / group_size - first];
  }

  void run_task(const Call& call, int64_t task) const {
    const int64_t part = task / sets_;
    const int64_t segment = part / shares_;
    const int64_t first_channel = task % sets_ * set_size_;
    const Range set{first_channel, std::min(first_channel + set_size_, result_.shape[channels])};
    const ops::EarlierNorm& earlier = epilogue_.norm;
    Lines own, norm;
    read_channels(call, epilogue_.scale, 0, set, 1, own.slope.data());
    read_channels(call, epilogue_.shift, 0, set, 0, own.offset.data());
    read_channels(call, earlier.mean, segment, set, 0, norm.centre.data());
    read_channels(call, earlier.inverse_std, segment, set, 1, norm.slope.data());
    read_channels(call, earlier.bias, 0, set, 0, norm.offset.data());
    std::array<T, most_channels> norm_scale;
    read_channels(call, earlier.scale, 0, set, 1, norm_scale.data());
    for (int64_t c = 0; c < set.size(); ++c) norm.slope[c] *= norm_scale[c];
    own.centre.fill(0);

    Totals* totals = nullptr;
    if (epilogue_.totals) {
      totals = parts_.in(call) + part * result_.shape[channels] + set.begin;
      std::fill_n(totals, set.size(), Totals{});
    }
    const int64_t per_segment = stretches_.count() / segments_;
    const Range share = share_of(per_segment, part % shares_, shares_);
    for (int64_t index = share.begin; index < share.end; ++index) {
      Tile tile = stretches_[segment * per_segment + index];
      tile.ranges[channels] = set;
      run_tile({call, tile, {tile.size(row_axis()), tile.size(column_axis()), interleaved_}}, own,
               norm, totals);
    }
  }

  void run_tile(const Work& work, const Lines& own, const Lines& norm, Totals* totals) const {
    alignas(cache_line) Buffer result_buffer, x_buffer, spare;
    const Block stored = block_of(work, result_);
    const Matrix<T> values = transfer_.input(stored, result_buffer.data());
    const Matrix<T> x = input(work, epilogue_.norm.x, x_buffer);
    if (epilogue_.scale || epilogue_.shift || epilogue_.residual)
      kernels_.line(work.block, values, own, input(work, epilogue_.residual, spare), values);

    const auto& [function, parameter] = epilogue_.activation;
    if (!epilogue_.mirrored) {
      if (epilogue_.saved) save(work, values, spare);
      if (epilogue_.activation) apply(work, function, parameter, values, {}, values);
    } else if (epilogue_.activation) {
      apply(work, LAMINA_BACKWARD + function, parameter, values, gate(work, x, norm, spare),
            values);
    }
    if (changes_results_) transfer_.commit(values, stored, unscaled);

    if (totals == nullptr) return;
    if (epilogue_.mirrored) return add_sums(work, values, x, norm, totals);
    // Moments are those of the results as they are stored, which is what a norm will read.
    if (changes_results_ && is_16_bit(stored.dtype)) transfer_.read(stored, values);
    add_moments(work, values, totals);
  }

  void apply(const Work& work, lamina_function function, double parameter, Matrix<T> a, Matrix<T> b,
             Matrix<T> y) const {
    const auto numbers = [](Matrix<T> matrix) {
      return Numbers<T>{matrix.data, matrix.stride, matrix.data != nullptr ? 1 : 0};
    };
    elementwise_.apply(function, {work.block.rows,
                                  work.block.columns,
                                  {numbers(a), numbers(b)},
                                  numbers(y),
                                  T(parameter),
                                  0});
  }

  // Calls visit(byte, first, step) for each byte of the tile's mask. Its eight bits belong to the
  // elements of a buffer at first, first + step and so on.
  template <class Visit>
  void for_each_mask_byte(const Work& work, const Visit& visit) const {
    const Operand& mask = epilogue_.saved;
    Tile corner = work.tile;
    corner.ranges[channels].begin /= 8;
    uint8_t* const bytes = pointer_to<uint8_t>(work.call[mask]) + corner.offset_in(mask);
    const int64_t channel_step = interleaved_ ? 1 : work.block.columns;
    const int64_t pixel_step = interleaved_ ? work.block.columns : 1;
    for (int64_t pixel = 0; pixel < work.tile.size(pixels); ++pixel) {
      for (int64_t octet = 0; octet < work.tile.size(channels) / 8; ++octet) {
        visit(bytes[pixel * mask.strides[pixels] + octet * mask.strides[channels]],
              pixel * pixel_step + 8 * octet * channel_step, channel_step);
      }
    }
  }

  void save(const Work& work, Matrix<T> values, Buffer& slopes) const {
    if (!epilogue_.has_mask())
      return transfer_.write(values, block_of(work, epilogue_.saved), unscaled);
    // With a parameter of 0, the two slopes are 1 and 0.
    slopes.fill(1);
    apply(work, LAMINA_BACKWARD + epilogue_.activation.function, 0, work.in(slopes), values,
          work.in(slopes));
    for_each_mask_byte(work, [&](uint8_t& byte, int64_t first, int64_t step) {
      int bits = 0;
      for (int bit = 0; bit < 8; ++bit) bits |= (slopes[first + bit * step] != 0 ? 1 : 0) << bit;
      byte = static_cast<uint8_t>(bits);
    });
  }

  // Where the activation's derivative is taken.
  Matrix<T> gate(const Work& work, Matrix<T> x, const Lines& norm, Buffer& z) const {
    if (epilogue_.has_mask()) {
      // Each activation that has a mask passes the gradient at 1, and not at -1.
      for_each_mask_byte(work, [&](uint8_t byte, int64_t first, int64_t step) {
        for (int bit = 0; bit < 8; ++bit) z[first + bit * step] = T((byte >> bit & 1) * 2 - 1);
      });
    } else if (epilogue_.saved) {
      return input(work, epilogue_.saved, z);
    } else {
      kernels_.line(work.block, x, norm, {}, work.in(z));
    }
    return work.in(z);
  }

  void add_sums(const Work& work, Matrix<T> values, Matrix<T> x, const Lines& norm,
                Totals* totals) const {
    std::array<T, most_channels> first, second;
    const bool has_x = x.data != nullptr;
    kernels_.sum(work.block, has_x ? x : values, values, norm.centre.data(), first.data(),
                 second.data());
    for (int64_t c = 0; c < work.tile.size(channels); ++c)
      totals[c].add_sums({first[c], has_x ? second[c] : 0});
  }

  void add_moments(const Work& work, Matrix<T> values, Totals* totals) const {
    const int64_t count = work.tile.size(channels);
    const auto size = static_cast<double>(work.tile.size(pixels));
    std::array<T, most_channels> centre, first, second;
    for (int64_t c = 0; c < count; ++c)
      centre[c] = values.data[interleaved_ ? c : c * values.stride];
    kernels_.sum(work.block, values, {}, centre.data(), first.data(), second.data());
    for (int64_t c = 0; c < count; ++c)
      totals[c].add_moments({first[c], second[c], centre[c], size});
  }

  void join_parts(const Call& call) const {
    const Operand& totals = epilogue_.totals;
    const int64_t count = totals.shape[2];
    const int64_t parts = segments_ / totals.shape[1] * shares_;
    for (int64_t image = 0; image < totals.shape[1]; ++image) {
      const Totals* own = parts_.in(call) + image * parts * count;
      for (int64_t c = 0; c < count; ++c) {
        Totals total;
        for (int64_t part = 0; part < parts; ++part) {
          const Totals& next = own[part * count + c];
          epilogue_.mirrored ? total.add_sums(next) : total.add_moments(next);
        }
        T* const pair =
            pointer_to<T>(call[totals]) + image * totals.strides[1] + c * totals.strides[2];
        pair[0] = T(epilogue_.mirrored ? total.first : total.centre);
        pair[totals.strides[0]] = T(epilogue_.mirrored ? total.second : total.second / total.count);
      }
    }
  }

  int row_axis() const { return interleaved_ ? pixels : channels; }
  int column_axis() const { return interleaved_ ? channels : pixels; }
  Block block_of(const Work& work, const Operand& operand) const {
    return work.tile.block_of(work.call, operand, row_axis(), column_axis());
  }
  // Null for an absent operand.
  Matrix<T> input(const Work& work, const Operand& operand, Buffer& buffer) const {
    return operand ? transfer_.input(block_of(work, operand), buffer.data()) : Matrix<T>{};
  }

  Operand result_;
  ops::Epilogue epilogue_;
  bool changes_results_;
  bool interleaved_;
  int64_t segments_;
  Transfer<T> transfer_;
  EpilogueKernels<T> kernels_;
  ElementwiseKernels<T> elementwise_;
  int64_t set_size_ = 0;
  int64_t sets_ = 0;
  Tiling stretches_;
  int64_t shares_ = 0;
  Scratch<Totals> parts_;
};

}  // namespace

Candidates candidates(const ops::EpiloguePass& problem) {
  Candidates all;
  offer<TiledEpilogue>(all, "tiled", problem, problem.result.dtype);
  return all;
}

}  // namespace lamina::cpu
