// A stand-in for libcufft.so.12, since the real one cannot use the simulated driver. FFTW describes
// a layout with the same numbers, and does the work. Without FFTW, this library lacks every
// function.
#ifdef SIM_HAS_FFTW

#include <fftw3.h>

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "device/cuda/cufft.hpp"
#include "driver/api.hpp"
#include "settings.hpp"

namespace {

using namespace lamina::cuda::abi;

constexpr Result invalid_value = 4;
constexpr size_t work_bytes = 1000;

struct Side {
  std::vector<int> embedding;
  int stride, distance;
};

struct Plan {
  bool allocates = true;
  std::vector<int> lengths;
  Side x{}, y{};
  int type = 0, batch = 0;
  void* work = nullptr;
  Stream stream = nullptr;
  std::deque<std::function<void()>> runs;  // which a graph may repeat until the plan is destroyed
};

std::mutex mutex;
std::map<int, Plan> plans;
int last_handle = 0;

template <class Change>
Result with_plan(int handle, const Change& change) {
  const std::lock_guard lock(mutex);
  const auto plan = plans.find(handle);
  return plan != plans.end() && change(plan->second) ? success : invalid_value;
}

template <class Complex, class Make, class Use>
Result execute(int handle, int type, Complex* x, Complex* y, int sign, Make make, Use run,
               Use destroy) {
  return with_plan(handle, [&](Plan& plan) {
    if (plan.type != type || plan.work == nullptr) return false;
    if (!sim::runs_kernels()) return true;
    auto& task = plan.runs.emplace_back([=, &plan, work = plan.work] {
      std::memset(work, 0xff, work_bytes);
      const auto transform =
          make(static_cast<int>(plan.lengths.size()), plan.lengths.data(), plan.batch, x,
               plan.x.embedding.data(), plan.x.stride, plan.x.distance, y, plan.y.embedding.data(),
               plan.y.stride, plan.y.distance, sign, FFTW_ESTIMATE);
      run(transform);
      destroy(transform);
    });
    const auto call = [](void* queued) { (*static_cast<std::function<void()>*>(queued))(); };
    return sim::cuLaunchHostFunc(plan.stream, call, &task) == success;
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cufftCreate(int* handle) {
  const std::lock_guard lock(mutex);
  plans[*handle = ++last_handle] = {};
  return success;
}

Result cufftDestroy(int handle) {
  return with_plan(handle, [&](Plan&) { return plans.erase(handle) == 1; });
}

Result cufftSetAutoAllocation(int handle, int allocates) {
  return with_plan(handle, [&](Plan& plan) { return plan.allocates = allocates != 0, true; });
}

Result cufftMakePlanMany64(int handle, int rank, long long* lengths, long long* x_embedding,
                           long long x_stride, long long x_distance, long long* y_embedding,
                           long long y_stride, long long y_distance, int type, long long batch,
                           size_t* bytes) {
  return with_plan(handle, [&](Plan& plan) {
    plan.lengths.assign(lengths, lengths + rank);
    plan.x = {{x_embedding, x_embedding + rank},
              static_cast<int>(x_stride),
              static_cast<int>(x_distance)};
    plan.y = {{y_embedding, y_embedding + rank},
              static_cast<int>(y_stride),
              static_cast<int>(y_distance)};
    plan.type = type;
    plan.batch = static_cast<int>(batch);
    *bytes = work_bytes;
    return !plan.allocates && rank <= 3;
  });
}

Result cufftSetStream(int handle, Stream stream) {
  return with_plan(handle, [&](Plan& plan) { return plan.stream = stream, true; });
}

Result cufftSetWorkArea(int handle, void* work) {
  return with_plan(handle, [&](Plan& plan) { return (plan.work = work) != nullptr; });
}

Result cufftExecC2C(int handle, void* x, void* y, int sign) {
  return execute(handle, cufft_c2c, static_cast<fftwf_complex*>(x), static_cast<fftwf_complex*>(y),
                 sign, fftwf_plan_many_dft, fftwf_execute, fftwf_destroy_plan);
}

Result cufftExecZ2Z(int handle, void* x, void* y, int sign) {
  return execute(handle, cufft_z2z, static_cast<fftw_complex*>(x), static_cast<fftw_complex*>(y),
                 sign, fftw_plan_many_dft, fftw_execute, fftw_destroy_plan);
}

}  // extern "C"
#pragma GCC visibility pop

#endif
