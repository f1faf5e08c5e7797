// Plans the two steps of ops/conv_products.hpp.
#include <numeric>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/conv_products.hpp"

namespace lamina::gpu {
namespace {

constexpr int64_t most_targets = 32;
constexpr double load_cycles = 80;  // for each tap of one work-item, with several loads in flight

bool is_backward(const ops::Conv& conv) { return conv.pass == ops::ConvPass::backward_data; }

int64_t tap_step(const ops::Conv& conv, const ops::Window& window) {
  return is_backward(conv) ? window.stride / std::gcd(window.stride, window.dilation) : 1;
}

Executor prepare_sums(const ops::Conv& conv, const Operand& products, Accelerator& device) {
  const Operand& result = conv.result();
  const bool wide = need_wide_indices({products, result});
  const int group_size = streaming_group_size(device);
  Program program(device, "gpu/conv/few_channels/overlap_add.cl", "conv_overlap_add", group_size);
  define_layer(program, conv)
      .compute_as(conv.dtype())
      .wide_indices(wide)
      .define("T", result.dtype)
      .define("BACKWARD", is_backward(conv))
      .define("CHANNELS_FASTEST", products.strides[1] == 1);
  for (const auto& [axis, window] :
       {std::pair("D", conv.frames), {"H", conv.rows}, {"W", conv.columns}}) {
    program.define(concat("PAD_", axis), window.pad)
        .define(concat("TAP_STEP_", axis), tap_step(conv, window));
  }
  const EpilogueKernel kernel(program, conv.epilogue(), conv.dtype());

  const ops::Axes to = ops::sizes_of(result), from = ops::sizes_of(products);
  Arguments arguments(conv.dtype(), wide);
  arguments.index(result.count()).divisor(to.w).divisor(to.h).divisor(to.d);
  arguments.integer(from.d).integer(from.h).integer(from.w);
  add_strides(arguments, products);
  add_strides(arguments, result);
  const Grid grid{ceil_div(result.count(), group_size), group_size};
  return [=](Stream& stream, const Call& call) {
    arguments.launch(kernel.in(call), stream, grid, {call[products], call[result]}, call.alpha,
                     call.beta);
  };
}

Candidate sums(const ops::Conv& conv, const Operand& products, Accelerator& device) {
  double taps = 1;
  for (const ops::Window& window : conv.windows())
    taps *= static_cast<double>(ceil_div(window.taps, tap_step(conv, window)));
  const double streaming = streaming_seconds(device, products.bytes() + conv.result().bytes());
  return {"sums", 1.3 * streaming + taps * load_cycles / cycles_per_second, 0,
          [=, &device] { return prepare_sums(conv, products, device); }};
}

}  // namespace

Candidates overlap_add_candidates(const ops::Conv& conv, Accelerator& device) {
  const int64_t targets = conv.result().shape[1] / conv.groups;
  if (targets > most_targets) return {};
  // Neighbouring results then read neighbouring products.
  const bool channels_innermost = targets * tap_step(conv, conv.columns) >= 8;
  Steps steps = steps_for(conv, device);
  const auto multiply = ops::products_with_each_tap(conv, channels_innermost, steps);
  if (!multiply) return {};
  Candidates kernels;
  for (const ConvFamily family : {fma_candidates, mma_candidates, wgmma_candidates})
    append(kernels, family(*multiply, device));
  Candidates all =
      steps.ending_with("overlap_add+", {choose(kernels)}, sums(conv, multiply->y, device));
  const int64_t one_copy = conv.x.bytes() + conv.w.bytes() + conv.y.bytes();
  std::erase_if(all, [&](const Candidate& one) {
    return targets >= ops::few_targets && one.workspace_bytes > one_copy;
  });
  return all;
}

}  // namespace lamina::gpu
