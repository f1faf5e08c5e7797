#pragma once

namespace lamina::ops {

// The passes of an operation that has no filter. In its problem, x and y name roles in the forward
// pass, and dx and dy are their gradients.
enum class Pass { forward, backward };

}  // namespace lamina::ops
