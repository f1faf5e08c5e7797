#include "api/tensors.hpp"

#include <cmath>

#include "api/boundary.hpp"

namespace lamina::api {
namespace {

// Sizes are first weighed in floating point, which cannot overflow.
void require_within_limit(double elements, const char* name, const Dims& shape) {
  if (elements <= static_cast<double>(max_elements)) return;
  fail(LAMINA_UNSUPPORTED, name, ": the view of shape ", shape, " spans more than the limit of ",
       max_elements, " elements");
}

Layout read_shape(lamina_dtype dtype, int32_t rank, const int64_t* sizes, const char* name) {
  if (lamina_dtype_size(dtype) == 0) fail(LAMINA_INVALID_TYPE, name, ": unknown dtype ", dtype);
  require(rank >= 0 && rank <= max_rank, name, ": the rank must be from 0 to ", max_rank, ", got ",
          rank);
  const Dims shape(sizes, sizes + rank);
  double elements = 1;
  for (const int64_t size : shape) {
    require(size >= 0, name, ": the shape ", shape, " has a negative size");
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  require_within_limit(elements, name, shape);
  return {static_cast<DType>(dtype), shape, shape};
}

}  // namespace

Operand read_tensor(const lamina_tensor* tensor, const char* name, int slot) {
  const lamina_tensor& view = non_null(tensor, name);
  Layout layout = read_shape(view.dtype, view.rank, view.shape, name);
  const bool empty = layout.empty();
  double reach = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    const int64_t stride = empty || view.shape[axis] == 1 ? 0 : view.strides[axis];
    layout.strides[axis] = stride;
    reach += std::abs(static_cast<double>(stride)) * static_cast<double>(view.shape[axis] - 1);
  }
  require_within_limit(reach, name, layout.shape);
  return {layout, name, slot};
}

}  // namespace lamina::api

using namespace lamina;
using namespace lamina::api;

int64_t lamina_dtype_size(lamina_dtype dtype) { return size_of(static_cast<DType>(dtype)); }

lamina_status lamina_tensor_init(lamina_tensor* tensor, lamina_address address, lamina_dtype dtype,
                                 int32_t rank, const int64_t* shape) {
  return guarded([&] {
    non_null(tensor, "tensor");
    if (rank != 0) non_null(shape, "shape");
    const Layout layout = read_shape(dtype, rank, shape, "tensor");
    *tensor = {address, dtype, rank, {}, {}};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      tensor->shape[axis] = layout.shape[axis];
      tensor->strides[axis] = stride;
      stride *= std::max<int64_t>(layout.shape[axis], 1);
    }
  });
}
