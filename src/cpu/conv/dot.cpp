// bfloat16 by the processor's dot products, which multiply two pairs of numbers and add both
// products to a float. A pair fills a word as a float does, so once the operands are paired along
// the summed axis the layer is a float32 one with half the reduction, and the gemm method runs it.
#include <atomic>
#include <numeric>
#include <optional>

#include "core/loop_nest.hpp"
#include "cpu/conv/dot_kernel.hpp"
#include "cpu/conv/methods.hpp"
#include "cpu/lib/tiling.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t words_per_task = 8192;
constexpr int64_t tile_side = 16;

// One operand as words, each with two neighbours along an axis. The words are a view of images
// whose channels are contiguous, and otherwise a copy whose axes keep their order in memory. A
// view's words may be misaligned: only products read them, through memcpy.
class Pairing {
 public:
  // No pair spans two groups: an odd one ends with a zero.
  Pairing(const Operand& halves, int axis, int64_t groups) : halves_(halves), words_(halves) {
    const int64_t count = halves.shape[axis] / groups;
    words_.dtype = DType::float32;
    words_.shape[axis] = groups * ceil_div(count, 2);
    Layout anywhere = halves;
    anywhere.alignment = max_alignment;
    if (axis == 1 && count % 2 == 0 && anywhere.vector_width(axis) >= 2) {
      for (int i = 0; i < words_.rank(); ++i) words_.strides[i] /= 2;
      words_.strides[axis] = words_.shape[axis] > 1 ? 1 : 0;
      return;
    }
    Dims order = halves.shape;
    std::iota(&order[0], &order[0] + order.size(), 0);
    std::stable_sort(&order[0], &order[0] + order.size(), [&](int64_t a, int64_t b) {
      return std::abs(halves.strides[static_cast<int>(a)]) >
             std::abs(halves.strides[static_cast<int>(b)]);
    });
    static_cast<Layout&>(words_) = Layout::packed(DType::float32, words_.shape, order);
    add_part(axis, groups, {0, count / 2}, true);
    add_part(axis, groups, {count / 2, ceil_div(count, 2)}, false);
  }

  const Operand& words() const { return words_; }
  int64_t copied_words() const { return parts_.empty() ? 0 : words_.count(); }
  int64_t tasks() const {
    int64_t total = 0;
    for (const Part& part : parts_) total += part.tiling.count();
    return total;
  }

  void copy(const DotKernels& kernels, const Call& call, int64_t task, uint32_t* words) const {
    const bool first = task < parts_.front().tiling.count();
    const Part& part = first ? parts_.front() : parts_.back();
    const Tile tile = part.tiling[first ? task : task - parts_.front().tiling.count()];
    const int column = part.to.rank() - 1;
    const int row = column > 0 ? column - 1 : no_axis;
    const uint16_t* low =
        pointer_to<uint16_t>(call[halves_]) + part.from_offset + tile.offset_in(part.from);
    kernels.make_pairs({.low = low,
                        .high = part.mate ? low + *part.mate : nullptr,
                        .to = words + part.to_offset + tile.offset_in(part.to),
                        .rows = tile.size(row),
                        .columns = tile.size(column),
                        .from_row = row == no_axis ? 0 : part.from.strides[row],
                        .from_column = part.from.strides[column],
                        .to_row = row == no_axis ? 0 : part.to.strides[row],
                        .to_column = part.to.strides[column]});
  }

 private:
  // The whole pairs of every group, or their odd ends.
  struct Part {
    Layout to, from;
    int64_t to_offset, from_offset;
    std::optional<int64_t> mate;  // the distance to a pair's second half
    Tiling tiling;
  };

  void add_part(int axis, int64_t groups, Range pairs, bool whole) {
    if (pairs.empty()) return;
    const auto by_groups = [&](Layout view, int64_t step) {
      view.shape.push_back(groups);
      view.strides.push_back(view.shape[axis] / groups * view.strides[axis]);
      view.shape[axis] = pairs.size();
      view.strides[axis] *= step;
      return view;
    };
    const std::vector<Layout> loops = simplify_loops({by_groups(words_, 1), by_groups(halves_, 2)});
    Tiling tiling(loops[0].shape);
    const int column = loops[0].rank() - 1;
    const int64_t columns = tiling.cut(column, words_per_task, tile_side);
    if (column > 0) tiling.cut(column - 1, words_per_task / columns);
    const int64_t stride = halves_.strides[axis];
    parts_.push_back({loops[0], loops[1], pairs.begin * words_.strides[axis],
                      pairs.begin * 2 * stride, whole ? std::optional(stride) : std::nullopt,
                      tiling});
  }

  Operand halves_;
  Operand words_;
  std::vector<Part> parts_;
};

// The layer in words. Its second factor is the filter, except in backward_filter.
struct PairedConv {
  explicit PairedConv(const ops::Conv& halves) : conv(halves), factors(pair_factors()) {}

  std::array<Pairing, 2> pair_factors() {
    const auto pair = [](Operand& operand, int axis, int64_t groups) {
      Pairing pairing(operand, axis, groups);
      operand = pairing.words();
      return pairing;
    };
    switch (conv.pass) {
      case ops::ConvPass::forward:
        return {pair(conv.x, 1, conv.groups), pair(conv.w, 3, 1)};
      case ops::ConvPass::backward_data:
        return {pair(conv.y, 1, conv.groups), pair(conv.w, 2, conv.groups)};
      default:
        return {pair(conv.x, 0, 1), pair(conv.y, 0, 1)};
    }
  }

  ops::Conv conv;
  std::array<Pairing, 2> factors;
};

class Dot final : public Method {
 public:
  Dot(const PairedConv& paired, MethodPointer gemm, double other_cycles)
      : Method(Isa::avx512, gemm->cycles() + other_cycles),
        paired_(paired),
        gemm_(std::move(gemm)),
        kernels_(kernels_for<DotKernels>(Isa::avx512)),
        copies_{reserve_shared<uint32_t>(paired.factors[0].copied_words()),
                reserve_shared<uint32_t>(paired.factors[1].copied_words())} {}

  void run(const Call& call) const override {
    const auto& factors = paired_.factors;
    const int64_t first_tasks = factors[0].tasks();
    for_each_task(first_tasks + (filter_kept_ ? 0 : factors[1].tasks()), [&](int64_t task, int) {
      const int i = task < first_tasks ? 0 : 1;
      factors[i].copy(kernels_, call, task - i * first_tasks, copies_[i].in(call));
    });
    std::vector<Address> addresses(call.addresses.begin(), call.addresses.end());
    for (const int i : {0, 1}) {
      if (factors[i].copied_words() > 0)
        addresses[factors[i].words().slot] = {copies_[i].in(call), 0};
    }
    gemm_->run({addresses, call.workspace + Method::workspace_bytes(), call.alpha, call.beta});
    if (paired_.conv.constant_filter) filter_kept_ = true;
  }

  int64_t workspace_bytes() const override {
    return Method::workspace_bytes() + gemm_->workspace_bytes();
  }

 private:
  PairedConv paired_;
  MethodPointer gemm_;
  DotKernels kernels_;
  std::array<Scratch<uint32_t>, 2> copies_;
  mutable std::atomic<bool> filter_kept_ = false;  // by gemm_, which then reads it no more
};

// The time of a step on the tiles, over that of a step of multiply-adds.
double pace_of_tiles(const ops::Conv& conv) {
  const auto waste = [](int64_t used) {
    return static_cast<double>(round_up(used, tile_side)) / static_cast<double>(used);
  };
  // Short sums and few rows leave the tiles waiting on the copies around them.
  const bool forward = conv.pass != ops::ConvPass::backward_data;
  const int64_t channels = forward ? conv.group_inputs() : conv.group_outputs();
  const auto length = static_cast<double>(channels * conv.taps());
  if (conv.pass == ops::ConvPass::backward_filter)
    return channels >= 12 ? 0.5 * waste(channels) : 1.1 + 40 / length;
  const bool taps_join = forward && conv.groups == 1 && conv.columns.dilation == 1;
  return 0.35 * waste(channels * (taps_join ? conv.columns.taps : 1)) + 12 / length;
}

MethodPointer make_dot(const ops::Conv& conv, bool on_tiles) {
  const PairedConv paired(conv);
  const auto kernels = kernels_for<DotKernels>(Isa::avx512);
  const Multiplier<float> multiplier =
      on_tiles ? Multiplier<float>{kernels.multiply_tiles, kernels.scratch_size,
                                   pace_of_tiles(paired.conv), true}
               : Multiplier<float>{kernels_for<ProductKernels<float>>(Isa::avx512).multiply_pairs,
                                   0, bfloat16_dot_pace(), true};
  const bool kept = conv.constant_filter && conv.pass != ops::ConvPass::backward_filter;
  const int64_t copied =
      paired.factors[0].copied_words() + (kept ? 0 : paired.factors[1].copied_words());
  const int64_t through_tiles = on_tiles ? conv.result().count() : 0;
  return std::make_shared<Dot>(paired, make_gemm(paired.conv, Isa::avx512, multiplier),
                               streaming_cycles(Isa::avx512, 4 * copied + through_tiles));
}

}  // namespace

void offer_dot(Candidates& candidates, const ops::Conv& conv) {
  for (const bool on_tiles : {true, false}) {
    const char* name = on_tiles ? "dot/amx" : "dot/avx512";
    if (conv.dtype() != DType::bfloat16) {
      candidates.push_back(Candidate::refused(name, "needs bfloat16"));
    } else if (!(on_tiles ? can_use_amx() : has_bfloat16_dot())) {
      candidates.push_back(Candidate::refused(name, lacks_instructions));
    } else {
      candidates.push_back(candidate_of(name, make_dot(conv, on_tiles)));
    }
  }
}

}  // namespace lamina::cpu
