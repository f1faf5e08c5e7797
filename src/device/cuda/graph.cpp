#include "device/cuda/graph.hpp"

#include "device/cuda/driver.hpp"
#include "device/cuda/stream.hpp"

namespace lamina::cuda {
namespace {

class GpuGraph final : public Graph {
 public:
  GpuGraph(abi::Context context, OwnedGraph instance)
      : context_(context), instance_(std::move(instance)) {}
  // The driver lets queued launches complete.
  ~GpuGraph() override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    instance_.reset();
  }

  void launch(Stream& stream) const override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    const std::lock_guard lock(mutex_);
    check(driver().cuGraphLaunch(instance_.get(), handle_of(stream)), "launch a graph");
  }

 private:
  abi::Context context_;
  OwnedGraph instance_;
  mutable std::mutex mutex_;  // the driver's graphs are not thread-safe
};

OwnedGraph create_graph() {
  abi::Graph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), "create a graph");
  return {graph, driver().cuGraphDestroy};
}

}  // namespace

GraphBuilder::GraphBuilder(Device& device) : Stream(device), graph_(create_graph()) {}

void GraphBuilder::add_task(const GraphTask& task) {
  std::vector<abi::Node> awaited;
  for (const size_t earlier : task.after) {
    for (const abi::Node node : ends_[earlier]) {
      if (std::ranges::count(awaited, node) == 0) awaited.push_back(node);
    }
  }
  ends_.push_back(std::move(awaited));
  task.queue(*this);
}

void GraphBuilder::add_kernel(abi::Function function, const Grid& grid, void** arguments) {
  const abi::KernelNode kernel{
      .function = function,
      .grid = {static_cast<unsigned>(grid.groups), 1, 1},
      .block = {static_cast<unsigned>(grid.group_size), 1, 1},
      .dynamic_shared_bytes = static_cast<unsigned>(grid.dynamic_shared_bytes),
      .arguments = arguments,
      .unused = {}};
  std::vector<abi::Node>& awaited = ends_.back();
  const bool starts_early = grid.starts_early && graphs_start_kernels_early();
  abi::Node node = nullptr;
  check(driver().cuGraphAddKernelNode_v2(&node, graph_.get(), awaited.data(),
                                         starts_early ? 0 : awaited.size(), &kernel),
        "add a kernel to a graph");
  if (starts_early) {
    const abi::Edge edge{
        abi::graph_kernel_node_port_programmatic, 0, abi::graph_dependency_type_programmatic, {}};
    for (const abi::Node& earlier : awaited) {
      check(driver().cuGraphAddDependencies_v2(graph_.get(), &earlier, &node, &edge, 1),
            "let a graph's kernel start early");
    }
  }
  if (grid.cluster_size > 1) {
    const abi::LaunchAttribute cluster{abi::launch_attribute_cluster_dimension,
                                       {static_cast<unsigned>(grid.cluster_size), 1, 1}};
    check(driver().cuGraphKernelNodeSetAttribute(node, cluster.id, cluster.value),
          "give a graph's kernel its clusters");
  }
  awaited = {node};
}

OwnedGraph GraphBuilder::instantiate() const {
  abi::Graph instance = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&instance, graph_.get(), 0), "finish a graph");
  return {instance, driver().cuGraphExecDestroy};
}

void GraphBuilder::refuse() {
  fail(LAMINA_UNSUPPORTED, "cuda: a graph takes only Lamina's kernels");
}

std::unique_ptr<Graph> make_graph(Device& device, abi::Context context,
                                  std::span<const GraphTask> tasks) {
  const ContextScope scope(context);
  const CaptureSafeScope capture_safe;
  GraphBuilder builder(device);
  for (const GraphTask& task : tasks) builder.add_task(task);
  return std::make_unique<GpuGraph>(context, builder.instantiate());
}

}  // namespace lamina::cuda
