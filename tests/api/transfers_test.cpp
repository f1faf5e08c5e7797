// Copies between the host and a device.
#include "support/assertions.hpp"

namespace lamina::test {
namespace {

class AsyncTransfers : public OnEachDevice {};

TEST_P(AsyncTransfers, KeepTheirPlaceInTheStream) {
  const std::vector<float> first = {1, 2, 3, 4};
  const std::vector<float> second = {8, 9};
  std::vector<float> early(4), late(4);
  const Tensor x = poisoned({4});
  const Tensor y = poisoned({4});
  check(lamina_upload_async(stream.handle(), x.view().address, first.data(), 16));
  stream.run(copy(x, y), {.alpha = 2});
  check(lamina_download_async(stream.handle(), early.data(), y.view().address, 16));
  check(lamina_upload_async(stream.handle(), y.narrow(0, 1, 2).view().address, second.data(), 8));
  check(lamina_download_async(stream.handle(), late.data(), y.view().address, 16));
  stream.synchronize();
  EXPECT_EQ(early, (std::vector<float>{2, 4, 6, 8}));
  EXPECT_EQ(late, (std::vector<float>{2, 8, 9, 8}));
}

TEST_P(AsyncTransfers, CheckTheirArguments) {
  float value = 0;
  const Tensor x = poisoned({1});
  const lamina_address place = x.view().address;
  EXPECT_TRUE(refused(lamina_upload_async(nullptr, place, &value, 4), "stream"));
  EXPECT_TRUE(refused(lamina_upload_async(stream.handle(), {}, &value, 4), "destination"));
  EXPECT_TRUE(refused(lamina_upload_async(stream.handle(), place, nullptr, 4), "source"));
  EXPECT_TRUE(refused(lamina_download_async(stream.handle(), nullptr, place, 4), "destination"));
  EXPECT_TRUE(refused(lamina_download_async(stream.handle(), &value, {}, 4), "source"));
  EXPECT_TRUE(refused(lamina_download_async(stream.handle(), &value, place, -4), "bytes"));
  EXPECT_EQ(lamina_upload_async(stream.handle(), {}, nullptr, 0), LAMINA_OK);
}

RUN_ON_EACH_DEVICE(AsyncTransfers);

class Transfers : public OnEachDevice {};

TEST_P(Transfers, TakeValuesInRowMajorOrderWhateverTheLayout) {
  const std::vector<float> values = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const Tensor x = Tensor::empty(device, {2, 3, 1, 2}, LAMINA_FLOAT32, nhwc);
  stream.upload(x, values);
  EXPECT_EQ(stream.download<float>(x), values);
  EXPECT_EQ(stream.download<float>(x.permute(nhwc)),
            (std::vector<float>{0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11}));
  EXPECT_EQ(stream.download<float>(x.narrow(0, 1, 1)), (std::vector<float>{6, 7, 8, 9, 10, 11}));
}

TEST_P(Transfers, RefuseATensorWithGaps) {
  const Tensor x = Tensor::empty(device, {1, 3, 2, 2}, LAMINA_FLOAT32, nhwc).narrow(1, 0, 2);
  EXPECT_TRUE(refused([&] { stream.download<float>(x); }, "tensor"));
  EXPECT_TRUE(refused([&] { stream.upload(x, std::vector<float>(8)); }, "tensor"));
}

RUN_ON_EACH_DEVICE(Transfers);

}  // namespace
}  // namespace lamina::test
