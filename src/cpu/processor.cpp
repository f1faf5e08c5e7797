#include "cpu/processor.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <fstream>

namespace lamina::cpu {
namespace {

std::string model_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "host processor";
}

#ifdef __aarch64__
constexpr const char* baseline_title = "NEON";
#elif defined(__x86_64__)
constexpr const char* baseline_title = "SSE2";
#else
constexpr const char* baseline_title = "generic vectors";
#endif

}  // namespace

std::string to_string(Isa isa) {
  return isa == Isa::avx512 ? "avx512" : isa == Isa::avx2 ? "avx2" : "baseline";
}

bool is_supported(Isa isa) {
  if (isa == Isa::baseline) return true;
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too, which clang 14 cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return false;
  return isa == Isa::avx2 ||
         (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"));
#else
  return false;
#endif
}

#ifdef __x86_64__
bool has_bfloat16_dot() {
  return is_supported(Isa::avx512) && __builtin_cpu_supports("avx512bf16");
}

// Measured on Emerald Rapids; AMD gives Zen 4 the rate of its multiply-adds.
double bfloat16_dot_pace() { return __builtin_cpu_is("amd") ? 1 : 4; }

bool can_use_amx() {
  static const bool usable = [] {
    constexpr unsigned bfloat16_tiles = 1U << 22 | 1U << 24;
    constexpr int request_permission = 0x1023, tile_data = 18;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return is_supported(Isa::avx512) && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
           (edx & bfloat16_tiles) == bfloat16_tiles &&
           syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  }();
  return usable;
}
#else
bool has_bfloat16_dot() { return false; }
double bfloat16_dot_pace() { return 1; }
bool can_use_amx() { return false; }
#endif

std::string describe_processor() {
  const char* widest = is_supported(Isa::avx512) ? "AVX-512"
                       : is_supported(Isa::avx2) ? "AVX2"
                                                 : baseline_title;
  return model_name() + ", " + widest;
}

}  // namespace lamina::cpu
