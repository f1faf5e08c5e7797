#include "ops/softmax.hpp"

namespace lamina::ops {

Softmax describe_softmax(Pass pass, const lamina_softmax_desc& desc, const Operand& x,
                         const Operand& y, const Operand& dy) {
  const Operand& input = pass == Pass::forward ? x : y;
  require_floating(input);
  require(input.rank() > 0, input.name, ": must have at least one axis");
  for (const Operand* other : {&x, &y, &dy}) require_like(*other, input);
  require_in_range("axis", desc.axis, -input.rank(), input.rank() - 1);
  return {pass, x, y, dy, desc.axis < 0 ? desc.axis + input.rank() : desc.axis, desc.log != 0};
}

}  // namespace lamina::ops
