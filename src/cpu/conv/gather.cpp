// The forward and backward_data passes as implicit matrix products: rows are result pixels, columns
// are result channels, and the reduction runs over taps and source channels.
//
// A task takes a box of a few hundred pixels, whose source stays in the second-level cache, through
// each of its panels in turn. The filter is packed beforehand or, when one box holds all the
// pixels and the filter is not constant, a chunk at a time by the task that uses it. The products
// fetch the next chunk of the filter, and the next box. The epilogue follows each panel, whose
// products have fetched what it reads. In a volume, each frame of taps is a product of its own,
// unless the whole panel is small.
#include "cpu/conv/methods.hpp"
#include "cpu/conv/packed_filter.hpp"
#include "cpu/conv/regions.hpp"
#include "cpu/conv/upcoming.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t box_bytes = 384 << 10;
constexpr int64_t fewest_pixels = 192;
constexpr int64_t fewest_shared_pixels = 24;
constexpr double task_cycles = 1000;
constexpr int64_t most_pixels = 2048;
constexpr int64_t most_pixels_in_one_box = 256;
// A deeper panel is taken a chunk of source channels at a time.
constexpr int64_t chunk_bytes = 128 << 10;
// No later layer averages out the rounding errors of a classifier, so its running sums are short.
// That costs little while the rows are few, since fetching the filter is then the limit.
constexpr int64_t classifier_chunk = 64;
constexpr int64_t most_classifier_rows = 32;
constexpr int64_t most_grouped_channels = 128;
constexpr int64_t tile_rows = 6;
// Narrower panels are finished several at a time.
constexpr int64_t finished_channels = 48;

// Whether the products can apply the whole epilogue, and round the results to bfloat16 themselves.
template <class T>
bool rounds_in_registers(const ops::Conv& conv, const Multiplier<T>& multiplier) {
  const Operand& result = conv.result();
  ops::Epilogue epilogue = conv.epilogue();
  const Operand residual = std::exchange(epilogue.residual, {});
  return multiplier.rounds && result.dtype == DType::bfloat16 && result.strides[1] == 1 &&
         (!residual || (residual.dtype == result.dtype && residual.strides == result.strides)) &&
         !epilogue.varies_by_position() &&
         epilogue.split(true, epilogue.activation.function == LAMINA_RELU).second.empty();
}

// What the products apply in registers, where it costs next to nothing, and what is left to the
// finisher. The first has only images, and counts a bias for each position as its residual.
template <class T>
std::pair<ops::Epilogue, ops::Epilogue> split_epilogue(const ops::Conv& conv,
                                                       const Multiplier<T>& multiplier) {
  ops::Epilogue whole = conv.epilogue();
  const Operand addend = whole.varies_by_position() ? std::exchange(whole.shift, {})
                         : whole.residual && (BoxStage<T>::is_direct(whole.residual) ||
                                              rounds_in_registers(conv, multiplier))
                             ? std::exchange(whole.residual, {})
                             : Operand{};
  auto [first, rest] = whole.split(true, whole.activation.function == LAMINA_RELU);
  first.residual = addend;
  first.scale = ops::along_channels(first.scale, conv.result());
  return {first, rest};
}

template <class T>
double gather_cycles(const Direction& direction, Isa isa, const Multiplier<T>& multiplier) {
  const ops::Conv& conv = direction.conv;
  const auto pixels = static_cast<double>(extent_of(direction.result()).pixels());
  const double live_taps = static_cast<double>(conv.batch() * conv.positions()) *
                           static_cast<double>(conv.taps()) * live_share(conv) / pixels;
  // A product takes as long over fewer rows than this, since it must still load its panel.
  const auto least_rows =
      0.5 * static_cast<double>(tile_rows * Regions<T>(direction, false).count());
  const double rows =
      conv.taps() > 1 || conv.constant_filter ? std::max(pixels, least_rows) : pixels;
  const double reduction = live_taps * static_cast<double>(direction.sources());
  // Products that fill their tiles fetch a kept filter ahead, which hides about half of the wait.
  const int64_t awaited_bytes = conv.w.count() * int64_t{sizeof(T)} / (pixels < tile_rows ? 1 : 2);
  return multiplier.pace * product_cycles(isa, conv.dtype(),
                                          rows * static_cast<double>(conv.groups),
                                          direction.results(), reduction, reduction) +
         image_moving_cycles(conv, isa) +
         finishing_cycles(conv.result(), split_epilogue(conv, multiplier).second, isa) +
         streaming_cycles(isa, conv.constant_filter ? awaited_bytes : 2 * conv.w.bytes());
}

template <class T>
class Gather final : public Method {
 public:
  Gather(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier)
      : Method(isa, gather_cycles(Direction(conv), isa, multiplier)),
        direction_(conv),
        in_registers_(split_epilogue(conv, multiplier).first),
        rest_(split_epilogue(conv, multiplier).second),
        rounds_(rounds_in_registers(conv, multiplier)),
        multiplier_(multiplier),
        scratch_(reserve_per_worker<T>(multiplier.scratch_size)),
        one_box_(extent_of(direction_.result()).pixels() <= most_pixels_in_one_box),
        tasks_pack_(one_box_ && !conv.constant_filter),
        panels_(direction_, isa, tasks_pack_ ? PanelOrder::like_filter : PanelOrder::taps_first,
                narrow_panel()),
        chunk_(even_part(direction_.sources(), deepest_chunk(), 16)),
        chunks_(ceil_div(direction_.sources(), chunk_)),
        regions_(direction_, panels_.size() * int64_t{sizeof(T)} <= chunk_bytes),
        tasks_(cut_tasks()),
        source_(*this, direction_.source(), direction_.most_source_of(box_size()), Access::read),
        result_(*this, direction_.result(), box_size(), Access::write),
        scale_(*this, in_registers_.scale, {1, 1, 1, box_size().c}, Access::read),
        shift_(*this, in_registers_.shift, {1, 1, 1, box_size().c}, Access::read),
        addend_(*this, rounds_ ? Operand{} : in_registers_.residual, box_size(), Access::read),
        finisher_(*this, conv.result(), rest_, box_size()),
        alongside_(laid_out_like_result()),
        filter_(*this, conv, tasks_pack_ ? 0 : panels_.count() * chunks_ * chunk_size()),
        own_chunk_(reserve_per_worker<T>(tasks_pack_ ? chunk_size() : 0)) {
    regions_.reserve(*this, box_size());
  }

  void run(const Call& call) const override {
    if (!tasks_pack_) filter_.update(call, [&](T* packed) { pack_filter(call, packed); });
    finisher_.start(call);
    for_each_task(tasks_.count(), [&](int64_t task, int worker) { run_box(call, worker, task); });
    finisher_.end(call);
  }

 private:
  // The finisher's tensors that a product's offsets in the result also fit.
  std::array<Operand, 2> laid_out_like_result() const {
    const auto if_alike = [&](const Operand& images) {
      const bool alike =
          images && BoxStage<T>::is_direct(images) && images.strides == direction_.result().strides;
      return alike ? images : Operand{};
    };
    return {if_alike(rest_.norm.x), if_alike(rest_.saved)};
  }

  template <class Stored = T>
  static Stored* start_of(const Call& call, const Operand& images, const Box& box) {
    return images ? pointer_to<Stored>(call[images]) + offset_of(images, box) : nullptr;
  }

  int64_t deepest_chunk() const {
    const ops::Conv& conv = direction_.conv;
    const bool few_rows = extent_of(direction_.result()).pixels() <= most_classifier_rows;
    if (conv.constant_filter && conv.taps() == 1 && few_rows) return classifier_chunk;
    return chunk_bytes / (conv.taps_in_frame() * panels_.width() * int64_t{sizeof(T)});
  }

  // The packed filter is in the order of its use: (panel, chunk), and each chunk like a panel.
  int64_t chunk_size() const { return panels_.size(chunk_); }
  Range sources_of(int64_t chunk) const {
    return {chunk * chunk_, std::min((chunk + 1) * chunk_, direction_.sources())};
  }

  void pack_filter(const Call& call, T* packed) const {
    const int64_t chunks = panels_.count() * chunks_;
    const int64_t piece = round_up(ceil_div(chunk_, ceil_div(wanted_tasks(), chunks)), 16);
    const int64_t pieces = ceil_div(chunk_, piece);
    const PanelStrides in_chunk = panels_.strides(chunk_);
    for_each_task(chunks * pieces, [&](int64_t task, int) {
      const int64_t index = task / pieces, skipped = task % pieces * piece;
      const Range chunk = sources_of(index % chunks_);
      const Range sources{chunk.begin + skipped,
                          std::min(chunk.begin + skipped + piece, chunk.end)};
      if (sources.empty()) return;
      panels_.pack(call, panels_[index / chunks_], sources, in_chunk,
                   packed + index * chunk_size() + skipped * in_chunk.c);
    });
  }

  // With few boxes, it takes more panels to occupy the workers.
  int64_t narrow_panel() const {
    const BoxSize whole = extent_of(direction_.result());
    const int64_t boxes =
        tasks_pack_ ? 1 : std::max<int64_t>(1, whole.pixels() / (2 * fewest_shared_pixels));
    return std::max(whole.c * boxes / workers(), int64_t{16});
  }

  int64_t even_panels(int64_t most) const {
    return even_part(panels_.count(), most, rest_.has_mask() ? panels_.to_fill_bytes() : 1);
  }

  // How long the workers take over tasks of this size. Each brings its own source and panels into
  // cache.
  double time_with(BoxSize whole, BoxSize box) const {
    const int64_t channels = panels_.most_channels(box.c);
    const auto reduction = static_cast<double>(direction_.conv.taps() * direction_.sources());
    const double work = product_cycles(isa(), dtype_of<T>, static_cast<double>(box.pixels()),
                                       channels, reduction, reduction) *
                        multiplier_.pace;
    const BoxSize source = direction_.most_source_of(with_channels(box, channels));
    const double setup =
        task_cycles +
        streaming_cycles(
            isa(), (source.pixels() * source.c + box.c * panels_.size()) * int64_t{sizeof(T)});
    const int64_t tasks = BoxTiling(whole, box).count();
    const double filled =
        static_cast<double>(whole.pixels() * whole.c) / static_cast<double>(box.pixels() * box.c);
    return time_for(tasks, work + setup, work * filled + setup * static_cast<double>(tasks));
  }

  // Shares out a layer that has too few boxes of the best size for one core.
  BoxSize quickest_cut(BoxSize whole, BoxSize largest) const {
    BoxSize best = largest;
    double least = time_with(whole, best);
    const auto try_panels = [&](BoxSize box) {
      for (int64_t panels = largest.c; panels > 0; panels = panels * 2 / 3) {
        box.c = even_panels(panels);
        if (const double time = time_with(whole, box); time < least) best = box, least = time;
      }
    };
    try_panels(largest);
    for (int64_t pixels = largest.pixels() * 3 / 4; pixels >= fewest_shared_pixels;
         pixels = pixels * 3 / 4)
      try_panels(direction_.compact_box(whole, pixels, 1));
    return best;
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
    if (box.n < std::min(whole.n, tile_rows) &&
        regions_.count() * tile_rows > whole.d * whole.h * whole.w) {
      // Most regions are then a pixel or two of each image, so only more images fill the tiles.
      const int64_t images = whole.n < 2 * tile_rows ? whole.n : tile_rows;
      box = box_of_pixels({1, whole.h, whole.w, whole.c, whole.d}, pixels / images, whole.c, 1);
      box.n = images;
    }
    const int64_t boxes = BoxTiling(whole, box).count();
    if (!tasks_pack_ && boxes < wanted_tasks())
      return {whole, quickest_cut(whole, with_channels(box, even_panels(most_panels)))};
    const int64_t panels =
        std::min(most_panels, ceil_div(whole.c, ceil_div(wanted_tasks(), boxes)));
    return {whole, with_channels(box, even_panels(panels))};
  }

  BoxSize box_size() const {
    return with_channels(tasks_.box_size(), panels_.most_channels(tasks_.box_size().c));
  }

  Stretches source_after(const Call& call, int64_t task, const Box& own_source) const {
    if (task + 1 == tasks_.count()) return {};
    Box next = tasks_[task + 1];
    next.c = panels_.channels_of(next.c);
    const Box source = direction_.source_of(next);
    return source == own_source ? Stretches{} : memory_of(call, direction_.source(), source);
  }

  void run_box(const Call& call, int worker, int64_t task) const {
    Box box = tasks_[task];
    const Range panels = std::exchange(box.c, panels_.channels_of(box.c));
    const Box source_box = direction_.source_of(box);
    const Pixels<T> source = source_.input(call, worker, source_box);
    const Pixels<T> result = result_.output(call, worker, box, scale_of(call));
    const bool rounds = rounds_ && is_unscaled(scale_of(call));
    const ops::Axes in_result = ops::strides_of(direction_.result());
    const Pixels<T> addend =
        rounds ? Pixels<T>{nullptr, in_result.n, in_result.h, in_result.w, in_result.d}
               : addend_.input(call, worker, box);
    const T* const scale = scale_.input(call, worker, box).data;
    const T* const shift = shift_.input(call, worker, box).data;
    const T* const filter = tasks_pack_ ? own_chunk_.in(call, worker) : filter_.in(call);
    const PanelStrides strides = panels_.strides(chunk_);
    const auto regions = regions_.list(
        call, worker, {box, source_box, source, result, addend, filter, strides, chunk_});

    int64_t rows = 0;
    for (const auto& region : regions) rows += region.turns * region.product.row_count;
    const int64_t work = rows * chunks_ * panels.size();
    Rations next_source(source_after(call, task, source_box), work);
    const bool buffered = !rounds && !BoxStage<T>::is_direct(direction_.result());
    Rations place_of_result(buffered ? memory_of(call, direction_.result(), box) : Stretches{},
                            work);

    Box unfinished = box;
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      const Panel panel = panels_[index];
      const int64_t channel = panel.channels.begin - box.c.begin;
      const auto in_panel = [&](auto* data) { return data != nullptr ? data + channel : data; };
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const Range sources = sources_of(chunk);
        const int64_t place = tasks_pack_ ? 0 : index * chunks_ + chunk;
        const int64_t next = (place + 1) % (panels_.count() * chunks_);
        if (tasks_pack_) panels_.pack(call, panel, sources, strides, own_chunk_.in(call, worker));
        const bool fetches = !tasks_pack_ && rows >= tile_rows;
        Rations next_chunk(
            {fetches ? memory_at(filter + next * chunk_size(), chunk_size()) : Upcoming{}}, rows);
        const auto multiply = [&](Product<T> product, int64_t turn, bool last_turn) {
          product.a += panel.group * direction_.sources() - source_box.c.begin + sources.begin +
                       turn * regions_.frames().source_tap_step * source.d;
          product.b += place * chunk_size() + turn * regions_.frames().tap_step * strides.t;
          product.c += channel;
          product.columns = panel.channels.size();
          if (sources.size() < chunk_) product.reduction[2].count = sources.size();
          product.accumulate = chunk + turn > 0;
          product.upcoming[0] = next_chunk.take(product.row_count);
          product.upcoming[1] = next_source.take(product.row_count);
          product.upcoming[2] = place_of_result.take(product.row_count);
          product.scratch = scratch_.in(call, worker);
          if (last_turn && chunk + 1 == chunks_) {
            product.ending = {in_panel(scale), in_panel(shift), in_panel(addend.data),
                              static_cast<bool>(in_registers_.activation)};
            if (rounds) {
              product.ending.rounded_addend =
                  in_panel(start_of<uint16_t>(call, in_registers_.residual, box));
              product.ending.rounded = in_panel(start_of<uint16_t>(call, direction_.result(), box));
            }
            for (const int i : {0, 1})
              product.alongside[i] = in_panel(start_of(call, alongside_[i], box));
          }
          multiplier_.multiply(product);
        };
        for (int64_t turn = 0; turn < direction_.conv.frames.taps; ++turn) {
          for (const auto& [product, turns] : regions) {
            if (turn < turns) multiply(product, turn, turn + 1 == turns);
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
    if (!rounds) result_.commit(call, result, box, scale_of(call));
  }

  Direction direction_;
  ops::Epilogue in_registers_, rest_;
  bool rounds_;
  Multiplier<T> multiplier_;
  Scratch<T> scratch_;
  bool one_box_;
  bool tasks_pack_;
  Panels<T> panels_;
  int64_t chunk_;  // of source channels
  int64_t chunks_;
  Regions<T> regions_;
  BoxTiling tasks_;
  BoxStage<T> source_;
  BoxStage<T> result_;
  BoxStage<T> scale_, shift_, addend_;
  Finisher<T> finisher_;
  std::array<Operand, 2> alongside_;
  PackedFilter<T> filter_;
  Scratch<T> own_chunk_;
};

}  // namespace

template <class T>
MethodPointer make_gather(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier) {
  return std::make_shared<Gather<T>>(conv, isa, multiplier);
}
template MethodPointer make_gather(const ops::Conv&, Isa, const Multiplier<float>&);
template MethodPointer make_gather(const ops::Conv&, Isa, const Multiplier<double>&);

}  // namespace lamina::cpu
