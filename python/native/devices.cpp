// Devices, their streams and memory, and the CPU's threads.
#include <dlfcn.h>
#ifdef LAMINA_SANITIZE_THREAD
#include <sanitizer/tsan_interface.h>
#endif

#include "bindings.hpp"

namespace lamina::python {
namespace {

class Buffer {
 public:
  Buffer(const Device& device, int64_t bytes) {
    lamina_buffer* buffer = nullptr;
    check(lamina_buffer_create(device.handle(), bytes, &buffer));
    handle_.reset(buffer, lamina_buffer_destroy);
  }

  Address address() const {
    const lamina_address address = lamina_buffer_address(handle_.get());
    return {reinterpret_cast<uintptr_t>(address.base), address.offset};
  }

 private:
  std::shared_ptr<lamina_buffer> handle_;
};

uintptr_t native(const Stream& stream) {
  return reinterpret_cast<uintptr_t>(lamina_stream_native(stream.handle()));
}

void upload(Stream& stream, Address destination, uintptr_t source, int64_t bytes) {
  check(lamina_upload(stream.handle(), to_c(destination), to_pointer(source), bytes));
  stream.synchronize();
}

void download(Stream& stream, uintptr_t destination, Address source, int64_t bytes) {
  check(lamina_download(stream.handle(), to_pointer(destination), to_c(source), bytes));
}

using Operands = std::vector<Address>;

void queue(Stream& stream, const SharedPlan& plan, const Operands& operands, double alpha,
           double beta) {
  std::vector<lamina_address> addresses(operands.size());
  std::ranges::transform(operands, addresses.begin(), to_c);
  check(lamina_plan_execute(plan.handle.get(), stream.handle(), addresses.data(), addresses.size(),
                            alpha, beta, nullptr));
}

void run(Stream& stream, const SharedPlan& plan, const Operands& operands, double alpha,
         double beta) {
  queue(stream, plan, operands, alpha, beta);
  stream.synchronize();
}

// For timing: the device does not idle between the steps.
void repeat(Stream& stream, const std::vector<std::pair<SharedPlan, Operands>>& steps, int count) {
  while (count-- > 0) {
    for (const auto& [plan, operands] : steps) queue(stream, plan, operands, 1, 0);
  }
  stream.synchronize();
}

using TorchParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain,
                                     lamina_range_body body, void* argument);

void run_on_torch_threads(void* function, int64_t count, lamina_range_body body, void* argument) {
  const auto parallel_for = reinterpret_cast<TorchParallelFor>(function);
#ifdef LAMINA_SANITIZE_THREAD
  // The sanitizer cannot see OpenMP start its threads and wait for them, so it is told.
  struct Job {
    lamina_range_body body;
    void* argument;
  } job{body, argument};
  const auto announced = [](int64_t first, int64_t last, void* self) {
    Job& job = *static_cast<Job*>(self);
    __tsan_acquire(&job.body);
    job.body(first, last, job.argument);
    __tsan_release(&job.argument);
  };
  __tsan_release(&job.body);
  parallel_for(0, count, 1, announced, &job);
  __tsan_acquire(&job.argument);
#else
  parallel_for(0, count, 1, body, argument);
#endif
}

// Two thread pools in one process would fight for the cores. Says whether PyTorch's was found.
bool use_torch_threads() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  void* function = library != nullptr ? dlsym(library, "torch_parallel_for") : nullptr;
  if (function != nullptr) lamina_set_parallel_for(run_on_torch_threads, function);
  return function != nullptr;
}

}  // namespace

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def(nb::init<const std::string&>())
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("description", &Device::description);
  module.def("devices", devices, WithoutGil());
  module.def("device_report", device_report, WithoutGil());
  module.def("clear_plan_cache", lamina_plan_cache_clear, WithoutGil());
  module.def("set_num_threads", [](int32_t count) { check(lamina_set_num_threads(count)); });
  module.def("get_num_threads", [] {
    int32_t count = 0;
    check(lamina_get_num_threads(&count));
    return count;
  });
  module.def("use_torch_threads", use_torch_threads);
  module.def("use_own_threads", [] { lamina_set_parallel_for(nullptr, nullptr); });

  nb::class_<Buffer>(module, "Buffer")
      .def(nb::init<const Device&, int64_t>())
      .def_prop_ro("address", &Buffer::address);

  // Each call is complete on return, so that no borrowed array is freed under a queued kernel.
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<const Device&>())
      .def_prop_ro("native", native)
      .def("synchronize", &Stream::synchronize, WithoutGil())
      .def("upload", upload, WithoutGil())
      .def("download", download, WithoutGil())
      .def("repeat", repeat, WithoutGil())
      .def("run", run, WithoutGil());
}

}  // namespace lamina::python
