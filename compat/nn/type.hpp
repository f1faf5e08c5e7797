// This folder is compiled twice: for libTHCLNN's ClTensors, and for libTHCUNN's CudaTensors.
#pragma once

#include <optional>

#include "runtime/call.hpp"

#ifdef LAMINA_CL_LAYERS
#include <lamina/compat/THCLNN.h>
#define THNN_(function) THNN_Cl##function
using LayerState = THClState;
using LayerTensor = THClTensor;
#else
#include <lamina/compat/THCUNN.h>
#define THNN_(function) THNN_Cuda##function
using LayerState = THCState;
using LayerTensor = THCudaTensor;
#endif

namespace lamina::compat {

// A vector that the caller may leave out.
inline std::optional<View> optional_vector(const Call& call, LayerTensor* tensor, const char* name,
                                           long size) {
  if (tensor == nullptr) return {};
  return call.view({tensor, name}, {size});
}

inline Operand if_present(const std::optional<View>& view) {
  return view ? Operand(*view) : Operand();
}

}  // namespace lamina::compat
