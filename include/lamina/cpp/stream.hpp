// Ordered queues of work on one device.
#pragma once

#include <lamina/cpp/plan_list.hpp>

#include <cstring>
#include <ranges>

namespace lamina {
inline namespace v1 {

class Stream {
 public:
  explicit Stream(const Device& device) : device_(device) {
    lamina_stream* stream = nullptr;
    check(lamina_stream_create(device.handle(), &stream));
    handle_.reset(stream, lamina_stream_destroy);
  }
  // Borrows a CUstream or a cl_command_queue.
  Stream(const Device& device, void* native) : device_(device) {
    lamina_stream* stream = nullptr;
    check(lamina_stream_wrap(device.handle(), native, &stream));
    handle_.reset(stream, lamina_stream_destroy);
  }

  const Device& device() const { return device_; }
  lamina_stream* handle() const { return handle_.get(); }

  void run(const Operation& operation, Scaling scaling = {}) {
    run(Plan(device_, operation), operation, scaling);
  }

  // Runs plan on the tensors of operation, which must be laid out like those it was made for.
  // workspace is contiguous scratch memory; without one, the stream supplies it.
  void run(const Plan& plan, const Operation& operation, Scaling scaling = {},
           const OptionalTensor& workspace = std::nullopt) {
    std::vector<lamina_address> addresses;
    addresses.reserve(operation.operands().size());
    for (const OptionalTensor& operand : operation.operands()) {
      addresses.push_back(operand ? operand->view().address : lamina_address{});
    }
    const lamina_workspace scratch = scratch_in(workspace);
    check(lamina_plan_execute(plan.handle(), handle(), addresses.data(), addresses.size(),
                              scaling.alpha, scaling.beta, workspace ? &scratch : nullptr));
  }

  // arguments holds a tensor for each of the builder's, in the order in which they were declared.
  void run(const PlanList& list, const std::vector<Tensor>& arguments = {},
           const OptionalTensor& workspace = std::nullopt) {
    const std::vector<lamina_address> addresses = list.operands_for(arguments);
    const lamina_workspace scratch = scratch_in(workspace);
    check(lamina_plan_list_execute(list.handle(), handle(), addresses.data(), addresses.size(),
                                   workspace ? &scratch : nullptr));
  }

  // Values are in row-major order of the shape, whatever the layout. The destination may have its
  // axes in any order, as in NHWC, but no gaps.
  template <std::ranges::contiguous_range Values>
  void upload(const Tensor& destination, const Values& values) {
    const auto bytes = static_cast<int64_t>(std::size(values) * sizeof *std::data(values));
    if (bytes != destination.bytes()) {
      throw Error(LAMINA_INVALID_ARGUMENT, "values: must be as many bytes as the tensor");
    }
    if (destination.is_contiguous())
      return check(lamina_upload(handle(), destination.view().address, std::data(values), bytes));
    const lamina_address address = contiguous_address(in_memory_order(destination));
    const int64_t size = lamina_dtype_size(destination.dtype());
    const auto* next = reinterpret_cast<const char*>(std::data(values));
    std::vector<char> memory(bytes);
    for_each_offset(destination, [&](int64_t offset) {
      std::memcpy(&memory[offset * size], next, size);
      next += size;
    });
    check(lamina_upload(handle(), address, memory.data(), bytes));
  }

  // The same order, and the same layouts.
  template <class T>
  std::vector<T> download(const Tensor& source) {
    if (lamina_dtype_size(source.dtype()) != sizeof(T)) {
      throw Error(LAMINA_INVALID_TYPE, "source: its elements are not of the size asked for");
    }
    std::vector<T> values(source.count());
    check(lamina_download(handle(), values.data(), contiguous_address(in_memory_order(source)),
                          source.bytes()));
    if (source.is_contiguous()) return values;
    std::vector<T> ordered;
    ordered.reserve(values.size());
    for_each_offset(source, [&](int64_t offset) { ordered.push_back(values[offset]); });
    return ordered;
  }

  void synchronize() { check(lamina_stream_synchronize(handle())); }
  void wait(const Stream& other) { check(lamina_stream_wait(handle(), other.handle())); }

 private:
  static lamina_address contiguous_address(const Tensor& tensor) {
    if (!tensor.is_contiguous()) throw Error(LAMINA_INVALID_ARGUMENT, "tensor: must be contiguous");
    return tensor.view().address;
  }
  static Tensor in_memory_order(const Tensor& tensor) {
    AxisOrder order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater{}, [&](int axis) { return tensor.view().strides[axis]; });
    return tensor.permute(order);
  }
  // Calls visit(an element's offset) in row-major order.
  template <class Visit>
  static void for_each_offset(const Tensor& tensor, const Visit& visit, int axis = 0,
                              int64_t offset = 0) {
    if (axis == tensor.rank()) return visit(offset);
    for (int64_t i = 0; i < tensor.view().shape[axis]; ++i)
      for_each_offset(tensor, visit, axis + 1, offset + i * tensor.view().strides[axis]);
  }
  static lamina_workspace scratch_in(const OptionalTensor& workspace) {
    if (!workspace) return {};
    return {contiguous_address(*workspace), workspace->bytes()};
  }

  Device device_;
  std::shared_ptr<lamina_stream> handle_;
};

}  // namespace v1
}  // namespace lamina
