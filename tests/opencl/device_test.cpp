// Sharing a context with a caller's own OpenCL code, and the back end's refusals.
#include <CL/cl.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <lamina/lamina.hpp>

#include <cstdlib>
#include <iostream>

namespace lamina {
namespace {

void expect_failure(lamina_status status, const std::string& words,
                    const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "expected a failure that says: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status);
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

class OpenCl : public testing::Test {
 protected:
  void SetUp() override {
    lamina_device* handle = nullptr;
    if (lamina_device_get("opencl", &handle) != LAMINA_OK) GTEST_SKIP() << lamina_last_error();
    device = Device(handle);
    void* native = nullptr;
    check(lamina_device_native(handle, &native));
    context = static_cast<cl_context>(native);
    ASSERT_EQ(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &id, nullptr),
              CL_SUCCESS);
  }

  Device device{"cpu"};
  cl_context context = nullptr;
  cl_device_id id = nullptr;
};

TEST_F(OpenCl, RunsOnTheCallersQueueAndBuffer) {
  cl_command_queue queue = clCreateCommandQueue(context, id, 0, nullptr);
  std::vector<float> values = {-1, -2, 3, -4};
  const size_t bytes = values.size() * sizeof(float);
  cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values.data(), nullptr);
  {
    Stream stream(device, queue);
    EXPECT_EQ(lamina_stream_native(stream.handle()), queue);
    const Tensor tail = Tensor::wrap(memory, {4}).narrow(0, 1, 3);
    stream.run(relu_forward(tail, tail));
  }
  // The queue outlives the stream that borrowed it.
  ASSERT_EQ(
      clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, bytes, values.data(), 0, nullptr, nullptr),
      CL_SUCCESS);
  EXPECT_EQ(values, (std::vector<float>{-1, 0, 3, 0}));
  clReleaseMemObject(memory);
  clReleaseCommandQueue(queue);
}

TEST_F(OpenCl, AsyncCopiesReturnWhileTheQueueIsHeldUp) {
  Stream stream(device);
  const Tensor x = Tensor::empty(device, {1});
  cl_event gate = clCreateUserEvent(context, nullptr);
  auto* const queue = static_cast<cl_command_queue>(lamina_stream_native(stream.handle()));
  ASSERT_EQ(clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr), CL_SUCCESS);
  const float sent = 5;
  float received = 0;
  check(lamina_upload_async(stream.handle(), x.view().address, &sent, sizeof sent));
  check(lamina_download_async(stream.handle(), &received, x.view().address, sizeof received));
  EXPECT_EQ(received, 0);
  clSetUserEventStatus(gate, CL_COMPLETE);
  stream.synchronize();
  EXPECT_EQ(received, 5);
  clReleaseEvent(gate);
}

TEST_F(OpenCl, RefusesANullQueue) {
  expect_failure(LAMINA_INVALID_ARGUMENT, "native: must not be NULL",
                 [&] { Stream(device, nullptr); });
}

TEST_F(OpenCl, RefusesAnOutOfOrderQueue) {
  cl_command_queue queue =
      clCreateCommandQueue(context, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  if (queue == nullptr) GTEST_SKIP() << "the device has no out-of-order queues";
  expect_failure(LAMINA_INVALID_ARGUMENT, "out-of-order", [&] { Stream(device, queue); });
  clReleaseCommandQueue(queue);
}

TEST_F(OpenCl, RefusesAQueueOfAnotherContext) {
  cl_context other = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(other, id, 0, nullptr);
  expect_failure(LAMINA_INVALID_ARGUMENT, "not in the context", [&] { Stream(device, queue); });
  clReleaseCommandQueue(queue);
  clReleaseContext(other);
}

TEST_F(OpenCl, RefusesATransferPastTheBuffer) {
  Stream stream(device);
  const Tensor four = Tensor::empty(device, {4});
  const Tensor five = Tensor::wrap(four.view().address.base, {5});
  expect_failure(LAMINA_INVALID_ARGUMENT, "destination: 20 bytes",
                 [&] { stream.upload(five, std::vector<float>(5)); });
  expect_failure(LAMINA_INVALID_ARGUMENT, "source: 20 bytes",
                 [&] { stream.download<float>(five); });
}

TEST_F(OpenCl, ReportsAnOversizedBufferAsOutOfMemory) {
  expect_failure(LAMINA_OUT_OF_MEMORY, "cannot allocate",
                 [&] { Tensor::empty(device, {int64_t{1} << 44}); });
  Stream stream(device);
  const Tensor x = Tensor::empty(device, {1});
  stream.upload(x, std::array{-1.0F});
  stream.run(relu_forward(x, x));
  EXPECT_EQ(stream.download<float>(x)[0], 0);
}

[[noreturn]] void exit_with(lamina_status status) {
  std::cerr << lamina_last_error();
  std::_Exit(status);
}

TEST_F(OpenCl, FailsInAForkedChildInsteadOfHanging) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const Stream stream(device);
  EXPECT_EXIT(exit_with(lamina_stream_synchronize(stream.handle())),
              testing::ExitedWithCode(LAMINA_DEVICE_UNAVAILABLE), "forked");
}

// See faulty_layer.cpp.
bool has_faulty_layer() {
  const char* layer = std::getenv("OPENCL_LAYERS");
  return layer != nullptr && dlopen(layer, RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

class OpenClFaults : public OpenCl {
 protected:
  void SetUp() override {
    OpenCl::SetUp();
    if (IsSkipped()) return;
    if (!has_faulty_layer()) GTEST_SKIP() << "the loader has not opened the faulty layer";
    stream = Stream(device);
  }
  void TearDown() override { set_fault(""); }

  static void set_fault(const char* name) { setenv("LAMINA_TEST_FAULT", name, 1); }
  Tensor tensor(const Shape& shape, const std::vector<float>& values) {
    Tensor made = Tensor::empty(device, shape);
    stream.upload(made, values);
    return made;
  }

  Stream stream{device};
};

TEST_F(OpenClFaults, AWorkspaceThatFailsAtItsFirstUseIsNotKept) {
  const Tensor total = tensor({1}, {5});
  const Operation operation = sum(tensor({1 << 18}, std::vector<float>(1 << 18, 1)), total);
  set_fault("memory is full");
  expect_failure(LAMINA_OUT_OF_MEMORY, "ALLOCATION_FAILURE", [&] { stream.run(operation); });
  set_fault("");
  EXPECT_EQ(stream.download<float>(total)[0], 5);
  stream.run(operation);
  EXPECT_EQ(stream.download<float>(total)[0], 1 << 18);
}

TEST_F(OpenClFaults, ADriverNeedNotGiveOutBinaries) {
  set_fault("no binaries");
  const Tensor x = tensor({2}, {-1, 2});
  stream.run(relu_forward(x, x));
  EXPECT_EQ(stream.download<float>(x), (std::vector<float>{0, 2}));
}

TEST_F(OpenClFaults, AKernelThatTurnsOutTooLargeGivesWayToTheNext) {
  const Tensor y = tensor({1, 1, 1, 1}, {0});
  const Operation operation = pool_forward({.window = 2}, tensor({1, 1, 2, 2}, {1, 4, 3, 2}), y);
  set_fault("one kernel too large");
  const Plan plan(device, operation);
  EXPECT_EQ(std::ranges::count_if(
                plan.candidates(),
                [](const Candidate& one) { return one.refusal.ends_with("can run 16"); }),
            1);
  stream.run(plan, operation);
  EXPECT_EQ(stream.download<float>(y)[0], 4);
}

TEST_F(OpenClFaults, AKernelWithALowerLimitThanTheDevicesRunsInSmallerGroups) {
  set_fault("small groups");
  const Tensor y = tensor({4}, {0, 0, 0, 0});
  stream.run(softmax_forward({}, tensor({4}, {3, 3, 3, 3}), y));
  EXPECT_EQ(stream.download<float>(y), std::vector(4, 0.25F));
}

// Prints the report and the answer to a request for OpenCL, as a process that has this driver.
[[noreturn]] void ask_with_driver(const char* platform_and_version) {
  setenv("LAMINA_TEST_FAULT", platform_and_version, 1);
  std::cerr << device_report();
  lamina_device* device = nullptr;
  exit_with(lamina_device_get("opencl", &device));
}

// Devices are found once, so each question starts the program afresh.
TEST(OpenClDrivers, OnlyThoseThatMiscompileAreLeftOutAndTheReportSaysWhy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  cl_uint platforms = 0;
  clGetPlatformIDs(0, nullptr, &platforms);
  if (platforms == 0 || !has_faulty_layer()) GTEST_SKIP() << "needs a driver and the faulty layer";
  const auto absent = testing::ExitedWithCode(LAMINA_DEVICE_UNAVAILABLE);
  EXPECT_EXIT(ask_with_driver("Portable Computing Language/5.0+debian"), absent,
              "opencl +off: .*PoCL 5, which miscompiles.*opencl is absent: .*PoCL 5");
  EXPECT_EXIT(ask_with_driver("Portable Computing Language/6.0"), absent, "PoCL 6");
  EXPECT_EXIT(ask_with_driver("rusticl/22.3.6"), absent, "Rusticl 22");
  for (const char* sound : {"Portable Computing Language/7.1", "rusticl/25.0.7", "Other/5.0"}) {
    EXPECT_EXIT(ask_with_driver(sound), testing::ExitedWithCode(LAMINA_OK), "opencl:0");
  }
}

TEST(OpenClAbsence, SaysThatThereIsNoPlatform) {
  // This style starts the program afresh, so the loader reads the variables.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto ask_without_drivers = [] {
    setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
    unsetenv("OCL_ICD_FILENAMES");
    lamina_device* device = nullptr;
    exit_with(lamina_device_get("opencl", &device));
  };
  EXPECT_EXIT(ask_without_drivers(), testing::ExitedWithCode(LAMINA_DEVICE_UNAVAILABLE),
              "opencl is absent: no platform");
}

}  // namespace
}  // namespace lamina
