#pragma once

#include "cpu/lib/method.hpp"
#include "ops/pool.hpp"

namespace lamina::cpu {

// The gradient of a maximum by its indices, at a cost that does not grow with the window. compute
// must hold every index exactly.
MethodPointer make_scattering(const ops::Pool& pool, Isa isa, DType compute);

}  // namespace lamina::cpu
