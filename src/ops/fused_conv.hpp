// Convolutions and linear layers with an epilogue. Both are a Conv to the kernels.
#pragma once

#include <lamina/c/fused_conv.h>

#include "ops/conv.hpp"

namespace lamina::ops {

// x and y name roles in the forward pass, as in Conv. The epilogue is as the caller gave it, and
// takes its activation from the descriptor.
Conv describe_fused(ConvPass pass, const lamina_fused_conv_desc& desc, const Operand& x,
                    const Operand& w, const Operand& y, Epilogue epilogue);
Conv describe_fused(ConvPass pass, const lamina_linear_desc& desc, Operand x, const Operand& w,
                    Operand y, Epilogue epilogue);

}  // namespace lamina::ops
