// The stand-in NVRTC. It hands a kernel to the host's compiler or, in compile mode, to the real
// one.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "device/cuda/abi.hpp"
#include "settings.hpp"

struct lamina::cuda::abi::OpaqueProgram {
  std::string source;
  std::string entry;
  std::string log{};
  std::string binary{};
  std::string ptx{};
};

namespace sim {

using namespace lamina::cuda::abi;
namespace fs = std::filesystem;

#define SIM_DECLARE(symbol, ...) \
  extern "C" [[gnu::visibility("default")]] Result symbol(__VA_ARGS__);
LAMINA_NVRTC_FUNCTIONS(SIM_DECLARE)

namespace {

// Uninitialised registers would otherwise often be zero, which hides their use.
#if defined(__clang__) || __GNUC__ >= 12
#define SIM_POISON_REGISTERS "-ftrivial-auto-var-init=pattern"
#else
#define SIM_POISON_REGISTERS "-w"
#endif

constexpr Result error_compilation = 6;

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_file(const fs::path& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

fs::path own_file() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_file), &info);
  return fs::absolute(info.dli_fname);
}

// It holds the stand-in driver and a copy of twin/.
fs::path own_folder() { return own_file().parent_path(); }

// A copy of this library plays NVRTC 12.
int major_version() { return own_file().extension() == ".12" ? 12 : 13; }

std::vector<int> architectures() {
  if (major_version() == 12) return {50, 60, 70, 75, 80, 86, 89, 90};
  return {75, 80, 86, 89, 90, 100, 120};
}

bool run_command(std::vector<std::string> words, const fs::path& output) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) write_file(output, "cannot start " + words[0]);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool compile_for_host(OpaqueProgram& program) {
  std::string name = fs::temp_directory_path() / "lamina-nvrtc-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return false;
  const fs::path folder = name;
  write_file(folder / "kernel.cpp", program.source + "\nSIM_ENTRY(" + program.entry + ")\n");
  const bool compiled = run_command({SIM_HOST_COMPILER,
                                     "-std=c++17",
                                     "-O1",
                                     "-w",
                                     "-pipe",
                                     "-shared",
                                     "-fPIC",
                                     "-nostdinc",
                                     "-nostdlib",
                                     "-fvisibility=hidden",
                                     "-fno-exceptions",
                                     "-fno-strict-aliasing",
                                     "-fwrapv",
                                     SIM_POISON_REGISTERS,
                                     "-fsanitize=alignment",
                                     "-Wl,--wrap=__ubsan_handle_type_mismatch_v1",
                                     "-fmax-errors=5",
                                     "-D__CUDA_ARCH__=" + std::to_string(10 * architecture()),
                                     "-include",
                                     own_folder() / "twin/ptx.hpp",
                                     folder / "kernel.cpp",
                                     own_folder() / "libcuda.so.1",
                                     "-o",
                                     folder / "kernel.so"},
                                    folder / "log");
  program.log = read_file(folder / "log");
  const std::string library = read_file(folder / "kernel.so");
  const ImageHeader header{.bytes = library.size()};
  program.binary = std::string(reinterpret_cast<const char*>(&header), sizeof header) + library;
  fs::remove_all(folder);
  return compiled;
}

// Null when there is none.
const Nvrtc* real_nvrtc() {
  static const Nvrtc* const opened = []() -> const Nvrtc* {
    const fs::path path = SIM_REAL_NVRTC;
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) return nullptr;
    dlopen((path.parent_path() / "libnvrtc-builtins.so").c_str(), RTLD_NOW);
    static Nvrtc api;
#define SIM_BIND(symbol, ...) \
  api.symbol = reinterpret_cast<decltype(api.symbol)>(dlsym(library, #symbol));
    LAMINA_NVRTC_FUNCTIONS(SIM_BIND)
    return &api;
  }();
  return opened;
}

bool compile_for_gpu(OpaqueProgram& program, std::vector<const char*> options) {
  const Nvrtc* api = real_nvrtc();
  if (api == nullptr) {
    program.log = "compile mode needs the real NVRTC, which was not found when this was built";
    return false;
  }
  Program real = nullptr;
  api->nvrtcCreateProgram(&real, program.source.c_str(), program.entry.c_str(), 0, nullptr,
                          nullptr);
  options.push_back("--ptxas-options=--verbose");
  const Result result =
      api->nvrtcCompileProgram(real, static_cast<int>(options.size()), options.data());
  const auto output = [&](auto measure, auto read) {
    size_t size = 0;
    measure(real, &size);
    std::string text(size, '\0');
    read(real, text.data());
    return text;
  };
  program.log = output(api->nvrtcGetProgramLogSize, api->nvrtcGetProgramLog).c_str();
  program.ptx = output(api->nvrtcGetPTXSize, api->nvrtcGetPTX).c_str();
  program.binary = output(api->nvrtcGetCUBINSize, api->nvrtcGetCUBIN);
  api->nvrtcDestroyProgram(&real);
  const auto reports = [&](const char* words) {
    return program.log.find(words) != std::string::npos;
  };
  return result == success && !reports("Registers are spilled") && !reports("Performance Loss");
}

void dump(const OpaqueProgram& program, const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const std::string stem =
      folder / (program.entry + "-sm" + std::to_string(architecture()) + "-" +
                std::to_string(std::hash<std::string>{}(program.source) % 1000000));
  write_file(stem + ".cu", program.source);
  if (!compile_only()) return;
  write_file(stem + ".log", program.log);
  write_file(stem + ".ptx", program.ptx);
  write_file(stem + ".cubin", program.binary);
}

Result size_of(const std::string& output, size_t* size) {
  *size = output.size() + 1;
  return success;
}

Result copy_out(const std::string& output, char* destination) {
  std::copy_n(output.c_str(), output.size() + 1, destination);
  return success;
}

}  // namespace

// The version keys Lamina's disk cache, so it changes with the mode and with the twin's text.
Result nvrtcVersion(int* major, int* minor) {
  std::string identity = dry() ? "dry" : compile_only() ? SIM_REAL_NVRTC : SIM_HOST_COMPILER;
  for (const char* header : {"machine.hpp", "builtins.hpp", "ptx.hpp"}) {
    if (runs_kernels()) identity += read_file(own_folder() / "twin" / header);
  }
  *major = major_version();
  *minor = static_cast<int>(100 + std::hash<std::string>{}(identity) % 1000000);
  return success;
}

Result nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(architectures().size());
  return success;
}

Result nvrtcGetSupportedArchs(int* list) {
  std::ranges::copy(architectures(), list);
  return success;
}

// Lamina names a program's file after its kernel.
Result nvrtcCreateProgram(Program* program, const char* source, const char* name, int /*headers*/,
                          const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new OpaqueProgram{source, fs::path(name).stem()};
  return success;
}

Result nvrtcDestroyProgram(Program* program) {
  delete *program;
  return success;
}

Result nvrtcCompileProgram(Program program, int count, const char* const* options) {
  const bool compiled =
      dry() || (compile_only() ? compile_for_gpu(*program, {options, options + count})
                               : compile_for_host(*program));
  if (const std::string folder = setting("LAMINA_SIM_DUMP"); !folder.empty())
    dump(*program, folder);
  return compiled ? success : error_compilation;
}

Result nvrtcGetProgramLogSize(Program program, size_t* size) { return size_of(program->log, size); }
Result nvrtcGetProgramLog(Program program, char* log) { return copy_out(program->log, log); }
Result nvrtcGetCUBINSize(Program program, size_t* size) { return size_of(program->binary, size); }
Result nvrtcGetCUBIN(Program program, char* cubin) { return copy_out(program->binary, cubin); }
Result nvrtcGetPTXSize(Program program, size_t* size) { return size_of(program->binary, size); }
Result nvrtcGetPTX(Program program, char* ptx) { return copy_out(program->binary, ptx); }

}  // namespace sim
