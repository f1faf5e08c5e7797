// CUDA graphs, built node by node. Capturing a stream would be shorter, but while a capture lasts
// the driver refuses to synchronise the device for any other thread of the program.
#pragma once

#include "device/accelerator.hpp"
#include "device/cuda/abi.hpp"

namespace lamina::cuda {

using OwnedGraph = std::unique_ptr<abi::OpaqueGraph, abi::Result (*)(abi::Graph)>;

// Stands in for a stream, and takes nothing but kernels. Its context must be current.
class GraphBuilder final : public Stream {
 public:
  explicit GraphBuilder(Device& device);

  void add_task(const GraphTask& task);
  // It follows the kernel added before it, or else the tasks that its own task waits for.
  void add_kernel(abi::Function function, const Grid& grid, void** arguments);
  OwnedGraph instantiate() const;

  void* native() const override { refuse(); }
  void upload_async(Address, const void*, int64_t) override { refuse(); }
  void download_async(void*, Address, int64_t) override { refuse(); }
  void synchronize() override { refuse(); }
  void wait_for(Stream&) override { refuse(); }

 private:
  [[noreturn]] static void refuse();

  OwnedGraph graph_;
  // For each task, the nodes that end it. A task without kernels ends with those that it follows.
  std::vector<std::vector<abi::Node>> ends_;
};

std::unique_ptr<Graph> make_graph(Device& device, abi::Context context,
                                  std::span<const GraphTask> tasks);

}  // namespace lamina::cuda
