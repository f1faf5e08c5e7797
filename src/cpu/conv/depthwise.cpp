// Depthwise convolution and narrow groups, with channels along the lanes. A task takes a box of the
// result or, for the filter's gradient, a share of the boxes, through some bundles of channels. It
// copies each bundle's source into a slab that stays in cache, whatever the tensor's layout, and
// prefetches the next bundle's while it computes. Only channels-last tensors under a small filter
// stream past the kernel where they lie. In a volume, the kernel goes over a box once for each
// frame of taps.
#include "cpu/conv/depthwise_filter.hpp"
#include "cpu/conv/methods.hpp"
#include "cpu/conv/packed_filter.hpp"
#include "cpu/conv/stencil.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t slab_pixels = 640;
constexpr int64_t strip_pixels = 1024;
constexpr int64_t longest_side = 128;  // of a box
// The first-level cache holds this many rows of a run and their sources, or this much of the
// filters of the bundles that stream together.
constexpr int64_t cached_rows = 16;
constexpr int64_t streamed_filter_bytes = 10 << 10;
// The results that stream past the kernel before an epilogue takes them.
constexpr int64_t finished_bytes = 256 << 10;
// Tensors that are larger than this together come from far enough to be fetched ahead, by this much
// along each row.
constexpr int64_t near_bytes = 6 << 20;
constexpr int64_t lead_bytes = 768;

// Whether the source and the result are used where they lie, many bundles at a time. A larger
// filter goes over the source often enough to repay a copy, and sooner where a vector is half a
// cache line.
template <class T>
bool streams(const ops::Conv& conv, Isa isa) {
  return BoxStage<T>::is_direct(conv.x) && BoxStage<T>::is_direct(conv.y) &&
         conv.y.shape[1] >= bundle_channels<T> / (has_free_masks(isa) ? 2 : 1) &&
         conv.taps_in_frame() * conv.group_inputs() <= (isa == Isa::avx512 ? 49 : 25);
}

// Under a dilation, it is results that far apart that share their sources.
int64_t interleaving(const ops::Window& window) {
  return window.stride == 1 && window.output >= 4 * window.dilation ? window.dilation : 1;
}

Spans phases_of_columns(const Direction& direction) {
  const ops::Window& window = direction.conv.columns;
  Spans phases = direction.backward() ? phases_of_inputs(window) : phases_of_outputs(window);
  const int64_t count = interleaving(window);
  if (count == 1) return phases;
  const Span all = std::exchange(phases.list, {})[0];
  for (int64_t i = 0; i < count; ++i)
    phases.list.push_back({i, ceil_div(all.count - i, count), all.tap, all.taps, all.source + i});
  phases.step = phases.source_step = count;
  return phases;
}

// What the kernel applies in registers, and what is left to the finisher. Its sums start at the
// shift, so it can take no scale.
std::pair<ops::Epilogue, ops::Epilogue> split_epilogue(const ops::Conv& conv) {
  const ops::Epilogue whole = conv.epilogue();
  return whole.split(!whole.scale, whole.activation.function == LAMINA_RELU);
}

template <class T>
double depthwise_cycles(const ops::Conv& conv, Isa isa) {
  const ops::Window& columns = conv.columns;
  const int64_t width = columns.output % 7 == 0 ? columns.output : round_up(columns.output, 8);
  const int64_t vectors = conv.batch() * conv.frames.output * conv.frames.taps * conv.rows.output *
                          width * ceil_div(conv.y.shape[1], lanes_of<T>(isa));
  const bool slides = columns.stride * interleaving(columns) % columns.dilation == 0;
  const int64_t phases = conv.pass == ops::ConvPass::backward_data ? columns.stride : 1;
  const int64_t runs = slides ? phases * ceil_div(columns.taps, longest_run) : columns.taps;
  const double per_tap = std::array{0.7, 0.53, 0.45}[static_cast<int>(isa)];
  const double live_rows = static_cast<double>(conv.rows.taps) * live_share(conv.rows);
  const double per_turn =
      per_tap * live_rows * static_cast<double>(columns.taps) * live_share(columns) +
      0.4 * static_cast<double>(runs) * (live_rows + static_cast<double>(phases));
  const auto moving = [&](const Operand& images) {
    return streaming_cycles(isa, images.bytes()) * (images.strides[1] == 1 ? 0.7 : 1.5);
  };
  return static_cast<double>(vectors * conv.group_inputs()) * per_turn + moving(conv.x) +
         moving(conv.y) +
         finishing_cycles(conv.result(), split_epilogue(conv).second, isa) *
             (conv.result().strides[1] == 1 ? 1 : 2);
}

template <class T>
class Depthwise final : public Shortcut {
 public:
  Depthwise(const ops::Conv& conv, Isa isa)
      : Shortcut(conv, isa, depthwise_cycles<T>(conv, isa)),
        direction_(conv),
        in_registers_(split_epilogue(conv).first),
        rest_(split_epilogue(conv).second),
        kernels_(kernels_for<DepthwiseKernels<T>>(isa)),
        frames_(direction_.backward() ? spans_of_inputs(conv.frames)
                                      : spans_of_outputs(conv.frames)),
        rows_(direction_.backward() ? phases_of_inputs(conv.rows) : phases_of_outputs(conv.rows)),
        columns_(phases_of_columns(direction_)),
        filter_(*this, direction_, columns_),
        bundles_(ceil_div(conv.y.shape[1], bundle)),
        streams_(streams<T>(conv, isa)),
        at_once_(streams_ ? even_part(bundles_,
                                      streamed_filter_bytes / (filter_.size() * int64_t{sizeof(T)}))
                          : 1),
        boxes_(cut_boxes()),
        blocks_(count_blocks()),
        splits_(std::min(boxes_.count(), ceil_div(wanted_tasks(), blocks_))),
        tasks_pack_(!is_gradient() && !conv.constant_filter && boxes_.count() <= 2),
        source_(*this, direction_.source(), {}, Access::read),
        result_(*this, direction_.result(), {}, Access::read),
        source_slab_(reserve_slab(direction_.most_source_of(boxes_.box_size()))),
        result_slab_(reserve_slab(boxes_.box_size())),
        packed_(*this, conv, is_gradient() || tasks_pack_ ? 0 : bundles_ * filter_.size()),
        own_filter_(reserve_per_worker<T>(tasks_pack_ ? at_once_ * filter_.size() : 0)),
        bias_(reserve_shared<T>(in_registers_.shift ? bundles_ * bundle : 0)),
        finisher_(*this, direction_.result(), rest_, boxes_.box_size()),
        sums_(reserve_shared<T>(is_gradient() ? splits_ * bundles_ * filter_.size() : 0)),
        jobs_(reserve_per_worker<Phase>(std::ssize(rows_.list) * std::ssize(columns_.list))) {}

 private:
  static constexpr int64_t bundle = bundle_channels<T>;

  // One phase of a box, for any bundle.
  struct Phase {
    BundleJob<T> job;
    int64_t row, column;  // of its first result, in the box
    int64_t filter;       // the offset of its first row
    int64_t row_taps;
  };

  bool is_gradient() const { return direction_.conv.pass == ops::ConvPass::backward_filter; }

  Range channels_of(int64_t index) const {
    return {index * bundle, std::min((index + 1) * bundle, direction_.conv.y.shape[1])};
  }

  Scratch<T> reserve_slab(BoxSize size) { return reserve_per_worker<T>(size.pixels() * bundle); }

  static Pixels<T> slab_for(const Box& box, T* data) {
    const int64_t frame = box.h.size() * box.w.size() * bundle;
    return {data, box.d.size() * frame, box.w.size() * bundle, bundle, frame};
  }

  // Each box has all the channels. One that streams is a strip of whole tiles; any other is high
  // enough that its halo is the lesser part of a slab.
  BoxTiling cut_boxes() const {
    const BoxSize whole = extent_of(direction_.result());
    const int64_t tiles = (whole.w % 7 == 0 ? 14 : 16) * columns_.step;
    const bool strips = streams_ && whole.h >= 8;
    const int64_t columns =
        even_part(whole.w, strips ? tiles : std::max(longest_side, slab_pixels / whole.h), tiles);
    const int64_t shrink = rows_.source_step * ceil_div(columns_.source_step, columns_.step);
    const int64_t fair_share = ceil_div(whole.pixels() * (streams_ ? 2 : bundles_), wanted_tasks());
    const int64_t strip = rest_.empty()
                              ? strip_pixels
                              : std::min(strip_pixels, finished_bytes / (at_once_ * cache_line));
    const int64_t pixels = std::min(fair_share, streams_ ? strip : slab_pixels / shrink);
    const int64_t halo = (direction_.conv.rows.span() - 1) / rows_.source_step;
    const int64_t rows = even_part(whole.h, std::max(pixels / columns, 2 * halo), rows_.step);
    if (direction_.conv.on_volumes()) {
      // A slab has a halo along the depth too, while the sums of a strip should stay in cache.
      const int64_t least = streams_ ? 1 : 2 * (direction_.conv.frames.span() - 1);
      const int64_t frames =
          even_part(whole.d, std::max({pixels / (rows * columns), least, int64_t{1}}));
      return {whole, {1, rows, columns, whole.c, frames}};
    }
    const int64_t images = rows == whole.h ? even_part(whole.n, pixels / (rows * columns)) : 1;
    return {whole, {images, rows, columns, whole.c}};
  }

  // In the order of memory, as other layers' boxes are, so that a worker finds its source in its
  // own cache.
  Box box_at(int64_t index) const {
    const ops::Axes strides = ops::strides_of(direction_.result());
    if (strides.w <= strides.h) return boxes_[index];
    const BoxSize whole = extent_of(direction_.result()), box = boxes_.box_size();
    const int64_t down = ceil_div(whole.h, box.h), across = ceil_div(whole.w, box.w);
    const int64_t in_plane = index % (down * across);
    return boxes_[index - in_plane + in_plane % down * across + in_plane / down];
  }

  // The bundles are shared out in blocks. Threads that write neighbouring channels of one pixel
  // slow each other down; otherwise the filter's gradient prefers blocks to shares of the boxes,
  // since each share has sums of its own.
  int64_t count_blocks() const {
    const int64_t boxes = boxes_.count();
    if (direction_.result().strides[1] != 1)
      return std::min(bundles_, ceil_div(wanted_tasks(), is_gradient() ? 1 : boxes));
    return std::min(bundles_, boxes % workers() == 0 ? 1 : ceil_div(2 * int64_t{workers()}, boxes));
  }

  bool attempt(const Call& call) const override {
    if (is_gradient()) return find_gradient(call);
    if (const Operand& bias = in_registers_.shift) {
      std::fill_n(bias_.in(call) + (bundles_ - 1) * bundle, bundle, T{0});
      transfer_.read(place_in(call, bias, 0), {{bias.shape[1], bias.strides[1], 1}},
                     bias_.in(call));
    }
    packed_.update(call, [&](T* packed) {
      for_each_task(tasks_pack_ ? 0 : bundles_, [&](int64_t index, int worker) {
        filter_.pack(call, worker, channels_of(index), packed + index * filter_.size());
      });
    });
    finisher_.start(call);
    for_each_task(boxes_.count() * blocks_, [&](int64_t task, int worker) {
      sweep(call, worker, task / blocks_, share_of(bundles_, task % blocks_, blocks_),
            const_cast<T*>(packed_.in(call)));
    });
    finisher_.end(call);
    return true;
  }

  // A ragged tile multiplies the source by zeros, so that must be finite.
  bool find_gradient(const Call& call) const {
    const auto sums_of = [&](int64_t split, int64_t index) {
      return sums_.in(call) + (split * bundles_ + index) * filter_.size();
    };
    std::atomic<bool> finite = true;
    for_each_task(splits_ * blocks_, [&](int64_t task, int worker) {
      const int64_t split = task / blocks_;
      const Range block = share_of(bundles_, task % blocks_, blocks_);
      const Range boxes = share_of(boxes_.count(), split, splits_);
      std::fill(sums_of(split, block.begin), sums_of(split, block.end), T{0});
      for (int64_t box = boxes.begin; box < boxes.end; ++box)
        sweep(call, worker, box, block, sums_of(split, 0));
      if (!transfer_.all_finite(sums_of(split, block.begin), block.size() * filter_.size()))
        finite = false;
    });
    if (!finite && !has_finite_images(call, direction_.conv, isa())) return false;
    for_each_task(bundles_, [&](int64_t index, int worker) {
      for (int64_t split = 1; split < splits_; ++split)
        transfer_.add(sums_of(split, index), sums_of(0, index), filter_.size());
      filter_.unpack(call, worker, channels_of(index), sums_of(0, index));
    });
    return true;
  }

  std::span<Phase> list_phases(const Call& call, int worker, const Box& box,
                               const Box& source) const {
    const ops::Conv& conv = direction_.conv;
    const bool far = conv.x.bytes() + conv.y.bytes() > near_bytes;
    const int64_t lead = far ? ceil_div(lead_bytes, conv.y.shape[1] * int64_t{sizeof(T)}) : 1;
    Phase* const phases = jobs_.in(call, worker);
    Phase* end = phases;
    for (const Span& whole_row : rows_.list) {
      const Span row = rows_.within(whole_row, box.h);
      for (size_t j = 0; j < columns_.list.size(); ++j) {
        const Span column = columns_.within(columns_.list[j], box.w);
        if (row.count == 0 || column.count == 0) continue;
        BundleJob<T> job{};
        job.runs = filter_.runs_of(j).data();
        job.run_count = std::ssize(filter_.runs_of(j));
        job.rows = {row.count, row.source - source.h.begin, rows_.source_step, source.h.size()};
        job.columns = {column.count, column.source - source.w.begin, columns_.source_step,
                       source.w.size()};
        job.row_pace = rows_.source_tap_step;
        job.rows_at_once = even_part(std::max<int64_t>(row.taps, 1), cached_rows);
        job.group = direction_.sources();
        job.filter_bundle = filter_.size();
        job.filter_plane = filter_.plane_size();
        job.filter_row = rows_.tap_step * filter_.row_size();
        if (streams_ && (far || rows_.step > 1)) job.result_lead = lead;
        if (streams_ && far)
          job.source_lead = lead + (direction_.backward() ? 0 : conv.rows.span() - 1);
        *end++ = {job, row.first - box.h.begin, column.first - box.w.begin,
                  row.tap * filter_.row_size(), row.taps};
      }
    }
    return {phases, end};
  }

  // The part of a tensor that comes after one bundle of a box.
  Pieces upcoming(const Call& call, const Operand& images, Box box, const Box& next_box,
                  int64_t index, Range block) const {
    const bool last = index + 1 == block.end;
    if (last) box = next_box;
    box.c = channels_of(last ? block.begin : index + 1);
    return streams_ ? Pieces{} : pieces_of(call, images, box);
  }

  // Copies a bundle's pixels into a slab. A stray subnormal in a spare lane would slow it down.
  void fill(const Call& call, const BoxStage<T>& stage, const Box& box, Pixels<T> slab) const {
    if (!masks_ && box.c.size() % lanes_ != 0) std::fill_n(slab.data, box.n.size() * slab.n, T{0});
    stage.read(call, box, slab);
  }

  // One frame of taps, for frames or images that lie evenly in both tensors.
  struct Turn {
    Pixels<T> source, result;
    int64_t images;
    T* filter;
    bool reaches = true;  // false if the taps meet only padding
    bool first = true, last = true;
  };

  void run_turn(const Call& call, std::span<Phase> phases, Range channels, const Turn& turn) const {
    const Pixels<T>& result = turn.result;
    for (auto& [job, row, column, first_row, row_taps] : phases) {
      job.images = turn.images;
      job.channels = channels.size();
      job.source = turn.source;
      job.result = {result.data + row * result.h + column * result.w, result.n,
                    result.h * rows_.step, result.w * columns_.step};
      job.filter = turn.filter + first_row;
      job.row_taps = turn.reaches ? row_taps : 0;
      job.bias = in_registers_.shift ? bias_.in(call) + channels.begin : nullptr;
      job.continues = !turn.first;
      job.relu = turn.last && in_registers_.activation;
      (is_gradient() ? kernels_.add_gradient : kernels_.apply)(job);
    }
  }

  // A box of a volume keeps to one image.
  void run_turns(const Call& call, std::span<Phase> phases, const Box& box, const Box& source_box,
                 Pixels<T> source, Pixels<T> result, T* filter) const {
    if (!direction_.conv.on_volumes())
      return run_turn(call, phases, box.c, {source, result, box.n.size(), filter});
    for_each_span(frames_, box.d, [&](const Span& span) {
      Turn turn{source, result, span.count, filter, span.taps > 0};
      turn.source.n = frames_.source_step * source.d;
      turn.result.n = frames_.step * result.d;
      turn.result.data += (span.first - box.d.begin) * result.d;
      if (!turn.reaches) return run_turn(call, phases, box.c, turn);
      for (int64_t t = 0; t < span.taps; ++t) {
        const int64_t frame = span.source + t * frames_.source_tap_step - source_box.d.begin;
        turn.source.data = source.data + frame * source.d;
        turn.filter = filter + (span.tap + t * frames_.tap_step) * filter_.frame_size();
        turn.first = t == 0;
        turn.last = t + 1 == span.taps;
        run_turn(call, phases, box.c, turn);
      }
    });
  }

  // Takes one box through a block of bundles. filters has every bundle's weights or sums.
  void sweep(const Call& call, int worker, int64_t box_index, Range block, T* filters) const {
    Box box = box_at(box_index);
    Box source = direction_.source_of(box);
    const Box next = box_at(std::min(box_index + 1, boxes_.count() - 1));
    const Box next_source = direction_.source_of(next);
    const std::span<Phase> phases = list_phases(call, worker, box, source);
    // Long filters go over the result several times.
    const bool direct = BoxStage<T>::is_direct(direction_.result()) &&
                        (streams_ || direction_.conv.columns.taps <= longest_run) &&
                        (is_gradient() || is_unscaled(scale_of(call)));

    const int64_t whole_bundles = !direct ? 0 : masks_ ? bundles_ : box.c.size() / bundle;
    for (int64_t index = block.begin, count = 0; index < block.end; index += count) {
      count = std::clamp<int64_t>(std::min(block.end, whole_bundles) - index, 1, at_once_);
      source.c = box.c = {index * bundle, channels_of(index + count - 1).end};
      T* const filter =
          tasks_pack_ ? own_filter_.in(call, worker) : filters + index * filter_.size();
      for (int64_t i = 0; tasks_pack_ && i < count; ++i)
        filter_.pack(call, worker, channels_of(index + i), filter + i * filter_.size());
      const bool fits_vectors = masks_ || box.c.size() % lanes_ == 0;
      const bool source_in_place = streams_ && fits_vectors;
      const Pixels<T> source_pixels = source_in_place
                                          ? source_.input(call, worker, source)
                                          : slab_for(source, source_slab_.in(call, worker));
      if (!source_in_place) fill(call, source_, source, source_pixels);
      const bool in_place = direct && fits_vectors;
      const Pixels<T> result = in_place ? result_.input(call, worker, box)
                                        : slab_for(box, result_slab_.in(call, worker));
      if (is_gradient() && !in_place) fill(call, result_, box, result);

      phases.front().job.upcoming[0] =
          upcoming(call, direction_.source(), source, next_source, index, block);
      // A result in a slab is yet to be written out.
      phases.back().job.upcoming[1] =
          in_place || is_gradient() ? upcoming(call, direction_.result(), box, next, index, block)
                                    : pieces_of(call, direction_.result(), box);
      run_turns(call, phases, box, source, source_pixels, result, filter);
      finisher_.apply(call, box, result);
      if (!is_gradient() && !in_place) result_.write(call, result, box, scale_of(call));
    }
  }

  Direction direction_;
  ops::Epilogue in_registers_, rest_;
  DepthwiseKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  int64_t lanes_ = lanes_of<T>(isa());
  bool masks_ = has_free_masks(isa());
  Spans frames_;
  Spans rows_;
  Spans columns_;
  BundledFilter<T> filter_;
  int64_t bundles_;
  bool streams_;
  int64_t at_once_;  // bundles
  BoxTiling boxes_;
  int64_t blocks_;
  int64_t splits_;  // of the boxes, for the filter's gradient
  bool tasks_pack_;
  BoxStage<T> source_;
  BoxStage<T> result_;
  Scratch<T> source_slab_;
  Scratch<T> result_slab_;
  PackedFilter<T> packed_;
  Scratch<T> own_filter_;
  Scratch<T> bias_;
  Finisher<T> finisher_;
  Scratch<T> sums_;
  Scratch<Phase> jobs_;
};

const char* refusal(const ops::Conv& conv) {
  const int64_t group = conv.group_inputs();
  const int64_t bundle =
      conv.dtype() == DType::float64 ? bundle_channels<double> : bundle_channels<float>;
  if (group != conv.group_outputs()) return "a group has more inputs than outputs, or fewer";
  if (bundle % group != 0) return "whole groups do not fill a cache line";
  return stencil_refusal(conv);
}

// Tiles lie along rows, so tall and thin images are taken on their side. So are those that stream,
// because each pixel of a tile then leads a long run of memory, which processors prefetch well,
// if there are strips enough.
ops::Conv oriented(ops::Conv conv, Isa isa) {
  const bool streaming =
      conv.dtype() == DType::float64 ? streams<double>(conv, isa) : streams<float>(conv, isa);
  const int64_t rows = std::min<int64_t>(conv.rows.output, 6);
  const int64_t columns = std::min<int64_t>(conv.columns.output, 6);
  // Workers that shared a strip would read what the others had written in the layer before.
  const int64_t strips = conv.batch() * conv.frames.output * ceil_div(conv.rows.output, 16);
  if (rows == columns ? !streaming || strips < 2 * int64_t{num_threads()} : rows < columns)
    return conv;
  std::swap(conv.rows, conv.columns);
  ops::Epilogue& epilogue = conv.fused.emplace(conv.epilogue());
  for (Operand* operand : {&conv.x, &conv.w, &conv.y, &epilogue.shift, &epilogue.residual,
                           &epilogue.saved, &epilogue.norm.x}) {
    if (!*operand) continue;
    const int last = operand->rank() - 1;
    std::swap(operand->shape[last - 1], operand->shape[last]);
    std::swap(operand->strides[last - 1], operand->strides[last]);
  }
  return conv;
}

}  // namespace

void offer_depthwise(Candidates& candidates, const ops::Conv& conv) {
  const auto make = [&](Isa isa) {
    return make_method<Depthwise>(oriented(conv, isa), isa, conv.dtype());
  };
  offer(candidates, "depthwise", make, refusal(conv));
}

}  // namespace lamina::cpu
