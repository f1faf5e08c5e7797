// Local response normalisation and batch normalisation.
#include "nn/lrn.hpp"
#include "nn/type.hpp"
#include "runtime/boundary.hpp"

using namespace lamina::compat;

namespace {

View batch_of_channels(const Call& call, LayerTensor* input) {
  const View x = call.view(NAMED(input));
  require_argument(2, x.rank() >= 2 && x.rank() <= 5,
                   "input: 2D to 5D tensor expected, got the size ", x.shape);
  return x;
}

lamina_batch_norm_desc describe_batch_norm(bool train, double momentum, double eps) {
  return {sizeof(lamina_batch_norm_desc), eps, momentum, train ? 1 : 0, 0};
}

}  // namespace

void THNN_(SpatialCrossMapLRN_updateOutput)(LayerState* state, LayerTensor* input,
                                            LayerTensor* output, LayerTensor* scale, int size,
                                            float alpha, float beta, float k) {
  guarded([&] {
    lrn_forward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                NAMED(scale));
  });
}

void THNN_(SpatialCrossMapLRN_updateGradInput)(LayerState* state, LayerTensor* input,
                                               LayerTensor* gradOutput, LayerTensor* gradInput,
                                               LayerTensor* scale, LayerTensor* output, int size,
                                               float alpha, float beta, float k) {
  guarded([&] {
    lrn_backward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                 NAMED(scale), NAMED(gradOutput), NAMED(gradInput));
  });
}

void THNN_(BatchNormalization_updateOutput)(LayerState* state, LayerTensor* input,
                                            LayerTensor* output, LayerTensor* weight,
                                            LayerTensor* bias, LayerTensor* running_mean,
                                            LayerTensor* running_var, LayerTensor* save_mean,
                                            LayerTensor* save_std, bool train, double momentum,
                                            double eps) {
  guarded([&] {
    Call call(state_of(state));
    const View x = batch_of_channels(call, input);
    const long channels = x.shape[1];
    const auto add_step = [&](Operand mean, Operand variance, Operand saved_mean,
                              Operand saved_spread) {
      call.add(lamina_plan_batch_norm_forward, describe_batch_norm(train, momentum, eps), {}, x,
               if_present(optional_vector(call, weight, "weight", channels)),
               if_present(optional_vector(call, bias, "bias", channels)), mean, variance,
               written(call.resized(NAMED(output), x.shape)), saved_mean, saved_spread);
    };
    const View mean = call.view(NAMED(running_mean), {channels});
    const View variance = call.view(NAMED(running_var), {channels});
    if (train) {
      add_step(written(mean), written(variance),
               written(call.resized(NAMED(save_mean), {channels})),
               written(call.resized(NAMED(save_std), {channels})));
    } else {
      add_step(mean, variance, nullptr, nullptr);
    }
    call.run();
  });
}

void THNN_(BatchNormalization_backward)(LayerState* state, LayerTensor* input,
                                        LayerTensor* gradOutput, LayerTensor* gradInput,
                                        LayerTensor* gradWeight, LayerTensor* gradBias,
                                        LayerTensor* weight, LayerTensor* running_mean,
                                        LayerTensor* running_var, LayerTensor* save_mean,
                                        LayerTensor* save_std, bool train, double scale,
                                        double eps) {
  guarded([&] {
    Call call(state_of(state));
    const View x = batch_of_channels(call, input);
    const long channels = x.shape[1];
    std::optional<View> dx;
    if (gradInput != nullptr) dx = call.resized(NAMED(gradInput), x.shape);
    // The engine scales all three gradients alike, and here only the parameters' are added to.
    const View dscale = call.temporary(x.dtype, {channels});
    const View dbias = call.temporary(x.dtype, {channels});
    call.add(lamina_plan_batch_norm_backward, describe_batch_norm(train, 0, eps), {}, x,
             if_present(optional_vector(call, weight, "weight", channels)),
             call.view(train ? NAMED(save_mean) : NAMED(running_mean), {channels}),
             call.view(train ? NAMED(save_std) : NAMED(running_var), {channels}),
             call.view(NAMED(gradOutput), x.shape), dx ? written(*dx) : Operand(), written(dscale),
             written(dbias));
    const auto accumulate = [&](const View& gradient, const std::optional<View>& total) {
      if (total) call.map(LAMINA_COPY, {}, {gradient}, *total, {.alpha = scale, .beta = 1});
    };
    accumulate(dscale, optional_vector(call, gradWeight, "gradWeight", channels));
    accumulate(dbias, optional_vector(call, gradBias, "gradBias", channels));
    call.run();
  });
}
