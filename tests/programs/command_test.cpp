// The lamina command, and through it the kernel cache, which only a new process reads.
#include "support/kernel_cache.hpp"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

Finished command(std::vector<std::string> words, const std::vector<std::string>& environment = {}) {
  words.insert(words.begin(), LAMINA_PROGRAM);
  return run_program(words, environment);
}

Finished bench(const std::string& device, std::vector<std::string> flags,
               const std::vector<std::string>& environment = {}) {
  flags.insert(flags.begin(),
               {"bench", "conv", "--device", device, "--n=2", "--c=4", "--k=6", "--hw=7x6",
                "--ms=0", "--rotate-mb=0", "--gbps=10", "--tflops=fp32=1,fp16=1,bf16=1,fp64=1"});
  return command(flags, environment);
}

TEST(Command, ListsDevices) {
  const Finished run = command({"devices"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, device_report());
  EXPECT_EQ(command({"--version"}).out, std::string(lamina_version()) + "\n");
  EXPECT_GT(command({}).status, 0);
  EXPECT_TRUE(mentions(command({"devcies"}).err, {"not expected: devcies"}));
  EXPECT_TRUE(mentions(command({"bench", "pool"}).err, {"not expected: pool"}));
}

TEST(Command, ChecksAndTimesEachShape) {
  const Finished run = bench(
      "cpu", {"--csv",
              "--shape=name=a,groups=2,stride=2x3,pad=2,dilation=2,type=fp16+fp64,layout=nchw+chwn",
              "--shape=name=b, local, r=2x3, stride=2, pad=-1x0, type=bf16, "});
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_TRUE(mentions(
      run.out, {"name,type,layout,pass,candidate,chosen,time_us,", "\na,fp16,nchw,forward,",
                "\na,fp64,chwn,backward_data,", "\nb,bf16,nhwc,backward_filter,", ",ok\n"}));
}

TEST(Command, FiltersCandidates) {
  const Finished run = bench("cpu", {"--candidate=baseline", "--pass=forward"});
  EXPECT_TRUE(
      mentions(run.out, {"conv-n2-c4-hw7x6-k6-r3 fp32 nhwc forward", "baseline", "% of floor"}));
  EXPECT_FALSE(mentions(run.out, {"avx"}));
  EXPECT_TRUE(mentions(bench("cpu", {"--candidate=gmem"}).err, {"forward: no kernel"}));
}

TEST(Command, NamesABadFlag) {
  const std::vector<std::array<std::string, 2>> mistakes = {
      {"--groups=0", "--groups"},     {"--groups=3", "groups: "},
      {"--within=nan", "--within"},   {"--dilation=1x0", "--dilation"},
      {"--shape=hw=-3", "--hw"},      {"--shape=help", "not expected"},
      {"--stride=0", "--stride"},     {"--r=9", "does not fit"},
      {"--type=f8", "--type"},        {"--layout=hwcn", "--layout"},
      {"--shape=q=1", "--shape q=1"}, {"--tflops=fast", "--tflops"},
      {"--shape=n=0", "--shape n=0"}, {"--shape=name=vast,n=1000000000,hw=200", "vast: "}};
  for (const auto& [flag, message] : mistakes) {
    const Finished run = bench("cpu", {flag});
    EXPECT_GT(run.status, 0) << flag;
    EXPECT_TRUE(mentions(run.err, {message}));
  }
}

class KernelCache : public WithKernelCache {
 protected:
  // The command runs a convolution and checks it.
  bool compiles() const {
    return took_the_compiler(bench(device, {"--pass=forward", "--within=1"}, environment()));
  }
};

TEST_F(KernelCache, IsFilledShownAndCleared) {
  EXPECT_TRUE(
      mentions(bench(device, {"--pass=forward", "--within=1", "--compile-only"}, environment()).out,
               {"compiled"}));
  EXPECT_FALSE(compiles());
  EXPECT_TRUE(mentions(command({"cache"}, environment()).out,
                       {cache.string() + ": " + std::to_string(entries().size()) + " kernels"}));

  write_file(cache / "notes.txt", "not Lamina's");
  EXPECT_TRUE(mentions(command({"cache", "clear"}, environment()).out, {": 0 kernels"}));
  EXPECT_EQ(entries(), std::vector{cache / "notes.txt"});
}

TEST_F(KernelCache, ReplacesDamagedEntries) {
  const std::array<void (*)(std::string&), 3> damages = {
      [](std::string& bytes) { bytes[bytes.size() - 9] ^= 1; },
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes.clear(); }};
  EXPECT_TRUE(compiles());
  for (const auto damage : damages) {
    for (const fs::path& entry : entries()) {
      std::string bytes = read_file(entry);
      damage(bytes);
      write_file(entry, bytes);
    }
    EXPECT_TRUE(compiles());
  }
  EXPECT_FALSE(compiles());
}

TEST_F(KernelCache, IsNotNeeded) {
  // Permissions do not bind root, but nobody can make a folder inside a file.
  fs::create_directories(cache);
  fs::permissions(cache, fs::perms::owner_read | fs::perms::owner_exec);
  EXPECT_TRUE(compiles());
  fs::permissions(cache, fs::perms::owner_all);

  write_file(scratch.path() / "file", "");
  cache = scratch.path() / "file" / "cache";
  EXPECT_TRUE(compiles());
  EXPECT_EQ(command({"cache", "clear"}, environment()).status, 0);
}

}  // namespace
}  // namespace lamina::test
