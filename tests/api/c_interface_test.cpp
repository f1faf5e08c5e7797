// NULLs, growable structs, options and device names.
#include <malloc.h>

#include <thread>

#include <cstring>

#include "support/assertions.hpp"

namespace lamina::test {
namespace {

class CInterface : public testing::Test {
 protected:
  ~CInterface() override { lamina_plan_destroy(plan); }

  lamina_status plan_copy(const lamina_elementwise_desc* with,
                          const lamina_plan_options* options = nullptr) {
    return lamina_plan_elementwise(cpu, with, &view, nullptr, nullptr, &view, options, &plan);
  }

  lamina_device* cpu = Device("cpu").handle();
  lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
  lamina_tensor view = Tensor::wrap(nullptr, {4}).view();
  lamina_plan* plan = nullptr;
};

TEST_F(CInterface, PlannersRefuseNull) {
  EXPECT_TRUE(refused(plan_copy(nullptr), "desc"));
  EXPECT_TRUE(refused(
      lamina_plan_elementwise(nullptr, &desc, &view, nullptr, nullptr, &view, nullptr, &plan),
      "device"));
  EXPECT_TRUE(refused(
      lamina_plan_elementwise(cpu, &desc, &view, nullptr, nullptr, nullptr, nullptr, &plan), "y"));
  EXPECT_TRUE(
      refused(lamina_plan_elementwise(cpu, &desc, &view, nullptr, nullptr, &view, nullptr, nullptr),
              "plan"));
  const lamina_conv_desc conv = LAMINA_CONV_DESC_INIT;
  std::array<int64_t, 4> shape = {7, 7, 7, 7};
  EXPECT_TRUE(refused(lamina_conv_output_shape(&conv, &view, &view, nullptr), "shape"));
  EXPECT_TRUE(refused(lamina_conv_output_shape(&conv, &view, nullptr, shape.data()), "w"));
  EXPECT_EQ(shape, (std::array<int64_t, 4>{7, 7, 7, 7}));
  EXPECT_EQ(plan, nullptr);
}

TEST_F(CInterface, OtherFunctionsRefuseNull) {
  const Stream stream(Device{cpu});
  lamina_stream* new_stream = nullptr;
  lamina_buffer* buffer = nullptr;
  size_t count = 0;
  int64_t word = 0;
  EXPECT_TRUE(refused(lamina_device_get("cpu", nullptr), "device"));
  EXPECT_TRUE(refused(lamina_device_list(nullptr, 1, &count), "devices"));
  EXPECT_TRUE(refused(lamina_device_list(nullptr, 0, nullptr), "count"));
  EXPECT_TRUE(refused(lamina_device_report(nullptr), "report"));
  EXPECT_TRUE(refused(lamina_device_native(cpu, nullptr), "context"));
  EXPECT_TRUE(refused(lamina_stream_create(nullptr, &new_stream), "device"));
  EXPECT_TRUE(refused(lamina_stream_create(cpu, nullptr), "stream"));
  EXPECT_TRUE(refused(lamina_stream_wrap(cpu, &word, &new_stream), "native"));
  EXPECT_TRUE(refused(lamina_stream_synchronize(nullptr), "stream"));
  EXPECT_TRUE(refused(lamina_stream_wait(stream.handle(), nullptr), "other"));
  EXPECT_TRUE(refused(lamina_buffer_create(nullptr, 1, &buffer), "device"));
  EXPECT_TRUE(refused(lamina_buffer_create(cpu, 1, nullptr), "buffer"));
  EXPECT_TRUE(refused(lamina_buffer_create(cpu, -1, &buffer), "bytes"));
  EXPECT_TRUE(refused(lamina_upload(stream.handle(), {}, &word, 8), "destination"));
  EXPECT_TRUE(refused(lamina_upload(stream.handle(), {&word, 0}, nullptr, 8), "source"));
  EXPECT_TRUE(refused(lamina_download(stream.handle(), nullptr, {&word, 0}, 8), "destination"));
  EXPECT_TRUE(refused(lamina_download(stream.handle(), &word, {&word, 0}, -8), "bytes"));
  EXPECT_TRUE(refused(lamina_tensor_init(nullptr, {}, LAMINA_FLOAT32, 0, nullptr), "tensor"));
  EXPECT_TRUE(refused(lamina_tensor_init(&view, {}, LAMINA_FLOAT32, 1, nullptr), "shape"));
  EXPECT_TRUE(
      refused(lamina_plan_execute(nullptr, stream.handle(), nullptr, 0, 1, 0, nullptr), "plan"));
  EXPECT_TRUE(refused(lamina_plan_candidate(nullptr, 0, nullptr), "plan"));
  EXPECT_TRUE(refused(lamina_get_num_threads(nullptr), "count"));
  EXPECT_TRUE(refused(lamina_kernel_cache_info(nullptr, &word, &word), "directory"));
  EXPECT_EQ(new_stream, nullptr);
  EXPECT_EQ(buffer, nullptr);
}

TEST_F(CInterface, GettersAndDestructorsTakeNull) {
  lamina_plan_destroy(nullptr);
  lamina_stream_destroy(nullptr);
  lamina_buffer_destroy(nullptr);
  EXPECT_STREQ(lamina_device_name(nullptr), "");
  EXPECT_STREQ(lamina_plan_name(nullptr), "");
  EXPECT_EQ(lamina_plan_candidate_count(nullptr), 0U);
  EXPECT_EQ(lamina_buffer_address(nullptr).base, nullptr);
  EXPECT_EQ(lamina_stream_native(nullptr), nullptr);
}

TEST_F(CInterface, StructsFromALaterHeaderWorkUnlessTheyUseANewField) {
  struct {
    lamina_elementwise_desc known;
    int64_t new_field;
  } grown{desc, 1};
  grown.known.struct_size = sizeof grown;
  EXPECT_TRUE(refused(plan_copy(&grown.known), "desc", LAMINA_UNSUPPORTED));
  grown.new_field = 0;
  EXPECT_EQ(plan_copy(&grown.known), LAMINA_OK);
}

TEST_F(CInterface, UninitialisedStructsAreRefused) {
  for (const size_t size : {size_t{0}, sizeof desc - 1, ~size_t{0}}) {
    lamina_elementwise_desc spoilt = desc;
    spoilt.struct_size = size;
    EXPECT_TRUE(refused(plan_copy(&spoilt), "desc"));
  }
  const lamina_plan_options zeroed{};
  EXPECT_TRUE(refused(plan_copy(&desc, &zeroed), "options"));
  desc.reserved = 1;
  EXPECT_TRUE(refused(plan_copy(&desc), "reserved"));
}

TEST_F(CInterface, MessagesUseTheCallersNamesForOperands) {
  const Device cpu("cpu");
  const Stream queue(cpu);
  const Tensor memory = Tensor::empty(cpu, {3});
  const Tensor a = memory.narrow(0, 0, 2), y = memory.narrow(0, 1, 2);
  const auto message_with = [&](std::string name, const Tensor& input) {
    const std::array<const char*, 4> names = {name.c_str(), nullptr, nullptr, nullptr};
    lamina_plan_options options = LAMINA_PLAN_OPTIONS_INIT;
    options.operand_names = names.data();
    const lamina_elementwise_desc copying = ElementwiseDesc{}.to_c();
    lamina_plan* made = nullptr;
    if (lamina_plan_elementwise(cpu.handle(), &copying, &input.view(), nullptr, nullptr, &y.view(),
                                &options, &made) == LAMINA_OK) {
      std::ranges::fill(name, '?');
      const std::array<lamina_address, 4> operands = {{a.view().address, {}, {}, y.view().address}};
      lamina_plan_execute(made, queue.handle(), operands.data(), 4, 1, 0, nullptr);
      lamina_plan_destroy(made);
    }
    return std::string(lamina_last_error());
  };
  EXPECT_TRUE(message_with("input", memory).starts_with("input: the shape"));
  EXPECT_EQ(message_with("input", a), "y: overlaps input");
  EXPECT_EQ(message_with("source", a), "y: overlaps source");
}

TEST_F(CInterface, OptionsOfTheFirstReleaseEndBeforeTheNames) {
  lamina_plan_options options = LAMINA_PLAN_OPTIONS_INIT;
  options.struct_size = offsetof(lamina_plan_options, operand_names);
  std::memset(static_cast<void*>(&options.operand_names), 1, sizeof options.operand_names);
  EXPECT_EQ(plan_copy(&desc, &options), LAMINA_OK);
}

// What lies past the first release's size would be refused if it were read.
TEST_F(CInterface, TheFirstReleasesStructsStillWork) {
  const Device device(cpu);
  const Tensor x = Tensor::wrap(nullptr, {1, 1, 1, 1});
  lamina_conv_desc conv = ConvDesc{.filter_tile = -1}.to_c();
  conv.struct_size = 88;
  EXPECT_NO_THROW(Plan(device, {lamina_plan_conv_backward_filter, conv, x, x, x}));
  const Tensor volume = Tensor::wrap(nullptr, {1, 1, 1, 1, 1});
  lamina_fused_conv_desc fused = FusedConvDesc{.stride = {-1, 1, 1}}.to_c();
  fused.struct_size = 112;
  const OptionalTensor none;
  EXPECT_NO_THROW(Plan(device, {lamina_plan_fused_conv_forward, fused, volume, volume, none, none,
                                none, volume, none, none}));
  lamina_pool_desc pool = PoolDesc{.axes = -1}.to_c();
  pool.struct_size = 96;
  EXPECT_NO_THROW(Plan(device, {lamina_plan_pool_forward, pool, x, x, OptionalTensor()}));
  lamina_resize_desc resize = ResizeDesc{.depth_step = -1}.to_c();
  resize.struct_size = 32;
  EXPECT_NO_THROW(Plan(device, {lamina_plan_resize_forward, resize, x, x}));
  const lamina_reduce_desc reduce = {16, LAMINA_REDUCE_NORM, 0, std::nan("")};
  EXPECT_NO_THROW(Plan(device, {lamina_plan_reduce, reduce, x, x}));
}

TEST_F(CInterface, StructSizesAreFrozen) {
  EXPECT_EQ(sizeof(lamina_tensor), 152U);
  EXPECT_EQ(sizeof(lamina_address), 16U);
  EXPECT_EQ(sizeof(lamina_workspace), 24U);
}

TEST_F(CInterface, CandidatesAreListedAndForced) {
  ASSERT_EQ(plan_copy(&desc), LAMINA_OK);
  lamina_candidate candidate = LAMINA_CANDIDATE_INIT;
  EXPECT_TRUE(
      refused(lamina_plan_candidate(plan, lamina_plan_candidate_count(plan), &candidate), "index"));

  const Operation operation = copy(Tensor(view), Tensor(view));
  const Device device(cpu);
  for (const Candidate& listed : Plan(device, operation).candidates()) {
    if (listed.refusal.empty()) {
      EXPECT_EQ(Plan(device, operation, {listed.name}).name(), listed.name);
    } else {
      EXPECT_THROW(Plan(device, operation, {listed.name}), Error);
      EXPECT_TRUE(mentions(lamina_last_error(), {listed.name, listed.refusal}));
    }
  }
  EXPECT_TRUE(refused([&] { return Plan(device, operation, {"none such"}); }, "options.candidate"));
  EXPECT_TRUE(mentions(lamina_last_error(), {lamina_plan_name(plan)}));
}

TEST_F(CInterface, ThePlanCacheLevelsOffAndCanBeReleased) {
  int64_t width = 0;
  const auto heap_after_new_plans = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const Tensor image = Tensor::wrap(nullptr, {1, 1, 1, ++width});
      const Plan cached(Device{cpu},
                        conv_forward({}, image, Tensor::wrap(nullptr, {1, 1, 1, 1}), {}, image));
    }
    return static_cast<double>(mallinfo2().uordblks);
  };
  lamina_plan_cache_clear();
  const double empty = heap_after_new_plans(0);
  const double full = heap_after_new_plans(2500) - empty;
  if (full == 0) GTEST_SKIP() << "this allocator keeps no statistics";
  EXPECT_LT(heap_after_new_plans(5000) - empty, 1.2 * full);
  lamina_plan_cache_clear();
  EXPECT_LT(heap_after_new_plans(0) - empty, 0.1 * full);
}

TEST_F(CInterface, DeviceNamesAreChecked) {
  lamina_device* device = nullptr;
  for (const char* name :
       {"", "gpu", "CPU", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "opencl:99999999999999999999"}) {
    EXPECT_TRUE(refused(lamina_device_get(name, &device), "device")) << name;
  }
  for (const char* name : {"cuda:999", "opencl:999"}) {
    EXPECT_TRUE(refused(lamina_device_get(name, &device), "device", LAMINA_DEVICE_UNAVAILABLE));
  }
  EXPECT_EQ(device, nullptr);
  for (const Device& listed : devices()) {
    EXPECT_EQ(Device(listed.name()), listed);
    EXPECT_TRUE(mentions(device_report(), {listed.name(), listed.description()}));
  }
}

TEST_F(CInterface, EachThreadHasItsOwnMessage) {
  const lamina_status status = plan_copy(nullptr);
  std::thread([] { EXPECT_TRUE(refused(lamina_set_num_threads(-1), "count")); }).join();
  EXPECT_TRUE(refused(status, "desc"));
}

}  // namespace
}  // namespace lamina::test
