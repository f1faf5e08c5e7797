// Finds the four files of a data set, wherever its publisher or torchvision has put them.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

[[noreturn]] inline void fail(const std::filesystem::path& file, const std::string& cause) {
  throw std::runtime_error(file.string() + ": " + cause);
}

struct SplitFiles {
  std::filesystem::path images;
  std::filesystem::path labels;
};

struct DataFiles {
  SplitFiles train;
  SplitFiles test;
};

// The files are PREFIX{train,t10k}-{images-idx3,labels-idx1}-ubyte. They may be gzipped, and have
// "test" for "t10k" or a dot before "idx". place is the file of training images, or a folder with
// one such file in it or a little below it.
DataFiles find_data_files(const std::filesystem::path& place);
