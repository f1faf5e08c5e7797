// Reads data sets in the IDX format of MNIST and Fashion-MNIST.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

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

  // Labels count from 0.
  int64_t class_count() const;
};

// place is as for find_data_files. Throws an error that names the file and what is wrong with it.
DataSet read_data_set(const std::filesystem::path& place, int64_t fewest_training_images);
