// The trainer's flags.
#pragma once

#include <cstdint>
#include <string>

inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

struct Options {
  std::string device;  // empty: LAMINA_DEVICE, or else the best present
  std::string data = fashion_mnist_folder;
  int epochs = 2;
  uint32_t seed = 0;
};

// Ends the process after --help or a bad flag.
Options parse_options(int argc, char** argv);
