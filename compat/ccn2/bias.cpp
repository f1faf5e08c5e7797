// Biases and sums.
#include "ccn2/matrix.hpp"
#include "runtime/arithmetic.hpp"

using namespace lamina::compat;
using namespace lamina::compat::ccn2;

namespace {

// A column of the floats at the tensor's data pointer, whatever its shape and strides.
View one_per_row(const Call& call, const Tensor& tensor, const Matrix& matrix) {
  const View view = call.view(tensor);
  const long rows = matrix.rows();
  require(view.count() >= rows && tensor.storage().size() - tensor.offset() >= rows, tensor.name(),
          ": has fewer elements than the ", rows, " rows of ", matrix.name);
  return view.reshape({rows, 1});
}

}  // namespace

void addBias(THCState* state, THCudaTensor* output, THCudaTensor* bias) {
  guarded([&] {
    Call call(state_of(state));
    const Matrix y(call, NAMED(output));
    const View expanded = one_per_row(call, NAMED(bias), y).expanded({y.rows(), y.columns()});
    call.map(LAMINA_COPY, {}, {expanded}, y.view, {.beta = 1});
    call.run();
  });
}

void gradBias(THCState* state, THCudaTensor* output, THCudaTensor* gradBias, float scale) {
  guarded([&] {
    Call call(state_of(state));
    const Matrix dy(call, NAMED(output));
    call.add(lamina_plan_reduce, summation, {.alpha = scale}, dy.view,
             written(one_per_row(call, NAMED(gradBias), dy)));
    call.run();
  });
}

void addSumCols(THCState* state, THCudaTensor* output, THCudaTensor* input) {
  guarded([&] {
    require(NAMED(input).rank() == 2, "input: must be a matrix");
    reduce_along(state_of(state), summation, NAMED(output), NAMED(input), 0);
  });
}
