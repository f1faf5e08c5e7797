// What lamina_plan_execute checks, and the lifetimes of plans, buffers and streams.
#include "support/assertions.hpp"

namespace lamina::test {
namespace {

class Execute : public OnEachDevice {
 protected:
  // Elements first, first + step, ... of the buffer.
  Tensor slice(int64_t first, int64_t count, int64_t step = 1) const {
    lamina_tensor view = buffer.narrow(0, first, 1).view();
    view.shape[0] = count;
    view.strides[0] = step;
    return Tensor(view);
  }

  // Whether the operation is refused, and the buffer left as it was.
  testing::AssertionResult not_run(const Operation& operation, const std::string& argument) {
    testing::AssertionResult result = refused([&] { stream.run(operation); }, argument);
    return values_of(buffer) == initial ? result
                                        : testing::AssertionFailure() << "the buffer changed";
  }

  std::vector<double> initial = {1, 2, 3, 4, 5, 6, 7, 8};
  Tensor buffer = tensor({{8}, initial});
};

TEST_P(Execute, RefusesOverlap) {
  EXPECT_TRUE(not_run(copy(slice(0, 7), slice(1, 7)), "y"));
  EXPECT_TRUE(not_run(copy(slice(7, 8, -1), slice(0, 8)), "y"));
  EXPECT_TRUE(not_run(copy(slice(0, 1), slice(0, 8)), "y"));
  EXPECT_TRUE(not_run(copy(slice(0, 4, 2), slice(0, 4)), "y"));
  EXPECT_TRUE(not_run(sum(buffer, slice(7, 1)), "y"));
  const Tensor matrix = buffer.narrow(0, 0, 4).reshape({2, 2});
  EXPECT_TRUE(not_run(copy(matrix.permute({1, 0}), matrix), "y"));
}

TEST_P(Execute, RefusesInPlaceWhereItIsNotOffered) {
  const Tensor image = buffer.reshape({1, 2, 2, 2});
  const Tensor other = poisoned(image.shape());
  EXPECT_TRUE(not_run(lrn_forward({}, image, image), "y"));
  EXPECT_TRUE(not_run(lrn_forward({}, other, image, image), "y"));
  EXPECT_TRUE(not_run(conv_forward({}, image, poisoned({2, 2, 1, 1}), {}, image), "y"));
}

TEST_P(Execute, AcceptsViewsThatInterleaveOrTouch) {
  stream.run(copy(slice(0, 4, 2), slice(1, 4, 2)));
  EXPECT_EQ(values_of(buffer), (std::vector<double>{1, 1, 3, 3, 5, 5, 7, 7}));
  const Tensor matrix = buffer.reshape({2, 4});
  stream.run(copy(matrix.narrow(1, 2, 2), matrix.narrow(1, 0, 2)));
  EXPECT_EQ(values_of(buffer), (std::vector<double>{3, 3, 3, 3, 7, 7, 7, 7}));
  stream.run(copy(slice(0, 4), slice(4, 4)), {2, 1});
  EXPECT_EQ(values_of(buffer), (std::vector<double>{3, 3, 3, 3, 13, 13, 13, 13}));
}

TEST_P(Execute, ChecksAddresses) {
  const Plan plan(device, copy(slice(0, 4), slice(4, 4)));
  const lamina_address source = slice(0, 4).view().address,
                       destination = slice(4, 4).view().address;
  const auto execute = [&](std::vector<lamina_address> addresses) {
    return lamina_plan_execute(plan.handle(), stream.handle(), addresses.data(), addresses.size(),
                               1, 0, nullptr);
  };
  EXPECT_TRUE(refused(execute({source, destination}), "operand_count"));
  EXPECT_TRUE(refused(execute({{}, {}, {}, destination}), "a"));
  EXPECT_TRUE(refused(execute({source, {}, {}, {destination.base, destination.offset + 2}}), "y"));
  EXPECT_TRUE(refused(
      lamina_plan_execute(plan.handle(), stream.handle(), nullptr, 4, 1, 0, nullptr), "operands"));
  EXPECT_TRUE(
      refused(lamina_plan_execute(plan.handle(), nullptr, &source, 4, 1, 0, nullptr), "stream"));
  EXPECT_EQ(values_of(buffer), initial);
}

TEST_P(Execute, RefusesAStreamOfAnotherDevice) {
  const Operation operation = fill(0, buffer);
  const Plan plan(device, operation);
  for (const Device& other_device : devices()) {
    if (other_device == device) continue;
    Stream other(other_device);
    EXPECT_TRUE(refused([&] { other.run(plan, operation); }, "stream"));
    EXPECT_TRUE(refused([&] { stream.wait(other); }, "other"));
  }
  EXPECT_EQ(values_of(buffer), initial);
}

TEST_P(Execute, RefusesToScaleIntegers) {
  const Tensor bytes = tensor(Array({3}, 5), LAMINA_UINT8);
  EXPECT_TRUE(refused([&] { stream.run(fill(1, bytes), {2, 0}); }, "alpha, beta"));
  EXPECT_EQ(values_of(bytes), std::vector<double>(3, 5));
}

TEST_P(Execute, ChecksTheWorkspace) {
  // So long a sum is split on every device, and its parts need a workspace.
  const Tensor x = tensor(Array({1 << 20}, 1));
  const Operation operation = sum(x, slice(0, 1));
  const Plan plan(device, operation);
  const int64_t needed = plan.workspace_bytes();
  ASSERT_GT(needed, 0);
  const Tensor scratch = Tensor::empty(device, {needed + 16}, LAMINA_UINT8);
  for (const Tensor& bad : {scratch.narrow(0, 0, needed - 1), scratch.narrow(0, 4, needed), x,
                            Tensor::wrap(nullptr, {needed})}) {
    EXPECT_TRUE(refused([&] { stream.run(plan, operation, {}, bad); }, "workspace"));
  }
  EXPECT_EQ(values_of(buffer), initial);
  stream.run(plan, operation, {}, scratch.narrow(0, 16, needed));
  EXPECT_EQ(values_of(buffer)[0], 1 << 20);

  try {
    EXPECT_LT(Plan(device, operation, {.max_workspace_bytes = needed - 1}).workspace_bytes(),
              needed);
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), LAMINA_UNSUPPORTED);
    EXPECT_TRUE(mentions(error.what(), {"max_workspace_bytes"}));
  }
}

TEST_P(Execute, PlansOutliveTheCache) {
  const Operation operation = fill(3, buffer);
  const Plan plan(device, operation);
  lamina_plan_cache_clear();
  stream.run(plan, operation);
  EXPECT_EQ(values_of(buffer), std::vector<double>(8, 3));
}

TEST_P(Execute, QueuedWorkOutlivesItsStreamAndBuffers) {
  {
    Stream other(device);
    other.run(copy(tensor(Array({8}, 4)), buffer));
    stream.wait(other);
  }
  EXPECT_EQ(values_of(buffer), std::vector<double>(8, 4));
}

TEST_P(Execute, ABorrowedStreamSharesItsOrder) {
  Stream(device, lamina_stream_native(stream.handle())).run(fill(6, buffer));
  EXPECT_EQ(values_of(buffer), std::vector<double>(8, 6));
}

TEST_P(Execute, SurvivesAnAllocationThatCannotBeMet) {
  for (const int64_t bytes : {int64_t{1} << 47, std::numeric_limits<int64_t>::max()}) {
    lamina_buffer* handle = nullptr;
    EXPECT_EQ(lamina_buffer_create(device.handle(), bytes, &handle), LAMINA_OUT_OF_MEMORY);
    EXPECT_EQ(handle, nullptr);
  }
  EXPECT_EQ(values_of(buffer), initial);
}

RUN_ON_EACH_DEVICE(Execute);

}  // namespace
}  // namespace lamina::test
