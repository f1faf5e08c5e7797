// SpatialCrossMapLRN in double and half precision, which no other layer has.
#include "nn/lrn.hpp"

#include <lamina/compat/THCUNN.h>

#include "runtime/boundary.hpp"

using namespace lamina::compat;

void THNN_CudaDoubleSpatialCrossMapLRN_updateOutput(THCState* state, THCudaDoubleTensor* input,
                                                    THCudaDoubleTensor* output,
                                                    THCudaDoubleTensor* scale, int size,
                                                    double alpha, double beta, double k) {
  guarded([&] {
    lrn_forward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                NAMED(scale));
  });
}

void THNN_CudaDoubleSpatialCrossMapLRN_updateGradInput(THCState* state, THCudaDoubleTensor* input,
                                                       THCudaDoubleTensor* gradOutput,
                                                       THCudaDoubleTensor* gradInput,
                                                       THCudaDoubleTensor* scale,
                                                       THCudaDoubleTensor* output, int size,
                                                       double alpha, double beta, double k) {
  guarded([&] {
    lrn_backward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                 NAMED(scale), NAMED(gradOutput), NAMED(gradInput));
  });
}

void THNN_CudaHalfSpatialCrossMapLRN_updateOutput(THCState* state, THCudaHalfTensor* input,
                                                  THCudaHalfTensor* output, THCudaHalfTensor* scale,
                                                  int size, THHalf alpha, THHalf beta, THHalf k) {
  guarded([&] {
    lrn_forward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                NAMED(scale));
  });
}

void THNN_CudaHalfSpatialCrossMapLRN_updateGradInput(THCState* state, THCudaHalfTensor* input,
                                                     THCudaHalfTensor* gradOutput,
                                                     THCudaHalfTensor* gradInput,
                                                     THCudaHalfTensor* scale,
                                                     THCudaHalfTensor* output, int size,
                                                     THHalf alpha, THHalf beta, THHalf k) {
  guarded([&] {
    lrn_backward(state_of(state), describe_lrn(size, alpha, beta, k), NAMED(input), NAMED(output),
                 NAMED(scale), NAMED(gradOutput), NAMED(gradInput));
  });
}
