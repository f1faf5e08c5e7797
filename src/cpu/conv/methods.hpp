// The ways to run a convolution. Each adds its candidates, or refuses with a reason.
#pragma once

#include "ops/conv.hpp"

namespace lamina::cpu {

// forward and backward_data: each result pixel gathers its window.
void offer_gather(Candidates& candidates, const ops::Conv& conv);
// backward_filter: a product whose depth runs over pixels.
void offer_filter_gradient(Candidates& candidates, const ops::Conv& conv);
// All passes of a locally connected layer: one product for each position.
void offer_local(Candidates& candidates, const ops::Conv& conv);

}  // namespace lamina::cpu
