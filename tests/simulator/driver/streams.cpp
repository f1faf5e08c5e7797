// The stand-in driver's streams, the copies on them, and graph capture.
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "driver/api.hpp"
#include "driver/memory.hpp"
#include "settings.hpp"

namespace lamina::cuda::abi {

struct OpaqueStream {
  Context context;
};
struct OpaqueEvent {};
struct OpaqueNode {
  sim::KernelWork work;
  std::vector<Node> awaited;
  unsigned cluster_size = 1;
};
struct OpaqueGraph {
  std::vector<sim::Work> nodes;
  std::vector<Pointer> memory;  // which the capture allocated and freed
  bool spoiled = false;
  std::vector<std::shared_ptr<OpaqueNode>> added{};  // to a graph that was not captured
};

}  // namespace lamina::cuda::abi

namespace sim {
namespace {

constexpr Result error_capture_unsupported = 900;
constexpr Result error_capture_invalidated = 901;

// Never destroyed, since a program may use streams while it exits.
auto& captures = *new std::map<Stream, OpaqueGraph>;
thread_local int capture_mode = stream_capture_mode_global;

Context context_of(Stream stream) {
  const bool is_default = reinterpret_cast<uintptr_t>(stream) <= stream_per_thread;
  return is_default ? current_context() : stream->context;
}

Result spoil_captures() {
  for (auto& [stream, graph] : captures) graph.spoiled = true;
  return refuse("not permitted during a capture", error_capture_unsupported);
}

Result copy(void* destination, const void* source, Pointer device_side, size_t bytes,
            Stream stream) {
  return in_context([&] {
    return enqueue(stream, [=] {
      if (!is_allocated(reinterpret_cast<void*>(device_side), bytes)) {
        return refuse("the copy is outside every allocation");
      }
      std::memcpy(destination, source, bytes);
      return success;
    });
  });
}

// Each node runs only when a later one needs it, the last first, so that a missing edge shows.
void append_in_order(Node node, std::set<Node>& done, std::vector<Work>& order) {
  if (!done.insert(node).second) return;
  for (const Node awaited : node->awaited) append_in_order(awaited, done, order);
  order.emplace_back(std::bind_front(node->work, node->cluster_size));
}

}  // namespace

Result outside_captures(const Work& body) {
  return in_context([&] {
    return captures.empty() || capture_mode == stream_capture_mode_relaxed ? body()
                                                                           : spoil_captures();
  });
}

bool is_capturing(Stream stream) { return captures.contains(stream); }

Result enqueue(Stream stream, const Work& work) {
  if (context_of(stream) != current_context()) {
    return refuse("the stream is of another context", error_invalid_handle);
  }
  if (!is_capturing(stream)) return work();
  captures[stream].nodes.push_back(work);
  return success;
}

// ---- Streams and events, which have nothing to order

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context([&] { return answer(stream, new OpaqueStream{current_context()}); });
}
Result cuStreamGetCtx(Stream stream, Context* context) {
  return in_context([&] { return answer(context, context_of(stream)); });
}
Result cuStreamSynchronize(Stream stream) {
  return outside_captures([&] { return is_capturing(stream) ? spoil_captures() : success; });
}
Result cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context([&] { return answer(event, new OpaqueEvent); });
}
Result cuStreamDestroy_v2(Stream stream) { return delete stream, success; }
Result cuEventDestroy_v2(Event event) { return delete event, success; }
Result cuEventRecord(Event /*event*/, Stream /*stream*/) { return success; }
Result cuStreamWaitEvent(Stream /*stream*/, Event /*event*/, unsigned /*flags*/) { return success; }

// ---- Work on a stream

Result cuMemcpyHtoDAsync_v2(Pointer destination, const void* source, size_t bytes, Stream stream) {
  return copy(reinterpret_cast<void*>(destination), source, destination, bytes, stream);
}

Result cuMemcpyDtoHAsync_v2(void* destination, Pointer source, size_t bytes, Stream stream) {
  return copy(destination, reinterpret_cast<void*>(source), source, bytes, stream);
}

Result cuMemAllocAsync(Pointer* pointer, size_t bytes, Stream /*stream*/) {
  return cuMemAlloc_v2(pointer, bytes);
}

Result cuMemFreeAsync(Pointer pointer, Stream stream) {
  return in_context([&] {
    if (!is_capturing(stream))
      return release(reinterpret_cast<void*>(pointer)) ? success : refuse("not allocated");
    captures[stream].memory.push_back(pointer);
    return success;
  });
}

Result cuLaunchHostFunc(Stream stream, HostFunction function, void* argument) {
  return in_context([&] { return enqueue(stream, [=] { return function(argument), success; }); });
}

// ---- Graphs

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return answer(mode, std::exchange(capture_mode, *mode));
}

Result cuStreamIsCapturing(Stream stream, int* status) {
  return in_context([&] { return answer(status, is_capturing(stream)); });
}

// Every capture is in the strictest mode.
Result cuStreamBeginCapture_v2(Stream stream, int /*mode*/) {
  return in_context(
      [&] { return captures.try_emplace(stream).second ? success : spoil_captures(); });
}

Result cuStreamEndCapture(Stream stream, Graph* graph) {
  return in_context([&] {
    const auto capture = captures.extract(stream);
    if (capture.empty() || capture.mapped().spoiled) {
      return refuse("the capture was spoiled", error_capture_invalidated);
    }
    return answer(graph, new OpaqueGraph(capture.mapped()));
  });
}

Result cuGraphCreate(Graph* graph, unsigned /*flags*/) { return answer(graph, new OpaqueGraph); }

Result cuGraphAddKernelNode_v2(Node* node, Graph graph, const Node* awaited, size_t count,
                               const KernelNode* kernel) {
  if (std::set(awaited, awaited + count).size() < count) return refuse("an edge is repeated");
  graph->added.emplace_back(new OpaqueNode{work_of(*kernel), {awaited, awaited + count}});
  return answer(node, graph->added.back().get());
}

Result cuGraphAddDependencies_v2(Graph /*graph*/, const Node* from, const Node* to,
                                 const Edge* /*edges*/, size_t count) {
  if (architecture() < 90 || driver_version() < 12030) {
    return refuse("an early start in a graph needs compute capability 9.0 and CUDA 12.3");
  }
  for (size_t i = 0; i < count; ++i) to[i]->awaited.push_back(from[i]);
  return success;
}

Result cuGraphKernelNodeSetAttribute(Node node, int attribute, const void* value) {
  if (attribute != launch_attribute_cluster_dimension) return refuse("no such attribute");
  return answer(&node->cluster_size, *static_cast<const unsigned*>(value));
}

Result cuGraphInstantiateWithFlags(Graph* instance, Graph graph, unsigned long long /*flags*/) {
  std::vector<Work> order = graph->nodes;
  std::set<Node> done;
  for (auto node = graph->added.rbegin(); node != graph->added.rend(); ++node)
    append_in_order(node->get(), done, order);
  return answer(instance, new OpaqueGraph{order, std::exchange(graph->memory, {})});
}

Result cuGraphLaunch(Graph graph, Stream stream) {
  return in_context([&] {
    for (const Work& node : graph->nodes) {
      if (const Result result = enqueue(stream, node); result != success) return result;
    }
    return success;
  });
}

Result cuGraphDestroy(Graph graph) {
  return in_context([&] {
    for (const Pointer pointer : graph->memory) release(reinterpret_cast<void*>(pointer));
    return delete graph, success;
  });
}
Result cuGraphExecDestroy(Graph graph) { return cuGraphDestroy(graph); }

}  // namespace sim
