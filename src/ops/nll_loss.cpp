#include "ops/nll_loss.hpp"

namespace lamina::ops {

NllLoss describe_nll_loss(Pass pass, const lamina_nll_loss_desc& desc, const Operand& x,
                          const Operand& labels, const Operand& loss) {
  require_floating(x);
  require_rank(x, 2, "(n, classes)");
  require(x.shape[1] > 0, x.name, ": needs at least one class, got the shape ", x.shape);
  require_integer(labels);
  require_shape(labels, {x.shape[0]});
  require_type_of(loss, x);
  require(!loss || loss.count() == 1, loss.name, ": expected one element, got the shape ",
          loss.shape);
  return {pass, x, labels, loss, desc.ignore_label};
}

}  // namespace lamina::ops
