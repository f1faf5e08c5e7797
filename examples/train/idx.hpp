// Reads data sets in the IDX format of MNIST and Fashion-MNIST.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

inline constexpr int64_t class_count = 10;

struct Images {
  std::filesystem::path file;
  int64_t count;
  int64_t height;
  int64_t width;
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;
};

struct DataSet {
  Images train;
  Images test;
};

// Takes {train,t10k}-{images-idx3,labels-idx1}-ubyte, gzipped or not, and spelt with a dot before
// idx or not. Throws an error that names the file and what is wrong with it.
DataSet read_data_set(const std::filesystem::path& folder, int64_t fewest_training_images);
