// A data set with one damaged file, plain or gzipped, is refused with a file's name, or else it is
// fit to train on.
#include <zlib.h>

#include <array>

#include "fuzz/input.hpp"
#include "support/process.hpp"
#include "train/idx.hpp"

namespace lamina::test {
namespace {

std::string idx_file(std::initializer_list<int64_t> shape, int64_t elements) {
  std::string contents{0, 0, 8, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) contents += static_cast<char>(size >> shift);
  }
  return contents.append(elements, 7);
}

std::string gzipped(std::string contents) {
  constexpr int small_window = 9, with_gzip_header = 16;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, small_window + with_gzip_header, 1, Z_FILTERED);
  std::string packed(deflateBound(&stream, contents.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(contents.data());
  stream.avail_in = contents.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

void expect_fit_to_train_on(const Images& images, int64_t class_count) {
  expect(std::ssize(images.pixels) == images.count * images.height * images.width &&
             std::ssize(images.labels) == images.count,
         "there are as many pixels and labels as the shape says");
  expect(std::ranges::max(images.labels) < class_count, "labels are classes");
}

void fuzz(Input input) {
  static const ScratchFolder folder;
  constexpr std::array names = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};
  const auto size = [&](int64_t usual) {
    return input.one_in(8) ? input.integer(0, UINT32_MAX) >> input.integer(0, 32) : usual;
  };
  const int64_t count = size(2), height = size(4), width = size(5);
  const int64_t elements = std::min<int64_t>(count, 8) * (height % 256) * (width % 256);
  const std::string images = idx_file({count, height, width}, elements);
  const std::string labels = idx_file({count}, count % 256);
  const std::array sound = {images, labels, images, labels};
  std::array files = sound;
  std::string& victim = files.at(input.integer(0, 3));
  victim = input.damaged(victim, 2);
  if (input.one_in(3)) victim = input.damaged(gzipped(victim), 2);
  static std::array<std::string, 4> written;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i] != written[i]) write_file(folder.path() / names[i], written[i] = files[i]);
  }

  try {
    const DataSet data = read_data_set(folder.path(), 1);
    expect_fit_to_train_on(data.train, data.class_count());
    expect_fit_to_train_on(data.test, data.class_count());
  } catch (const std::runtime_error& error) {
    expect(std::string_view(error.what()).starts_with(folder.path().native()),
           "a refusal names the file", error.what());
    const bool usual = count == 2 && height == 4 && width == 5;
    expect(!usual || files != sound, "a sound data set is read", error.what());
  }
}

}  // namespace
}  // namespace lamina::test

int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  lamina::test::fuzz({bytes, count});
  return 0;
}
