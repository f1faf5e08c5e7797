#include "ops/reduce.hpp"

#include "core/loop_nest.hpp"

namespace lamina::ops {

Reduce describe_reduce(const lamina_reduce_desc& desc, const Operand& x, const Operand& y) {
  require_in_range("reduction", desc.reduction, LAMINA_REDUCE_SUM, LAMINA_REDUCE_SUM);
  require_in_range("reserved", desc.reserved, 0, 0);
  require_floating(x);
  require_type_of(y, x);
  require(y.broadcasts_to(x.shape), y.name, ": the shape ", y.shape, " does not broadcast to ",
          x.shape);

  const std::vector<Layout> loops = simplify_loops({x, y.broadcast_to(x.shape)});
  return {{loops[0], x.name, x.slot}, {loops[1], y.name, y.slot}, y};
}

}  // namespace lamina::ops
