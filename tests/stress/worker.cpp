// Usage: stress_worker DEVICE THREADS [full | killed | unprivileged]
// Each thread plans and runs the same two passes at once. Exits with 0 if every answer is right.
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <lamina/lamina.hpp>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

namespace {

std::string_view mishap;

bool is_cache_entry(int file) {
  std::error_code error;
  const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), error);
  const char* cache = std::getenv("LAMINA_CACHE_DIR");
  return cache != nullptr && std::filesystem::equivalent(path.parent_path(), cache, error);
}

// Makes permissions bind root too.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  if (syscall(SYS_capset, &header, none.data()) != 0) std::abort();
}

bool computes_rightly(const lamina::Device& device, std::latch& start) {
  lamina::Stream stream(device);
  const auto x = lamina::Tensor::empty(device, {64}), y = lamina::Tensor::empty(device, {64});
  start.arrive_and_wait();
  stream.run(lamina::fill(-3, x));
  stream.run(lamina::abs_forward(x, y));
  return stream.download<float>(y) == std::vector<float>(64, 3);
}

}  // namespace

// Takes the place of the C library's. A mishap strikes half-way through an entry of the cache.
extern "C" [[gnu::visibility("default")]] ssize_t write(int file, const void* bytes, size_t count) {
  if ((mishap == "full" || mishap == "killed") && is_cache_entry(file)) {
    if (lseek(file, 0, SEEK_CUR) == 0) return syscall(SYS_write, file, bytes, count / 2);
    if (mishap == "killed") raise(SIGKILL);
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_write, file, bytes, count);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  mishap = argc > 3 ? argv[3] : "";
  if (mishap == "unprivileged") drop_capabilities();
  const int count = std::stoi(argv[2]);
  std::latch start(count);
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&] { right += computes_rightly(lamina::Device(argv[1]), start); });
  }
  for (std::thread& thread : threads) thread.join();
  return right == count ? 0 : 1;
}
