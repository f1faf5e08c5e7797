#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test::reference {

double nll_loss_forward(const NllLossDesc& desc, const Array& x, const Array& labels) {
  const int64_t classes = x.shape[1];
  double loss = 0;
  for (int64_t n = 0; n < labels.count(); ++n) {
    const auto label = static_cast<int64_t>(labels[n]);
    if (label == desc.ignore_label) continue;
    loss -= label >= 0 && label < classes ? x[n * classes + label] : not_a_number;
  }
  return loss;
}

Array nll_loss_backward(const NllLossDesc& desc, const Array& labels, double dloss,
                        const Shape& x) {
  const int64_t classes = x[1];
  Array dx(x);
  for (int64_t n = 0; n < labels.count(); ++n) {
    const auto label = static_cast<int64_t>(labels[n]);
    if (label == desc.ignore_label) continue;
    if (label >= 0 && label < classes) {
      dx[n * classes + label] = -dloss;
    } else {
      std::fill_n(&dx[n * classes], classes, not_a_number);
    }
  }
  return dx;
}

}  // namespace lamina::test::reference
