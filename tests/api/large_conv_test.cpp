// Convolutions of more than 2^31 elements. They take 9 GiB, so they are left to `make
// check-release`.
#include "support/assertions.hpp"

namespace lamina::test {
namespace {

class LargeConv : public OnEachDevice {
 protected:
  static constexpr int64_t count = 33, channels = 64, side = 1024;

  static Tensor last_row(const Tensor& images) {
    const int rows = images.rank() - 2;
    return images.narrow(rows == 2 ? 0 : 2, count - 1, 1).narrow(rows, side - 1, 1);
  }
  std::vector<double> inner_pixel(const Tensor& images) {
    const Tensor pixel = last_row(images).narrow(images.rank() - 1, side - 2, 1);
    const Tensor packed = poisoned(pixel.shape());
    stream.run(copy(pixel, packed));
    return values_of(packed);
  }

  // Runs the first candidate of each family on a GPU, and elsewhere the planner's choice.
  void for_each_family(const Operation& operation, const Tensor& result,
                       const std::function<void()>& expect) {
    const Plan chosen(device, operation);
    std::string family;
    for (const Candidate& candidate : chosen.candidates()) {
      const bool wanted = device.name().starts_with("cuda") || candidate.name == chosen.name();
      const std::string own = candidate.name.substr(0, candidate.name.find_first_of("/0123456789"));
      if (!wanted || !candidate.refusal.empty() || std::exchange(family, own) == own) continue;
      SCOPED_TRACE(candidate.name);
      stream.run(fill(-1, result));
      stream.run(Plan(device, operation, {candidate.name}), operation);
      expect();
    }
  }

  // The input of each pass is 1 in its last 8 pixels, and 0 elsewhere. The filter is 1 x 3 ones. An
  // order of five axes stacks the images into one volume, and gives the filter 3 frames.
  void check_passes(int64_t filters, int64_t groups, const AxisOrder& order) {
    const ConvDesc desc{.padding = {1, 0, 1}, .groups = groups};
    const bool volume = order.size() == 5;
    const auto with = [&](int64_t c) {
      const Shape shape = volume ? Shape{1, c, count, side, side} : Shape{count, c, side, side};
      return large_tensor(shape, LAMINA_BFLOAT16, order);
    };
    const Tensor x = with(channels), y = with(filters);
    Shape filter = {filters, channels / groups, 1, 3};
    if (volume) filter.insert(filter.begin() + 2, 3);
    const Tensor w = tensor(Array(filter, 1), LAMINA_BFLOAT16);
    const Array sums =
        volume ? Array({3, 1, 3}, {0, 0, 0, 7, 8, 7, 0, 0, 0}) : Array({3}, {7, 8, 7});
    const auto mark = [&](const Tensor& input) {
      stream.run(fill(0, input));
      stream.run(fill(1, last_row(input).narrow(input.rank() - 1, side - 8, 8)));
    };
    const auto all = [](int64_t size, int64_t value) {
      return std::vector<double>(size, static_cast<double>(value));
    };

    mark(x);
    for_each_family(conv_forward(desc, x, w, {}, y), y,
                    [&] { EXPECT_EQ(inner_pixel(y), all(filters, 3 * channels / groups)); });
    mark(y);
    for_each_family(conv_backward_data(desc, y, w, {}, x), x,
                    [&] { EXPECT_EQ(inner_pixel(x), all(channels, 3 * filters / groups)); });
    mark(x);
    for_each_family(conv_backward_filter(desc, x, y, w), w,
                    [&] { EXPECT_EQ(values_of(w), sums.broadcast_to(w.shape()).values); });
  }
};

TEST_P(LargeConv, DISABLED_DenseInterleaved) { check_passes(8, 1, nhwc); }
TEST_P(LargeConv, DISABLED_DensePlanar) { check_passes(8, 1, {}); }
TEST_P(LargeConv, DISABLED_DepthwiseInterleaved) { check_passes(channels, channels, nhwc); }
TEST_P(LargeConv, DISABLED_DepthwisePlanar) { check_passes(channels, channels, {}); }
TEST_P(LargeConv, DISABLED_DenseVolume) { check_passes(8, 1, ndhwc); }
TEST_P(LargeConv, DISABLED_PlanarVolume) { check_passes(8, 1, ncdhw); }
TEST_P(LargeConv, DISABLED_DepthwiseVolume) { check_passes(channels, channels, ndhwc); }

// Here it is the filters that are many: 2^11 positions have over 2^20 weights each.
TEST_P(LargeConv, DISABLED_LocalFilters) {
  constexpr int64_t positions = 2049;
  const Tensor w = large_tensor({1, positions, side, side, 1, 1}, LAMINA_BFLOAT16);
  const Shape shape = {1, side, 1, positions};
  Array marks({positions}, 1);
  marks[positions - 1] = 2;
  const Tensor x = tensor(marks.broadcast_to(shape), LAMINA_BFLOAT16),
               y = poisoned(shape, LAMINA_BFLOAT16);
  // The last position's weights become 4, and the others 1.
  stream.run(conv_backward_filter({}, x, x, w));
  Array sums({positions}, side);
  sums[positions - 1] = 8 * side;
  for (const Operation& pass :
       {conv_forward({}, x, w, {}, y), conv_backward_data({}, x, w, {}, y)}) {
    stream.run(fill(-1, y));
    stream.run(pass);
    EXPECT_TRUE(values_of(y) == sums.broadcast_to(shape).values);
  }
}

RUN_ON_EACH_DEVICE(LargeConv);

// The tiles' boxes of dx overlap so far that their bytes do not fit 64 bits.
TEST(VastConv, AWorkspacesSizeDoesNotWrapRound) {
  const auto vast = [](const Shape& shape) { return Tensor::wrap(nullptr, shape, LAMINA_FLOAT64); };
  const Tensor dy = vast({2, 1, 2, 8193}), w = vast({2, 8193, 1, 2, 67108865, 2}),
               dx = vast({2, 2, 67108866, 532481});
  const ConvDesc desc = {.dilation = {1, 524288}};
  check(lamina_set_num_threads(1024));  // which cut it into more tiles
  const Plan plan(Device("cpu"), conv_backward_data(desc, dy, w, {}, dx));
  check(lamina_set_num_threads(0));
  for (const Candidate& candidate : plan.candidates()) {
    if (candidate.refusal.empty()) {
      EXPECT_GE(candidate.workspace_bytes, int64_t{2} * 2 * 67108866 * 532481) << candidate.name;
    }
  }
}

}  // namespace
}  // namespace lamina::test
