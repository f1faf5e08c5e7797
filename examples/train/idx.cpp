// An IDX file is two zero bytes, an element type, a rank, that many big-endian 32-bit sizes, and
// then the elements.
#include "idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <string>

#include "data_files.hpp"

namespace {

namespace fs = std::filesystem;
using std::to_string;

constexpr uint8_t unsigned_byte_type = 8;
constexpr int64_t most_bytes = int64_t{1} << 31;
// The network pools twice, and its locally connected filters grow with the image.
constexpr int64_t shortest_side = 4;
constexpr int64_t longest_side = 128;

class IdxFile {
 public:
  // zlib passes plain files through unchanged.
  IdxFile(fs::path file, int rank)
      : path_(std::move(file)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (!file_) fail(path_, std::string("cannot be opened: ") + std::strerror(errno));
    const std::array<uint8_t, 4> magic = header_word();
    if (magic[0] != 0 || magic[1] != 0) fail(path_, "is not an IDX file");
    if (magic[2] != unsigned_byte_type) fail(path_, "does not hold unsigned bytes");
    if (magic[3] != rank)
      fail(path_, "has " + to_string(magic[3]) + " dimensions, not " + to_string(rank));
    while (std::ssize(shape_) < rank) {
      int64_t size = 0;
      for (const uint8_t byte : header_word()) size = size << 8 | byte;
      if (size == 0) fail(path_, "is empty");
      if (size > most_bytes / bytes_) fail(path_, "declares more than the limit of 2 GiB");
      bytes_ *= size;
      shape_.push_back(size);
    }
  }

  const fs::path& path() const { return path_; }
  int64_t size(int axis) const { return shape_[axis]; }

  // Memory grows with what the file holds, whatever its header claims.
  std::vector<uint8_t> elements() {
    std::vector<uint8_t> data;
    while (std::ssize(data) < bytes_) {
      const int64_t filled = std::ssize(data);
      const int64_t length = std::min<int64_t>(bytes_ - filled, 1 << 20);
      data.resize(filled + length);
      if (read(&data[filled], length) < length) {
        fail(path_, "is cut short of the " + to_string(bytes_) + " bytes that its header declares");
      }
    }
    // Reading past the end also makes zlib verify its checksum.
    uint8_t extra = 0;
    if (read(&extra, 1) > 0) fail(path_, "is longer than its header declares");
    return data;
  }

 private:
  int64_t read(uint8_t* destination, int64_t bytes) {
    const int got = gzread(file_.get(), destination, static_cast<unsigned>(bytes));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail(path_, std::string("cannot be read: ") + std::strerror(errno));
    if (status == Z_BUF_ERROR) fail(path_, "is cut short inside its gzip stream");
    if (status != Z_OK) fail(path_, "is corrupt: its gzip stream does not decode");
    return got;
  }

  std::array<uint8_t, 4> header_word() {
    std::array<uint8_t, 4> word{};
    if (read(word.data(), 4) < 4) fail(path_, "is cut short inside its header");
    return word;
  }

  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<int64_t> shape_;
  int64_t bytes_ = 1;
};

std::string image_size(int64_t height, int64_t width) {
  return to_string(height) + "x" + to_string(width);
}

Images read_images(const SplitFiles& files) {
  IdxFile pixels(files.images, 3);
  IdxFile labels(files.labels, 1);
  const int64_t count = pixels.size(0), height = pixels.size(1), width = pixels.size(2);
  if (std::min(height, width) < shortest_side || std::max(height, width) > longest_side) {
    fail(pixels.path(), "has images of " + image_size(height, width) +
                            "; the network takes sides from " + to_string(shortest_side) + " to " +
                            to_string(longest_side));
  }
  if (labels.size(0) != count) {
    fail(labels.path(), "has " + to_string(labels.size(0)) + " labels for the " + to_string(count) +
                            " images of " + pixels.path().string());
  }
  return {pixels.path(), count, height, width, pixels.elements(), labels.elements()};
}

}  // namespace

int64_t DataSet::class_count() const {
  return 1 + std::max(std::ranges::max(train.labels), std::ranges::max(test.labels));
}

DataSet read_data_set(const fs::path& place, int64_t fewest_training_images) {
  const DataFiles files = find_data_files(place);
  DataSet data{read_images(files.train), read_images(files.test)};
  const auto& [train, test] = data;
  if (train.count < fewest_training_images) {
    fail(train.file, "has " + to_string(train.count) + " images, fewer than a batch of " +
                         to_string(fewest_training_images));
  }
  if (test.height != train.height || test.width != train.width) {
    fail(test.file, "has images of " + image_size(test.height, test.width) +
                        ", but the training images are " + image_size(train.height, train.width));
  }
  return data;
}
