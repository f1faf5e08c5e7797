#include "device/cuda/cufft.hpp"

#include "core/error.hpp"
#include "device/cuda/driver.hpp"
#include "device/shared_library.hpp"

namespace lamina::cuda {
namespace {

struct Cufft {
#define DECLARE(symbol, ...) abi::Result (*symbol)(__VA_ARGS__) = nullptr;
  LAMINA_CUFFT_FUNCTIONS(DECLARE)
#undef DECLARE
  std::string absence;
};

const Cufft& cufft() {
  // It would call the driver behind Lamina's back.
  if (is_forked_child()) fail_with(abi::error_not_initialized, "use cuFFT");
  // Never destroyed, since other threads may plan while the process exits.
  static const Cufft& opened = *new Cufft([] {
    Cufft functions;
    try {
      // Its major version is one behind the toolkit's.
      const SharedLibrary library(
          "cuFFT", toolkit_library_names("libcufft.so.", driver_version() / 1000, -1));
#define BIND(symbol, ...) library.bind(functions.symbol, #symbol);
      LAMINA_CUFFT_FUNCTIONS(BIND)
#undef BIND
    } catch (const Error& error) {
      functions.absence = error.what();
    }
    return functions;
  }());
  return opened;
}

void check_cufft(abi::Result result, const char* action) {
  if (result == abi::success) return;
  fail(result == abi::cufft_alloc_failed ? LAMINA_OUT_OF_MEMORY : LAMINA_DEVICE_ERROR,
       "cuda: cuFFT cannot ", action, " (error ", result, ")");
}

}  // namespace

const std::string& cufft_absence() { return cufft().absence; }

CufftPlan::CufftPlan(Device& device, CufftProblem problem)
    : context_(static_cast<abi::Context>(device.native_context())), problem_(std::move(problem)) {
  const ContextScope scope(context_);
  const CaptureSafeScope capture_safe;
  check_cufft(cufft().cufftCreate(&handle_), "start");
  auto& [dtype, lengths, batch, x, y, inverse] = problem_;
  abi::Result result = cufft().cufftSetAutoAllocation(handle_, 0);
  if (result == abi::success) {
    result = cufft().cufftMakePlanMany64(
        handle_, static_cast<int>(lengths.size()), lengths.data(), x.embedding.data(), x.stride,
        x.distance, y.embedding.data(), y.stride, y.distance,
        dtype == DType::complex64 ? abi::cufft_c2c : abi::cufft_z2z, batch, &workspace_bytes_);
  }
  if (result != abi::success) cufft().cufftDestroy(handle_);
  check_cufft(result, "plan this transform");
}

CufftPlan::~CufftPlan() {
  if (in_a_graph_ || is_forked_child()) return;
  const ContextScope scope(context_);
  const CaptureSafeScope capture_safe;
  cufft().cufftDestroy(handle_);
}

void CufftPlan::run(Stream& stream, Address x, Address y, Address workspace) const {
  auto* const native = static_cast<abi::Stream>(stream.native());
  // The stream and the workspace are state of the handle until the kernels are queued.
  const std::lock_guard lock(mutex_);
  in_a_graph_ = in_a_graph_ || is_capturing(native);
  check_cufft(cufft().cufftSetStream(handle_, native), "use the stream");
  if (workspace_bytes_ > 0) {
    check_cufft(cufft().cufftSetWorkArea(handle_, pointer_to(workspace)), "use the workspace");
  }
  const auto execute =
      problem_.dtype == DType::complex64 ? cufft().cufftExecC2C : cufft().cufftExecZ2Z;
  check_cufft(execute(handle_, pointer_to(x), pointer_to(y),
                      problem_.inverse ? abi::cufft_inverse : abi::cufft_forward),
              "run the transform");
}

}  // namespace lamina::cuda
