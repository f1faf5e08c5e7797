#include "ops/checks.hpp"

#include <cmath>

namespace lamina::ops {

void require_rank(const Operand& operand, int rank, const char* axes) {
  require(operand.rank() == rank, operand.name, ": expected the shape ", axes, ", got ",
          operand.shape);
}

void require_shape(const Operand& operand, const Dims& shape) {
  require(operand.shape == shape, operand.name, ": expected the shape ", shape, ", got ",
          operand.shape);
}

void require_floating(const Operand& operand) {
  if (is_floating(operand.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected a real floating-point type, got ",
       operand.dtype);
}

void require_integer(const Operand& operand) {
  if (is_integer(operand.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected an integer type, got ", operand.dtype);
}

void require_type_of(const Operand& operand, const Operand& model) {
  if (!operand || operand.dtype == model.dtype) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected ", model.dtype, " like ", model.name,
       ", got ", operand.dtype);
}

void require_like(const Operand& operand, const Operand& model) {
  require_type_of(operand, model);
  if (operand) require_shape(operand, model.shape);
}

void require_images(const Operand& operand) {
  require_floating(operand);
  require_rank(operand, 4, "(n, c, h, w)");
  require_images_or_volumes(operand);
}

void require_images_or_volumes(const Operand& operand) {
  require_floating(operand);
  if (operand.rank() != 5) require_rank(operand, 4, "(n, c, h, w) or (n, c, d, h, w)");
  for (int axis = 0; axis < operand.rank(); ++axis) {
    require(axis == 0 || operand.shape[axis] > 0, operand.name,
            ": only the batch may be empty, got the shape ", operand.shape);
    if (operand.shape[axis] > max_extent) {
      fail(LAMINA_UNSUPPORTED, operand.name, ": the shape ", operand.shape,
           " has an axis longer than the limit of ", max_extent);
    }
  }
}

void require_finite(const char* name, double value) {
  require(std::isfinite(value), name, ": must be finite, got ", value);
}

void require_in_range(const char* name, int64_t value, int64_t lowest, int64_t highest) {
  require(value >= lowest && value <= highest, name, ": must be from ", lowest, " to ", highest,
          ", got ", value);
}

}  // namespace lamina::ops
