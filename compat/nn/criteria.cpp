// ClassNLLCriterion and MSECriterion.
#include "nn/type.hpp"
#include "runtime/boundary.hpp"
#include "runtime/functions.hpp"

using namespace lamina::compat;

namespace {

// A batch of scores, and its targets as the engine's labels, which count from 0.
struct Classification {
  Classification(State& state, Call& call, LayerTensor* input, THLongTensor* target,
                 LayerTensor* class_weights, long ignore_index)
      : shape(NAMED(input).shape()) {
    require_argument(2, shape.rank() == 1 || shape.rank() == 2,
                     "input: 1D or 2D tensor expected, got the size ", shape);
    x = as_rows(call.view(NAMED(input)));
    const long rows = x.shape[0];
    const long classes = x.shape[1];
    weights = optional_vector(call, class_weights, "weights", classes);
    if (weights) weights = weights->with_unit_axis(0).expanded(x.shape);

    const View targets = NAMED(target).view();
    require_argument(3, targets.shape == Dims{rows}, "target: expected the size ", rows, ", got ",
                     targets.shape);
    std::vector<long> from_zero(rows);
    for (long row = 0; row < rows; ++row) {
      const long value = reinterpret_cast<const long*>(targets.pointer())[row * targets.strides[0]];
      const bool counts = value != ignore_index;
      require_argument(3, !counts || (value >= 1 && value <= classes), "target: ", value,
                       " is not a class from 1 to ", classes);
      from_zero[row] = counts ? value - 1 : desc.ignore_label;
      counted += counts ? 1 : 0;
    }
    labels = call.temporary(DType::int64, {rows});
    upload(state, from_zero.data(), labels);
  }

  static View as_rows(const View& view) { return view.rank() == 1 ? view.with_unit_axis(0) : view; }

  // The sum of the targets' weights. With class weights, it waits for the device.
  double total_weight(State& state) const {
    if (!weights) return static_cast<double>(counted);
    Call call(state);
    const View total = call.temporary(x.dtype, {1});
    call.add(lamina_plan_nll_loss_forward, desc, {.alpha = -1}, *weights, labels, written(total));
    call.run();
    return read<float>(state, total);
  }

  static Scaling averaging(bool size_average, double total_weight) {
    return {.alpha = size_average && total_weight != 0 ? 1 / total_weight : 1};
  }

  Dims shape;
  View x;
  View labels;
  std::optional<View> weights;  // in the shape of x
  long counted = 0;
  lamina_nll_loss_desc desc = LAMINA_NLL_LOSS_DESC_INIT;
};

View nonempty(const Call& call, const Tensor& tensor) {
  const View view = call.view(tensor);
  require(view.count() > 0, tensor.name(), ": must not be empty");
  return view;
}

}  // namespace

void THNN_(ClassNLLCriterion_updateOutput)(LayerState* state, LayerTensor* input,
                                           THLongTensor* target, LayerTensor* output,
                                           bool sizeAverage, LayerTensor* weights,
                                           LayerTensor* total_weight, long ignore_index) {
  guarded([&] {
    Call call(state_of(state));
    const Classification batch(state_of(state), call, input, target, weights, ignore_index);
    const double total = batch.total_weight(state_of(state));
    View scores = batch.x;
    if (batch.weights) {
      scores = call.temporary(scores.dtype, scores.shape);
      call.map(LAMINA_MULTIPLY, {}, {batch.x, *batch.weights}, scores);
    }
    call.add(lamina_plan_nll_loss_forward, batch.desc,
             Classification::averaging(sizeAverage, total), scores, batch.labels,
             written(call.resized(NAMED(output), {1})));
    call.map(LAMINA_FILL, total, {}, call.resized(NAMED(total_weight), {1}));
    call.run();
  });
}

void THNN_(ClassNLLCriterion_updateGradInput)(LayerState* state, LayerTensor* input,
                                              THLongTensor* target, LayerTensor* gradInput,
                                              bool sizeAverage, LayerTensor* weights,
                                              LayerTensor* /*total_weight*/, long ignore_index) {
  guarded([&] {
    Call call(state_of(state));
    const Classification batch(state_of(state), call, input, target, weights, ignore_index);
    const View dx = Classification::as_rows(call.resized(NAMED(gradInput), batch.shape));
    call.add(lamina_plan_nll_loss_backward, batch.desc,
             Classification::averaging(sizeAverage, batch.total_weight(state_of(state))),
             batch.labels, nullptr, written(dx));
    if (batch.weights) call.map(LAMINA_MULTIPLY, {}, {dx, *batch.weights}, dx);
    call.run();
  });
}

void THNN_(MSECriterion_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* target,
                                      LayerTensor* output, bool sizeAverage) {
  guarded([&] {
    Call call(state_of(state));
    const View x = nonempty(call, NAMED(input));
    const View errors = call.temporary(x.dtype, {x.count()});
    call.map(LAMINA_SUBTRACT, {}, {x, call.view(NAMED(target))}, errors);
    const lamina_dot_desc desc = LAMINA_DOT_DESC_INIT;
    call.add(lamina_plan_dot, desc, {.alpha = sizeAverage ? 1 / static_cast<double>(x.count()) : 1},
             errors, errors, written(call.resized(NAMED(output), {1})));
    call.run();
  });
}

void THNN_(MSECriterion_updateGradInput)(LayerState* state, LayerTensor* input, LayerTensor* target,
                                         LayerTensor* gradInput, bool sizeAverage) {
  guarded([&] {
    Call call(state_of(state));
    const View x = nonempty(call, NAMED(input));
    call.map(LAMINA_SUBTRACT, {}, {x, call.view(NAMED(target))},
             call.resized(NAMED(gradInput), x.shape),
             {.alpha = sizeAverage ? 2 / static_cast<double>(x.count()) : 2});
    call.run();
  });
}
