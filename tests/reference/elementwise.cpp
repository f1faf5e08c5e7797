#include "reference/reference.hpp"

namespace lamina::test::reference {
namespace {

double apply(const ElementwiseDesc& desc, double a, double b) {
  switch (desc.function) {
    case LAMINA_FILL:
      return desc.scalar;
    case LAMINA_COPY:
      return a;
    case LAMINA_RELU:
      return a < 0 ? 0 : a;
    case LAMINA_RELU_BACKWARD:
      return b <= 0 ? 0 : a;
    default:
      throw std::logic_error("this element-wise function has no reference");
  }
}

}  // namespace

Array elementwise(const ElementwiseDesc& desc, const std::vector<Array>& inputs, const Shape& y) {
  const auto input = [&](size_t i) {
    return i < inputs.size() ? inputs[i].broadcast_to(y) : Array(y);
  };
  Array result = input(0);
  const Array b = input(1);
  for (int64_t i = 0; i < result.count(); ++i) result[i] = apply(desc, result[i], b[i]);
  return result;
}

}  // namespace lamina::test::reference
