// The environment variables that README.md lists.
#pragma once

#include <cstdlib>
#include <string>

namespace sim {

inline std::string setting(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

inline int architecture() { return std::atoi(setting("LAMINA_SIM_ARCH", "90").c_str()); }
inline int multiprocessors() { return std::atoi(setting("LAMINA_SIM_SMS", "4").c_str()); }
inline unsigned seed() { return std::atoi(setting("LAMINA_SIM_SEED", "1").c_str()); }
inline int gpus() { return std::atoi(setting("LAMINA_SIM_GPUS", "1").c_str()); }
inline int max_cluster() { return std::atoi(setting("LAMINA_SIM_CLUSTER", "8").c_str()); }
inline int driver_version() { return std::atoi(setting("LAMINA_SIM_DRIVER", "13000").c_str()); }
inline bool compile_only() { return setting("LAMINA_SIM_MODE") == "compile"; }
inline bool dry() { return setting("LAMINA_SIM_MODE") == "dry"; }
inline bool runs_kernels() { return !compile_only() && !dry(); }

// What the stand-in NVRTC passes off as a cubin: this, and then a host library of `bytes` bytes.
struct ImageHeader {
  static constexpr unsigned long long signature = 0x6d69'7361'6e69'6d61;
  unsigned long long magic = signature;
  unsigned long long bytes = 0;
};

}  // namespace sim
