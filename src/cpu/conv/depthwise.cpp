// Depthwise convolution with channels along the lanes, which reads channels-last tensors in place.
// A task takes a box of the result or, for the filter's gradient, one block of channels through a
// share of the boxes.
#include "cpu/conv/methods.hpp"
#include "cpu/conv/stencil.hpp"

namespace lamina::cpu {
namespace {

// The weights of a block of channels, which every pixel goes through.
constexpr int64_t block_filter_bytes = 20 << 10;
constexpr int64_t box_elements = 64 << 10;
// A window this large stays in cache only when its block of channels is packed together.
constexpr int64_t taps_worth_copying = 100;

template <class T>
double depthwise_cycles(const ops::Conv& conv, Isa isa) {
  const int64_t vectors = conv.batch() * conv.positions() * ceil_div(conv.groups, lanes_of<T>(isa));

  return stencil_cycles(conv, isa, static_cast<double>(vectors) * live_share(conv.columns)) +
         image_moving_cycles(conv, isa);
}

template <class T>
class Depthwise final : public Shortcut {
 public:
  Depthwise(const ops::Conv& conv, Isa isa)
      : Shortcut(conv, isa, depthwise_cycles<T>(conv, isa)),
        direction_(conv),
        kernels_(kernels_for<StencilKernels<T>>(isa)),
        phases_(direction_),
        block_(block_channels()),
        blocks_(ceil_div(conv.groups, block_)),
        boxes_(cut_boxes()),
        splits_(is_gradient()
                    ? std::min(boxes_.count() / blocks_, ceil_div(wanted_tasks(), blocks_))
                    : 1),
        source_(*this, direction_.source(), direction_.most_source_of(boxes_.box_size()),
                conv.groups % lanes_ == 0 && conv.taps() < taps_worth_copying ? Access::read
                                                                              : Access::read_copy),
        result_(*this, direction_.result(), boxes_.box_size(),
                is_gradient() ? Access::read : Access::write),
        filter_(*this, direction_, splits_),
        vectors_(is_gradient() ? reserve_per_worker<T>(block_ * conv.taps())
                               : reserve_shared<T>(round_up(conv.groups, lanes_) * conv.taps())) {}

 private:
  bool is_gradient() const { return direction_.conv.pass == ops::ConvPass::backward_filter; }

  int64_t block_channels() const {
    const ops::Conv& conv = direction_.conv;
    const int64_t limit =
        conv.x.strides[1] == 1 ? block_filter_bytes / (conv.taps() * int64_t{sizeof(T)}) : 16;
    return round_up(even_part(conv.groups, limit, 16), lanes_);
  }

  BoxTiling cut_boxes() const {
    const BoxSize whole = extent_of(direction_.result());
    const int64_t tile_rows = stencil_height * phases_.rows.step;
    const int64_t fair_share = whole.pixels() * blocks_ / wanted_tasks();
    const int64_t pixels =
        std::min(box_elements / (block_ * phases_.rows.source_step * phases_.columns.source_step),
                 fair_share);
    return {whole, box_of_pixels(whole, std::max(pixels, 32 * tile_rows), block_, tile_rows)};
  }

  bool attempt(const Call& call) const override {
    if (is_gradient()) {
      for_each_task(blocks_ * splits_, [&](int64_t task, int worker) {
        sum_block(call, worker, task % blocks_, task / blocks_);
      });
      return filter_.add_up_and_write(call);
    }
    if (!filter_.read(call)) return false;
    const int64_t taps = direction_.conv.taps();
    std::fill_n(vectors_.in(call), round_up(direction_.conv.groups, lanes_) * taps, T{0});
    for (int64_t c = 0; c < direction_.conv.groups; c += lanes_) {
      transfer_.read(flat_block(filter_.weights(call), c), {vectors_.in(call) + c * taps, lanes_});
    }
    for_each_task(boxes_.count(), [&](int64_t task, int worker) {
      const Box box = boxes_[task];
      const Pixels<T> result = result_.output(call, worker, box, scale_of(call));
      sweep(call, worker, box, result, vectors_.in(call) + box.c.begin * taps,
            kernels_.apply_to_channels);
      result_.commit(call, result, box, scale_of(call));
    });
    return true;
  }

  // The taps of one vector of channels.
  Block flat_block(T* weights, int64_t channel) const {
    const int64_t taps = direction_.conv.taps();
    return {weights + channel * taps,
            dtype_of<T>,
            taps,
            std::min(lanes_, direction_.conv.groups - channel),
            1,
            taps};
  }

  void sum_block(const Call& call, int worker, int64_t block, int64_t split) const {
    const int64_t taps = direction_.conv.taps();
    T* sums = vectors_.in(call, worker);
    std::fill_n(sums, block_ * taps, T{0});
    const Range share = share_of(boxes_.count() / blocks_, split, splits_);
    for (int64_t index = share.begin; index < share.end; ++index) {
      const Box box = boxes_[index * blocks_ + block];
      sweep(call, worker, box, result_.input(call, worker, box), sums,
            kernels_.add_channel_gradients);
    }
    const Range channels = boxes_[block].c;
    for (int64_t c = 0; c < channels.size(); c += lanes_) {
      transfer_.write({sums + c * taps, lanes_},
                      flat_block(filter_.weights(call, split), channels.begin + c), unscaled);
    }
  }

  void sweep(const Call& call, int worker, const Box& box, Pixels<T> result, T* filter,
             typename StencilKernels<T>::Function kernel) const {
    const Box source_box = direction_.source_of(box);
    const Pixels<T> source = source_.input(call, worker, source_box);
    for (int64_t n = 0; n < box.n.size(); ++n) {
      phases_.for_each<T>(box, source_box, [&](Stencil<T> stencil, int64_t row, int64_t column) {
        stencil.length = box.c.size();
        stencil.source = {source.data + n * source.n, 0, source.h, source.w};
        stencil.result = {result.data + n * result.n + row * result.h + column * result.w, 0,
                          result.h * phases_.rows.step, result.w * phases_.columns.step};
        stencil.filter = filter;
        stencil.bias = filter_.bias(call, box.c.begin);
        stencil.relu = direction_.conv.relu;
        kernel(stencil);
      });
    }
  }

  Direction direction_;
  StencilKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  int64_t lanes_ = lanes_of<T>(isa());
  StencilPhases phases_;
  int64_t block_;
  int64_t blocks_;
  BoxTiling boxes_;
  int64_t splits_;
  BoxStage<T> source_;
  BoxStage<T> result_;
  FlatFilter<T> filter_;
  Scratch<T> vectors_;  // the filter or its gradient, as the kernels lay it out
};

}  // namespace

void offer_depthwise(Candidates& candidates, const ops::Conv& conv) {
  const bool depthwise = conv.group_inputs() == 1 && conv.group_outputs() == 1;
  offer<Depthwise>(candidates, "depthwise", with_batch_as_rows(conv), conv.dtype(),
                   depthwise ? stencil_refusal(conv) : "a group has more than one channel");
}

}  // namespace lamina::cpu
