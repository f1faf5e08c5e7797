// The kernel cache on disk, under many users and bad luck. Only a new process reads it.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "support/kernel_cache.hpp"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

class CacheFolder : public WithKernelCache {
 protected:
  static constexpr size_t kernels = 2;  // of the worker, which checks its own answers

  Finished work(const char* mishap = "", const char* threads = "1") const {
    return run_program({WORKER_PROGRAM, device, threads, mishap}, environment());
  }
  bool compiles(const char* mishap = "", const char* threads = "1") const {
    return took_the_compiler(work(mishap, threads));
  }
};

TEST_F(CacheFolder, EightThreadsFillItAndItIsPrivate) {
  const mode_t usual_mask = umask(0);
  EXPECT_TRUE(compiles("", "8"));
  umask(usual_mask);
  EXPECT_FALSE(compiles("", "8"));

  EXPECT_EQ(entries().size(), kernels);
  for (const auto& entry : fs::recursive_directory_iterator(scratch.path())) {
    EXPECT_EQ(entry.status().permissions(),
              entry.is_directory() ? fs::perms{0700} : fs::perms{0600})
        << entry;
  }
}

TEST_F(CacheFolder, FourProcessesShareIt) {
  std::array<std::future<bool>, 4> runs;
  for (auto& run : runs) run = std::async(std::launch::async, [&] { return compiles(); });
  EXPECT_GT(std::ranges::count_if(runs, &std::future<bool>::get), 0);
  EXPECT_EQ(entries().size(), kernels);
  EXPECT_FALSE(compiles());
}

TEST_F(CacheFolder, OutlivesAWriterThatIsKilled) {
  EXPECT_EQ(work("killed").status, -SIGKILL);
  ASSERT_EQ(entries().size(), 1U);
  EXPECT_GT(fs::file_size(entries().front()), 0U);
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
}

TEST_F(CacheFolder, PastItsCapItLosesWhatWasUsedLongestAgo) {
  fs::create_directories(cache);
  const auto add_sparse_file = [&](const char* name, int hours_ago) {
    write_file(cache / name, "");
    fs::resize_file(cache / name, 300 << 20);
    fs::last_write_time(cache / name,
                        fs::file_time_type::clock::now() - std::chrono::hours(hours_ago));
    return cache / name;
  };
  const fs::path recent = add_sparse_file("lamina-kernel-1", 1);
  const fs::path fragment = add_sparse_file("lamina-kernel-2.a1b2c3", 2);
  const fs::path foreign = add_sparse_file("notes", 3);
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(fs::exists(fragment));
  EXPECT_TRUE(fs::exists(recent) && fs::exists(foreign));
  EXPECT_EQ(entries().size(), kernels + 2);
}

TEST_F(CacheFolder, AFullDiskCostsOnlyTime) {
  EXPECT_TRUE(compiles("full"));
  EXPECT_TRUE(entries().empty());
}

TEST_F(CacheFolder, AReadOnlyOneCostsOnlyTimeAndIsStillRead) {
  EXPECT_TRUE(compiles());
  fs::permissions(cache, fs::perms{0500});
  EXPECT_FALSE(compiles("unprivileged"));

  fs::permissions(cache, fs::perms{0700});
  fs::remove(entries().front());
  fs::permissions(cache, fs::perms{0500});
  EXPECT_TRUE(compiles("unprivileged"));
  EXPECT_EQ(entries().size(), kernels - 1);
  fs::permissions(cache, fs::perms{0700});
}

TEST_F(CacheFolder, OnlyTheUsersOwnPlainFilesAreRead) {
  EXPECT_TRUE(compiles());
  const fs::path entry = entries().front(), elsewhere = scratch.path() / "elsewhere";
  fs::rename(entry, elsewhere);
  fs::create_symlink(elsewhere, entry);
  EXPECT_TRUE(compiles());

  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), 0600), 0);
  EXPECT_TRUE(compiles());

  // Only root can give a file away.
  if (chown(entry.c_str(), geteuid() + 1, getegid()) == 0) {
    EXPECT_TRUE(compiles());
  }
  EXPECT_FALSE(compiles());
}

}  // namespace
}  // namespace lamina::test
