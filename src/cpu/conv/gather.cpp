// The forward and backward_data passes as implicit matrix products: rows are result pixels, columns
// are result channels, and the reduction runs over taps and source channels.
//
// A task takes a box of a few hundred pixels, whose source stays in the second-level cache, through
// each of its panels in turn. The filter is packed beforehand or, when one box holds all the
// pixels and the filter is not constant, a panel at a time by the task that uses it. The epilogue
// follows each panel, whose products have fetched what it reads. In a volume, each frame of taps is
// a product of its own, unless the whole panel is small.
#include <numeric>

#include "cpu/conv/methods.hpp"
#include "cpu/conv/packed_filter.hpp"
#include "cpu/conv/panels.hpp"
#include "cpu/conv/spans.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t box_bytes = 384 << 10;
constexpr int64_t fewest_pixels = 192;
constexpr int64_t most_pixels = 2048;
constexpr int64_t most_pixels_in_one_box = 256;
// A deeper panel is taken a chunk of source channels at a time.
constexpr int64_t chunk_bytes = 128 << 10;
constexpr int64_t most_grouped_channels = 128;
constexpr int64_t tile_rows = 6;
// Narrower panels are finished several at a time.
constexpr int64_t finished_channels = 48;

// What the products apply in registers, where it costs next to nothing, and what is left to the
// finisher. The first has only images, and counts a bias for each position as its residual.
template <class T>
std::pair<ops::Epilogue, ops::Epilogue> split_epilogue(const ops::Conv& conv) {
  ops::Epilogue whole = conv.epilogue();
  const Operand addend = whole.varies_by_position() ? std::exchange(whole.shift, {})
                         : whole.residual && BoxStage<T>::is_direct(whole.residual)
                             ? std::exchange(whole.residual, {})
                             : Operand{};
  auto [first, rest] = whole.split(true, whole.activation.function == LAMINA_RELU);
  first.residual = addend;
  first.scale = ops::along_channels(first.scale, conv.result());
  return {first, rest};
}

template <class T>
double gather_cycles(const Direction& direction, Isa isa, double pace) {
  const ops::Conv& conv = direction.conv;
  const auto pixels = static_cast<double>(extent_of(direction.result()).pixels());
  const double live_taps = static_cast<double>(conv.batch() * conv.positions()) *
                           static_cast<double>(conv.taps()) * live_share(conv) / pixels;
  const double reduction = live_taps * static_cast<double>(direction.sources());
  return pace * product_cycles(isa, conv.dtype(), pixels * static_cast<double>(conv.groups),
                               direction.results(), reduction, reduction) +
         image_moving_cycles(conv, isa) +
         finishing_cycles(conv.result(), split_epilogue<T>(conv).second, isa) +
         streaming_cycles(isa, (conv.constant_filter ? 1 : 2) * conv.w.bytes());
}

template <class T>
class Gather final : public Method {
 public:
  Gather(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier)
      : Method(isa, gather_cycles<T>(Direction(conv), isa, multiplier.pace)),
        direction_(conv),
        in_registers_(split_epilogue<T>(conv).first),
        rest_(split_epilogue<T>(conv).second),
        multiplier_(multiplier),
        scratch_(reserve_per_worker<T>(multiplier.scratch_size)),
        frames_(spans_of(conv.frames)),
        rows_(spans_of(conv.rows)),
        columns_(spans_of(conv.columns)),
        one_box_(extent_of(direction_.result()).pixels() <= most_pixels_in_one_box),
        tasks_pack_(one_box_ && !conv.constant_filter),
        panels_(direction_, isa, tasks_pack_ ? PanelOrder::like_filter : PanelOrder::taps_first,
                one_box_ ? narrow_panel() : any_width),
        chunk_(even_part(
            direction_.sources(),
            chunk_bytes / (conv.taps_in_frame() * panels_.width() * int64_t{sizeof(T)}), 16)),
        tasks_(cut_tasks()),
        source_(*this, direction_.source(), direction_.most_source_of(box_size()), Access::read),
        result_(*this, direction_.result(), box_size(), Access::write),
        scale_(*this, in_registers_.scale, {1, 1, 1, box_size().c}, Access::read),
        shift_(*this, in_registers_.shift, {1, 1, 1, box_size().c}, Access::read),
        addend_(*this, in_registers_.residual, box_size(), Access::read),
        finisher_(*this, conv.result(), rest_, box_size()),
        alongside_(laid_out_like_result()),
        filter_(*this, conv, tasks_pack_ ? 0 : panels_.count() * panels_.size()),
        own_panel_(reserve_per_worker<T>(tasks_pack_ ? panels_.size() : 0)),
        product_rows_(reserve_per_worker<ProductRow>(box_size().pixels())),
        regions_(reserve_per_worker<Region>(std::min(std::ssize(frames_.list), box_size().d) *
                                            std::min(std::ssize(rows_.list), box_size().h) *
                                            std::min(std::ssize(columns_.list), box_size().w))) {}

  void run(const Call& call) const override {
    if (!tasks_pack_) filter_.update(call, [&](T* packed) { pack_filter(call, packed); });
    finisher_.start(call);
    for_each_task(tasks_.count(),
                  [&](int64_t task, int worker) { run_box(call, worker, tasks_[task]); });
    finisher_.end(call);
  }

 private:
  struct Region {
    Product<T> product;
    int64_t turns;  // each with the next frame of taps
  };

  Spans spans_of(const ops::Window& window) const {
    return direction_.backward() ? spans_of_inputs(window) : spans_of_outputs(window);
  }

  // The finisher's tensors that a product's offsets in the result also fit.
  std::array<Operand, 2> laid_out_like_result() const {
    const auto if_alike = [&](const Operand& images) {
      const bool alike =
          images && BoxStage<T>::is_direct(images) && images.strides == direction_.result().strides;
      return alike ? images : Operand{};
    };
    return {if_alike(rest_.norm.x), if_alike(rest_.saved)};
  }

  static const T* start_of(const Call& call, const Operand& images, const Box& box) {
    return images ? pointer_to<T>(call[images]) + offset_of(images, box) : nullptr;
  }

  void pack_filter(const Call& call, T* packed) const {
    const Tiling pieces = panels_.pieces(wanted_tasks());
    const PanelStrides in_panel = panels_.strides();
    for_each_task(pieces.count(), [&](int64_t task, int) {
      const Tile piece = pieces[task];
      const int64_t panel = piece.ranges[0].begin;
      const Range sources = piece.ranges[1];
      panels_.pack(call, panels_[panel], sources, in_panel,
                   packed + panel * panels_.size() + sources.begin * in_panel.c);
    });
  }

  // With one box, only panels can be shared out.
  int64_t narrow_panel() const {
    return std::max(direction_.result().shape[1] / workers(), int64_t{16});
  }

  // Tasks take multiples of this many panels, so that no two share a byte of a mask.
  int64_t panel_unit() const {
    if (!rest_.has_mask()) return 1;
    const auto to_fill_bytes = [](int64_t channels) { return 8 / std::gcd<int64_t>(8, channels); };
    const int64_t groups = direction_.conv.groups;
    if (groups == 1) return to_fill_bytes(panels_.width());
    return panels_.count() / groups * to_fill_bytes(direction_.results());
  }

  // The channel axis of these boxes counts panels.
  BoxTiling cut_tasks() const {
    const ops::Conv& conv = direction_.conv;
    BoxSize whole = extent_of(direction_.result());
    const int64_t most_panels = conv.groups > 1
                                    ? std::max<int64_t>(1, most_grouped_channels / panels_.width())
                                    : panels_.count();
    const int64_t shrink =
        direction_.backward()
            ? 1
            : std::min<int64_t>(16, conv.frames.stride * conv.rows.stride * conv.columns.stride);
    const int64_t pixel_bytes =
        (direction_.sources() * shrink + std::min(whole.c, most_panels * panels_.width())) *
        int64_t{sizeof(T)};
    const int64_t pixels =
        one_box_ ? whole.pixels()
                 : std::clamp(std::min(box_bytes / pixel_bytes, whole.pixels() / wanted_tasks()),
                              fewest_pixels, most_pixels);

    whole.c = panels_.count();
    BoxSize box = direction_.compact_box(whole, pixels, 2);
    const int64_t regions =
        std::ssize(frames_.list) * std::ssize(rows_.list) * std::ssize(columns_.list);
    if (box.n < std::min(whole.n, tile_rows) && regions * tile_rows > whole.d * whole.h * whole.w) {
      // Most regions are then a pixel or two of each image, so only more images fill the tiles.
      const int64_t images = whole.n < 2 * tile_rows ? whole.n : tile_rows;
      box = box_of_pixels({1, whole.h, whole.w, whole.c, whole.d}, pixels / images, whole.c, 1);
      box.n = images;
    }
    const int64_t boxes = BoxTiling(whole, box).count();
    const int64_t panels =
        std::min(most_panels, ceil_div(whole.c, ceil_div(wanted_tasks(), boxes)));
    return {whole, with_channels(box, even_part(whole.c, panels, panel_unit()))};
  }

  BoxSize box_size() const {
    return with_channels(tasks_.box_size(), panels_.most_channels(tasks_.box_size().c));
  }

  // Each region's product, for the box's first panel and all of its source channels.
  std::span<const Region> list_regions(const Call& call, int worker, const Box& box,
                                       const Box& source_box, Pixels<T> source, Pixels<T> result,
                                       Pixels<T> addend) const {
    Region* const regions = regions_.in(call, worker);
    Region* end = regions;
    ProductRow* rows = product_rows_.in(call, worker);
    const T* const filter = tasks_pack_ ? own_panel_.in(call, worker) : filter_.in(call);
    const PanelStrides in_panel = panels_.strides();
    const int64_t sources = direction_.sources();
    const auto add = [&](const Span& frame, const Span& row, const Span& column) {
      const bool live = frame.taps > 0 && row.taps > 0 && column.taps > 0;
      const int64_t corner = (frame.source - source_box.d.begin) * source.d +
                             (row.source - source_box.h.begin) * source.h +
                             (column.source - source_box.w.begin) * source.w;
      const int64_t tap = frame.tap * in_panel.t + row.tap * in_panel.r + column.tap * in_panel.s;
      const ReductionLoop down{live ? row.taps : 0, rows_.source_tap_step * source.h,
                               rows_.tap_step * in_panel.r};
      const ReductionLoop across{column.taps, columns_.source_tap_step * source.w,
                                 columns_.tap_step * in_panel.s};
      Region& region = *end++;
      region = {{.a = source.data + (live ? corner : 0),
                 .b = filter + (live ? tap : 0),
                 .c = result.data,
                 .rows = rows,
                 .row_count = box.n.size() * frame.count * row.count * column.count,
                 .columns = 0,
                 .reduction = {down, across, {sources, 1, in_panel.c}},
                 .accumulate = false,
                 .scratch = scratch_.in(call, worker)},
                live ? frame.taps : 1};
      if (region.turns > 1 && panels_.size() * int64_t{sizeof(T)} <= chunk_bytes &&
          across.a_step == sources && across.b_step == sources * in_panel.c) {
        // A row of taps is one run, which leaves a loop for the frames.
        region.product.reduction[0] = {std::exchange(region.turns, 1),
                                       frames_.source_tap_step * source.d,
                                       frames_.tap_step * in_panel.t};
        region.product.reduction[1] = down;
        region.product.reduction[2].count *= column.taps;
      }
      for (int64_t n = 0; n < box.n.size(); ++n) {
        for (int64_t f = 0; f < frame.count; ++f) {
          const int64_t d = frame.first - box.d.begin + f * frames_.step;
          const ProductRow start{n * source.n + f * frames_.source_step * source.d,
                                 n * result.n + d * result.d, n * addend.n + d * addend.d};
          for (int64_t i = 0; i < row.count; ++i) {
            const int64_t h = row.first - box.h.begin + i * rows_.step;
            for (int64_t j = 0; j < column.count; ++j) {
              const int64_t w = column.first - box.w.begin + j * columns_.step;
              *rows++ = {
                  start.a + i * rows_.source_step * source.h + j * columns_.source_step * source.w,
                  start.c + h * result.h + w * result.w,
                  start.addend + h * addend.h + w * addend.w};
            }
          }
        }
      }
    };
    for_each_region(frames_, rows_, columns_, box, add);
    return {regions, end};
  }

  void run_box(const Call& call, int worker, Box box) const {
    const Range panels = std::exchange(box.c, panels_.channels_of(box.c));
    const Box source_box = direction_.source_of(box);
    const Pixels<T> source = source_.input(call, worker, source_box);
    const Pixels<T> result = result_.output(call, worker, box, scale_of(call));
    const Pixels<T> addend = addend_.input(call, worker, box);
    const T* const scale = scale_.input(call, worker, box).data;
    const T* const shift = shift_.input(call, worker, box).data;
    const auto regions = list_regions(call, worker, box, source_box, source, result, addend);

    const PanelStrides strides = panels_.strides();
    Box unfinished = box;
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      const Panel panel = panels_[index];
      const int64_t channel = panel.channels.begin - box.c.begin;
      const auto in_panel = [&](const T* data) { return data != nullptr ? data + channel : data; };
      if (tasks_pack_)
        panels_.pack(call, panel, {0, direction_.sources()}, own_panel_.in(call, worker));
      const auto multiply = [&](Product<T> product, int64_t first, int64_t turn, bool last_turn) {
        const int64_t count = std::min(chunk_, direction_.sources() - first);
        product.a += panel.group * direction_.sources() - source_box.c.begin + first +
                     turn * frames_.source_tap_step * source.d;
        product.b += (tasks_pack_ ? 0 : index * panels_.size()) + first * strides.c +
                     turn * frames_.tap_step * strides.t;
        product.c += channel;
        product.columns = panel.channels.size();
        if (count < direction_.sources()) product.reduction[2].count = count;
        product.accumulate = first + turn > 0;
        if (last_turn && first + count == direction_.sources()) {
          product.ending = {in_panel(scale), in_panel(shift), in_panel(addend.data),
                            static_cast<bool>(in_registers_.activation)};
          for (const int i : {0, 1})
            product.alongside[i] = in_panel(start_of(call, alongside_[i], box));
        }
        multiplier_.multiply(product);
      };
      for (int64_t first = 0; first < direction_.sources(); first += chunk_) {
        for (int64_t turn = 0; turn < direction_.conv.frames.taps; ++turn) {
          for (const auto& [product, turns] : regions) {
            if (turn < turns) multiply(product, first, turn, turn + 1 == turns);
          }
        }
      }
      unfinished.c.end = panel.channels.end;
      const int64_t waiting = unfinished.c.size();
      if (index + 1 < panels.end && (waiting < finished_channels || waiting % 8 != 0)) continue;
      finisher_.apply(
          call, unfinished,
          {result.data + unfinished.c.begin - box.c.begin, result.n, result.h, result.w, result.d});
      unfinished.c.begin = unfinished.c.end;
    }
    result_.commit(call, result, box, scale_of(call));
  }

  Direction direction_;
  ops::Epilogue in_registers_, rest_;
  Multiplier<T> multiplier_;
  Scratch<T> scratch_;
  Spans frames_, rows_, columns_;
  bool one_box_;
  bool tasks_pack_;
  Panels<T> panels_;
  int64_t chunk_;
  BoxTiling tasks_;
  BoxStage<T> source_;
  BoxStage<T> result_;
  BoxStage<T> scale_, shift_, addend_;
  Finisher<T> finisher_;
  std::array<Operand, 2> alongside_;
  PackedFilter<T> filter_;
  Scratch<T> own_panel_;
  Scratch<ProductRow> product_rows_;
  Scratch<Region> regions_;
};

}  // namespace

template <class T>
MethodPointer make_gather(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier) {
  return std::make_shared<Gather<T>>(conv, isa, multiplier);
}
template MethodPointer make_gather(const ops::Conv&, Isa, const Multiplier<float>&);
template MethodPointer make_gather(const ops::Conv&, Isa, const Multiplier<double>&);

}  // namespace lamina::cpu
