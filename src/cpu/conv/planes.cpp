// Convolution with a plane's pixels along the lanes, which fills them however few channels a group
// has: for depthwise layers stored as planes, narrow groups, and the gradient of an RGB image.
//
// A task copies a few groups of source planes at a time into a slab with margins of zeros. Strided
// columns are dealt into one plane for each phase, so that the kernels always step by one.
#include <numeric>
#include <optional>

#include "cpu/conv/methods.hpp"
#include "cpu/conv/stencil.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t most_results_per_group = 8;
constexpr int64_t slab_bytes = 192 << 10;
constexpr int64_t most_slab_elements = 1 << 20;
// Small planes are copied several at a time, up to this size.
constexpr int64_t small_slab_bytes = 12 << 10;
// Channels-last tensors are transposed in squares of about this side.
constexpr int64_t transposed_channels = 16;

// The kernel applies ReLU in registers, and leaves any other activation to the finisher.
bool has_relu(const ops::Conv& conv) { return conv.epilogue().activation.function == LAMINA_RELU; }
ops::Epilogue other_activation(const ops::Conv& conv) {
  return {.activation = has_relu(conv) ? ops::Activation{} : conv.epilogue().activation};
}

template <class T>
double planes_cycles(const ops::Conv& conv, Isa isa) {
  // backward_data gives every pixel all the taps of its phase, even those that meet only margins.
  const auto swept = [&](const ops::Window& axis) {
    return Direction(conv).backward() ? ceil_div(axis.input, axis.stride) : axis.output;
  };
  const int64_t vectors = conv.batch() * conv.y.shape[1] * swept(conv.rows) *
                          ceil_div(swept(conv.columns), lanes_of<T>(isa));
  const auto moving = [&](const Operand& images) {
    const auto rows = static_cast<double>(images.shape[0] * images.shape[1] * images.shape[2]);
    const double copies = (images.strides[3] == 1 ? 1 : 2.5) + (conv.columns.stride > 1 ? 2 : 0);
    return streaming_cycles(isa, images.bytes()) * copies + 5 * rows;
  };
  const double per_plane = 300;
  // With hundreds of planes, a slab that fits the cache is mostly margins.
  const double crowding = std::max(1.0, static_cast<double>(Direction(conv).sources()) / 192);
  return crowding * (stencil_cycles(conv, isa, static_cast<double>(vectors * conv.group_inputs())) +
                     moving(conv.x) + moving(conv.y)) +
         finishing_cycles(conv.result(), other_activation(conv), isa) +
         per_plane * static_cast<double>(conv.batch() * Direction(conv).result().shape[1]);
}

const char* refusal(const Direction& direction) {
  const ops::Conv& conv = direction.conv;
  if (direction.results() > most_results_per_group)
    return "a group has enough channels for a matrix product";
  if (const char* reason = stencil_refusal(conv)) return reason;
  const int64_t smallest_plane = (conv.rows.span() + stencil_height) * (conv.columns.span() + 32);
  return direction.sources() * smallest_plane > most_slab_elements
             ? "one group's windows are too large for the cache"
             : nullptr;
}

template <class T>
class ByPlanes final : public Shortcut {
 public:
  ByPlanes(const ops::Conv& conv, Isa isa)
      : Shortcut(conv, isa, planes_cycles<T>(conv, isa)),
        direction_(conv),
        kernels_(kernels_for<StencilKernels<T>>(isa)),
        phases_(direction_),
        finisher_(*this, conv.result(), other_activation(conv)) {
    cut_boxes();
    const BoxSize box = boxes_.box_size();
    source_row_ = slab_width(box.w);
    source_plane_ = slab_plane(box.h, box.w);
    result_row_ = round_up(ceil_div(box.w, result_phases()), lanes_) * result_phases();
    result_plane_ = round_up(box.h * result_row_, 32 * result_phases()) + 16 * result_phases();

    const int64_t source_size = box.c * direction_.sources() * source_plane_;
    const int64_t result_size = box.c * direction_.results() * result_plane_;
    source_ = reserve_per_worker<T>(source_size);
    result_ = reserve_per_worker<T>(result_size);
    if (source_phases() > 1) phases_.deal_columns(source_size / source_phases());
    dealt_ = reserve_per_worker<T>(source_phases() > 1   ? source_size
                                   : result_phases() > 1 ? result_size
                                                         : 0);

    chunks_ = ceil_div(conv.groups, box.c);
    if (is_gradient()) {
      splits_ = std::min(boxes_.count() / chunks_, ceil_div(wanted_tasks(), chunks_));
      sums_ = reserve_per_worker<T>(box.c * direction_.results() * direction_.sources() *
                                    conv.taps() * lanes_);
    }
    filter_.emplace(*this, direction_, splits_);
    if (direction_.backward()) flipped_ = reserve_shared<T>(conv.w.count());
    cleared_ = reserve_per_worker<Box>(1);
  }

 private:
  bool is_gradient() const { return direction_.conv.pass == ops::ConvPass::backward_filter; }
  int64_t source_phases() const { return phases_.columns.source_step; }
  int64_t result_phases() const { return phases_.columns.step; }

  // A slab holds every source that whole tiles of a box's results reach, in the image or not.
  static int64_t reach(const Spans& phases, const ops::Window& window, int64_t results,
                       int64_t tile) {
    return round_up(ceil_div(results, phases.step), tile) * phases.source_step +
           window.span() / phases.step + 1;
  }
  int64_t slab_width(int64_t columns) const {
    return round_up(reach(phases_.columns, direction_.conv.columns, columns, lanes_),
                    lanes_ * source_phases());
  }
  // An odd number of cache lines in each phase spreads the planes over the cache's sets.
  int64_t slab_plane(int64_t rows, int64_t columns) const {
    const int64_t size =
        reach(phases_.rows, direction_.conv.rows, rows, stencil_height) * slab_width(columns);
    return (ceil_div(size, 16 * source_phases()) | 1) * 16 * source_phases();
  }

  // The channel axis of the boxes counts groups.
  void cut_boxes() {
    BoxSize whole = extent_of(direction_.result());
    whole.c = direction_.conv.groups;
    const bool transposes =
        direction_.source().strides[3] != 1 || direction_.result().strides[3] != 1;
    const int64_t fewest = std::min(direction_.sources(), direction_.results());
    const int64_t groups = std::min(ceil_div(transposed_channels, fewest),
                                    ceil_div(4 * transposed_channels, direction_.sources()));
    BoxSize box{1, whole.h, whole.w, std::min(whole.c, transposes ? groups : 1)};
    const auto bytes = [&] {
      return box.c * direction_.sources() * slab_plane(box.h, box.w) * int64_t{sizeof(T)};
    };
    const auto too_large = [&] {
      return bytes() > slab_bytes || BoxTiling(whole, box).count() < workers();
    };

    const int64_t row_unit = stencil_height * phases_.rows.step;
    const int64_t column_unit = lanes_ * result_phases();
    // Any fewer rows would be copied again and again, as each other's margins.
    const int64_t fewest_rows = direction_.conv.rows.span() / phases_.rows.source_step;
    while (too_large() && box.h > std::max(row_unit, fewest_rows))
      box.h = round_up(box.h / 2, row_unit);
    while (too_large() && box.w > 4 * column_unit) box.w = round_up(box.w / 2, column_unit);
    box.c *= std::max<int64_t>(1, small_slab_bytes / bytes());
    boxes_ = BoxTiling(whole, box);
  }

  bool attempt(const Call& call) const override {
    for (int worker = 0; worker < workers(); ++worker) *cleared_.in(call, worker) = {};
    if (is_gradient()) {
      for_each_task(chunks_ * splits_, [&](int64_t task, int worker) {
        sum_chunk(call, worker, task % chunks_, task / chunks_);
      });
      return filter_->add_up_and_write(call);
    }
    if (!filter_->read(call)) return false;
    T* weights = direction_.backward() ? by_input_channel(call) : filter_->weights(call);
    for_each_task(boxes_.count(),
                  [&](int64_t task, int worker) { apply(call, worker, boxes_[task], weights); });
    return true;
  }

  // Swaps k and c within each group.
  T* by_input_channel(const Call& call) const {
    const ops::Conv& conv = direction_.conv;
    const int64_t taps = conv.taps();
    const int64_t group = conv.group_outputs() * conv.group_inputs() * taps;
    transfer_.read({filter_->weights(call), dtype_of<T>},
                   {{conv.groups, group, group},
                    {conv.group_outputs(), conv.group_inputs() * taps, taps},
                    {conv.group_inputs(), taps, conv.group_outputs() * taps},
                    {taps, 1, 1}},
                   flipped_.in(call));
    return flipped_.in(call);
  }

  Box in_channels(Box box) const {
    box.c = {box.c.begin * direction_.results(), box.c.end * direction_.results()};
    return box;
  }

  static Place origin(const Call& call, const Operand& images, const Box& box) {
    return place_in(call, images, offset_of(images, box));
  }

  void read(const Call& call, const Operand& images, const Box& box, Planes<T> to) const {
    transfer_.read(origin(call, images, box),
                   {{box.c.size(), images.strides[1], to.plane},
                    {box.h.size(), images.strides[2], to.row},
                    {box.w.size(), images.strides[3], 1}},
                   to.data);
  }

  // The first source that a range of results reaches along one axis, in the image or not.
  int64_t first_source(const ops::Window& window, int64_t result) const {
    return direction_.backward() ? ceil_div(result + window.pad - window.span() + 1, window.stride)
                                 : result * window.stride - window.pad;
  }

  // Fills the slab. data is in the row where source_box starts, and in the slab's first column.
  Planes<T> stage_source(const Call& call, int worker, const Box& box,
                         const Box& source_box) const {
    const int64_t top = source_box.h.begin - first_source(direction_.conv.rows, box.h.begin);
    const int64_t left = source_box.w.begin - first_source(direction_.conv.columns, box.w.begin);
    const int64_t size = boxes_.box_size().c * direction_.sources() * source_plane_;
    T* slab = source_.in(call, worker);
    // The margins are still zero if the worker's last box covered the same part of the slab.
    const Box covered{
        {0, 1}, {top, top + source_box.h.size()}, {left, left + source_box.w.size()}, {}};
    if (std::exchange(*cleared_.in(call, worker), covered) != covered)
      std::fill_n(slab, size, T{0});
    read(call, direction_.source(), source_box,
         {slab + top * source_row_ + left, source_plane_, source_row_});

    const int64_t phases = source_phases();
    if (phases > 1) {
      transfer_.read({slab, dtype_of<T>, phases, size / phases, 1, phases},
                     {dealt_.in(call, worker), size / phases});
      slab = dealt_.in(call, worker);
    }
    return {slab + top * source_row_ / phases, source_plane_ / phases, source_row_ / phases};
  }

  // A plane of the box that a worker is likeliest to take next.
  Pieces next_plane(const Call& call, const Operand& images, Box box, int64_t k) const {
    if (images.strides[3] != 1) return {};
    const int64_t channel = (is_gradient() ? box.c.begin : box.c.end) + k;
    box.c = {channel, channel + 1};
    if (is_gradient()) box.n = {box.n.end, box.n.end + 1};
    return pieces_of(call, images, box);
  }

  // Runs the kernel on each plane of the result. phase_stride separates its phases of columns.
  void sweep(const Call& call, int worker, const Box& box, Planes<T> result, int64_t phase_stride,
             T* filter, int64_t filter_stride, typename StencilKernels<T>::Function kernel) const {
    Box source_box = direction_.source_of(box);
    const Planes<T> source = stage_source(call, worker, box, source_box);
    const Box source_in_image = source_box;
    source_box.w.begin = first_source(direction_.conv.columns, box.w.begin);
    for (int64_t k = 0; k < box.c.size(); ++k) {
      phases_.for_each<T>(box, source_box, [&](Stencil<T> stencil, int64_t row, int64_t column) {
        stencil.planes = direction_.sources();
        stencil.source = {source.data + k / direction_.results() * stencil.planes * source.plane,
                          source.plane, source.row};
        stencil.result = {result.data + k * result.plane + row * result.row + column * phase_stride,
                          result.row * phases_.rows.step};
        stencil.filter = filter + k * filter_stride;
        stencil.bias = filter_->bias(call, box.c.begin + k);
        stencil.relu = relu_;
        if (row == 0 && column == 0 && direction_.sources() == direction_.results()) {
          stencil.upcoming[0] = next_plane(call, direction_.source(), source_in_image, k);
          stencil.upcoming[1] = next_plane(call, direction_.result(), box, k);
        }
        kernel(stencil);
        finisher_.activate(stencil.result, stencil.rows.results, stencil.columns);
      });
    }
  }

  bool is_direct(const Operand& images) const {
    return images.dtype == dtype_of<T> && images.strides[3] == 1;
  }

  Planes<T> in_place(const Call& call, const Box& box) const {
    const Operand& images = direction_.result();
    return {static_cast<T*>(origin(call, images, box).data), images.strides[1], images.strides[2]};
  }

  void apply(const Call& call, int worker, const Box& groups, T* weights) const {
    const Box box = in_channels(groups);
    const Operand& images = direction_.result();
    const int64_t filter_stride = direction_.sources() * direction_.conv.taps();
    const auto compute = [&](Planes<T> result, int64_t phase_stride) {
      sweep(call, worker, box, result, phase_stride, weights + box.c.begin * filter_stride,
            filter_stride, kernels_.apply);
    };
    const int64_t phases = result_phases();
    if (phases == 1 && is_direct(images) && is_unscaled(scale_of(call)))
      return compute(in_place(call, box), 0);

    T* buffer = result_.in(call, worker);
    if (phases == 1) {
      compute({buffer, result_plane_, result_row_}, 0);
    } else {
      const int64_t size = box.c.size() * result_plane_ / phases;
      compute({dealt_.in(call, worker), result_plane_ / phases, result_row_ / phases}, size);
      transfer_.write({dealt_.in(call, worker), size},
                      {buffer, dtype_of<T>, phases, size, 1, phases}, unscaled);
    }
    transfer_.write(buffer,
                    {{box.c.size(), images.strides[1], result_plane_},
                     {box.h.size(), images.strides[2], result_row_},
                     {box.w.size(), images.strides[3], 1}},
                    origin(call, images, box), scale_of(call));
  }

  void sum_chunk(const Call& call, int worker, int64_t chunk, int64_t split) const {
    const Range channels = in_channels(boxes_[chunk]).c;
    const int64_t per_channel = direction_.sources() * direction_.conv.taps();
    T* sums = sums_.in(call, worker);
    std::fill_n(sums, channels.size() * per_channel * lanes_, T{0});
    const Range share = share_of(boxes_.count() / chunks_, split, splits_);
    for (int64_t index = share.begin; index < share.end; ++index) {
      const Box box = in_channels(boxes_[index * chunks_ + chunk]);
      Planes<T> dy{result_.in(call, worker), result_plane_, result_row_};
      if (is_direct(direction_.result())) {
        dy = in_place(call, box);
      } else {
        read(call, direction_.result(), box, dy);
      }
      sweep(call, worker, box, dy, 0, sums, per_channel * lanes_, kernels_.add_gradient);
    }
    T* weights = filter_->weights(call, split) + channels.begin * per_channel;
    for (int64_t i = 0; i < channels.size() * per_channel; ++i) {
      weights[i] = std::reduce(sums + i * lanes_, sums + (i + 1) * lanes_);
    }
  }

  Direction direction_;
  StencilKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  int64_t lanes_ = lanes_of<T>(isa());
  StencilPhases phases_;
  bool relu_ = has_relu(direction_.conv);
  Finisher<T> finisher_;
  BoxTiling boxes_;
  int64_t chunks_ = 1;  // of groups
  int64_t splits_ = 1;
  int64_t source_row_ = 0, source_plane_ = 0;
  int64_t result_row_ = 0, result_plane_ = 0;
  std::optional<FlatFilter<T>> filter_;
  Scratch<T> flipped_;
  Scratch<T> source_;
  Scratch<T> result_;
  Scratch<T> dealt_;  // whichever of the two has phases
  Scratch<T> sums_;
  Scratch<Box> cleared_;
};

}  // namespace

void offer_planes(Candidates& candidates, const ops::Conv& conv) {
  offer<ByPlanes>(candidates, "planes", conv.with_batch_as_rows().value_or(conv), conv.dtype(),
                  refusal(Direction(conv)));
}

}  // namespace lamina::cpu
