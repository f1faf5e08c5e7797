#include "gpu/fft/cufft.hpp"

#include <optional>

#include "core/deferred.hpp"
#include "core/environment.hpp"
#include "device/cuda/cufft.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::gpu::fft {
namespace {

constexpr const char* name = "cufft";
constexpr int64_t workspace_alignment = 256;

// Nothing unless each stride is a positive multiple of the next, and rows do not overlap.
std::optional<cuda::CufftLayout> layout_of(const ops::Fft& problem, const ops::FftOperand& tensor) {
  const Dims& strides = tensor.frame_strides;
  const int last = strides.size() - 1;
  if (std::ranges::min(strides) <= 0) return std::nullopt;
  cuda::CufftLayout layout{{problem.lengths[0]}, strides[last], tensor.batch_strides[0]};
  for (int axis = 1; axis <= last; ++axis) {
    const int64_t size = strides[axis - 1] / strides[axis];
    if (strides[axis - 1] % strides[axis] != 0 || size < problem.lengths[axis]) return std::nullopt;
    layout.embedding.push_back(size);
  }
  if (problem.batch[0] == 1) layout.distance = problem.lengths[0] * strides[0];
  return layout.distance > 0 ? std::optional(layout) : std::nullopt;
}

bool takes_chirps(int64_t length) { return length > 1 && ops::prime_factors(length).back() > 127; }

// From its times on an H100, as passes over the data.
double estimate_seconds(const ops::Fft& problem, const Accelerator& device) {
  const int64_t size = size_of(problem.x.dtype);
  double passes = 0;
  for (const int64_t length : problem.lengths) {
    const bool chirps = takes_chirps(length);
    const int64_t bytes = size * (chirps ? power_of_two_above(2 * length - 1) : length);
    const double splits = bytes <= 128 << 10 ? 1 : bytes <= 32 << 20 ? 2 : 3;
    passes += (length <= 1024 ? 1.07 : 1.18) * splits * (chirps ? 4 : 1);
  }
  const auto bytes = static_cast<double>(2 * problem.x.bytes());
  return streaming_seconds(device, static_cast<int64_t>(passes * bytes)) +
         (passes + 1) * streaming_seconds(device, 0);
}

// cuFFT cannot plan during a graph capture, and only a run has a stream to tell of one.
class LazyPlan {
 public:
  LazyPlan(cuda::CufftProblem problem, int64_t room) : problem_(std::move(problem)), room_(room) {}

  // Null if cuFFT cannot do this run.
  const cuda::CufftPlan* get(Stream& stream) {
    const std::lock_guard lock(mutex_);
    if (tried_ || stream.is_capturing()) return plan_.get();
    tried_ = true;
    try {
      auto plan = std::make_unique<const cuda::CufftPlan>(stream.device(), problem_);
      if (plan->workspace_bytes() > room_) fail(LAMINA_UNSUPPORTED, "cuFFT wants more workspace");
      plan_ = std::move(plan);
    } catch (const Error& error) {
      log_line(concat(error.what(), ", so Lamina's own kernels take its place"));
    }
    return plan_.get();
  }

 private:
  cuda::CufftProblem problem_;
  int64_t room_;
  std::mutex mutex_;
  bool tried_ = false;
  std::unique_ptr<const cuda::CufftPlan> plan_;
};

}  // namespace

Candidate cufft_candidate(const ops::Fft& problem, Accelerator& device, const Candidate& own) {
  if (problem.scale != 1 || problem.centered_input || problem.centered_output) {
    return Candidate::refused(name, "neither scales nor shifts");
  }
  const auto x = layout_of(problem, problem.x);
  const auto y = layout_of(problem, problem.y);
  if (!x || !y || problem.batch.size() > 1 || problem.lengths.size() > 3) {
    return Candidate::refused(name,
                              "takes one batch axis, and up to three others with nested strides");
  }
  if (!cuda::cufft_absence().empty()) return Candidate::refused(name, cuda::cufft_absence());

  const cuda::CufftProblem whole{
      problem.x.dtype, {problem.lengths.begin(), problem.lengths.end()}, problem.batch[0], *x, *y,
      problem.inverse};
  // Only a plan can tell its workspace. Eight copies are the manual's worst case.
  const int64_t room =
      (std::ranges::any_of(problem.lengths, takes_chirps) ? 8 : 1) * problem.x.bytes() + (1 << 20);
  const auto prepare = [=, x = problem.x.slot, y = problem.y.slot]() -> Executor {
    return [=, lazy = std::make_shared<LazyPlan>(whole, room), ours = prepare_when_used(own)](
               Stream& stream, const Call& call) {
      const cuda::CufftPlan* plan = call.alpha == 1 && call.beta == 0 ? lazy->get(stream) : nullptr;
      if (plan == nullptr) return ours(stream, call);
      const auto start = reinterpret_cast<intptr_t>(pointer_to(call.workspace));
      plan->run(stream, call.addresses[x], call.addresses[y],
                call.workspace + floor_mod(-start, workspace_alignment));
    };
  };
  return {.name = name,
          .seconds = estimate_seconds(problem, device),
          .workspace_bytes = std::max(own.workspace_bytes, room + workspace_alignment),
          .prepare = prepare};
}

}  // namespace lamina::gpu::fft
