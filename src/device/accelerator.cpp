#include "device/accelerator.hpp"

#include "core/disk_cache.hpp"
#include "core/environment.hpp"

namespace lamina {

std::unique_ptr<Graph> Accelerator::make_graph(std::span<const GraphTask> /*tasks*/) {
  fail(LAMINA_UNSUPPORTED, name(), ": has no graphs");
}

std::shared_ptr<const Kernel> Accelerator::kernel(const KernelSource& source) {
  const std::string key = concat(compiler_identity(), "\n", source.entry, "\n", source.text);
  // A thread that needs what another is compiling waits for that, and does not start again.
  const auto turn = turns_.get(concat(std::hash<std::string>{}(key)),
                               [] { return std::make_shared<std::mutex>(); });
  const std::lock_guard lock(*turn);
  return kernels_.get(key, [&] {
    if (const auto binary = disk_cache::load(key)) {
      try {
        return load(*binary, source.entry);
      } catch (const Error& error) {
        if (error.status() != LAMINA_DEVICE_ERROR) throw;
        log_line(concat("rebuilding the cached kernel ", source.entry, ": ", error.what()));
      }
    }
    log_line(concat("compiling ", source.entry, " for ", name()));
    const std::string binary = compile(source);
    disk_cache::store(key, binary);
    return load(binary, source.entry);
  });
}

}  // namespace lamina
