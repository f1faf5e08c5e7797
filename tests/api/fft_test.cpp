// Fourier transforms: bad input, known answers, faults that other libraries have shipped, and size.
#include <malloc.h>

#include <atomic>
#include <numbers>
#include <thread>

#include "support/assertions.hpp"
#include "support/random.hpp"

namespace lamina::test {
namespace {

class Fourier : public OnEachDevice {
 protected:
  Tensor complex(const Shape& shape, const std::vector<Complex>& values = {}) {
    return tensor(Array::complex(shape, values), LAMINA_COMPLEX64);
  }
  Tensor spike(int64_t length, int64_t index) {
    Array values = Array::complex({length});
    values[index] = 1;
    return tensor(values, LAMINA_COMPLEX64);
  }
  // NaN counts as an infinite error.
  double largest_error(const Tensor& actual, const std::function<Complex(int64_t)>& wanted) {
    const Array values = array_of(actual);
    double largest = 0;
    for (int64_t i = 0; i < values.count(); ++i) {
      const double error = std::abs(values.at(i) - wanted(i));
      largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
    }
    return largest;
  }
};

TEST_P(Fourier, TransformsOneToFour) {
  const Tensor x = complex({4}, {1, 2, 3, 4});
  stream.run(fft({}, x, x));
  EXPECT_EQ(complex_values_of(x), (std::vector<Complex>{10, {-2, 2}, -2, {-2, -2}}));
  stream.run(fft({.inverse = true}, x, x));
  EXPECT_EQ(complex_values_of(x), (std::vector<Complex>{1, 2, 3, 4}));
}

TEST_P(Fourier, TheCenterOfAnOddLengthIsTheOrigin) {
  const Tensor y = poisoned({7}, LAMINA_COMPLEX64);
  stream.run(fft({.centered_input = true, .centered_output = true}, spike(7, 3), y));
  EXPECT_LT(largest_error(y, [](int64_t) { return 1; }), 1e-6);
}

TEST_P(Fourier, APlanWithALargePrimeFactorWorksTwice) {
  const Tensor x = spike(2026, 1);
  const Plan plan(device, fft({}, x, x));
  for (int run = 0; run < 2; ++run) {
    const Tensor y = poisoned({2026}, LAMINA_COMPLEX64);
    stream.run(plan, fft({}, x, y));
    const auto root = [](int64_t k) {
      return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / 2026);
    };
    EXPECT_LT(largest_error(y, root), 2e-6);
  }
}

TEST_P(Fourier, ThreadsShareAPlanOnTheirOwnStreams) {
  constexpr int64_t length = 4096;
  const int rounds = device.name() == "cpu" ? 200 : 20;
  std::atomic<int> wrong = 0;
  const auto work = [&](float value) {
    Stream own(device);
    const Tensor x = Tensor::empty(device, {length}, LAMINA_COMPLEX64);
    const std::vector<std::complex<float>> constant(length, value);
    std::vector<std::complex<float>> wanted(length);
    wanted[0] = length * value;
    for (int round = 0; round < rounds; ++round) {
      if (round == rounds / 2) lamina_plan_cache_clear();
      own.upload(x, constant);
      own.run(fft({}, x, x));
      if (own.download<std::complex<float>>(x) != wanted) ++wrong;
    }
  };
  std::vector<std::jthread> threads;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) threads.emplace_back(work, value);
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

// This checks the formulas of the gradients, which the references share with the kernels.
TEST(FourierGradients, MatchFiniteDifferences) {
  Stream stream{Device("cpu")};
  Random random("gradients");
  const Shape shape{2, 3, 5};
  using Values = std::vector<Complex>;
  const auto draw = [&] {
    const Array array = random.complexes(shape);
    Values values;
    for (int64_t i = 0; i < array.count(); ++i) values.push_back(array.at(i));
    return values;
  };
  const auto view = [&](Values& values) {
    return Tensor::wrap(values.data(), shape, LAMINA_COMPLEX128);
  };
  Values x = draw(), h = draw(), dy = draw(), y = draw(), gradient = draw();
  Array modulus = random.reals(shape), dmodulus(shape);
  const Tensor m = Tensor::wrap(modulus.values.data(), shape, LAMINA_FLOAT64);
  const Tensor dm = Tensor::wrap(dmodulus.values.data(), shape, LAMINA_FLOAT64);

  // Of Re sum(conj(dy) * y), as one input moves in one direction.
  const auto slope = [&](const Operation& forward, auto& input, auto direction) {
    double difference = 0;
    const auto original = input;
    for (const double step : {1e-6, -1e-6}) {
      input = original + step * direction;
      stream.run(forward);
      for (size_t i = 0; i < y.size(); ++i) difference += std::real(std::conj(dy[i]) * y[i]) / step;
    }
    input = original;
    return difference / 2;
  };
  const auto expect_gradient = [&](const Operation& forward, Values& input) {
    for (size_t i = 0; i < input.size(); ++i) {
      const Complex wanted(slope(forward, input[i], 1.0), slope(forward, input[i], Complex(0, 1)));
      EXPECT_LT(std::abs(gradient[i] - wanted), 1e-7) << i;
    }
  };
  for (const bool conjugate : {false, true}) {
    const Operation filter = filter2_forward({conjugate}, view(x), view(h), view(y));
    stream.run(filter2_forward({!conjugate}, view(dy), view(h), view(gradient)));
    expect_gradient(filter, x);
    stream.run(filter2_backward_filter({conjugate}, view(x), view(dy), view(gradient)));
    expect_gradient(filter, h);
  }
  const Operation project = project_modulus2_forward(view(x), m, view(y));
  stream.run(project_modulus2_backward(view(x), m, view(dy), view(gradient), dm));
  expect_gradient(project, x);
  for (int64_t i = 0; i < modulus.count(); ++i) {
    EXPECT_NEAR(dmodulus[i], slope(project, modulus[i], 1.0), 1e-7) << i;
  }
}

TEST_P(Fourier, RefusesBadTransforms) {
  const Tensor x = complex({2, 3}), y = complex({2, 3}, std::vector<Complex>(6, 7));
  const auto call = [&](const FftDesc& desc, const Tensor& from, const Tensor& to) {
    return [=, this] { stream.run(fft(desc, from, to)); };
  };
  EXPECT_TRUE(refused(call({{2}}, x, y), "axes"));
  EXPECT_TRUE(refused(call({{-3}}, x, y), "axes"));
  EXPECT_TRUE(refused(call({{1, -1}}, x, y), "axes"));
  EXPECT_TRUE(refused(call({Axes(9)}, x, y), "axis_count"));
  EXPECT_TRUE(refused(call({.norm = 3}, x, y), "norm"));
  EXPECT_TRUE(refused(call({}, complex({2, 4}), y), "y"));
  EXPECT_TRUE(refused(call({}, poisoned({2, 3}), y), "x", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call({}, poisoned({2, 3}, LAMINA_COMPLEX128), y), "y", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call({}, y.narrow(1, 0, 2), y.narrow(1, 1, 2)), "y"));
  EXPECT_EQ(complex_values_of(y), std::vector<Complex>(6, 7));

  const Tensor too_long = Tensor::wrap(nullptr, {(1 << 28) + 1}, LAMINA_COMPLEX64);
  EXPECT_TRUE(refused([&] { Plan(device, fft({}, too_long, too_long)); }, "x", LAMINA_UNSUPPORTED));
}

TEST_P(Fourier, RefusesBadFusedTransforms) {
  const Tensor x = complex({2, 3, 4}), y = complex({2, 3, 4}), frame = complex({3, 4});
  const Tensor line = complex({4}), other = complex({4, 3}), real = poisoned({2, 3, 4});
  const auto call = [&](const Operation& operation) {
    return [=, this] { stream.run(operation); };
  };
  EXPECT_TRUE(refused(call(filter2_forward({}, line, line, line)), "y"));
  EXPECT_TRUE(refused(call(filter2_forward({}, x, other, y)), "h"));
  EXPECT_TRUE(refused(call(filter2_forward({}, x, frame, complex({3, 4}))), "x"));
  EXPECT_TRUE(refused(call(filter2_forward({}, x, real, y)), "h", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(filter2_backward_filter({}, x, y, other)), "dh"));
  EXPECT_TRUE(refused(call(filter2_backward_filter({}, x, y, y)), "dh"));
  EXPECT_TRUE(refused(call(project_modulus2_forward(x, frame, y)), "modulus", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(project_modulus2_forward(x, poisoned({5}), y)), "modulus"));
  EXPECT_TRUE(refused(call(project_modulus2_backward(x, real, x, frame)), "dx"));
  EXPECT_TRUE(
      refused(call(project_modulus2_backward(x, real, x, y, poisoned({3, 4}))), "dmodulus"));
}

TEST_P(Fourier, RefusesBadRealTransformsAndSteps) {
  const Tensor x = poisoned({2, 3, 4}), y = poisoned({2, 3, 4}), bins = complex({2, 3, 3});
  const Tensor z = complex({2, 3, 4}), image = complex({1, 3, 4}), other = complex({1, 3, 4});
  const Tensor corners = poisoned({2, 2}, LAMINA_INT32), frame = complex({3, 4});
  const auto call = [&](const Operation& operation) {
    return [=, this] { stream.run(operation); };
  };
  EXPECT_TRUE(refused(call(rfft_forward({Axes{}}, x, bins)), "axis_count"));
  EXPECT_TRUE(refused(call(rfft_forward({}, x, z)), "y"));
  EXPECT_TRUE(refused(call(rfft_forward({}, z, bins)), "x", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(rfft_backward({}, z, y)), "dy"));
  EXPECT_TRUE(refused(call(rfilter2_forward({}, x, z, y)), "h"));
  EXPECT_TRUE(refused(call(rfilter2_forward({}, poisoned({3, 1}), bins, y)), "x"));
  EXPECT_TRUE(refused(call(rfilter2_backward_filter({}, x, y, z)), "dh"));
  EXPECT_TRUE(refused(call(fft_conv_forward(x, poisoned({2, 4}), y)), "w"));
  EXPECT_TRUE(refused(call(fft_conv_forward(x, poisoned({4}, LAMINA_FLOAT64), y)), "w",
                      LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(fft_conv_backward_filter(poisoned({3}), y, x)), "x"));
  EXPECT_TRUE(refused(call(sense_normal(z, z, x, complex({2, 3, 4}))), "x"));
  EXPECT_TRUE(refused(call(sense_normal(image, bins, x, other)), "maps"));
  EXPECT_TRUE(refused(call(sense_normal(image, z, z, other)), "mask", LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(gather_patches(frame, poisoned({2, 2}), image, z)), "corners",
                      LAMINA_INVALID_TYPE));
  EXPECT_TRUE(refused(call(gather_patches(frame, corners, frame, image)), "corners"));
  EXPECT_TRUE(refused(call(scatter_patches(z, corners, bins, frame)), "probe"));
  EXPECT_TRUE(refused(call(patches_backward_probe(z, corners, z, frame)), "image"));
}

// Frames so far apart that the last starts past element 2^31. The buffer takes 16 GiB, of which
// only their pages are touched, so this is left to `make check-release`.
TEST_P(Fourier, DISABLED_OffsetsPast31Bits) {
  constexpr int64_t distance = (int64_t{1} << 30) + 4096;
  const Tensor buffer = large_tensor({2 * distance + 64}, LAMINA_COMPLEX64);
  const Shape shape{3, 8, 8};
  lamina_tensor view = Tensor::wrap(nullptr, shape, LAMINA_COMPLEX64).view();
  view.address = buffer.view().address;
  view.strides[0] = distance;
  const Tensor far(view), near = poisoned(shape, LAMINA_COMPLEX64);
  const Array start = Random("far").complexes(shape);
  const Tensor twos = complex({1, 1}, {2}), source = tensor(start, LAMINA_COMPLEX64);
  stream.run(fft({{1, 2}}, source, far));
  stream.run(filter2_forward({}, far, twos, far));
  stream.run(fft({{1, 2}, true}, far, near));
  EXPECT_LT(largest_error(near, [&](int64_t i) { return 2.0 * start.at(i); }), 1e-5);
  const Tensor signal = poisoned({3, 8, 14}), back = poisoned({3, 8, 14});
  stream.run(rfft_forward({{1, 2}, true}, source, signal));
  stream.run(rfft_forward({{1, 2}}, signal, far));
  stream.run(rfft_forward({{1, 2}, true}, far, back));
  const Array wanted = array_of(signal);
  EXPECT_LT(largest_error(back, [&](int64_t i) { return wanted.at(i); }), 1e-5);
  const Tensor corners = tensor(Array({3, 2}, {0, 0, 8, 0, 16, 0}), LAMINA_INT32);
  const Tensor image = tensor(Array::complex({24, 8}, complex_values_of(source)), LAMINA_COMPLEX64);
  stream.run(gather_patches(image, corners, complex({8, 8}, std::vector<Complex>(64, 1)), far));
  stream.run(scatter_patches(far, corners, twos, image));
  EXPECT_LT(largest_error(image, [&](int64_t i) { return 2.0 * start.at(i); }), 1e-5);
  // Along the axis with the long stride.
  stream.run(fft({{0}}, source, far));
  stream.run(fft({{0}, true}, far, near));
  EXPECT_LT(largest_error(near, [&](int64_t i) { return start.at(i); }), 1e-5);
}

RUN_ON_EACH_DEVICE(Fourier);

TEST(FourierPlans, LevelOffAndCanBeReleased) {
  const auto heap_mib = [] {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd) / (1 << 20);
  };
  const auto plan_lengths = [&](int64_t first, int64_t last) {
    for (int64_t length = first; length <= last; ++length) {
      const Tensor x = Tensor::wrap(nullptr, {length}, LAMINA_COMPLEX128);
      const Plan plan(Device("cpu"), fft({}, x, x));
    }
    return heap_mib();
  };
  lamina_plan_cache_clear();
  const double before = heap_mib();
  // Each of these two runs of lengths fills the cache.
  const double full = plan_lengths(5000, 5399) - before;
  if (full <= 0) GTEST_SKIP() << "this allocator keeps no statistics";
  EXPECT_LT(full, 256);
  EXPECT_LT(plan_lengths(5400, 5799) - before, 1.2 * full);
  lamina_plan_cache_clear();
  EXPECT_LT(heap_mib() - before, 1);
}

}  // namespace
}  // namespace lamina::test
