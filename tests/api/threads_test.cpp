// Callers' threads, the library's own, and fork.
#include <thread>

#include "support/assertions.hpp"
#include "support/process.hpp"

namespace lamina::test {
namespace {

// Whether a convolution of ones, large enough to be shared out, gives 144 everywhere.
bool convolves_on_the_cpu() {
  std::vector<float> x(8UL * 16 * 64 * 64, 1), w(16UL * 16 * 3 * 3, 1), y(8UL * 16 * 62 * 62);
  Stream(Device("cpu"))
      .run(conv_forward({}, Tensor::wrap(x.data(), {8, 16, 64, 64}),
                        Tensor::wrap(w.data(), {16, 16, 3, 3}), {},
                        Tensor::wrap(y.data(), {8, 16, 62, 62})));
  return std::ranges::all_of(y, [](float value) { return value == 144; });
}

// Whether a list of 20 steps, each large enough to be shared out, doubles ones 20 times.
bool runs_a_list_on_the_cpu() {
  constexpr int64_t length = 1 << 18;
  std::vector<float> values(length, 1);
  const Tensor x = Tensor::wrap(values.data(), {length});
  PlanListBuilder steps(Device("cpu"));
  for (int step = 0; step < 20; ++step) steps.add(copy(x, x), {2, 0});
  Stream(Device("cpu")).run(steps.build());
  return std::ranges::all_of(values, [](float value) { return value == 1 << 20; });
}

class CpuThreads : public testing::Test {
 protected:
  CpuThreads() { check(lamina_set_num_threads(3)); }
  ~CpuThreads() override {
    lamina_set_num_threads(0);
    lamina_set_parallel_for(nullptr, nullptr);
  }
};

TEST_F(CpuThreads, TheCountIsChecked) {
  EXPECT_TRUE(refused(lamina_set_num_threads(-1), "count"));
  EXPECT_TRUE(refused(lamina_set_num_threads(1025), "count"));
  int32_t count = 0;
  check(lamina_get_num_threads(&count));
  EXPECT_EQ(count, 3);
}

TEST_F(CpuThreads, AnyCountGivesTheRightResult) {
  for (const int count : {1, 2, 7, 64}) {
    check(lamina_set_num_threads(count));
    EXPECT_TRUE(convolves_on_the_cpu()) << count;
  }
}

// Training holds each tensor and its gradient.
TEST_F(CpuThreads, ManyThreadsAddAFifthAtMostToASmallLocalLayersMemory) {
  check(lamina_set_num_threads(16));
  const Tensor x = Tensor::wrap(nullptr, {8, 64, 6, 6});
  const Tensor w = Tensor::wrap(nullptr, {6, 6, 64, 64, 3, 3});
  const ConvDesc conv{.padding = 1};
  const Plan forward(Device("cpu"), conv_forward(conv, x, w, {}, x));
  EXPECT_LE(forward.workspace_bytes(), 0.2 * forward.bytes());
  for (const Operation& gradient :
       {conv_backward_data(conv, x, w, {}, x), conv_backward_filter(conv, x, x, w)})
    EXPECT_LE(Plan(Device("cpu"), gradient).workspace_bytes(), 0.2 * 2 * forward.bytes());
}

TEST_F(CpuThreads, WorkAfterFork) {
  ASSERT_TRUE(convolves_on_the_cpu());
  EXPECT_TRUE(holds_in_a_child(convolves_on_the_cpu));
  EXPECT_TRUE(convolves_on_the_cpu());
}

TEST_F(CpuThreads, WorkAfterForkWhileAnotherThreadIsBusy) {
  ASSERT_TRUE(convolves_on_the_cpu());
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      lamina_plan_cache_clear();
      EXPECT_TRUE(convolves_on_the_cpu());
    }
  });
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(holds_in_a_child(convolves_on_the_cpu));
}

TEST_F(CpuThreads, TheHookMaySplitItsRangeInAnyWay) {
  const std::array<lamina_parallel_for, 2> hooks = {
      [](void* calls, int64_t count, lamina_range_body body, void* argument) {
        ++*static_cast<int*>(calls);
        body(0, count, argument);
      },
      [](void* calls, int64_t count, lamina_range_body body, void* argument) {
        ++*static_cast<int*>(calls);
        std::vector<std::jthread> threads;
        for (int64_t i = count; i-- > 0;) threads.emplace_back(body, i, i + 1, argument);
      }};
  for (const lamina_parallel_for hook : hooks) {
    int calls = 0;
    lamina_set_parallel_for(hook, &calls);
    EXPECT_TRUE(convolves_on_the_cpu());
    EXPECT_GT(calls, 0);

    calls = 0;
    EXPECT_TRUE(runs_a_list_on_the_cpu());
    EXPECT_EQ(calls, 1);

    calls = 0;
    lamina_set_parallel_for(nullptr, nullptr);
    EXPECT_TRUE(convolves_on_the_cpu());
    EXPECT_EQ(calls, 0);
  }
}

class SharedPlans : public OnEachDevice {
 protected:
  // Thread t sums its own vector of t + 1, with no wait but that for its own stream.
  void sum_in_threads(const std::function<Stream()>& stream_for_thread) {
    constexpr int64_t length = 1 << 18;
    const Plan plan(device, sum(Tensor::wrap(nullptr, {length}), Tensor::wrap(nullptr, {1})));
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&, t, x = tensor(Array({length}, t + 1)), y = tensor(Array({1}))] {
        Stream own = stream_for_thread();
        for (int run = 1; run <= 10; ++run) {
          if (run % 2 == 0)
            own.run(plan, sum(x, y), {1, 1});
          else
            own.run(sum(x, y), {1, 1});
          EXPECT_EQ(own.download<float>(y)[0], static_cast<float>(run * (t + 1) * length));
        }
      });
    }
  }
};

TEST_P(SharedPlans, OnAStreamEach) {
  sum_in_threads([&] { return Stream(device); });
}

TEST_P(SharedPlans, OnOneStream) {
  sum_in_threads([&] { return stream; });
}

RUN_ON_EACH_DEVICE(SharedPlans);

}  // namespace
}  // namespace lamina::test
