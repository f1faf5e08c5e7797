#include "cpu/processor.hpp"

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

std::string describe_processor() {
  const char* widest = is_supported(Isa::avx512) ? "AVX-512"
                       : is_supported(Isa::avx2) ? "AVX2"
                                                 : baseline_title;
  return model_name() + ", " + widest;
}

}  // namespace lamina::cpu
