#include "device/opencl/kernel.hpp"

namespace lamina::opencl {
namespace {

using OwnedProgram = std::unique_ptr<_cl_program, Release<&Api::clReleaseProgram>>;
using OwnedKernel = std::unique_ptr<_cl_kernel, Release<&Api::clReleaseKernel>>;

// A driver need not give out binaries. Then this and the source stand in for one.
constexpr std::string_view source_mark = "// No binary\n";

OwnedProgram from_source(Context context, const std::string& source) {
  const char* text = source.c_str();
  Status status = success;
  OwnedProgram program(api().clCreateProgramWithSource(context, 1, &text, nullptr, &status));
  check(status, "create a program");
  return program;
}

OwnedProgram from_binary(Context context, DeviceId id, const std::string& binary) {
  if (binary.starts_with(source_mark)) return from_source(context, binary);
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  Status status = success;
  OwnedProgram program(
      api().clCreateProgramWithBinary(context, 1, &id, &size, &bytes, nullptr, &status));
  check(status, "load a kernel's binary");
  return program;
}

void build(ProgramId program, const DeviceInfo& device, const std::string& entry) {
  const Status status =
      api().clBuildProgram(program, 1, &device.id, device.build_options.c_str(), nullptr, nullptr);
  if (status == build_program_failure) {
    fail(LAMINA_DEVICE_ERROR, "OpenCL failed to build ", entry, ":\n",
         query_text(api().clGetProgramBuildInfo, program, device.id, program_build_log));
  }
  check(status, "build a kernel");
}

// A kernel's registers may hold it to smaller groups than the device's largest.
void require_fit(KernelId kernel, const DeviceInfo& device, const std::string& entry) {
  // NVIDIA's compiler makes a kernel fit its group or fails, but its driver reports 256 regardless.
  if (device.is_nvidia) return;
  const auto get_info = api().clGetKernelWorkGroupInfo;
  const size_t items =
      query<std::array<size_t, 3>>(get_info, kernel, device.id, kernel_group_sizes)[0];
  const auto max_items = query<size_t>(get_info, kernel, device.id, kernel_max_group_size);
  if (items > max_items) {
    throw KernelTooLarge(
        concat(entry, " has groups of ", items, " work-items, and the device can run ", max_items),
        static_cast<int>(max_items));
  }
  const auto bytes = query<int64_t>(get_info, kernel, device.id, kernel_local_memory_bytes);
  if (bytes > device.capabilities.local_memory_bytes) {
    throw KernelTooLarge(concat(entry, " needs ", bytes, " bytes of local memory"));
  }
}

class ProgramKernel final : public Kernel {
 public:
  // The kernel keeps its program alive.
  explicit ProgramKernel(OwnedKernel kernel) : kernel_(std::move(kernel)) {}

  void launch(Stream& stream, const Grid& grid,
              std::span<const KernelArgument> arguments) const override {
    // The dialect numbers groups in an int.
    if (grid.groups > INT32_MAX)
      fail(LAMINA_UNSUPPORTED, "OpenCL: cannot launch ", grid.groups, " groups");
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
  OwnedKernel kernel_;
  mutable std::mutex mutex_;
};

}  // namespace

std::string compile_binary(Context context, const DeviceInfo& device, const KernelSource& source) {
  const OwnedProgram program = from_source(context, source.text);
  build(program.get(), device, source.entry);

  std::string binary(query<size_t>(api().clGetProgramInfo, program.get(), program_binary_sizes), 0);
  if (binary.empty()) return concat(source_mark, source.text);
  char* bytes = binary.data();
  check(api().clGetProgramInfo(program.get(), program_binaries, sizeof bytes, &bytes, nullptr),
        "return a kernel's binary");
  return binary;
}

std::unique_ptr<Kernel> load_binary(Context context, const DeviceInfo& device,
                                    const std::string& binary, const std::string& entry) {
  const OwnedProgram program = from_binary(context, device.id, binary);
  build(program.get(), device, entry);

  Status status = success;
  OwnedKernel kernel(api().clCreateKernel(program.get(), entry.c_str(), &status));
  check(status, "create a kernel");
  require_fit(kernel.get(), device, entry);
  return std::make_unique<ProgramKernel>(std::move(kernel));
}

}  // namespace lamina::opencl
