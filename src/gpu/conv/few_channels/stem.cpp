// Plans stem.cu.
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {
namespace {

constexpr int64_t tile = 16;
constexpr int group_size = 256;
constexpr int resident = 2;
constexpr int64_t most_patch_pixels = 6 * int64_t{group_size};  // for the registers that hold them
constexpr int64_t most_shared_bytes = 48 << 10;
constexpr int64_t pixel_bytes = 8;

struct Stem {
  explicit Stem(const ops::Conv& conv)
      : patch_h((tile - 1) * conv.rows.stride + conv.rows.span()),
        patch_w((tile - 1) * conv.columns.stride + conv.columns.span()),
        steps(ceil_div(conv.taps(), 4)),
        filters(round_up(conv.group_outputs(), 32)),
        across(ceil_div(conv.columns.output, tile)),
        down(ceil_div(conv.rows.output, tile)),
        frames(conv.frames.taps),
        tiles(conv.batch() * conv.frames.output * across * down) {}

  // Half a row of banks apart, so that a step's taps in two rows seldom collide.
  int64_t patch_pitch() const { return round_up(patch_w - 8, 16) + 8; }
  int64_t shared_bytes() const {
    return (4 * steps * filters + frames * patch_h * patch_pitch()) * pixel_bytes +
           epilogue_terms_bytes * filters;
  }

  int64_t patch_h, patch_w;
  int64_t steps;
  int64_t filters;  // padded
  int64_t across, down;
  int64_t frames;  // of a patch, one for each of the filter's
  int64_t tiles;
};

std::string refusal(const ops::Conv& conv, const Capabilities& device) {
  if (conv.pass != ops::ConvPass::forward || conv.local() || conv.groups > 1 ||
      conv.group_inputs() > 4)
    return "takes the forward pass of one group of up to 4 channels";
  if (!is_16_bit(conv.dtype()) || conv.y.vector_width(1) != 8 || conv.group_outputs() % 8 != 0)
    return "needs a 16-bit result with whole vectors of channels";
  if (conv.epilogue().varies_by_position()) return "needs one bias per channel";
  const Stem stem(conv);
  if (std::max({stem.frames, stem.patch_h, stem.patch_w}) > most_patch_pixels ||
      stem.frames * stem.patch_h * stem.patch_w > most_patch_pixels ||
      stem.shared_bytes() > most_shared_bytes)
    return "the filter or the stride is too large";
  if (stem.tiles > ops::max_extent) return "numbers tiles in 32 bits";
  return tensor_core_refusal(conv, device);
}

Executor prepare(const ops::Conv& conv, Accelerator& device) {
  const Stem stem(conv);
  const bool wide = !conv.x.fits_int32() || !conv.w.fits_int32() || !conv.y.fits_int32();
  Program program(device, "gpu/conv/few_channels/stem.cu", "conv_stem", group_size);
  define_layer(program, conv)
      .wide_indices(wide)
      .define("T", conv.dtype())
      .define("FORMAT", tensor_core_format(conv.dtype()))
      .define("RESIDENT_GROUPS", resident)
      .define("TILE", tile)
      .define("PATCH_H", stem.patch_h)
      .define("PATCH_W", stem.patch_w)
      .define("PATCH_PITCH", stem.patch_pitch())
      .define("PADDED_FILTERS", stem.filters);

  Arguments arguments(conv.dtype(), wide);
  arguments.integer(stem.tiles).divisor(stem.across).divisor(stem.down).divisor(conv.frames.output);
  for (const ops::Window& window : conv.windows())
    arguments.integer(window.input).integer(window.pad);
  arguments.integer(conv.rows.output).integer(conv.columns.output);
  add_strides(arguments, conv.x);
  add_strides(arguments, conv.y);
  add_filter_strides(arguments, conv);

  const Grid grid{
      std::min<int64_t>(stem.tiles, int64_t{resident} * device.capabilities().compute_units),
      group_size, static_cast<int>(stem.shared_bytes())};
  return [=, kernel = EpilogueKernel(program, conv.epilogue(), conv.dtype())](Stream& stream,
                                                                              const Call& call) {
    arguments.launch(kernel.in(call), stream, grid, {call[conv.x], call[conv.w], call[conv.y]},
                     call.alpha, call.beta);
  };
}

}  // namespace

Candidates stem_candidates(const ops::Conv& conv, Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  if (std::string why = refusal(conv, limits); !why.empty())
    return {Candidate::refused("stem", why)};
  const Stem stem(conv);
  constexpr double product_cycles = 4.2;
  const auto products = static_cast<double>(tile * stem.steps * stem.filters) / 8;
  const auto turns = static_cast<double>(ceil_div(stem.tiles, limits.compute_units));
  const double cycles = 4000 + turns * (products * product_cycles + 400);
  const double seconds =
      launch_seconds + overlapped(cycles / cycles_per_second, memory_seconds(limits, conv));
  return {{"stem", seconds, 0, [=, &device] { return prepare(conv, device); }}};
}

}  // namespace lamina::gpu
