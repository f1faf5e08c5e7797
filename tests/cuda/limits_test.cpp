// Every candidate of seeded problems, many of them extreme, must launch within the driver's limits
// on blocks, shared memory, clusters and tensor maps. The simulator's dry mode checks those, for
// any GPU, without compiling or running a kernel.
#include <cstdlib>

#include "fixture.hpp"
#include "support/random.hpp"

namespace lamina::test {
namespace {

class CudaLimits : public Cuda {
 protected:
  void SetUp() override {
    const char* mode = std::getenv("LAMINA_SIM_MODE");
    if (mode == nullptr || std::string(mode) != "dry") GTEST_SKIP() << "needs LAMINA_SIM_MODE=dry";
    Cuda::SetUp();
  }

  // --gtest_repeat goes on to new problems.
  static Random& random() {
    static Random numbers("limits");
    return numbers;
  }

  // In a capture, which has the stricter rules.
  void launch_each_candidate(const Operation& operation) {
    std::vector<Shape> shapes_and_strides;
    for (const OptionalTensor& operand : operation.operands()) {
      if (operand)
        shapes_and_strides.insert(shapes_and_strides.end(), {operand->shape(), operand->strides()});
    }
    SCOPED_TRACE(testing::PrintToString(shapes_and_strides));
    const Graph graph(stream, [&] {
      for (const Candidate& candidate : Plan(device, operation).candidates()) {
        if (!candidate.refusal.empty() || candidate.workspace_bytes > int64_t{16} << 30) continue;
        EXPECT_NO_THROW(stream.run(Plan(device, operation, {candidate.name}), operation))
            << candidate.name;
      }
    });
  }

  static bool is_modest(std::initializer_list<Shape> shapes) {
    return std::ranges::all_of(shapes, [](const Shape& shape) {
      double count = 1;
      for (const int64_t size : shape) count *= static_cast<double>(size);
      return count < 1e9;
    });
  }

  static int64_t usually(int64_t usual, std::initializer_list<int64_t> others) {
    return random().one_in(3) ? random().pick(others) : usual;
  }
};

TEST_F(CudaLimits, Convolutions) {
  Random& r = random();
  for (int done = 0; done < 30;) {
    const auto dtype = r.pick<lamina_dtype>(
        {LAMINA_BFLOAT16, LAMINA_FLOAT16, LAMINA_FLOAT32, LAMINA_FLOAT32, LAMINA_FLOAT64});
    const AxisOrder order = r.pick({nchw, nhwc, nhwc, chwn});
    const int64_t groups = usually(1, {2, 32, 96});
    const int64_t inputs = r.pick({1, 1, 3, 4, 8, 16, 32, 64, 200, 1024});
    const int64_t outputs = usually(inputs, {1, 16, 64, 384});
    const int64_t rows = usually(3, {1, 1, 5, 7, 11, 31, 130});
    const int64_t columns = usually(rows, {1, 9, 300});
    const ConvDesc desc{
        .stride = {usually(1, {2, 2, 4, 8, 9}), usually(1, {2, 2, 4, 8, 9})},
        .padding = {usually(rows / 2, {0, 127, 129}), usually(columns / 2, {0, 128, 300})},
        .dilation = {usually(1, {1, 2, 70}), usually(1, {1, 2, 70})},
        .groups = groups,
        .allow_tf32 = r.one_in(2)};
    const Shape images = {r.pick({1, 2, 32, 128, 70001}), groups * inputs,
                          desc.dilation.height * (rows - 1) + r.pick({1, 7, 14, 56, 300}),
                          desc.dilation.width * (columns - 1) + r.pick({1, 7, 14, 56, 3000})};
    Shape filters = {groups * outputs, inputs, rows, columns};
    if (!is_modest({images, filters})) continue;
    const Shape results =
        conv_output_shape(desc, Tensor::wrap(nullptr, images), Tensor::wrap(nullptr, filters));
    const bool local = r.one_in(5);
    if (local) filters.insert(filters.begin(), {results[2], results[3]});
    if (!is_modest({results, filters})) continue;

    SCOPED_TRACE(testing::PrintToString(std::tuple(
        dtype, desc.stride.height, desc.stride.width, desc.padding.height, desc.padding.width,
        desc.dilation.height, desc.dilation.width, desc.allow_tf32)));
    const Tensor x = Tensor::empty(device, images, dtype, order);
    const Tensor w = Tensor::empty(device, filters, dtype, local ? AxisOrder{} : order);
    const Tensor y = Tensor::empty(device, results, dtype, order);
    launch_each_candidate(conv_forward(desc, x, w, {}, y));
    launch_each_candidate(conv_backward_data(desc, y, w, {}, x));
    launch_each_candidate(conv_backward_filter(desc, x, y, w));
    ++done;
  }
}

// Beyond it, a split sum has a few parts for each multiprocessor.
TEST_F(CudaLimits, AVolumesWorkspaceIsOneCopyOfItsOperands) {
  for (const int64_t stride : {1, 2}) {
    const ConvDesc desc{.stride = {stride, stride, stride}, .padding = {1, 1, 1}};
    const auto planar = [](const Shape& shape) {
      return Tensor::wrap(nullptr, shape, LAMINA_BFLOAT16);
    };
    const Tensor x = planar({2, 64, 128, 128, 128}), w = planar({32, 64, 3, 3, 3});
    const Tensor y = planar(conv_output_shape(desc, x, w));
    for (const Operation& pass :
         {conv_forward(desc, x, w, {}, y), conv_backward_data(desc, y, w, {}, x),
          conv_backward_filter(desc, x, y, w)}) {
      const Plan plan(device, pass);
      EXPECT_LE(plan.workspace_bytes(), plan.bytes() + (32 << 20)) << plan.name();
    }
  }
}

// Overlap-add would be quick here, with products of over twice that size.
TEST_F(CudaLimits, AVolumeOfEightChannelsIsNotUnfolded) {
  const ConvDesc desc{.stride = {2, 2, 2}, .padding = {1, 1, 1}};
  const Tensor dx = Tensor::wrap(nullptr, {4, 8, 4, 240, 416}),
               w = Tensor::wrap(nullptr, {12, 8, 3, 3, 3});
  const Tensor dy = Tensor::wrap(nullptr, conv_output_shape(desc, dx, w));
  const Plan plan(device, conv_backward_data(desc, dy, w, {}, dx));
  EXPECT_LE(plan.workspace_bytes(), plan.bytes()) << plan.name();
}

TEST_F(CudaLimits, Transforms) {
  for (const int64_t side :
       {int64_t{256}, int64_t{2048}, random().pick<int64_t>({96, 160, 320, 400, 1000})}) {
    const auto dtype = random().pick<lamina_dtype>({LAMINA_COMPLEX64, LAMINA_COMPLEX128});
    const Tensor x = Tensor::empty(device, {random().pick({1, 40}), side, side}, dtype);
    launch_each_candidate(fft({.axes = {1, 2}}, x, x));
  }
}

// All but the shortest of these plans hold two kernels of their own: a split product, and its sum.
TEST_F(CudaLimits, LoadedKernelsLevelOffOverManyShapes) {
  const auto loaded_kernels = reinterpret_cast<int (*)()>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "lamina_sim_loaded_kernels"));
  const int kept_for_graphs = loaded_kernels();  // at most
  for (int64_t taps = 1; taps <= 5000; ++taps) {
    const Tensor x = Tensor::wrap(nullptr, {1, 1, 1, taps}),
                 y = Tensor::wrap(nullptr, {1, 1, 1, 1});
    const Plan cached(device, conv_forward({}, x, x, {}, y));
    ASSERT_LE(loaded_kernels(), kept_for_graphs + 2 * 2048);
  }
  EXPECT_GE(loaded_kernels(), 2 * 2048);
  lamina_plan_cache_clear();
  EXPECT_GE(loaded_kernels(), 512);
  EXPECT_LE(loaded_kernels(), kept_for_graphs + 512);
}

}  // namespace
}  // namespace lamina::test
