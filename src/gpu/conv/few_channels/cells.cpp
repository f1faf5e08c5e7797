// Plans cells.cl.
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {
namespace {

constexpr int group_size = 64;

int64_t cell_values(const ops::Conv& conv) {
  return conv.rows.stride * conv.columns.stride * conv.group_inputs();
}

int64_t cells_along(const ops::Window& window) {
  return ceil_div(window.input + window.pad % window.stride, window.stride);
}

std::string refusal(const ops::Conv& conv) {
  if (!conv.local() || conv.pass != ops::ConvPass::backward_data || conv.groups > 1 ||
      conv.group_inputs() > 4) {
    return "takes backward_data of a locally connected layer with one group of up to 4 channels";
  }
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (window.dilation > 1 || window.stride > 2 || window.taps > 16 || window.pad < 0)
      return "needs strides up to 2 and filters up to 16 x 16, without dilation or cropping";
  }
  return "";
}

Candidate cells(const ops::Conv& conv, Accelerator& device) {
  const int widest = conv.dtype() == DType::float64 ? 2 : 4;
  const int images = std::min(widest, conv.y.vector_width(0));
  const int filters = std::min(widest, conv.w.vector_width(2));
  const int64_t packs = conv.batch() / images;
  const int64_t items = packs * cells_along(conv.rows) * cells_along(conv.columns);
  const Grid grid{ceil_div(items, group_size), group_size};
  if (grid.groups > INT32_MAX) return Candidate::refused("cells", "the images are too many");

  const Capabilities& limits = device.capabilities();
  const int64_t steps = ceil_div(conv.rows.taps, conv.rows.stride) * conv.group_outputs() /
                        filters * ceil_div(conv.columns.taps, conv.columns.stride);
  const int64_t step_instructions =
      cell_values(conv) * filters * images + 12 * (cell_values(conv) + filters);
  const double warps = static_cast<double>(items) / 32 / limits.compute_units;
  const double cycles = static_cast<double>(steps) *
                        overlapped(warps * static_cast<double>(step_instructions) / 4, 1000);
  const double seconds = overlapped(cycles / cycles_per_second, memory_seconds(limits, conv));

  const auto prepare = [=, &device]() -> Executor {
    const bool wide = items > ops::max_extent || !conv.x.fits_int32() || !conv.y.fits_int32() ||
                      !conv.w.fits_int32();
    const ops::ConvFilterStrides w = conv.filter_strides();
    Program program(device, "gpu/conv/few_channels/cells.cl", "conv_cells", group_size);
    define_layer(program, conv).compute_as(conv.dtype()).wide_indices(wide);
    program.define("T", conv.dtype()).define("IMAGES", images).define("FILTERS", filters);
    program.define("RESULT_WIDTH", std::min(images, conv.x.vector_width(0)));
    program.define("W_K", w.k).define("W_C", w.c).define("W_R", w.r).define("W_S", w.s);

    Arguments arguments(conv.dtype(), wide);
    arguments.index(items).divisor(packs).divisor(cells_along(conv.columns));
    for (const int64_t size : {conv.rows.input, conv.columns.input, conv.rows.output,
                               conv.columns.output, conv.rows.pad, conv.columns.pad}) {
      arguments.integer(size);
    }
    for (const Operand* tensor : {&conv.y, &conv.x}) {
      for (const int64_t stride : tensor->strides) arguments.index(stride);
    }
    arguments.index(w.p).index(w.q);
    return [=, kernel = EpilogueKernel(program, conv.epilogue(), conv.dtype())](Stream& stream,
                                                                                const Call& call) {
      arguments.launch(kernel.in(call), stream, grid, {call[conv.y], call[conv.w], call[conv.x]},
                       call.alpha, call.beta);
    };
  };
  return {"cells", launch_seconds + seconds, 0, prepare};
}

}  // namespace

Candidates cell_candidates(const ops::Conv& conv, Accelerator& device) {
  if (std::string reason = refusal(conv); !reason.empty())
    return {Candidate::refused("cells", std::move(reason))};
  if (batch_is_innermost(conv.y) || conv.batch() == 1) return {cells(conv, device)};
  Steps steps = steps_for(conv, device);
  ops::Conv repacked = conv;
  repacked.y = steps.copy_of(conv.y, {1, 2, 3, 0});
  return steps.ending_with("repack+", {cells(repacked, device)});
}

}  // namespace lamina::gpu
