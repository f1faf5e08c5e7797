// Strided views that share ownership of device memory.
#pragma once

#include <lamina/cpp/device.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>

namespace lamina {
inline namespace v1 {

using Shape = std::vector<int64_t>;
// Axes from outermost to innermost in memory. Empty means row-major.
using AxisOrder = std::vector<int>;

inline const AxisOrder nchw = {0, 1, 2, 3};
inline const AxisOrder nhwc = {0, 2, 3, 1};
inline const AxisOrder chwn = {1, 2, 3, 0};
inline const AxisOrder ncdhw = {0, 1, 2, 3, 4};
inline const AxisOrder ndhwc = {0, 2, 3, 4, 1};

class Tensor {
 public:
  Tensor() = default;
  // A view of the caller's memory, which owner may keep alive.
  explicit Tensor(const lamina_tensor& view, std::shared_ptr<void> owner = nullptr)
      : view_(view), owner_(std::move(owner)) {}

  // Packed memory of the caller's: a host pointer on the CPU, else a device pointer or a cl_mem.
  static Tensor wrap(void* base, const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32,
                     const AxisOrder& order = {}) {
    Tensor tensor;
    check(lamina_tensor_init(&tensor.view_, {base, 0}, dtype, static_cast<int32_t>(shape.size()),
                             shape.data()));
    if (order.empty()) return tensor;
    tensor.require_permutation(order);
    int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      tensor.view_.strides[*axis] = stride;
      stride *= shape[*axis];
    }
    return tensor;
  }

  // New packed memory, with undefined contents.
  static Tensor empty(const Device& device, const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32,
                      const AxisOrder& order = {}) {
    Tensor tensor = wrap(nullptr, shape, dtype, order);
    lamina_buffer* buffer = nullptr;
    check(lamina_buffer_create(device.handle(), tensor.bytes(), &buffer));
    tensor.owner_.reset(buffer, lamina_buffer_destroy);
    tensor.view_.address = lamina_buffer_address(buffer);
    return tensor;
  }

  const lamina_tensor& view() const { return view_; }
  lamina_dtype dtype() const { return view_.dtype; }
  int rank() const { return view_.rank; }
  Shape shape() const { return {view_.shape, view_.shape + rank()}; }
  Shape strides() const { return {view_.strides, view_.strides + rank()}; }
  int64_t size(int axis) const { return view_.shape[checked_axis(axis)]; }
  int64_t count() const {
    return std::accumulate(view_.shape, view_.shape + rank(), int64_t{1}, std::multiplies{});
  }
  int64_t bytes() const { return count() * lamina_dtype_size(dtype()); }

  // Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const {
    int64_t stride = 1;
    for (int axis = rank() - 1; axis >= 0; stride *= view_.shape[axis--]) {
      if (view_.shape[axis] != 1 && view_.strides[axis] != stride) return count() == 0;
    }
    return true;
  }

  // Axis i of the result is axis order[i] of this view.
  Tensor permute(const AxisOrder& order) const {
    require_permutation(order);
    Tensor result = *this;
    for (int axis = 0; axis < rank(); ++axis) {
      result.view_.shape[axis] = view_.shape[order[axis]];
      result.view_.strides[axis] = view_.strides[order[axis]];
    }
    return result;
  }

  Tensor narrow(int axis, int64_t first, int64_t length) const {
    require(first >= 0 && length >= 0 && length <= size(axis) - first,
            "first, length: the range leaves the axis");
    Tensor result = *this;
    result.view_.shape[axis] = length;
    result.view_.address.offset += first * view_.strides[axis] * lamina_dtype_size(dtype());
    return result;
  }

  Tensor reshape(const Shape& shape) const {
    Tensor result = wrap(nullptr, shape, dtype());
    require(result.count() == count(), "shape: has another number of elements");
    require(is_contiguous(), "tensor: only a contiguous view can be reshaped");
    result.view_.address = view_.address;
    result.owner_ = owner_;
    return result;
  }

 private:
  friend class PlanListBuilder;

  static void require(bool condition, const char* message) {
    if (!condition) throw Error(LAMINA_INVALID_ARGUMENT, message);
  }
  int checked_axis(int axis) const {
    require(axis >= 0 && axis < rank(), "axis: is not an axis of the tensor");
    return axis;
  }
  void require_permutation(const AxisOrder& order) const {
    AxisOrder axes(rank());
    std::iota(axes.begin(), axes.end(), 0);
    require(std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()),
            "order: must name each axis once");
  }

  lamina_tensor view_{};
  std::shared_ptr<void> owner_;
};

}  // namespace v1
}  // namespace lamina
