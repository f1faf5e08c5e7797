#include "options.hpp"

#include <CLI/CLI.hpp>

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a small convolution network on Fashion-MNIST, all in Lamina's kernels.");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.device, "cpu, cuda[:N] or opencl[:N]; otherwise the best");
  app.add_option("--epochs", options.epochs, "Passes over the training images")
      ->check(CLI::Range(1, 10000));
  app.add_option("--seed", options.seed, "Decides the first weights and the order of the images");
  app.add_option(
      "--data", options.data,
      "A folder of IDX files like MNIST's, torchvision's folder, or the training images");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}
