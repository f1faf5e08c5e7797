#pragma once

#include "core/plan.hpp"
#include "ops/resize.hpp"

namespace lamina::cpu {

// Adds a candidate where it applies. It leaves a call with alpha or beta to the best of the others.
void offer_pixel_copies(Candidates& all, const ops::Resize& resize);

}  // namespace lamina::cpu
