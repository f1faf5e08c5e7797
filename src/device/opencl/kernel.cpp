#include "device/opencl/kernel.hpp"

#include "core/error.hpp"

namespace lamina::opencl {
namespace {

using OwnedProgram = std::unique_ptr<_cl_program, Release<&Api::clReleaseProgram>>;

void build(ProgramId program, const Target& target, const std::string& entry) {
  const Status status = api().clBuildProgram(program, 1, &target.device,
                                             target.build_options.c_str(), nullptr, nullptr);
  if (status == build_program_failure) {
    fail(LAMINA_DEVICE_ERROR, "OpenCL failed to build ", entry, ":\n",
         query_text(api().clGetProgramBuildInfo, program, target.device, program_build_log));
  }
  check(status, "build a kernel");
}

class ProgramKernel final : public Kernel {
 public:
  // The kernel keeps its program alive.
  explicit ProgramKernel(KernelId kernel) : kernel_(kernel) {}

  void launch(Stream& stream, const Grid& grid,
              std::span<const KernelArgument> arguments) const override {
    const Api& functions = api();
    uint32_t index = 0;
    const auto set_next = [&](size_t size, const void* value) {
      check(functions.clSetKernelArg(kernel_.get(), index++, size, value), "set a kernel argument");
    };
    const size_t group_size = grid.group_size;
    const size_t items = group_size * grid.groups;

    // The arguments are state of the kernel object until the launch is queued.
    const std::lock_guard lock(mutex_);
    for (const KernelArgument& argument : arguments) {
      if (argument.address != nullptr) {
        set_next(sizeof argument.address->base, &argument.address->base);
        set_next(sizeof argument.address->offset, &argument.address->offset);
      } else {
        set_next(argument.size, argument.value);
      }
    }
    check(functions.clEnqueueNDRangeKernel(static_cast<Queue>(stream.native()), kernel_.get(), 1,
                                           nullptr, &items, &group_size, 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  std::unique_ptr<_cl_kernel, Release<&Api::clReleaseKernel>> kernel_;
  mutable std::mutex mutex_;
};

}  // namespace

std::string compile_binary(const Target& target, const KernelSource& source) {
  const char* text = source.text.c_str();
  Status status = success;
  const OwnedProgram program(
      api().clCreateProgramWithSource(target.context, 1, &text, nullptr, &status));
  check(status, "create a program");
  build(program.get(), target, source.entry);

  std::string binary(query<size_t>(api().clGetProgramInfo, program.get(), program_binary_sizes), 0);
  char* bytes = binary.data();
  check(api().clGetProgramInfo(program.get(), program_binaries, sizeof bytes, &bytes, nullptr),
        "return a kernel's binary");
  return binary;
}

std::unique_ptr<Kernel> load_binary(const Target& target, const std::string& binary,
                                    const std::string& entry) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  Status status = success;
  const OwnedProgram program(api().clCreateProgramWithBinary(target.context, 1, &target.device,
                                                             &size, &bytes, nullptr, &status));
  check(status, "load a kernel's binary");
  build(program.get(), target, entry);

  KernelId kernel = api().clCreateKernel(program.get(), entry.c_str(), &status);
  check(status, "create a kernel");
  return std::make_unique<ProgramKernel>(kernel);
}

}  // namespace lamina::opencl
