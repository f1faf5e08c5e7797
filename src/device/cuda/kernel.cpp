#include "device/cuda/kernel.hpp"

#include "device/cuda/driver.hpp"
#include "device/cuda/graph.hpp"
#include "device/cuda/stream.hpp"

namespace lamina::cuda {
namespace {

constexpr size_t max_arguments = 192;

bool can_start_early(abi::Stream stream) {
  return graphs_start_kernels_early() || !is_capturing(stream);
}

}  // namespace

GpuKernel::GpuKernel(abi::Context context, const std::string& binary, const std::string& entry,
                     int shared_bytes_limit)
    : context_(context), entry_(entry) {
  const ContextScope scope(context_);
  const CaptureSafeScope capture_safe;
  check(driver().cuModuleLoadData(&module_, binary.c_str()), "load a kernel");
  std::unique_ptr<abi::OpaqueModule, abi::Result (*)(abi::Module)> owner(module_,
                                                                         driver().cuModuleUnload);
  check(driver().cuModuleGetFunction(&function_, module_, entry.c_str()), "find a kernel");
  // The limit is only a permission, so granting all of it now spares every launch a check.
  int static_bytes = 0;
  check(
      driver().cuFuncGetAttribute(&static_bytes, abi::func_attribute_shared_size_bytes, function_),
      "inspect a kernel");
  max_dynamic_shared_bytes_ = shared_bytes_limit - static_bytes;
  check(driver().cuFuncSetAttribute(function_, abi::func_attribute_max_dynamic_shared_size_bytes,
                                    max_dynamic_shared_bytes_),
        "allow a kernel its shared memory");
  std::ignore = owner.release();
}

GpuKernel::~GpuKernel() {
  if (in_a_graph_) return;
  const ContextScope scope(context_);
  const CaptureSafeScope capture_safe;
  driver().cuModuleUnload(module_);
}

void GpuKernel::launch(Stream& stream, const Grid& grid,
                       std::span<const KernelArgument> arguments) const {
  if (grid.groups > INT32_MAX || arguments.size() > max_arguments) {
    fail(LAMINA_UNSUPPORTED, "cuda: cannot launch ", entry_, " with ", grid.groups, " blocks and ",
         arguments.size(), " arguments");
  }
  std::array<abi::Pointer, max_arguments> pointers;
  std::array<void*, max_arguments> values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const KernelArgument& argument = arguments[i];
    if (argument.address != nullptr) pointers[i] = device_pointer(*argument.address);
    values[i] = argument.address != nullptr ? &pointers[i] : const_cast<void*>(argument.value);
  }
  if (auto* graph = dynamic_cast<GraphBuilder*>(&stream))
    return graph->add_kernel(function_, grid, values.data());

  const ContextScope scope(context_);
  std::array<abi::LaunchAttribute, 2> attributes{};
  unsigned attribute_count = 0;
  if (grid.cluster_size > 1) {
    attributes[attribute_count++] = {abi::launch_attribute_cluster_dimension,
                                     {static_cast<unsigned>(grid.cluster_size), 1, 1}};
  }
  if (grid.starts_early && can_start_early(handle_of(stream))) {
    attributes[attribute_count++] = {abi::launch_attribute_programmatic_stream_serialization, {1}};
  }
  const abi::LaunchConfig config{
      .grid = {static_cast<unsigned>(grid.groups), 1, 1},
      .block = {static_cast<unsigned>(grid.group_size), 1, 1},
      .dynamic_shared_bytes = static_cast<unsigned>(grid.dynamic_shared_bytes),
      .stream = handle_of(stream),
      .attributes = attributes.data(),
      .attribute_count = attribute_count};

  if (!in_a_graph_.load(std::memory_order_relaxed) && is_capturing(config.stream))
    in_a_graph_ = true;
  const abi::Result result = driver().cuLaunchKernelEx(&config, function_, values.data(), nullptr);
  if (result != abi::success) fail_with(result, concat("launch ", entry_).c_str());
}

int GpuKernel::max_cluster_size() const {
  constexpr int portable = 8;
  const abi::LaunchConfig config{
      {portable, 1, 1}, {1, 1, 1}, static_cast<unsigned>(max_dynamic_shared_bytes_),
      nullptr,          nullptr,   0};
  const ContextScope scope(context_);
  const CaptureSafeScope capture_safe;
  int size = 0;
  check(driver().cuOccupancyMaxPotentialClusterSize(&size, function_, &config), "size a cluster");
  return std::clamp(size, 1, portable);
}

}  // namespace lamina::cuda
