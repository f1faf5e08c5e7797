// Turns a layer and its epilogue into the problems of its passes. fused_conv.cpp lists the layers.
#pragma once

#include "cases/conv_problems.hpp"

namespace lamina::test {

enum class LayerKind { convolution, transposed, linear };
enum class Saved { nothing, values, mask };
enum class Totals { none, by_channel, by_image };

// The forward pass takes the fields that it has, and so does its mirror.
struct Fusion {
  lamina_function activation = LAMINA_COPY;
  double parameter = 0;
  bool scale = false;
  bool shift = false;
  bool residual = false;
  Saved saved = Saved::nothing;
  Totals totals = Totals::none;
  bool norm = false;
  int64_t norm_groups = 0;  // in each image; 0 for a batch norm
  bool wide_vectors = true;
  double offset = 0;  // of the shift, or of the norm's input and mean
};

// Adds the forward pass and its mirror, and for a linear layer backward_filter too.
void add(CaseList& list, const std::string& name, const Layer& layer, const Fusion& fusion,
         const Variants& variants, LayerKind kind = LayerKind::convolution);

}  // namespace lamina::test
