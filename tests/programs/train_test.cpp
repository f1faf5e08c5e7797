// The trainer, run as a user would on small generated data sets.
#include <zlib.h>

#include "support/assertions.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

namespace lamina::test {
namespace {

std::string idx_header(const Shape& shape, char type = 8) {
  std::string bytes = {0, 0, type, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes;
}

// Image i is of class i % 10, which is shown by a bright row over noise.
std::string idx_images(int64_t count, int64_t height = 10, int64_t width = 6) {
  Random random(std::to_string(count));
  std::string bytes = idx_header({count, height, width});
  for (int64_t i = 0; i < count * height * width; ++i) {
    const bool bright = i / width % height == i / (width * height) % 10;
    bytes += static_cast<char>(random.integer(0, 80) + (bright ? 170 : 0));
  }
  return bytes;
}

std::string idx_labels(int64_t count, int first_label = 0) {
  std::string bytes = idx_header({count});
  for (int64_t i = 0; i < count; ++i) bytes += static_cast<char>(first_label + i % 10);
  return bytes;
}

std::string gzipped(const std::string& bytes) {
  const ScratchFolder folder;
  gzFile file = gzopen((folder.path() / "gz").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_file(folder.path() / "gz");
}

// The mean loss of each epoch, and the closing line.
std::vector<std::string> results_of(const Finished& run) {
  EXPECT_EQ(run.status, 0) << run.err;
  std::vector<std::string> results;
  for (size_t at = run.out.find("mean loss "); at != std::string::npos;
       at = run.out.find("mean loss ", at + 1)) {
    results.push_back(run.out.substr(at + 10, 11));
  }
  results.push_back(run.out.substr(run.out.rfind('\n', run.out.size() - 2) + 1));
  return results;
}

class Trainer : public testing::Test {
 protected:
  static constexpr const char* images = "train-images-idx3-ubyte";
  static constexpr const char* labels = "train-labels-idx1-ubyte";
  static constexpr int64_t count = 400;

  Trainer() { put_data_set("", "t10k"); }

  void put_data_set(const std::string& prefix, const std::string& test, int first_label = 0) {
    std::filesystem::create_directories((data.path() / prefix).parent_path());
    put(prefix + images, idx_images(count));
    put(prefix + labels, idx_labels(count, first_label));
    put(prefix + test + "-images-idx3-ubyte", idx_images(150));
    put(prefix + test + "-labels-idx1-ubyte", idx_labels(150, first_label));
  }
  void put(const std::string& name, const std::string& bytes) {
    write_file(data.path() / name, bytes);
  }
  Finished train(std::vector<std::string> flags = {},
                 const std::vector<std::string>& environment = {"LAMINA_DEVICE=cpu"}) {
    flags.insert(flags.begin(), {TRAIN_PROGRAM, "--data", data.path()});
    return run_program(flags, environment);
  }
  Finished train_on(const std::string& place) {
    return run_program({TRAIN_PROGRAM, "--device=cpu", "--data", data.path() / place});
  }
  // Whether, with these bytes in the file, the trainer stops and gives its name and the cause.
  testing::AssertionResult rejects(const std::string& name, const std::string& bytes,
                                   const std::string& cause) {
    const std::string sound = read_file(data.path() / name);
    put(name, bytes);
    const Finished run = train();
    put(name, sound);
    if (run.status != 1) return testing::AssertionFailure() << "exit status " << run.status;
    return mentions(run.err, {data.path() / name, cause});
  }

  ScratchFolder data;
};

TEST_F(Trainer, Learns) {
  const Finished run = train({"--epochs", "15"});
  EXPECT_TRUE(mentions(run.out, {"device cpu", "epoch 15/15", "images/s"}));
  EXPECT_EQ(run.out.find_first_of("\r\033"), std::string::npos);
  EXPECT_EQ(results_of(run).back(), "test accuracy 100.0%\n");
}

TEST_F(Trainer, TheSeedDecidesEveryBitOfTheLoss) {
  const std::vector<std::string> first = results_of(train({"--seed", "7"}));
  ASSERT_EQ(first.size(), 3U);
  EXPECT_EQ(results_of(train({"--seed", "7"})), first);
  EXPECT_NE(results_of(train({"--seed", "8"}))[0], first[0]);
}

TEST_F(Trainer, ReadsGzipAndTheOtherSpelling) {
  const std::vector<std::string> plain = results_of(train());
  std::filesystem::remove(data.path() / images);
  put(std::string(images) + ".gz", gzipped(idx_images(count)));
  std::filesystem::rename(data.path() / labels, data.path() / "train-labels.idx1-ubyte");
  EXPECT_EQ(results_of(train()), plain);
}

TEST_F(Trainer, FindsTheFilesInTorchvisionsFolder) {
  const std::vector<std::string> plain = results_of(train());
  put_data_set("root/FashionMNIST/raw/", "t10k");
  put(std::string("root/FashionMNIST/raw/") + images + ".gz", gzipped(idx_images(count)));
  put(std::string("root/FashionMNIST/raw/._") + images, "from macOS");
  EXPECT_EQ(results_of(train_on("root")), plain);
  EXPECT_EQ(results_of(train_on("root/FashionMNIST/")), plain);
}

TEST_F(Trainer, TakesEmnistsNamesAndDoesNotGuessBetweenItsSets) {
  const std::vector<std::string> plain = results_of(train());
  const std::string digits = "root/EMNIST/raw/emnist-digits-";
  const std::string letters = "root/EMNIST/raw/emnist-letters-";
  put_data_set(digits, "test");
  EXPECT_EQ(results_of(train_on("root")), plain);

  put_data_set(letters, "test", 17);
  const Finished run = train_on("root");
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(mentions(run.err, {"several data sets", digits + images, letters + images}));
  EXPECT_EQ(results_of(train_on(digits + images)), plain);
  EXPECT_NE(results_of(train_on(letters + images)), plain);
}

TEST_F(Trainer, LearnsAsManyClassesAsAByteCanName) {
  put_data_set("", "t10k", 246);
  EXPECT_EQ(results_of(train({"--epochs", "20"})).back(), "test accuracy 100.0%\n");
}

TEST_F(Trainer, NamesAPlaceWithoutData) {
  std::filesystem::create_directory(data.path() / "empty");
  EXPECT_TRUE(mentions(train_on("empty").err, {data.path() / "empty", "holds no file named like"}));
  EXPECT_TRUE(mentions(train_on("absent").err, {data.path() / "absent", "no such folder"}));
  EXPECT_TRUE(mentions(train_on(labels).err, {data.path() / labels, "neither a folder nor"}));
}

TEST_F(Trainer, EveryDeviceAgreesOnTheSmallestDataSet) {
  put(images, idx_images(128, 4, 4));
  put(labels, idx_labels(128));
  put("t10k-images-idx3-ubyte", idx_images(1, 4, 4));
  put("t10k-labels-idx1-ubyte", idx_labels(1));
  const std::vector<std::string> on_cpu = results_of(train());
  ASSERT_EQ(on_cpu.size(), 3U);
  const auto progress = [](const auto& losses) {
    return std::stod(losses[0]) - std::stod(losses[1]);
  };
  for (const std::string& device : test_devices()) {
    const std::vector<std::string> losses = results_of(train({"--device", device}));
    ASSERT_EQ(losses.size(), 3U) << device;
    // tf32 keeps three digits, and a few ReLUs change sides.
    EXPECT_NEAR(std::stod(losses[0]) / std::stod(on_cpu[0]), 1, 2e-3) << device;
    EXPECT_NEAR(progress(losses) / progress(on_cpu), 1, 2e-2) << device;
  }
}

TEST_F(Trainer, NamesAMissingFile) {
  std::filesystem::remove(data.path() / labels);
  const Finished run = train();
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(mentions(run.err, {data.path() / labels, "no such file"}));
}

TEST_F(Trainer, NamesACutFile) {
  const std::string whole = idx_images(count), packed = gzipped(whole);
  EXPECT_TRUE(rejects(images, "", "cut short inside its header"));
  EXPECT_TRUE(rejects(images, whole.substr(0, 10), "cut short inside its header"));
  EXPECT_TRUE(rejects(images, whole.substr(0, whole.size() - 1), "cut short of the 24000 bytes"));
  EXPECT_TRUE(rejects(images, packed.substr(0, packed.size() / 2), "cut short"));
  EXPECT_TRUE(rejects(images, packed.substr(0, packed.size() - 2), "cut short"));
}

TEST_F(Trainer, NamesACorruptFile) {
  const std::string packed = gzipped(idx_images(count));
  for (const size_t byte : {packed.size() / 2, packed.size() - 6}) {
    std::string spoilt = packed;
    spoilt[byte] ^= 0x10;
    EXPECT_TRUE(rejects(images, spoilt, "corrupt"));
  }
}

TEST_F(Trainer, NamesAnOversizedFile) {
  EXPECT_TRUE(rejects(images, idx_header({0xffffffff, 0xffffffff, 0xffffffff}), "limit of 2 GiB"));
  EXPECT_TRUE(rejects(images, idx_header({count, 129, 10}), "sides from 4 to 128"));
  EXPECT_TRUE(rejects(images, idx_images(count) + "x", "longer than its header"));
}

TEST_F(Trainer, NamesAWrongFile) {
  EXPECT_TRUE(rejects(images, "<html>Not found</html>", "not an IDX file"));
  EXPECT_TRUE(rejects(images, idx_labels(count), "has 1 dimensions, not 3"));
  EXPECT_TRUE(rejects(images, idx_header({count, 10, 6}, 13), "unsigned bytes"));
  EXPECT_TRUE(rejects(images, idx_header({0, 10, 6}), "is empty"));
  EXPECT_TRUE(rejects(images, idx_images(count, 3, 6), "sides from 4 to 128"));
  EXPECT_TRUE(rejects(labels, idx_labels(count - 1), "399 labels for the 400 images"));
  EXPECT_TRUE(
      rejects("t10k-images-idx3-ubyte", idx_images(150, 6, 10), "training images are 10x6"));
  put(labels, idx_labels(127));
  EXPECT_TRUE(rejects(images, idx_images(127), "fewer than a batch of 128"));
}

TEST_F(Trainer, SaysWhyADeviceIsAbsent) {
  const Finished no_cuda =
      train({"--device", "cuda"}, {"CUDA_VISIBLE_DEVICES=", "LD_LIBRARY_PATH="});
  EXPECT_EQ(no_cuda.status, 1);
  EXPECT_TRUE(mentions(no_cuda.err, {"cuda is absent: no ", "driver"}));

  const ScratchFolder no_vendors;
  const Finished no_opencl =
      train({}, {"LAMINA_DEVICE=opencl",
                 "OCL_ICD_FILENAMES=", "OCL_ICD_VENDORS=" + no_vendors.path().string()});
  EXPECT_EQ(no_opencl.status, 1);
  EXPECT_TRUE(mentions(no_opencl.err, {"LAMINA_DEVICE: opencl is absent: no ", "loader"}));
}

TEST_F(Trainer, NamesABadFlagOrSetting) {
  for (const std::string flag : {"--epochs=0", "--epochs=two", "--epochs=1.5", "--seed=-1",
                                 "--seed=4294967296", "--speed=9", "--device=gpu"}) {
    const Finished run = train({flag});
    EXPECT_GT(run.status, 0) << flag;
    EXPECT_TRUE(mentions(run.err, {flag.substr(2, flag.find('=') - 2)}));
  }
  const Finished run = train({"--device=cpu"}, {"LAMINA_NUM_THREADS=many"});
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(mentions(run.err, {"LAMINA_NUM_THREADS"}));
}

}  // namespace
}  // namespace lamina::test
