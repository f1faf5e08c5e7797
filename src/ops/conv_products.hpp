// forward and backward_data with few channels in the result, under a filter of any shape.
//
// One 1 x 1 layer multiplies each source pixel by every tap, so that the taps fill its tiles and no
// product meets padding. The device then adds up the products that fall on each result.
#pragma once

#include "core/steps.hpp"
#include "ops/conv.hpp"

namespace lamina::ops {

// With fewer channels than this in a group of the result, the products may outgrow the operands.
inline constexpr int64_t few_targets = 8;

// That 1 x 1 layer, after a step that copies its filter. The channels of its result are the groups,
// the taps, and then a group's channels. There is none if the products would be too large.
std::optional<Conv> products_with_each_tap(const Conv& conv, bool channels_innermost, Steps& steps);

}  // namespace lamina::ops
