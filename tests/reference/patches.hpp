// Gathering and scattering patches, in double precision.
#pragma once

#include "reference/reference.hpp"

namespace lamina::test::reference {

enum class PatchOperand { image, probe, patches };

// One of the three, from the other two. Only the shape of the one wanted is read.
Sums patches(PatchOperand wanted, const Array& image, const Array& corners, const Array& probe,
             const Array& patches);

}  // namespace lamina::test::reference
