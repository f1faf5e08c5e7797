// Ordered queues of work on one device.
#pragma once

#include <lamina/cpp/plan_list.hpp>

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

  // Transfers move the bytes of a contiguous tensor.
  template <std::ranges::contiguous_range Values>
  void upload(const Tensor& destination, const Values& values) {
    const auto bytes = static_cast<int64_t>(std::size(values) * sizeof *std::data(values));
    if (bytes != destination.bytes()) {
      throw Error(LAMINA_INVALID_ARGUMENT, "values: must be as many bytes as the tensor");
    }
    check(lamina_upload(handle(), contiguous_address(destination), std::data(values), bytes));
  }

  template <class T>
  std::vector<T> download(const Tensor& source) {
    if (lamina_dtype_size(source.dtype()) != sizeof(T)) {
      throw Error(LAMINA_INVALID_TYPE, "source: its elements are not of the size asked for");
    }
    std::vector<T> values(source.count());
    check(lamina_download(handle(), values.data(), contiguous_address(source), source.bytes()));
    return values;
  }

  void synchronize() { check(lamina_stream_synchronize(handle())); }
  void wait(const Stream& other) { check(lamina_stream_wait(handle(), other.handle())); }

 private:
  static lamina_address contiguous_address(const Tensor& tensor) {
    if (!tensor.is_contiguous()) throw Error(LAMINA_INVALID_ARGUMENT, "tensor: must be contiguous");
    return tensor.view().address;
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
