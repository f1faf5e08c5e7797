// Locally connected layers: one matrix product for each position, over the whole batch. A task
// takes a tile of positions, and streams their filters once, a block of rows at a time. Nothing is
// unfolded: a table tells where each weight of a row meets the task's box of x.
//
// The boxes of neighbouring tiles overlap. So in the backward_data pass each tile sums into a box
// of its own, and a second step adds those up in a fixed order.
#include "cpu/conv/direction.hpp"
#include "cpu/conv/local_operands.hpp"
#include "cpu/conv/methods.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

using enum ops::ConvPass;

// Bounds a tile's box of x, unless one position's exceeds it.
constexpr int64_t box_elements = 512 << 10;
// This many samples repay streaming the filter again.
constexpr int64_t enough_samples = 64;
// y is transposed in bands of rows that have this many pixels.
constexpr int64_t band_pixels = 64;
// A block and the next one share the second-level cache. Blocks are larger where it costs more to
// go over a window again: with several chunks of samples, or when it has to be transposed.
constexpr int64_t block_bytes = 32 << 10;
constexpr int64_t large_block_bytes = 160 << 10;
constexpr int64_t dx_part_elements = 32 << 10;

// The samples that a kernel takes at once.
template <class T>
int64_t chunk_width(const ops::Conv& conv, Isa isa) {
  const int64_t whole = round_up(conv.batch(), lanes_of<T>(isa));
  return conv.pass == backward_filter ? whole : std::min(whole, 2 * lanes_of<T>(isa));
}

template <class T>
double local_cycles(const ops::Conv& conv, Isa isa) {
  const auto lanes = static_cast<double>(lanes_of<T>(isa));
  const auto batch = static_cast<double>(conv.batch());
  const double vectors =
      static_cast<double>(round_up(conv.batch(), chunk_width<T>(conv, isa))) / lanes;
  const double per_product = isa == Isa::baseline ? 0.8 : 0.55;
  const double per_weight =
      conv.pass == backward_filter
          ? per_product * batch / lanes + 4 * vectors / static_cast<double>(conv.group_outputs())
          : per_product * vectors;
  const double images = static_cast<double>(conv.x.count() + conv.y.count()) / batch;
  return (per_weight + 0.4) * static_cast<double>(conv.w.count()) + images * vectors * lanes;
}

// The taps of one output that land in a box of x, and the first one's offset in the box.
struct Patch {
  Range r, s;
  int64_t offset;

  template <class T>
  Patch(const ops::Conv& conv, int64_t p, int64_t q, const Box& box, Pixels<T> x)
      : r(taps_within(conv.rows, p, box.h)), s(taps_within(conv.columns, q, box.w)) {
    const int64_t h = p * conv.rows.stride + r.begin * conv.rows.dilation - conv.rows.pad;
    const int64_t w = q * conv.columns.stride + s.begin * conv.columns.dilation - conv.columns.pad;
    offset = taps() == 0 ? 0 : (h - box.h.begin) * x.h + (w - box.w.begin) * x.w;
  }

  int64_t taps() const { return r.size() * s.size(); }
  bool has(int64_t row, int64_t column) const {
    return row >= r.begin && row < r.end && column >= s.begin && column < s.end;
  }
};

ops::Conv as_forward(ops::Conv conv) {
  conv.pass = forward;
  return conv;
}

template <class T>
class Local final : public Method {
 public:
  Local(const ops::Conv& conv, Isa isa)
      : Method(isa, local_cycles<T>(conv, isa)),
        conv_(conv),
        bias_(conv.epilogue().shift),
        finisher_(*this, conv.result(), {.activation = conv.epilogue().activation}),
        kernels_(kernels_for<LocalKernels<T>>(isa)),
        images_(isa, chunk_width<T>(conv, isa)),
        block_rows_(block_rows()),
        group_blocks_(ceil_div(conv.group_outputs(), block_rows_)),
        filter_(*this, conv, block_rows_),
        tiles_(cut_tiles()) {
    const BoxSize tile = tiles_.box_size();
    x_size_ = round_up(images_.size(most_x_of(tile)), cache_line);
    band_rows_ = even_part(tile.h, ceil_div(band_pixels, tile.w));
    y_ = reserve_per_worker<T>(images_.size({tile.n, band_rows_, tile.w, tile.c * block_rows_}));
    offsets_ = reserve_per_worker<int64_t>(filter_.reduction());
    if (conv.pass == backward_filter)
      strip_ = reserve_per_worker<T>(images_.width() * local_strip_vectors * lanes_of<T>(isa));
    if (conv.pass != backward_data) {
      x_ = reserve_per_worker<T>(x_size_);
      return;
    }
    wave_tiles_ = tiles_.count() / ceil_div(conv.batch(), tile.n);
    x_ = reserve_shared<T>(x_size_, wave_tiles_);
    dx_parts_ = cut_dx(tile.n);
    dx_ = reserve_per_worker<T>(images_.size(dx_parts_.box_size()));
  }

  void run(const Call& call) const override {
    if (conv_.pass == backward_data) {
      for (int64_t first = 0; first < tiles_.count(); first += wave_tiles_) run_wave(call, first);
      return;
    }
    for_each_task(tiles_.count(), [&](int64_t task, int worker) {
      const Box tile = tiles_[task];
      sweep(call, worker, tile, images_.read(call, conv_.x, x_of(tile), x_.in(call, worker)));
    });
  }

 private:
  // Whole register tiles of 6 or 8 rows.
  int64_t block_rows() const {
    const bool large = conv_.pass == backward_filter || conv_.batch() > images_.width();
    // Each worker has room for a block, and together they stay a small part of the filter.
    const int64_t share = conv_.w.bytes() / (int64_t{8} * workers());
    const int64_t bytes = large ? std::min(large_block_bytes, share) : block_bytes;
    const int64_t row_bytes = conv_.taps() * conv_.group_inputs() * int64_t{sizeof(T)};
    const int64_t unit = images_.width() == lanes_of<T>(isa()) ? 8 : 24;
    return even_part(conv_.group_outputs(), std::max({bytes / row_bytes, unit, int64_t{16}}), unit);
  }

  Range channels_of(int64_t block) const {
    const int64_t group = block / group_blocks_;
    const int64_t first = group * conv_.group_outputs() + block % group_blocks_ * block_rows_;
    return {first, std::min(first + block_rows_, (group + 1) * conv_.group_outputs())};
  }

  // The channel axis of a tile counts blocks.
  Box y_of(Box tile) const {
    tile.c = {channels_of(tile.c.begin).begin, channels_of(tile.c.end - 1).end};
    return tile;
  }
  Box x_of(const Box& tile) const { return windows_.source_of(y_of(tile)); }
  BoxSize most_x_of(BoxSize tile) const {
    const int64_t groups = std::min(conv_.groups, ceil_div(tile.c - 1, group_blocks_) + 1);
    return with_channels(windows_.most_source_of(tile), groups * conv_.group_inputs());
  }

  // Tiles keep rows that are long enough to transpose. Those of the backward_data pass are few and
  // square, so that little overlaps, and the batch is cut until their boxes take little memory.
  BoxTiling cut_tiles() const {
    const bool scatters = conv_.pass == backward_data;
    const BoxSize whole = with_channels(extent_of(conv_.y), conv_.groups * group_blocks_);
    const int64_t budget = (conv_.x.count() + conv_.w.count() + conv_.y.count()) / 8;
    const int64_t wanted = ceil_div(wanted_tasks(), !scatters ? 1 : budget > box_elements ? 2 : 4);
    const auto halve = [](int64_t& size, int64_t least) {
      return size > least && (size = ceil_div(size, 2)) > 0;
    };
    BoxSize tile = whole;
    if (conv_.pass == forward) tile.n = even_part(whole.n, enough_samples, images_.width());
    const auto halve_image = [&](int64_t least_columns) {
      return (tile.h * (scatters ? 1 : 4) >= tile.w && halve(tile.h, 1)) ||
             halve(tile.w, least_columns) || halve(tile.h, 1);
    };
    while (!scatters && images_.size(most_x_of(tile)) > box_elements &&
           (halve_image(8) || halve(tile.c, group_blocks_) || halve(tile.w, 1))) {
    }
    while (BoxTiling(whole, tile).count() < wanted &&
           (halve_image(12) || halve(tile.c, 1) || halve(tile.w, 1))) {
    }
    if (scatters) {
      const BoxSize x = most_x_of(tile);
      const int64_t per_sample = BoxTiling(whole, tile).count() * x.h * x.w * x.c;
      tile.n = even_part(whole.n, std::max(box_elements, budget) / per_sample, images_.width());
    }
    return {whole, tile};
  }

  BoxTiling cut_dx(int64_t samples) const {
    BoxSize whole = extent_of(conv_.x);
    whole.n = 1;
    const int64_t elements = std::min(dx_part_elements / round_up(samples, images_.width()),
                                      whole.pixels() * whole.c / wanted_tasks());
    const int64_t channels = even_part(whole.c, elements / std::min<int64_t>(whole.pixels(), 64));
    BoxSize part = box_of_pixels(whole, std::max<int64_t>(1, elements / channels), channels, 1);
    whole.n = part.n = samples;
    return {whole, part};
  }

  // The backward_data pass for the tiles that share some samples.
  void run_wave(const Call& call, int64_t first) const {
    const auto sums_of = [&](int64_t tile) { return x_.in(call) + tile * x_size_; };
    for_each_task(wave_tiles_, [&](int64_t task, int worker) {
      const Box tile = tiles_[first + task];
      sweep(call, worker, tile, images_.read(call, {}, x_of(tile), sums_of(task)));
    });
    for_each_task(dx_parts_.count(), [&](int64_t task, int worker) {
      Box part = dx_parts_[task];
      part.n = tiles_[first].n;
      const Pixels<T> dx = images_.read(call, bias_, part, dx_.in(call, worker));
      for (int64_t tile = 0; tile < wave_tiles_; ++tile) {
        const Box box = x_of(tiles_[first + tile]);
        images_.add(images_.lay_out(sums_of(tile), box.size()), box, dx, part);
      }
      for (int64_t chunk = 0; chunk * images_.width() < part.n.size(); ++chunk) {
        finisher_.activate({dx.data + chunk * dx.n, dx.w}, part.h.size() * part.w.size(),
                           part.c.size() * images_.width());
      }
      images_.write(call, dx, conv_.x, part);
    });
  }

  // Lists where a row's weights meet x, from the patch's first tap. Padding lies at spare.
  void list_offsets(int64_t* offsets, Pixels<T> x, const Patch& patch, int64_t spare) const {
    const int64_t channels = conv_.group_inputs();
    const int64_t column_step = filter_.column_of(1, 0, 0);
    std::fill(offsets + conv_.taps() * channels, offsets + filter_.reduction(), spare);
    for (int64_t r = 0; r < conv_.rows.taps; ++r) {
      for (int64_t s = 0; s < conv_.columns.taps; ++s) {
        const bool live = patch.has(r, s);
        const int64_t first = live ? (r - patch.r.begin) * conv_.rows.dilation * x.h +
                                         (s - patch.s.begin) * conv_.columns.dilation * x.w
                                   : spare;
        const int64_t step = live ? images_.width() : 0;
        int64_t* tap = offsets + filter_.column_of(0, r, s);
        for (int64_t c = 0; c < channels; ++c) tap[c * column_step] = first + c * step;
      }
    }
  }

  // The part that a tile's sweep takes next, which has no channels after the last.
  FilterPart part_after(const Box& tile, int64_t p, int64_t q, int64_t block) const {
    if (block + 1 < tile.c.end) return {p, q, channels_of(block + 1)};
    if (q + 1 < tile.w.end) return {p, q + 1, channels_of(tile.c.begin)};
    if (p + 1 < tile.h.end) return {p + 1, tile.w.begin, channels_of(tile.c.begin)};
    return {p, q, {}};
  }

  void sweep(const Call& call, int worker, const Box& tile, Pixels<T> x) const {
    const Box x_box = x_of(tile);
    bool whole_window_listed = false;
    Box band = y_of(tile);
    for (int64_t top = tile.h.begin; top < tile.h.end; top += band_rows_) {
      band.h = {top, std::min(top + band_rows_, tile.h.end)};
      const Pixels<T> y =
          images_.read(call, conv_.pass == forward ? bias_ : conv_.y, band, y_.in(call, worker));
      for (int64_t p = band.h.begin; p < band.h.end; ++p) {
        for (int64_t q = band.w.begin; q < band.w.end; ++q) {
          const Patch patch(conv_, p, q, x_box, x);
          const bool whole_window = patch.taps() * conv_.group_inputs() == filter_.reduction();
          T* const y_pixel = y.data + (p - top) * y.h + (q - band.w.begin) * y.w;
          for (int64_t block = tile.c.begin; block < tile.c.end; ++block) {
            const int64_t x_channel = block / group_blocks_ * conv_.group_inputs() - x_box.c.begin;
            const int64_t corner = patch.offset + x_channel * images_.width();
            const bool starts_group = block == tile.c.begin || block % group_blocks_ == 0;
            if (starts_group && !(whole_window && whole_window_listed))
              list_offsets(offsets_.in(call, worker), x, patch, images_.spare_channel(x) - corner);
            whole_window_listed = whole_window;

            const FilterPart part{p, q, channels_of(block)};
            multiply(call, worker, part, tile.n.size(), {x.data + corner, x.n},
                     {y_pixel + (part.channels.begin - band.c.begin) * images_.width(), y.n},
                     filter_.memory_of(call, part_after(tile, p, q, block)));
          }
        }
      }
      if (conv_.pass == forward) images_.write(call, y, conv_.y, band);
    }
  }

  // The rows of x and y are the chunks of the batch.
  void multiply(const Call& call, int worker, const FilterPart& part, int64_t samples, Matrix<T> x,
                Matrix<T> y, Upcoming upcoming) const {
    const bool is_gradient = conv_.pass == backward_filter;
    const FilterRows<T> filter =
        is_gradient ? filter_.output(call, worker, part) : filter_.input(call, worker, part);
    const auto kernel = is_gradient             ? kernels_.filter_gradient
                        : conv_.pass == forward ? kernels_.add_to_y
                                                : kernels_.add_to_x;
    const int64_t width = images_.width();
    const int64_t chunks = ceil_div(samples, width);
    const int64_t bytes = upcoming.bytes / chunks;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      kernel({.filter = filter,
              .rows = part.channels.size(),
              .reduction = filter_.reduction(),
              .x = x.data + chunk * x.stride,
              .offsets = offsets_.in(call, worker),
              .y = {y.data + chunk * y.stride, width},
              .samples = std::min(width, samples - chunk * width),
              .strip = strip_.in(call, worker),
              .upcoming = {static_cast<const char*>(upcoming.data) + chunk * bytes, bytes}});
      if (conv_.pass == forward)
        finisher_.activate({y.data + chunk * y.stride, width}, part.channels.size(), width);
    }
    if (is_gradient) filter_.commit(call, filter, part);
  }

  ops::Conv conv_;
  Operand bias_;
  Finisher<T> finisher_;
  Direction windows_{as_forward(conv_)};
  LocalKernels<T> kernels_;
  BatchLast<T> images_;
  int64_t block_rows_;
  int64_t group_blocks_;
  LocalFilter<T> filter_;
  BoxTiling tiles_;
  int64_t x_size_;
  Scratch<T> x_;  // for each worker or, in the backward_data pass, for each tile of a wave
  int64_t band_rows_;
  Scratch<T> y_;  // a band of a tile
  Scratch<int64_t> offsets_;
  Scratch<T> strip_;
  int64_t wave_tiles_ = 0;
  BoxTiling dx_parts_;
  Scratch<T> dx_;
};

}  // namespace

MethodPointer make_local(const ops::Conv& conv, Isa isa) {
  return make_method<Local>(conv, isa, conv.dtype());
}

}  // namespace lamina::cpu
