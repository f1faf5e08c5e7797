// The lamina command: its flags, and the subcommands that are too short for a file of their own.
#include <CLI/CLI.hpp>

#include <cmath>
#include <iostream>

#include "bench/bench.hpp"
#include "tune.hpp"

namespace lamina::cli {
namespace {

const std::vector<std::string> type_names = {"fp32", "tf32", "fp16", "bf16", "fp64"};
const std::vector<std::string> layout_names = {"nchw", "nhwc", "chwn"};

// CLI::Range alone lets NaN through.
template <class Number>
CLI::Validator between(Number least, Number most) {
  const CLI::Validator not_nan(
      [](const std::string& text) {
        return std::isnan(std::strtod(text.c_str(), nullptr)) ? text + " is not a number" : "";
      },
      "");
  return (CLI::Range(least, most) & not_nan).description("");
}

void add_layer_flags(CLI::App& app, ConvRequest& layer) {
  constexpr int64_t largest = int64_t{1} << 30;
  const auto add_count = [&](const char* name, int64_t& value, const char* help) {
    app.add_option(name, value, help)->check(between<int64_t>(1, largest))->capture_default_str();
  };
  const auto add_pair = [&](const char* name, Shape& values, const char* help, int64_t least = 1) {
    app.add_option(name, values, help)
        ->expected(1, 3)
        ->delimiter('x')
        ->check(between(least, int64_t{largest}))
        ->type_name("N|HxW|DxHxW")
        ->default_str(std::to_string(values[0]));
  };
  const auto add_list = [&](const char* name, std::vector<std::string>& values, const char* help,
                            const std::vector<std::string>& choices) {
    app.add_option(name, values, help)
        ->delimiter(',')
        ->check(CLI::IsMember(choices))
        ->capture_default_str();
  };
  app.add_option("--name", layer.name, "What to call the layer in the results");
  add_count("--n", layer.n, "Batch size");
  add_count("--c", layer.c, "Input channels");
  add_pair("--hw", layer.hw, "Input size; three numbers make a volume");
  add_count("--k", layer.k, "Output channels");
  add_pair("--r", layer.r, "Filter size");
  add_pair("--stride", layer.stride, "Step between windows");
  add_pair("--pad", layer.pad, "Zeros on each side; a negative number crops", -largest);
  add_pair("--dilation", layer.dilation, "Step between taps");
  add_count("--groups", layer.groups, "Groups of channels");
  app.add_flag("--local", layer.local, "A filter for each output position");
  add_list("--type", layer.types, "Element types", type_names);
  app.add_flag("--tf32", layer.tf32, "Let fp32 use tf32");
  app.add_flag("--winograd", layer.winograd, "Let the CPU use Winograd's 6x6 transforms");
  add_list("--layout", layer.layouts, "Orders in memory, of images and filters", layout_names);
  app.add_option("--filter-layout", layer.filter_layout, "The filters' order, where it differs")
      ->check(CLI::IsMember(layout_names));
  add_list("--pass", layer.passes, "Passes", {"forward", "backward_data", "backward_filter"});
  add_list("--fuse", layer.fuse, "An epilogue for forward, and its mirror for backward_data",
           Fusion::words());
}

// "n=8,local,type=fp16+bf16" stands for --n=8 --local --type=fp16,bf16.
std::vector<ConvJob> jobs_for_shape(const std::string& shape, ConvRequest layer) try {
  std::vector<std::string> flags;
  for (std::string& part : CLI::detail::split(shape, ',')) {
    CLI::detail::trim(part);
    std::ranges::replace(part, '+', ',');
    if (!part.empty()) flags.push_back("--" + part);
  }
  CLI::App parser;
  parser.set_help_flag();
  add_layer_flags(parser, layer);
  parser.parse(flags);
  return jobs_for(layer);
} catch (const std::exception& error) {
  throw std::runtime_error("--shape " + shape + ": " + error.what());
}

struct BenchFlags {
  ConvRequest layer;
  std::vector<std::string> shapes;
  std::vector<std::string> teraflops;
  std::string device;
  std::string file;
  BenchOptions options;

  Device chosen_device() const { return device.empty() ? Device() : Device(device); }

  std::vector<ConvJob> jobs() const {
    std::vector<ConvJob> all;
    if (shapes.empty()) all = jobs_for(layer);
    for (const std::string& shape : shapes) {
      std::ranges::move(jobs_for_shape(shape, layer), std::back_inserter(all));
    }
    return all;
  }
};

void add_timing_flags(CLI::App& app, BenchFlags& flags) {
  BenchOptions& options = flags.options;
  add_layer_flags(app, flags.layer);
  app.add_option(
      "--shape", flags.shapes,
      "Layers such as n=8,c=3,hw=32x24,local,type=fp16+bf16; the flags above fill in the rest");
  app.add_option("--device", flags.device, "cpu, cuda[:N] or opencl[:N]; otherwise the best");
  app.add_option("--candidate", options.candidates, "Only kernels whose name contains one of these")
      ->delimiter(',');
  app.add_option("--within", options.within,
                 "Only kernels whose estimate is within this factor of the best")
      ->check(between(1.0, 1e9));
  app.add_option("--ms", options.milliseconds, "Time spent on each kernel")
      ->check(between(0.0, 6e4))
      ->capture_default_str();
  app.add_option("--rotate-mb", options.rotation_megabytes,
                 "Operands to cycle through, to defeat the cache")
      ->check(between(0, 1 << 16))
      ->capture_default_str();
}

void add_bench_flags(CLI::App& app, BenchFlags& flags) {
  BenchOptions& options = flags.options;
  add_timing_flags(app, flags);
  app.add_option("--gbps", options.gigabytes_per_second, "The memory ceiling; otherwise measured")
      ->check(between(1e-3, 1e9));
  app.add_option("--tflops", flags.teraflops,
                 "Arithmetic ceilings such as fp16=794,tf32=412; otherwise measured")
      ->delimiter(',');
  app.add_flag("--compile-only", options.compile_only, "Fill the kernel cache and run nothing");
  app.add_flag("--hide-refusals", options.hide_refusals, "Leave out kernels that do not apply");
  app.add_flag("--csv", options.csv, "Print CSV");
  app.footer(
      "A star marks the planner's choice. The floor is the time that the slower ceiling allows.");
}

bool bench_conv(BenchFlags flags) {
  for (const std::string& ceiling : flags.teraflops) {
    const std::vector<std::string> parts = CLI::detail::split(ceiling, '=');
    double value = 0;
    if (parts.size() != 2 || std::ranges::count(type_names, parts[0]) == 0 ||
        !CLI::detail::lexical_cast(parts[1], value) || !(value > 0)) {
      throw std::runtime_error("--tflops: '" + ceiling + "' is not of the form fp16=794");
    }
    flags.options.teraflops[parts[0]] = value;
  }
  const std::vector<ConvJob> jobs = flags.jobs();
  return run_bench(flags.chosen_device(), jobs, flags.options);
}

bool tune_conv(BenchFlags flags) {
  flags.options.hide_refusals = true;
  const std::vector<ConvJob> jobs = flags.jobs();
  return run_tune(flags.chosen_device(), jobs, flags.options, flags.file);
}

void show_cache() {
  const char* directory = nullptr;
  int64_t entries = 0;
  int64_t bytes = 0;
  check(lamina_kernel_cache_info(&directory, &entries, &bytes));
  std::cout << (*directory == '\0' ? "no cache folder; set LAMINA_CACHE_DIR" : directory) << ": "
            << entries << " kernels, " << (bytes + 1023) / 1024 << " KiB\n";
}

// CLI11 would say of a misspelt subcommand only that one is required.
std::string failure_message(const CLI::App* app, const CLI::Error& error) {
  const std::vector<std::string> unknown = app->remaining(true);
  if (unknown.empty()) return CLI::FailureMessage::simple(app, error);
  return CLI::FailureMessage::simple(app, CLI::ExtrasError(unknown));
}

int run(int argc, char** argv) {
  CLI::App app("Inspect and time Lamina's kernels.", "lamina");
  app.set_version_flag("--version", lamina_version());
  app.require_subcommand(1);
  app.failure_message(failure_message);
  const CLI::App* devices =
      app.add_subcommand("devices", "List the devices, and why a back end is off");
  CLI::App* cache = app.add_subcommand("cache", "Show or clear the compiled kernels on disk")
                        ->require_subcommand(0, 1);
  cache->add_subcommand("show", "Show their folder, number and size (the default)");
  const CLI::App* clear = cache->add_subcommand("clear", "Remove them");
  CLI::App* bench =
      app.add_subcommand("bench", "Check and time each kernel for a layer")->require_subcommand(1);
  BenchFlags flags;
  add_bench_flags(*bench->add_subcommand("conv", "Convolutions and locally connected layers"),
                  flags);
  CLI::App* tune = app.add_subcommand("tune", "Time each kernel for a layer, and keep the winners");
  add_timing_flags(*tune, flags);
  tune->add_option("--file", flags.file, "The tuning file; otherwise the one that planners read");
  CLI11_PARSE(app, argc, argv);

  if (*devices) std::cout << device_report();
  if (*clear) check(lamina_kernel_cache_clear());
  if (*cache) show_cache();
  if (*tune) return tune_conv(flags) ? 0 : 1;
  return *bench && !bench_conv(flags) ? 1 : 0;
}

}  // namespace
}  // namespace lamina::cli

int main(int argc, char** argv) try {
  return lamina::cli::run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "lamina: " << error.what() << '\n';
  return 1;
}
