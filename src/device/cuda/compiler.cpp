#include "device/cuda/compiler.hpp"

#include <dlfcn.h>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "device/cuda/driver.hpp"
#include "device/shared_library.hpp"

namespace lamina::cuda {
namespace {

// NVRTC opens its builtins by bare name, which misses a folder that is off the loader's path.
void preload_builtins(const Nvrtc& nvrtc) {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(nvrtc.nvrtcVersion), &info) == 0) return;
  const std::string_view path = info.dli_fname;
  const std::string builtins = concat(path.substr(0, path.rfind('/') + 1), "libnvrtc-builtins.so.",
                                      nvrtc.major, ".", nvrtc.minor);
  dlopen(builtins.c_str(), RTLD_NOW);
}

Nvrtc open_nvrtc(int newest) {
  const SharedLibrary library(concat("NVRTC for CUDA ", newest),
                              toolkit_library_names("libnvrtc.so.", newest));
  Nvrtc nvrtc;
#define BIND(symbol, ...) library.bind(nvrtc.symbol, #symbol);
  LAMINA_NVRTC_FUNCTIONS(BIND)
#undef BIND
  nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor);
  preload_builtins(nvrtc);
  return nvrtc;
}

// The newest that NVRTC knows and the GPU can run, or 0.
int nearest_architecture(const Nvrtc& nvrtc, int compute_capability) {
  int count = 0;
  nvrtc.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc.nvrtcGetSupportedArchs(known.data());
  int nearest = 0;
  for (const int architecture : known) {
    if (architecture <= compute_capability) nearest = std::max(nearest, architecture);
  }
  return nearest;
}

// A driver serves old GPUs for longer than the NVRTC of its own version does.
Nvrtc nvrtc_for(int compute_capability) {
  Nvrtc nvrtc = open_nvrtc(driver_version() / 1000);
  for (int older = nvrtc.major - 1; nearest_architecture(nvrtc, compute_capability) == 0; --older) {
    try {
      nvrtc = open_nvrtc(older);
    } catch (const Error&) {
      fail(LAMINA_DEVICE_UNAVAILABLE, "NVRTC ", nvrtc.major, " no longer compiles for sm_",
           compute_capability, ", and no older one was found");
    }
  }
  return nvrtc;
}

std::string read_output(abi::Program program, abi::Result (*measure)(abi::Program, size_t*),
                        abi::Result (*read)(abi::Program, char*)) {
  size_t size = 0;
  measure(program, &size);
  std::string output(size, '\0');
  read(program, output.data());
  return output;
}

}  // namespace

Compiler::Compiler(int compute_capability)
    : api_(nvrtc_for(compute_capability)), name_(concat("NVRTC ", api_.major, ".", api_.minor)) {
  const int architecture = nearest_architecture(api_, compute_capability);
  emits_cubin_ = architecture == compute_capability;
  // Only the "a" target has wgmma.
  const char* suffix = emits_cubin_ && architecture == 90 ? "a" : "";
  options_ = {
      concat("--gpu-architecture=", emits_cubin_ ? "sm_" : "compute_", architecture, suffix),
      "--std=c++17", "--device-as-default-execution-space", "--ptxas-options=--warn-on-spills"};
  // NVRTC would lift the whole process's limit while it works, and for good if two threads race.
  options_.emplace_back("--modify-stack-limit=false");
  // Lamina has a disk cache of its own.
  if (api_.major >= 13) options_.emplace_back("--no-cache");
}

std::string Compiler::identity() const {
  std::string identity = name_;
  for (const std::string& option : options_) identity += " " + option;
  return identity;
}

std::string Compiler::compile(const KernelSource& source) const {
  abi::Program program = nullptr;
  const std::string file_name = source.entry + ".cu";
  if (api_.nvrtcCreateProgram(&program, source.text.c_str(), file_name.c_str(), 0, nullptr,
                              nullptr) != abi::success) {
    fail(LAMINA_OUT_OF_MEMORY, "cuda: NVRTC cannot take the source of ", source.entry);
  }
  const std::unique_ptr<abi::Program, decltype(api_.nvrtcDestroyProgram)> owner(
      &program, api_.nvrtcDestroyProgram);

  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  const abi::Result result =
      api_.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());

  std::string log = read_output(program, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
  while (!log.empty() && (log.back() == '\0' || log.back() == '\n')) log.pop_back();
  if (result != abi::success) {
    fail(result == abi::nvrtc_error_out_of_memory ? LAMINA_OUT_OF_MEMORY : LAMINA_INTERNAL_ERROR,
         "cuda: ", name_, " cannot compile ", source.entry, " (error ", result, "):\n", log);
  }
  if (!log.empty()) log_line(concat(source.entry, ": ", log));
  return emits_cubin_ ? read_output(program, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN)
                      : read_output(program, api_.nvrtcGetPTXSize, api_.nvrtcGetPTX);
}

}  // namespace lamina::cuda
