// Tests for views that share memory. Exact answers are NP-hard, so both err towards "may".
#pragma once

#include "core/layout.hpp"

namespace lamina {

// Whether two indices of the view may name one element.
bool may_overlap_itself(const Layout& layout);

// Whether the views may share a byte when b starts distance bytes after a. It sees through views
// that interleave, such as two channel slices of one batch.
bool may_overlap(const Layout& a, const Layout& b, int64_t distance);

}  // namespace lamina
