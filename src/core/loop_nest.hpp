// The fewest loops that walk several views of one shape together.
#pragma once

#include <vector>

#include "core/layout.hpp"

namespace lamina {

// Returns the views with axes of size 1 dropped, the rest sorted by the first view's strides
// (outermost first), and neighbours merged where every view allows. The rank is at least 1.
std::vector<Layout> simplify_loops(const std::vector<Layout>& views);

}  // namespace lamina
