/* libTHCUNN: nn's layers for CudaTensors, which TH/layers.h lists, and SpatialCrossMapLRN in
 * double and half precision too. */
#ifndef LAMINA_COMPAT_THCUNN_H
#define LAMINA_COMPAT_THCUNN_H

#include <lamina/compat/TH.h>

LAMINA_BEGIN_DECLARATIONS

#define TH_TEMPLATE <lamina/compat/TH/layers.h>
#define TH_NAME Cuda
#define TH_STATE_TYPE THCState
#include <lamina/compat/TH/one_type.h>
#undef TH_TEMPLATE

void THNN_CudaDoubleSpatialCrossMapLRN_updateOutput(THCState* state, THCudaDoubleTensor* input,
                                                    THCudaDoubleTensor* output,
                                                    THCudaDoubleTensor* scale, int size,
                                                    double alpha, double beta, double k);
void THNN_CudaDoubleSpatialCrossMapLRN_updateGradInput(THCState* state, THCudaDoubleTensor* input,
                                                       THCudaDoubleTensor* gradOutput,
                                                       THCudaDoubleTensor* gradInput,
                                                       THCudaDoubleTensor* scale,
                                                       THCudaDoubleTensor* output, int size,
                                                       double alpha, double beta, double k);

/* The scalars are halves, as in cunn before February 2017: see THC_float2half. */
void THNN_CudaHalfSpatialCrossMapLRN_updateOutput(THCState* state, THCudaHalfTensor* input,
                                                  THCudaHalfTensor* output, THCudaHalfTensor* scale,
                                                  int size, THHalf alpha, THHalf beta, THHalf k);
void THNN_CudaHalfSpatialCrossMapLRN_updateGradInput(THCState* state, THCudaHalfTensor* input,
                                                     THCudaHalfTensor* gradOutput,
                                                     THCudaHalfTensor* gradInput,
                                                     THCudaHalfTensor* scale,
                                                     THCudaHalfTensor* output, int size,
                                                     THHalf alpha, THHalf beta, THHalf k);

LAMINA_END_DECLARATIONS

#endif
