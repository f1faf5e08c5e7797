// The sets of inputs that the runner puts through a problem.
#pragma once

#include "conformance/problem.hpp"

namespace lamina::test {

// One set of inputs, which all candidates share.
struct Trial {
  Arrays inputs;
  Arrays old_outputs;  // of results and state
  Expectations expected;
};

enum class Draw {
  integers,
  reals,
  sparse  // reals with scattered zeros, and whole windows of them in the first input
};

Trial draw_trial(const Problem& problem, Draw kind, Random& random);
// The same trial, but for a few huge finite pixels in the first input and in dy.
Trial with_huge_pixels(const Problem& problem, const Trial& trial, Random& random);
// The inputs of huge, with other values in the places where it differs from plain.
Arrays with_other_pixels(const Trial& plain, const Trial& huge,
                         const std::function<double()>& next_value);

}  // namespace lamina::test
