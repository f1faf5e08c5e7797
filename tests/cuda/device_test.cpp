// Contexts, streams, graph capture, fork and cuFFT, beside a caller's own CUDA code.
#include <complex>
#include <iostream>
#include <thread>

#include "fixture.hpp"

namespace lamina::test {
namespace {

template <class T>
Tensor uploaded(Stream& stream, const std::vector<T>& values, lamina_dtype dtype) {
  Tensor tensor = Tensor::empty(stream.device(), {std::ssize(values)}, dtype);
  stream.upload(tensor, values);
  return tensor;
}

// So long a sum is split, and its parts need a workspace.
struct LongSum {
  LongSum(Stream& stream, float term, int64_t length = 1 << 18)
      : x(uploaded(stream, std::vector(length, term), LAMINA_FLOAT32)),
        y(uploaded(stream, std::vector{0.0F}, LAMINA_FLOAT32)),
        total(term * static_cast<float>(length)) {}

  Operation operation() const { return sum(x, y); }
  float result(Stream& stream) const { return stream.download<float>(y)[0]; }

  Tensor x, y;
  float total;
};

// The transform of a constant is a spike.
struct Transform {
  using Values = std::vector<std::complex<float>>;
  static constexpr int64_t length = 64;

  Transform(Stream& stream, float value)
      : x(uploaded(stream, Values(length, value), LAMINA_COMPLEX64)),
        y(uploaded(stream, Values(length), LAMINA_COMPLEX64)),
        spike(length) {
    spike[0] = length * value;
  }

  Operation operation() const { return fft({}, x, y); }
  // Also clears the result.
  bool is_done(Stream& stream) const {
    const Values result = stream.download<std::complex<float>>(y);
    stream.upload(y, Values(length));
    return result == spike;
  }

  Tensor x, y;
  Values spike;
};

bool has_cufft(const Device& device, const Transform& transform) {
  return std::ranges::any_of(
      Plan(device, transform.operation()).candidates(),
      [](const Candidate& one) { return one.name == "cufft" && one.refusal.empty(); });
}

void in_threads(const std::function<void(float)>& work) {
  std::vector<std::jthread> threads;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([&, value] { EXPECT_NO_THROW(work(value)); });
  }
}

// Keeps the stream busy, so that what is queued next is still waiting when the host goes on.
void delay(const Stream& stream) {
  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  call_on(stream.device(), driver().cuLaunchHostFunc, handle_of(stream), +sleep, nullptr);
}

TEST_F(Cuda, AGraphHasAWorkspaceOfItsOwn) {
  const LongSum small(stream, 1), large(stream, 2, 1 << 20);
  std::optional<Graph> graph;
  {
    Stream captured(device);
    captured.run(small.operation());
    captured.synchronize();
    graph.emplace(captured, [&] {
      captured.run(small.operation(), {1, 1});
      captured.run(large.operation(), {1, 1});
    });
  }
  // It is likely to lie where the captured stream's scratch did.
  const std::vector<uint8_t> sevens(Plan(device, large.operation()).workspace_bytes(), 7);
  const Tensor bystander = uploaded(stream, sevens, LAMINA_UINT8);
  graph->replay(stream);
  graph->replay(stream);
  EXPECT_EQ(small.result(stream), 3 * small.total);
  EXPECT_EQ(large.result(stream), 2 * large.total);
  EXPECT_EQ(stream.download<uint8_t>(bystander), sevens);
}

// What the library logs during the call.
std::string log_of(const std::function<void()>& call) {
  setenv("LAMINA_LOG", "1", 1);
  testing::internal::CaptureStderr();
  call();
  unsetenv("LAMINA_LOG");
  return testing::internal::GetCapturedStderr();
}

TEST_F(Cuda, APlanListBecomesAGraphAndAlsoGoesIntoTheCallers) {
  const LongSum first(stream, 1), second(stream, 2);
  PlanListBuilder steps(device);
  steps.add(first.operation(), {1, 1});
  steps.add(second.operation(), {1, 1});
  const PlanList list = steps.build();
  const auto run = [&] { stream.run(list); };
  EXPECT_EQ(log_of(run), "");
  EXPECT_TRUE(mentions(log_of(run), {"is now a graph"}));
  EXPECT_EQ(log_of(run), "");

  const Tensor workspace = Tensor::empty(device, {list.workspace_bytes()}, LAMINA_UINT8);
  const Graph graph(stream, [&] {
    run();
    stream.run(list, {}, workspace);
    stream.run(list, {}, workspace);
  });
  EXPECT_EQ(first.result(stream), 3 * first.total);
  graph.replay(stream);
  graph.replay(stream);
  EXPECT_EQ(first.result(stream), 9 * first.total);
  EXPECT_EQ(second.result(stream), 9 * second.total);
}

TEST_F(Cuda, APlanListsGraphKeepsAKernelsClusters) {
  using Values = std::vector<std::complex<float>>;
  constexpr int64_t side = 256;
  const Tensor x = Tensor::empty(device, {side, side}, LAMINA_COMPLEX64);
  const Tensor y = Tensor::empty(device, x.shape(), LAMINA_COMPLEX64);
  const Operation transform = fft({{-2, -1}}, x, y);
  const auto in_clusters = [](const Candidate& one) {
    return one.name == "cluster_frames" && one.refusal.empty();
  };
  if (std::ranges::none_of(Plan(device, transform).candidates(), in_clusters))
    GTEST_SKIP() << "the GPU has no clusters";
  PlanListBuilder steps(device);
  steps.add(fill(1, x), {1, 1});
  steps.add(Plan(device, transform, {.candidate = "cluster_frames"}), transform);
  const PlanList list = steps.build();
  stream.run(fill(0, x));
  stream.run(list);
  EXPECT_TRUE(mentions(log_of([&] { stream.run(list); }), {"is now a graph"}));
  Values spike(side * side);
  spike[0] = 2 * side * side;
  EXPECT_TRUE(stream.download<std::complex<float>>(y) == spike);
}

TEST_F(Cuda, APlanListWithCufftRunsStepByStep) {
  const Transform transform(stream, 1);
  if (!has_cufft(device, transform)) GTEST_SKIP() << "there is no cuFFT";
  PlanListBuilder steps(device);
  steps.add(fill(7, transform.y));
  steps.add(Plan(device, transform.operation(), {.candidate = "cufft"}), transform.operation());
  const PlanList list = steps.build();
  std::string log;
  for (int call = 0; call < 3; ++call) {
    log += log_of([&] { stream.run(list); });
    EXPECT_TRUE(transform.is_done(stream));
  }
  EXPECT_TRUE(mentions(log, {"runs step by step"}));
}

TEST_F(Cuda, ACaptureSurvivesWhatOtherThreadsDo) {
  const LongSum captured(stream, 1);
  const Graph graph(stream, [&] {
    stream.run(captured.operation());
    in_threads([&](float value) {
      Stream own(device);
      const LongSum other(own, value);
      own.run(other.operation());
      EXPECT_EQ(other.result(own), other.total);
    });
  });
  graph.replay(stream);
  EXPECT_EQ(captured.result(stream), captured.total);
}

TEST_F(Cuda, ATransformCanBePlannedInACaptureAndOutliveItsPlan) {
  const Transform transform(stream, 1);
  for (const char* candidate : {"lines", "cufft"}) {
    if (candidate[0] == 'c' && !has_cufft(device, transform)) GTEST_SKIP() << "no cuFFT";
    lamina_plan_cache_clear();
    const auto queue = [&] {
      stream.run(Plan(device, transform.operation(), {candidate}), transform.operation());
    };
    // Only the second has cuFFT's own kernels, which a run outside a capture has planned.
    const Graph cold(stream, queue);
    queue();
    EXPECT_TRUE(transform.is_done(stream));
    const Graph warm(stream, queue);
    lamina_plan_cache_clear();
    for (const Graph* graph : {&cold, &warm}) {
      graph->replay(stream);
      EXPECT_TRUE(transform.is_done(stream)) << candidate;
    }
  }
}

TEST_F(Cuda, ThreadsShareACufftPlanWhileAnotherCaptures) {
  const Transform first(stream, 5);
  if (!has_cufft(device, first)) GTEST_SKIP() << "no cuFFT";
  lamina_plan_cache_clear();
  const Plan plan(device, first.operation(), {"cufft"});
  const Graph graph(stream, [&] {
    in_threads([&](float value) {
      Stream own(device);
      const Transform transform(own, value);
      for (int round = 0; round < 20; ++round) {
        own.run(plan, transform.operation());
        EXPECT_TRUE(transform.is_done(own));
      }
    });
    stream.run(plan, first.operation());
  });
  graph.replay(stream);
  EXPECT_TRUE(first.is_done(stream));
}

// The manuals do not promise that freeing waits for the GPU, and Lamina relies on it.
TEST_F(Cuda, QueuedWorkOutlivesItsPlanAndItsMemory) {
  const Transform transform(stream, 1);
  for (const Candidate& candidate : Plan(device, transform.operation()).candidates()) {
    if (!candidate.refusal.empty()) continue;
    {
      const Transform source(stream, 1);
      const Plan plan(device, transform.operation(), {candidate.name});
      stream.run(plan, source.operation());
      lamina_plan_cache_clear();
      delay(stream);
      stream.run(plan, fft({}, source.x, transform.y));
    }
    Stream other(device);
    const Transform squatter(other, 9);
    EXPECT_TRUE(transform.is_done(stream)) << candidate.name;
  }
}

TEST_F(Cuda, ThreadsShareTheHandleOfTheirDefaultStreams) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  Stream per_thread(device, reinterpret_cast<void*>(abi::stream_per_thread));
  in_threads([&](float value) {
    const LongSum one(per_thread, value);
    delay(per_thread);
    for (int run = 0; run < 8; ++run) per_thread.run(one.operation(), {1, 1});
    EXPECT_EQ(one.result(per_thread), 8 * one.total);
  });
}

TEST_F(Cuda, EachGpuWorksWhicheverContextIsCurrent) {
  for (const Device& gpu : devices()) {
    if (!gpu.name().starts_with("cuda")) continue;
    call_on(device, [&] {
      abi::Context before = nullptr, after = nullptr;
      driver().cuCtxGetCurrent(&before);
      Stream on_default(gpu, nullptr);
      const LongSum one(on_default, 1);
      on_default.run(one.operation());
      EXPECT_EQ(one.result(on_default), one.total);
      const abi::Result result = driver().cuCtxGetCurrent(&after);
      EXPECT_EQ(after, before);
      return result;
    });
    if (gpu == device) continue;
    EXPECT_TRUE(refused([&] { Stream(gpu, handle_of(stream)); }, "native"));
  }
}

TEST_F(Cuda, HopperOffersClusters) {
  if (device.description().find("sm_90") == std::string::npos) GTEST_SKIP() << "not Hopper";
  const Tensor frames = Tensor::wrap(nullptr, {8, 256, 256}, LAMINA_COMPLEX64);
  EXPECT_NO_THROW(Plan(device, fft({.axes = {1, 2}}, frames, frames), {"cluster_frames"}));
}

TEST_F(Cuda, RunningOutOfMemoryIsAnErrorAndTheNextCallWorks) {
  const LongSum one(stream, 1);
  const auto expect_refusal = [&](const std::function<void()>& call) {
    EXPECT_TRUE(refused(call, "cuda", LAMINA_OUT_OF_MEMORY));
    stream.run(one.operation());
    EXPECT_EQ(one.result(stream), one.total);
  };
  expect_refusal([&] { Tensor::empty(device, {int64_t{1} << 40}); });

  // One frame is seen 2^24 times, and the workspace holds a transform of each.
  const Transform::Values ones(size_t{256} * 256, 1);
  const Tensor frame = uploaded(stream, ones, LAMINA_COMPLEX64).reshape({1, 256, 256});
  const Tensor gradient = uploaded(stream, ones, LAMINA_COMPLEX64).reshape(frame.shape());
  lamina_tensor frames = frame.view();
  frames.shape[0] = 1 << 24;
  frames.strides[0] = 0;
  const Operation operation = filter2_backward_filter({}, Tensor(frames), Tensor(frames), gradient);
  const Plan plan(device, operation, {"lines"});
  ASSERT_GT(plan.workspace_bytes(), int64_t{1} << 40);
  expect_refusal([&] { stream.run(plan, operation); });
  EXPECT_EQ(stream.download<std::complex<float>>(gradient), ones);
}

TEST_F(Cuda, FailsInAForkedChildAndGoesOnInTheParent) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const LongSum one(stream, 1);
  stream.run(one.operation());
  const auto run_and_exit = [&] {
    try {
      lamina_plan_cache_clear();
      stream.run(one.operation());
    } catch (const Error& error) {
      std::cerr << error.what();
      std::_Exit(error.status());
    }
  };
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(LAMINA_DEVICE_UNAVAILABLE), "forked");
  EXPECT_EQ(one.result(stream), one.total);
}

}  // namespace
}  // namespace lamina::test
