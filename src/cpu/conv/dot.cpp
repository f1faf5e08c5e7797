// bfloat16 by the processor's dot products, which multiply two pairs of numbers and add both
// products to a float. A pair fills a word as a float does, so once the operands are paired along
// the summed axis the layer is a float32 one with half the reduction, and the gemm method runs it.
#include <atomic>

#include "cpu/conv/methods.hpp"
#include "cpu/conv/pairing.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t tile_side = 16;

// The layer in words. Its second factor is the filter, except in backward_filter.
struct PairedConv {
  explicit PairedConv(const ops::Conv& halves) : conv(halves), factors(pair_factors()) {
    (conv.pass == ops::ConvPass::backward_data ? conv.y : conv.x) = factors[0].words();
    (conv.pass == ops::ConvPass::backward_filter ? conv.y : conv.w) = factors[1].words();
  }

  std::array<Pairing, 2> pair_factors() {
    const auto pair = Pairing::of_neighbours;
    switch (conv.pass) {
      case ops::ConvPass::forward:
        return {pair(conv.x, 1, conv.groups), pair(conv.w, 3, 1)};
      case ops::ConvPass::backward_data:
        return {pair(conv.y, 1, conv.groups), pair(conv.w, 2, conv.groups)};
      default:
        return pair_pixels();
    }
  }

  // Those of two images; or if an odd one out would waste more, of each image's two halves.
  std::array<Pairing, 2> pair_pixels() {
    const std::array windows = {&conv.frames, &conv.rows, &conv.columns};
    const auto longest = std::ranges::max_element(windows, {}, &ops::Window::output);
    ops::Window& window = **longest;
    const int64_t half = ceil_div(window.output, 2);
    const int64_t length = (half - 1) * window.stride + window.span();
    if (conv.batch() % 2 == 0 || window.output <= conv.batch() || length > window.input)
      return {Pairing::of_neighbours(conv.x, 0, 1), Pairing::of_neighbours(conv.y, 0, 1)};

    const int axis = conv.x.rank() - static_cast<int>(windows.end() - longest);
    const Range inputs{-window.pad, length - window.pad};
    std::array pairs = {Pairing::at_distance(conv.x, axis, inputs, half * window.stride),
                        Pairing::at_distance(conv.y, axis, {0, half}, half)};
    window = {length, half, window.taps, window.stride, window.dilation, 0};
    zeros_meet_pixels = pairs[0].has_zeros() || pairs[1].has_zeros();
    return pairs;
  }

  ops::Conv conv;
  bool zeros_meet_pixels = false;  // which would turn an infinity into NaN
  std::array<Pairing, 2> factors;
};

class Dot final : public Method {
 public:
  // unpaired takes over if zeros would meet numbers that are not finite.
  Dot(const PairedConv& paired, MethodPointer gemm, MethodPointer unpaired, double other_cycles)
      : Method(Isa::avx512, gemm->cycles() + other_cycles),
        paired_(paired),
        gemm_(std::move(gemm)),
        unpaired_(std::move(unpaired)),
        kernels_(kernels_for<DotKernels>(Isa::avx512)),
        copies_{reserve_shared<uint32_t>(paired.factors[0].copied_words()),
                reserve_shared<uint32_t>(paired.factors[1].copied_words())} {}

  void run(const Call& call) const override {
    const auto& factors = paired_.factors;
    const int64_t first_tasks = factors[0].tasks();
    std::atomic<bool> finite = true;
    for_each_task(first_tasks + (filter_kept_ ? 0 : factors[1].tasks()), [&](int64_t task, int) {
      const int i = task < first_tasks ? 0 : 1;
      if (!factors[i].copy(kernels_, call, task - i * first_tasks, copies_[i].in(call)))
        finite = false;
    });
    if (unpaired_ && !finite) return unpaired_->run(call);
    std::vector<Address> addresses(call.addresses.begin(), call.addresses.end());
    for (const int i : {0, 1}) {
      if (factors[i].copied_words() > 0)
        addresses[factors[i].words().slot] = {copies_[i].in(call), 0};
    }
    gemm_->run({addresses, call.workspace + Method::workspace_bytes(), call.alpha, call.beta});
    if (paired_.conv.constant_filter) filter_kept_ = true;
  }

  int64_t workspace_bytes() const override {
    return std::max(Method::workspace_bytes() + gemm_->workspace_bytes(),
                    unpaired_ ? unpaired_->workspace_bytes() : 0);
  }

 private:
  PairedConv paired_;
  MethodPointer gemm_, unpaired_;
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
                               paired.zeros_meet_pixels ? make_gemm(conv, Isa::avx512) : nullptr,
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
