// `lamina tune`, and the tuning file as the library reads and writes it.
#include <sys/stat.h>

#include <future>

#include "support/assertions.hpp"
#include "support/process.hpp"

namespace lamina::test {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class Tuning : public testing::Test {
 protected:
  void SetUp() override {
    tuning::clear();
    check(lamina_set_num_threads(2));
  }
  void TearDown() override {
    tuning::clear();
    check(lamina_set_num_threads(0));
  }

  static Tensor view(const Shape& shape) {
    return Tensor::wrap(nullptr, shape, LAMINA_FLOAT32, nhwc);
  }
  // The layer of tests/stored/tuning-1.txt. Its estimates never choose the kernel stored for it.
  Plan plan(const PlanOptions& options = {}, int64_t n = 2, bool bias = false) const {
    const OptionalTensor b = bias ? OptionalTensor(Tensor::wrap(nullptr, {16})) : std::nullopt;
    return {cpu,
            conv_forward({.padding = 1}, view({n, 16, 14, 14}), view({16, 16, 3, 3}), b,
                         view({n, 16, 14, 14})),
            options};
  }
  static Operation forward_with_winograd() {
    return conv_forward({.padding = 1, .allow_winograd = true}, view({2, 16, 14, 14}),
                        view({16, 16, 3, 3}), {}, view({2, 16, 14, 14}));
  }
  static constexpr const char* slow = "gemm/baseline";
  static constexpr const char* winograd = "winograd/baseline";

  // The stored file of the first format, with this machine in the place of the one that wrote it.
  std::string first_format() const {
    const std::string model = cpu.description().substr(0, cpu.description().rfind(" ("));
    return replaced(read_file(STORED_FILES "/tuning-1.txt"), "AMD EPYC, AVX2", model);
  }
  int64_t load(const std::string& text) const {
    write_file(file, text);
    tuning::clear();
    tuning::load(file);
    return tuning::info().choices;
  }

  static Finished lamina(std::vector<std::string> words, std::vector<std::string> environment) {
    words.insert(words.begin(), LAMINA_PROGRAM);
    for (const char* flag :
         {"--device=cpu", "--c=16", "--k=16", "--hw=14", "--pad=1", "--ms=0", "--rotate-mb=0"}) {
      words.emplace_back(flag);
    }
    environment.emplace_back("LAMINA_NUM_THREADS=2");
    return run_program(words, environment);
  }
  static Finished bench(const std::vector<std::string>& environment) {
    return lamina({"bench", "conv", "--n=2", "--pass=forward", "--gbps=1", "--tflops=fp32=1"},
                  environment);
  }

  Device cpu{"cpu"};
  ScratchFolder folder;
  std::string file = folder.path() / "tuning.txt";
};

TEST_F(Tuning, ARecordedChoiceHoldsForItsProblemAlone) {
  ASSERT_NE(plan().name(), slow);
  tuning::record(plan({slow}));
  EXPECT_EQ(plan().name(), slow);
  EXPECT_EQ(plan({}, 2, true).name(), slow);
  EXPECT_EQ(Plan(cpu, forward_with_winograd(), {winograd}).name(), winograd);
  EXPECT_NE(plan({}, 3).name(), slow);
  check(lamina_set_num_threads(1));
  EXPECT_NE(plan().name(), slow);

  const Tensor x = Tensor::wrap(nullptr, {4});
  EXPECT_TRUE(refused([&] { tuning::record(Plan(cpu, relu_forward(x, x))); }, "plan"));
  EXPECT_TRUE(refused(lamina_tuning_record(nullptr), "plan"));
  EXPECT_TRUE(refused(lamina_tuning_save(""), "path"));
}

TEST_F(Tuning, TheFirstFormatOpensWhole) {
  EXPECT_EQ(load(first_format()), 4);
  EXPECT_EQ(plan().name(), slow);
  tuning::record(plan({slow}));
  tuning::save(file);
  EXPECT_TRUE(mentions(read_file(file), {"device cuda NVIDIA H100 80GB HBM3\nconv_forward tf32 "}));
  EXPECT_EQ(load(read_file(file)), 4);
}

TEST_F(Tuning, AKernelThatIsGoneCostsOnlySpeed) {
  const std::string estimated = plan().name();
  EXPECT_EQ(load(replaced(first_format(), slow, "retired")), 4);
  EXPECT_EQ(plan().name(), estimated);
  EXPECT_TRUE(mentions(bench({"LAMINA_TUNING_FILE=" + file, "LAMINA_LOG=1"}).err,
                       {"passing over the tuned kernel retired"}));
}

TEST_F(Tuning, AStoredWinogradKernelNeedsTheSwitch) {
  const std::string estimated = plan().name();
  EXPECT_FALSE(mentions(estimated, {"winograd/"}));
  EXPECT_EQ(load(replaced(first_format(), slow, winograd)), 4);
  EXPECT_EQ(plan().name(), estimated);
  EXPECT_EQ(Plan(cpu, forward_with_winograd()).name(), winograd);
  EXPECT_EQ(load(first_format()), 4);
  EXPECT_EQ(Plan(cpu, forward_with_winograd()).name(), slow);
}

TEST_F(Tuning, TuneTimesWinogradOnlyWithTheSwitch) {
  std::vector<std::string> words = {"tune", "--n=2", "--candidate=winograd/", "--file", file};
  EXPECT_NE(lamina(words, {}).status, 0);
  words.emplace_back("--winograd");
  EXPECT_EQ(lamina(words, {}).status, 0);
  EXPECT_TRUE(mentions(read_file(file), {"-> winograd/"}));
}

TEST_F(Tuning, ReadsWhatEditorsSave) {
  const std::string text = first_format();
  for (const std::string& saved :
       {"\xef\xbb\xbf" + replaced(text, "\n", "\r\n"), replaced(text, "\n", "\r"),
        replaced(replaced(text, " ", " \t"), "\n", " \n  "), text.substr(0, text.size() - 1),
        "# Tuned on Monday, by Zo\xeb\n\n" + text + "\n\n"}) {
    EXPECT_EQ(load(saved), 4);
    EXPECT_EQ(plan().name(), slow);
  }
  EXPECT_EQ(load(""), 0);
}

TEST_F(Tuning, RefusesABadFileWithTheCauseAndLeavesIt) {
  const std::string text = first_format();
  const std::vector<std::array<std::string, 2>> mistakes = {
      {text.substr(0, text.size() - 9), "cut short"},
      {replaced(text, "tuning 1", "tuning 2"), "newer Lamina"},
      {"name,time\n", "does not start"},
      {replaced(text, "n", std::string("n\0", 2)), "UTF-8"},
      {replaced(text, " -> gemm/base", " gemm/base"), "line 6"},
      {replaced(text, "device cpu", "# cpu"), "before any 'device'"},
      {text + text, "after 'end'"},
      {std::string((16 << 20) + 1, '#'), "limit of 16 MiB"}};
  for (const auto& [contents, cause] : mistakes) {
    write_file(file, contents);
    for (const auto call : {lamina_tuning_load, lamina_tuning_save}) {
      EXPECT_EQ(call(file.c_str()), LAMINA_INVALID_ARGUMENT);
      EXPECT_TRUE(mentions(lamina_last_error(), {file, cause}));
    }
    EXPECT_TRUE(read_file(file) == contents);
    EXPECT_EQ(tuning::info().choices, 0);
  }
  const std::string pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const std::string& path : {pipe, folder.path().string(), file + ".absent"}) {
    EXPECT_EQ(lamina_tuning_load(path.c_str()), LAMINA_INVALID_ARGUMENT) << path;
  }
}

TEST_F(Tuning, LaterRunsUseWhatTuneStored) {
  const std::vector<std::string> home = {"XDG_DATA_HOME=" + folder.path().string(),
                                         "LAMINA_TUNING_FILE="};
  const std::string starred = std::string("* ") + slow;
  EXPECT_FALSE(mentions(bench(home).out, {starred}));
  const Finished run =
      lamina({"tune", "--n=2", "--pass=forward", std::string("--candidate=") + slow}, home);
  EXPECT_EQ(run.status, 0) << run.err;
  const std::string stored = folder.path() / "lamina/tuning.txt";
  EXPECT_TRUE(mentions(run.out, {slow, "saved in " + stored}));
  EXPECT_TRUE(mentions(bench(home).out, {starred}));
  EXPECT_TRUE(mentions(bench({"LAMINA_TUNING_FILE=" + stored}).out, {starred}));

  write_file(stored, "lamina-tuning 99\n");
  EXPECT_EQ(bench(home).status, 0);
  EXPECT_TRUE(mentions(bench({"LAMINA_TUNING_FILE=" + stored}).out, {"newer Lamina"}));
  EXPECT_TRUE(mentions(lamina({"tune"}, home).err, {"newer Lamina"}));
}

// PyTorch's channels-last format leaves a filter of rank 6 as it is.
TEST_F(Tuning, TakesFiltersInAnotherOrderThanTheImages) {
  const Finished run = lamina({"tune", "--n=2", "--local", "--layout=nhwc", "--filter-layout=nchw",
                               "--pass=forward", "--candidate=baseline", "--file", file},
                              {});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_TRUE(mentions(read_file(file),
                       {"x=2x16x14x14/3136,1,224,16/", "w=14x14x16x16x3x3/32256,2304,144,9,3,1/"}));
}

TEST_F(Tuning, ProcessesShareOneFile) {
  std::vector<std::future<Finished>> runs;
  for (const char* batch : {"--n=1", "--n=2", "--n=3", "--n=4"}) {
    runs.push_back(std::async(std::launch::async, [=, this] {
      return lamina({"tune", batch, "--file", file}, {});
    }));
  }
  for (auto& run : runs) EXPECT_EQ(run.get().status, 0);
  tuning::load(file);
  EXPECT_EQ(tuning::info().choices, 4 * 3);
}

}  // namespace
}  // namespace lamina::test
