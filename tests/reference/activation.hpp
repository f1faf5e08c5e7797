// The activations, as the textbooks write them.
#pragma once

#include <lamina/c/elementwise.h>

namespace lamina::test::reference {

struct Activated {
  long double value;
  long double slope;
  // What the rounding errors of each grow with: an exponential multiplies that of its argument, and
  // the terms of a slope may cancel.
  long double value_magnitude;
  long double slope_magnitude;
};

// function is an activation, or LAMINA_COPY.
Activated activate(lamina_function function, long double x, long double parameter);
// dy times the slope.
long double gated(lamina_function function, long double dy, long double x, long double parameter);

}  // namespace lamina::test::reference
