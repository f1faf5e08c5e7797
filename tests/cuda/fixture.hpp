// cuda:0, real or simulated, and what a caller's own CUDA code would do beside Lamina.
#pragma once

#include <dlfcn.h>

#include "simulator/graph_abi.hpp"
#include "support/assertions.hpp"

namespace lamina::test {

namespace abi = cuda::abi;

struct Driver : abi::Driver {
#define DECLARE(symbol, ...) abi::Result (*symbol)(__VA_ARGS__) = nullptr;
  LAMINA_GRAPH_FUNCTIONS(DECLARE)
#undef DECLARE
};

// Lamina has opened it.
inline const Driver& driver() {
  static const Driver functions = [] {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    Driver bound;
#define BIND(symbol, ...) \
  bound.symbol = reinterpret_cast<decltype(bound.symbol)>(dlsym(library, #symbol));
    LAMINA_DRIVER_FUNCTIONS(BIND)
    LAMINA_GRAPH_FUNCTIONS(BIND)
#undef BIND
    return bound;
  }();
  return functions;
}

inline abi::Stream handle_of(const Stream& stream) {
  return static_cast<abi::Stream>(lamina_stream_native(stream.handle()));
}

// Calls the driver in the device's context, and expects success.
template <class Function, class... Arguments>
void call_on(const Device& device, Function function, Arguments... arguments) {
  void* context = nullptr;
  check(lamina_device_native(device.handle(), &context));
  auto* pushed = static_cast<abi::Context>(context);
  driver().cuCtxPushCurrent_v2(pushed);
  EXPECT_EQ(function(arguments...), abi::success);
  driver().cuCtxPopCurrent_v2(&pushed);
}

class Graph {
 public:
  // Captures what queue_work puts on the stream, in the strictest mode.
  Graph(const Stream& stream, const std::function<void()>& queue_work) : device_(stream.device()) {
    call_on(device_, driver().cuStreamBeginCapture_v2, handle_of(stream),
            abi::stream_capture_mode_global);
    EXPECT_NO_THROW(queue_work());
    abi::Graph graph = nullptr;
    call_on(device_, driver().cuStreamEndCapture, handle_of(stream), &graph);
    if (graph == nullptr) throw std::runtime_error("the capture was spoiled");
    call_on(device_, driver().cuGraphInstantiateWithFlags, &instance_, graph, 0);
    call_on(device_, driver().cuGraphDestroy, graph);
  }
  ~Graph() { call_on(device_, driver().cuGraphExecDestroy, instance_); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void replay(const Stream& stream) const {
    call_on(device_, driver().cuGraphLaunch, instance_, handle_of(stream));
  }

 private:
  Device device_;
  abi::Graph instance_ = nullptr;
};

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    lamina_device* handle = nullptr;
    if (lamina_device_get("cuda", &handle) != LAMINA_OK) GTEST_SKIP() << lamina_last_error();
    device = Device(handle);
    stream = Stream(device);
  }

  Device device{"cpu"};
  Stream stream{device};
};

}  // namespace lamina::test
