// One process with many threads, many shapes, and too little of what it needs.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include "stress/allocations.hpp"
#include "support/assertions.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

namespace lamina::test {
namespace {

using Values = std::vector<float>;

// Passes of each kind, large enough to be shared out. All write to y.
struct Layers {
  Layers() {
    const Array integers = Random("layers").integers({count}, -3, 3);
    x.assign(integers.values.begin(), integers.values.end());
    const Tensor in = Tensor::wrap(x.data(), shape), out = Tensor::wrap(y.data(), shape);
    const Tensor w = Tensor::wrap(x.data(), {8, 8, 3, 3}), dw = Tensor::wrap(y.data(), w.shape());
    const auto frames = [](Values& values) {
      return Tensor::wrap(values.data(), {2, 67, 60}, LAMINA_COMPLEX64);
    };
    passes = {conv_forward({.padding = 1}, in, w, {}, out),
              conv_forward({.padding = 1, .constant_filter = true}, in, w, {}, out),
              conv_backward_data({.padding = 1}, in, w, {}, out),
              conv_backward_filter({.padding = 1}, in, in, dw),
              pool_forward({.window = 3, .stride = 1, .padding = 1}, in, out),
              lrn_forward({}, in, out),
              softmax_forward({}, in, out),
              sum(in, Tensor::wrap(y.data(), {8, 1, 1})),
              tanh_forward(in, out),
              centered_fft2(frames(x), frames(y))};
  }

  const Values& result_of(Stream& stream, size_t pass) {
    std::ranges::fill(y, untouched);
    stream.run(passes[pass]);
    return y;
  }

  static constexpr float untouched = 0.125;
  static constexpr int64_t count = int64_t{4} * 8 * 24 * 24;
  const Shape shape{4, 8, 24, 24};
  Values x, y = Values(count);
  std::vector<Operation> passes;
};

class Host : public testing::Test {
 protected:
  Host() {
    check(lamina_set_num_threads(3));
    for (size_t pass = 0; pass < layers.passes.size(); ++pass) {
      expected.push_back(layers.result_of(stream, pass));
    }
    lamina_plan_cache_clear();
  }
  ~Host() override { lamina_set_num_threads(0); }

  static void set_limit(int resource, rlim_t value) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = std::min(value, limit.rlim_max);
    setrlimit(resource, &limit);
  }

  const Device cpu{"cpu"};
  Stream stream{cpu};
  Layers layers;
  std::vector<Values> expected;
};

TEST_F(Host, EightThreadsSharePlansAndAColdCache) {
  std::latch start(8);
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Layers own;
      Stream queue = thread % 2 == 0 ? stream : Stream(cpu);
      start.arrive_and_wait();
      for (size_t step = 0; step < 3 * expected.size(); ++step) {
        const size_t pass = (step + thread / 4) % expected.size();
        EXPECT_TRUE(own.result_of(queue, pass) == expected[pass]) << "pass " << pass;
        if (step == 3 * thread) tuning::clear();
      }
    });
  }
}

TEST_F(Host, AnyAllocationMayFailAndTheNextCallWorks) {
  const Values untouched(Layers::count, Layers::untouched);
  for (size_t pass = 0; pass < expected.size(); ++pass) {
    int failures = 0;
    for (int64_t granted = 0, felt = 1; felt != 0; ++granted) {
      lamina_plan_cache_clear();
      const Values* wanted = &expected[pass];
      {
        // Mostly one fails, which leaves room for a message. Now and then all the rest do.
        const MemoryShortage shortage({granted, granted % 4 == 0 ? INT64_MAX : 1});
        try {
          layers.result_of(stream, pass);
        } catch (const Error& error) {
          ASSERT_EQ(error.status(), LAMINA_OUT_OF_MEMORY) << error.what();
          wanted = &untouched;
          ++failures;
        } catch (const std::bad_alloc&) {  // from the C++ wrapper
          wanted = &untouched;
        }
        felt = shortage.was_felt() ? 1 : 0;
      }
      ASSERT_TRUE(layers.y == *wanted) << "pass " << pass << ", allocation " << granted;
      ASSERT_TRUE(layers.result_of(stream, pass) == expected[pass]) << pass << ", " << granted;
    }
    EXPECT_GT(failures, 0);
  }
}

TEST_F(Host, WorksAtTheLimitOfItsAddressSpace) {
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr) {
    GTEST_SKIP() << "a sanitizer needs address space of its own";
  }
  EXPECT_TRUE(holds_in_a_child([&] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    // There is no room for a long transform's tables, nor for a new thread's stack.
    set_limit(RLIMIT_AS, pages * getpagesize() + (1 << 20));
    const Tensor line = Tensor::wrap(nullptr, {100'000'007}, LAMINA_COMPLEX128);
    const lamina_fft_desc desc = LAMINA_FFT_DESC_INIT;
    lamina_plan* plan = nullptr;
    return lamina_plan_fft(cpu.handle(), &desc, &line.view(), &line.view(), nullptr, &plan) ==
               LAMINA_OUT_OF_MEMORY &&
           layers.result_of(stream, 0) == expected[0];
  }));
}

TEST_F(Host, AFileSizeLimitIsAnErrorAndNoSignal) {
  const ScratchFolder folder;
  EXPECT_TRUE(holds_in_a_child([&] {
    set_limit(RLIMIT_FSIZE, 10);
    return refused(lamina_tuning_save((folder.path() / "tuning").c_str()),
                   "tuning file " + (folder.path() / "tuning").string());
  }));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

// Transforms have the largest tables, and prime lengths the largest of those.
TEST_F(Host, DISABLED_MemoryLevelsOffOverManyShapes) {
  const auto heap_mib = [] {
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / (1 << 20);
  };
  const double before = heap_mib();
  double most = 0;
  for (int64_t shapes = 1; shapes <= 5000; ++shapes) {
    const Tensor line = Tensor::wrap(nullptr, {8, 500 + shapes}, LAMINA_COMPLEX128);
    const Plan cached(cpu, fft({}, line, line));
    if (shapes % 50 == 0) most = std::max(most, heap_mib() - before);
    if (shapes % 1000 == 0) std::printf("%ld shapes: %.0f MiB\n", shapes, heap_mib() - before);
  }
  EXPECT_GT(most, 32);
  EXPECT_LT(most, 256);
}

}  // namespace
}  // namespace lamina::test
