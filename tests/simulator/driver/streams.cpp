// The stand-in driver's streams, the copies on them, and graph capture.
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "driver/api.hpp"
#include "driver/memory.hpp"

namespace lamina::cuda::abi {

struct OpaqueStream {
  Context context;
};
struct OpaqueEvent {};
struct OpaqueGraph {
  std::vector<sim::Work> nodes;
  std::vector<Pointer> memory;  // which the capture allocated and freed
  bool spoiled = false;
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

Result cuGraphInstantiateWithFlags(Graph* instance, Graph graph, unsigned long long /*flags*/) {
  return answer(instance, new OpaqueGraph{graph->nodes, std::exchange(graph->memory, {})});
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
