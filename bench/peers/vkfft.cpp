// Times Lamina's plain 2-D transforms beside VkFFT's on one OpenCL queue, and prints CSV.
// Usage: vkfft [DEVICE [FRAMES SIDE]...]. `make bench-vkfft` builds and runs it.
#define CL_TARGET_OPENCL_VERSION 120
#define VKFFT_BACKEND 3
#include <vkFFT.h>

#include <lamina/lamina.hpp>

#include <chrono>
#include <complex>
#include <cstdio>
#include <random>

namespace {

using Values = std::vector<std::complex<float>>;

struct Workload {
  int64_t frames;
  int64_t side;
};

// The fft2 rows of bench/workloads.json.
const std::vector<Workload> suite = {{8192, 64}, {2048, 128}, {512, 256},
                                     {320, 320}, {512, 255},  {8, 2048}};

void check(VkFFTResult result) {
  if (result != VKFFT_SUCCESS) throw std::runtime_error("VkFFT: error " + std::to_string(result));
}

// Out of place, as Lamina's is.
class Vkfft {
 public:
  Vkfft(const lamina::Stream& stream, const lamina::Tensor& x, const lamina::Tensor& y)
      : queue_(static_cast<cl_command_queue>(lamina_stream_native(stream.handle()))),
        x_(static_cast<cl_mem>(x.view().address.base)),
        y_(static_cast<cl_mem>(y.view().address.base)),
        bytes_(x.bytes()) {
    clGetCommandQueueInfo(queue_, CL_QUEUE_CONTEXT, sizeof(cl_context), &context_, nullptr);
    clGetCommandQueueInfo(queue_, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device_, nullptr);
    clGetDeviceInfo(device_, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform_, nullptr);
    VkFFTConfiguration configuration{};
    configuration.FFTdim = 2;
    configuration.size[0] = x.size(2);
    configuration.size[1] = x.size(1);
    configuration.numberBatches = x.size(0);
    configuration.platform = &platform_;
    configuration.device = &device_;
    configuration.context = &context_;
    configuration.isInputFormatted = 1;
    configuration.inputBuffer = &x_;
    configuration.buffer = &y_;
    configuration.inputBufferSize = configuration.bufferSize = &bytes_;
    configuration.makeForwardPlanOnly = 1;
    check(initializeVkFFT(&application_, configuration));
  }
  ~Vkfft() { deleteVkFFT(&application_); }
  Vkfft(const Vkfft&) = delete;
  Vkfft& operator=(const Vkfft&) = delete;

  void run() {
    VkFFTLaunchParams parameters{};
    parameters.commandQueue = &queue_;
    check(VkFFTAppend(&application_, -1, &parameters));
  }

 private:
  cl_command_queue queue_;
  cl_mem x_, y_;
  uint64_t bytes_;
  cl_context context_ = nullptr;
  cl_device_id device_ = nullptr;
  cl_platform_id platform_ = nullptr;
  VkFFTApplication application_{};
};

double relative_difference(const Values& a, const Values& b) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    difference += std::norm(a[i] - b[i]);
    size += std::norm(b[i]);
  }
  return std::sqrt(difference / size);
}

// The median microseconds of each contender, over rounds in which they take turns.
std::array<double, 2> race(lamina::Stream& stream,
                           const std::array<std::function<void()>, 2>& contenders) {
  constexpr int rounds = 5;
  constexpr int runs = 20;
  std::array<std::array<double, rounds>, 2> times{};
  for (int round = 0; round < rounds; ++round) {
    for (int who = 0; who < 2; ++who) {
      const auto start = std::chrono::steady_clock::now();
      for (int run = 0; run < runs; ++run) contenders[who]();
      stream.synchronize();
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      times[who][round] = time.count() / runs;
    }
  }
  for (auto& each : times) std::ranges::sort(each);
  return {times[0][rounds / 2], times[1][rounds / 2]};
}

void measure(lamina::Stream& stream, const Workload& workload) {
  const auto tensor = [&] {
    return lamina::Tensor::empty(stream.device(), {workload.frames, workload.side, workload.side},
                                 LAMINA_COMPLEX64);
  };
  const lamina::Tensor x = tensor();
  const lamina::Tensor our_y = tensor();
  const lamina::Tensor their_y = tensor();
  Values values(x.count());
  std::minstd_rand generator;
  const auto draw = [&] { return static_cast<float>(generator()) * 0x1p-30F - 1; };
  for (std::complex<float>& value : values) value = {draw(), draw()};
  stream.upload(x, values);

  const lamina::Operation operation = lamina::fft({{-2, -1}}, x, our_y);
  const lamina::Plan plan(stream.device(), operation);
  Vkfft vkfft(stream, x, their_y);
  stream.run(plan, operation);
  vkfft.run();
  const double difference = relative_difference(stream.download<std::complex<float>>(our_y),
                                                stream.download<std::complex<float>>(their_y));
  if (!(difference < 2e-6))
    throw std::runtime_error("the results differ by " + std::to_string(difference));

  const auto [ours, theirs] =
      race(stream, {[&] { stream.run(plan, operation); }, [&] { vkfft.run(); }});
  std::printf("%ld,%ld,%s,%.1f,%.1f,%.2f,%.1e\n", workload.frames, workload.side,
              plan.name().c_str(), ours, theirs, theirs / ours, difference);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 && argc % 2 != 0) throw std::runtime_error("usage: vkfft [DEVICE [FRAMES SIDE]...]");
  const std::string name = argc > 1 ? argv[1] : "opencl";
  if (!name.starts_with("opencl")) throw std::runtime_error("DEVICE: expected opencl or opencl:N");
  std::vector<Workload> workloads;
  for (int i = 2; i < argc; i += 2)
    workloads.push_back({std::stol(argv[i]), std::stol(argv[i + 1])});
  lamina::Stream stream{lamina::Device(name)};
  std::puts("frames,side,kernel,lamina_us,vkfft_us,speedup,difference");
  for (const Workload& workload : workloads.empty() ? suite : workloads) measure(stream, workload);
} catch (const std::exception& error) {
  std::fprintf(stderr, "vkfft: %s\n", error.what());
  return 1;
}
