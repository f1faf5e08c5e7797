#include "runtime/products.hpp"

namespace lamina::compat {
namespace {

View transposed(const View& matrix) { return matrix.permute({1, 0}); }

// Its rows become images of one pixel, or 1 x 1 filters.
View as_pixels(const View& matrix) { return matrix.split(1, {matrix.shape[1], 1, 1}); }

// Each pass of a 1 x 1 convolution is a product of matrices. This takes the one that reads both
// along their rows in memory.
void multiply_matrices(Call& call, const View& a, const View& b, const View& y, Scaling scaling) {
  const lamina_conv_desc desc = default_conv_desc();
  const auto is_by_rows = [](const View& matrix) { return matrix.strides[1] <= matrix.strides[0]; };
  if (!is_by_rows(b)) {
    call.add(lamina_plan_conv_forward, desc, scaling, as_pixels(a), as_pixels(transposed(b)),
             nullptr, written(as_pixels(y)));
  } else if (is_by_rows(a)) {
    call.add(lamina_plan_conv_backward_data, desc, scaling, as_pixels(a), as_pixels(b), nullptr,
             written(as_pixels(y)));
  } else {
    call.add(lamina_plan_conv_backward_filter, desc, scaling, as_pixels(b),
             as_pixels(transposed(a)), written(as_pixels(y)));
  }
}

View factor(const Call& call, const Tensor& tensor, int rank) {
  const View view = call.view(tensor);
  require(view.rank() == rank, tensor.name(), ": expected a ", rank == 1 ? "vector" : "matrix",
          ", got the size ", view.shape);
  return view;
}

}  // namespace

void add_product(State& state, Product product, const Tensor& result, Scalar beta, const Tensor& t,
                 Scalar alpha, const Tensor& a, const Tensor& b) {
  Call call(state);
  View left = factor(call, a, product == Product::outer ? 1 : 2);
  View right = factor(call, b, product == Product::matrices ? 2 : 1);
  require(product == Product::outer || left.shape[1] == right.shape[0],
          "sizes do not match: cannot multiply ", left.shape, " by ", right.shape);
  Dims shape{left.shape[0]};
  if (product != Product::matrix_and_vector) shape.push_back(right.shape.back());

  const View y = call.resized(result, shape);
  if (beta.real != 0) {
    if (const View addend = call.view(t, shape); !same_view(addend, y)) {
      // The copy comes first, and must not overwrite a factor.
      for (View* input : {&left, &right}) {
        if (may_overlap(*input, y)) *input = call.copied(*input);
      }
      call.copy(addend, y);
    }
  }
  const Scaling scaling{alpha.real, beta.real};
  if (product == Product::matrices) {
    multiply_matrices(call, left, right, y, scaling);
  } else if (product == Product::outer) {
    call.map(LAMINA_MULTIPLY, {},
             {left.with_unit_axis(1).expanded(shape), right.with_unit_axis(0).expanded(shape)}, y,
             scaling);
  } else {
    const lamina_dot_desc desc = LAMINA_DOT_DESC_INIT;
    call.add(lamina_plan_dot, desc, scaling, left, right, written(y.with_unit_axis(1)));
  }
  call.run();
}

}  // namespace lamina::compat
