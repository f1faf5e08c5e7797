#include "gpu/conv/product/product.hpp"
#include "gpu/lib/streaming.hpp"

#include <numeric>
#include <utility>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {
namespace {

using ops::ConvPass;

constexpr int filter_k_axis = 2;
constexpr int filter_c_axis = 3;
constexpr int64_t most_clipped_taps = 1000;  // make_tap divides exactly up to here

// One index of a matrix, as it lies in memory.
struct Walk {
  int64_t stride;  // between neighbours; as good as infinite when there are none
  int width;
};

// A vector must not straddle the end of a run of `run` elements.
Walk walk_along(const Layout& layout, int axis, int64_t run) {
  if (run == 1) return {max_elements, 1};
  return {std::abs(layout.strides[axis]),
          static_cast<int>(std::gcd(run, layout.vector_width(axis)))};
}

// Walks the last axes of the layout, from `first` on, as one if they are packed together.
Walk walk_flat(Layout layout, int first, bool may_merge) {
  int inner = layout.rank() - 1;
  while (inner > first && layout.shape[inner] == 1) --inner;
  for (int axis = inner - 1; axis >= first; --axis) {
    if (layout.shape[axis] == 1) continue;
    if (!may_merge || layout.strides[axis] != layout.strides[inner] * layout.shape[inner]) break;
    layout.shape[inner] *= std::exchange(layout.shape[axis], 1);
    layout.strides[axis] = 0;
  }
  return walk_along(layout, inner, layout.shape[inner]);
}

Access finer_of(Walk first, Walk second) {
  const bool along_first =
      std::pair(first.stride, -first.width) <= std::pair(second.stride, -second.width);
  const Walk finer = along_first ? first : second;
  return {along_first, finer.width, finer.stride <= 4};
}

// The pairs of an output and a tap that meet the input.
int64_t pairs_inside(const ops::Window& window) {
  int64_t pairs = 0;
  for (int64_t tap = 0; tap < window.taps; ++tap) {
    const int64_t shift = window.pad - tap * window.dilation;
    const int64_t begin = std::max<int64_t>(0, ceil_div(shift, window.stride));
    const int64_t end = std::min(window.output, ceil_div(shift + window.input, window.stride));
    pairs += std::max<int64_t>(0, end - begin);
  }
  return pairs;
}

}  // namespace

Product::Product(const ops::Conv& problem) : conv(problem) {
  const bool data = conv.pass == ConvPass::backward_data;
  const bool filter = conv.pass == ConvPass::backward_filter;
  int64_t taps = 1;
  double inside = 1;       // the share of products that clip_taps leaves
  double most_inside = 1;  // the same for the pixel that keeps the most
  for (int axis = 0; axis < 3; ++axis) {
    const ops::Window window = conv.windows()[axis];
    const int64_t tile = axis == 0 ? 1 : conv.filter_tile[axis - 1];
    const int64_t size = data ? window.input : window.output;
    const int64_t phases = data ? std::min(window.stride, size) : 1;
    tap_steps_[axis] = data ? window.stride / std::gcd(window.stride, window.dilation) : 1;
    positions_[axis] = conv.local() ? ceil_div(size, tile) : phases;
    grid_[axis] = conv.local() ? tile : ceil_div(size, phases);
    const int64_t axis_taps = ceil_div(window.taps, tap_steps_[axis]);
    taps *= axis_taps;
    // With a small batch, a tile spans much of a row.
    if (!filter && !conv.on_volumes() && conv.taps() <= most_clipped_taps &&
        (axis == 1 || conv.local() || conv.batch() >= 32)) {
      inside *= static_cast<double>(pairs_inside(window)) / static_cast<double>(size * axis_taps);
      const int64_t reach = std::min(axis_taps, data ? window.output : window.input);
      most_inside *= static_cast<double>(reach) / static_cast<double>(axis_taps);
    }
  }
  const Layout& images = data ? conv.y : conv.x;
  const int64_t tap_channels = data ? conv.group_outputs() : conv.group_inputs();
  count = conv.groups * positions_[0] * positions_[1] * positions_[2];
  rows = filter ? taps * tap_channels : pixels();
  columns = data ? conv.group_inputs() : conv.group_outputs();
  reduction = filter ? pixels() : taps * tap_channels;

  // With the channels innermost, the pixels may come in any order.
  const bool any_order = conv.x.strides[1] == 1 && conv.y.strides[1] == 1 && conv.batch() >= 8;
  batch_fastest_ = conv.local() || batch_is_innermost(images) || (any_order && inside < 0.93);
  const Walk channels = walk_along(images, 1, tap_channels);
  const Walk filter_channels =
      walk_along(conv.w, data ? filter_k_axis : filter_c_axis, tap_channels);
  const Walk filter_flat = walk_flat(conv.w, filter_c_axis, true);
  channels_fastest_ = data || channels.stride == 1 ||
                      filter_channels.stride <= filter_flat.stride ||
                      (!filter && batch_fastest_ && conv.filter_strides().k == 1);
  if (batch_fastest_ && channels_fastest_ && inside < 0.97) {
    share_kept = inside;
    most_kept_ = most_inside;
  }

  // whole_planes says that consecutive pixels of the product are consecutive in the tensor.
  const auto pixels_of = [&](const Layout& layout, bool whole_planes) {
    if (batch_fastest_) return walk_along(layout, 0, conv.batch());
    const Walk walk = walk_flat(layout, 2, whole_planes);
    return whole_planes ? walk : Walk{walk.stride, 1};
  };
  const Walk image_pixels = pixels_of(images, conv.is_pointwise());
  const Walk image_taps =
      channels_fastest_ ? channels : Walk{walk_flat(images, 2, false).stride + 1, 1};
  const Walk filter_taps = channels_fastest_ ? filter_channels : filter_flat;
  const Walk filter_columns = walk_along(conv.w, data ? filter_c_axis : filter_k_axis, columns);
  const Layout& others = data ? conv.x : conv.y;
  const Walk other_pixels = pixels_of(others, !data || count == conv.groups);
  const Walk other_columns = walk_along(others, 1, columns);

  a = filter ? finer_of(image_pixels, image_taps) : finer_of(image_taps, image_pixels);
  b = filter ? finer_of(other_pixels, other_columns) : finer_of(filter_taps, filter_columns);
  result = filter ? finer_of(filter_taps, filter_columns) : finer_of(other_pixels, other_columns);
}

int64_t Product::partial_bytes(int64_t splits) const {
  return splits == 1 ? 0 : splits * results() * size_of(accumulator_of(conv.dtype()));
}

Product::Schedule Product::schedule(const Capabilities& device, const Tile& tile) const {
  const int64_t tiles = count * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns);
  const int64_t steps = ceil_div(reduction, tile.reduction);
  const int64_t slots = device.compute_units * tile.resident_groups;
  // A locally connected layer's tile has one position, so each scattered result takes a sector.
  const double scattered_cycles = conv.local() ? 3.5 : 1.0;
  // The phases of a strided gradient take turns along a row.
  const bool interleaves = conv.pass == ConvPass::backward_data && result.along_first &&
                           !batch_fastest_ && positions_[2] > 1;
  const double store_cycles =
      tile.rows * tile.columns *
      (result.contiguous && !interleaves ? 0.25 + 0.2 / result.width : scattered_cycles);
  const auto with = [&](int64_t splits) {
    const auto share = static_cast<double>(ceil_div(steps, splits));
    const int64_t each = ceil_div(tiles * splits, device.compute_units);
    const auto last_wave = static_cast<double>((each - 1) % tile.resident_groups + 1);
    const double turns = static_cast<double>(each) + std::max(0.0, tile.busy_groups - last_wave);
    const auto waves = static_cast<double>(ceil_div(tiles * splits, slots));
    const double cycles = overlapped(turns * (share * tile.step_cycles + store_cycles),
                                     waves * (share * most_kept_ * tile.step_latency + 2500));
    // Tiles that skip taps are uneven, and the longest may end well after the others.
    const auto neighbours = static_cast<double>(std::min(each, tile.resident_groups));
    const double unevenness = share_kept > 0 ? most_kept_ / share_kept - 1 : 0;
    const double tail = unevenness / 2 * neighbours * share * tile.step_cycles;
    const double seconds =
        overlapped((cycles + tail) / cycles_per_second, memory_seconds(device, conv));
    return Schedule{tile,
                    splits,
                    {tiles * splits, tile.group_size},
                    launch_seconds + seconds + sum_splits_seconds(device, splits)};
  };
  Schedule best = with(1);
  for (const int64_t groups : {slots / 4, slots / 2, slots, 2 * slots, 3 * slots, 6 * slots}) {
    const Schedule other = with(std::clamp<int64_t>(groups / tiles, 1, steps));
    if (other.seconds < best.seconds) best = other;
  }
  return best;
}

bool Product::wide_indices(int64_t splits) const {
  // Sites are also worked out in the padding, and tiles overhang their indices.
  int64_t longest = std::max({rows, reduction, splits > 1 ? splits * results() : 0});
  const ops::Axes x = ops::strides_of(conv.x), y = ops::strides_of(conv.y);
  for (const auto& [window, axis] :
       {std::pair(conv.frames, &ops::Axes::d), std::pair(conv.rows, &ops::Axes::h),
        std::pair(conv.columns, &ops::Axes::w)}) {
    const int64_t stride = std::max(std::abs(x.*axis), std::abs(y.*axis));
    if (stride > ops::max_extent) return true;
    longest = std::max(longest, 4 * (std::abs(window.pad) + window.span()) * stride);
  }
  const auto reach = [](const Layout& layout) {
    return layout.reach().highest - layout.reach().lowest;
  };
  return std::max({longest, reach(conv.x), reach(conv.w), reach(conv.y)}) > ops::max_extent;
}

Program Product::geometry(Program program, int64_t splits) const {
  define_layer(program, conv)
      .compute_as(conv.dtype())
      .wide_indices(wide_indices(splits))
      .define("T", conv.dtype())
      .define("RESULT", conv.result().dtype)
      .define("PASS", static_cast<int>(conv.pass))
      .define("LOCAL_FILTERS", conv.local())
      .define("ONE_PRODUCT_PER_GROUP", count == conv.groups)
      .define("FILTER_TILE_H", conv.filter_tile[0])
      .define("FILTER_TILE_W", conv.filter_tile[1])
      .define("CLIP_TAPS", clips_taps())
      .define("TAP_STEP_D", tap_steps_[0])
      .define("TAP_STEP_H", tap_steps_[1])
      .define("TAP_STEP_W", tap_steps_[2])
      .define("BATCH_FASTEST", batch_fastest_)
      .define("CHANNELS_FASTEST", channels_fastest_)
      .define("A_ALONG_REDUCTION", a.along_first)
      .define("B_ALONG_REDUCTION", b.along_first)
      .define("RESULT_ALONG_ROWS", result.along_first)
      .define("SPLIT", splits > 1);
  return program;
}

Arguments Product::arguments(int64_t splits) const {
  Arguments arguments(conv.dtype(), wide_indices(splits));
  for (const auto field : {&ops::Window::input, &ops::Window::output, &ops::Window::pad}) {
    for (const ops::Window& window : conv.windows()) arguments.index(window.*field);
  }
  add_strides(arguments, conv.x);
  add_strides(arguments, conv.y);
  arguments.index(conv.filter_strides().p).index(conv.filter_strides().q);
  add_filter_strides(arguments, conv);
  arguments.index(pixels()).index(positions_[1]).index(positions_[2]).index(count).index(splits);
  if (batch_fastest_) return arguments.divisor(conv.batch()).divisor(grid_[2]).divisor(grid_[1]);
  return arguments.divisor(grid_[2]).divisor(grid_[1]).divisor(grid_[0]);
}

Executor Product::launcher(const Program& program, const Grid& grid, int64_t splits) const {
  const Operand& first = conv.pass == ConvPass::backward_data ? conv.y : conv.x;
  const Operand& second = conv.pass == ConvPass::backward_filter ? conv.y : conv.w;
  return [kernel = EpilogueKernel(program, conv.epilogue(), conv.dtype()),
          arguments = arguments(splits), grid, first, second,
          target = conv.result()](Stream& stream, const Call& call) {
    arguments.launch(kernel.in(call), stream, grid,
                     {call[first], call[second], call[target], call.workspace}, call.alpha,
                     call.beta);
  };
}

Program Product::program(Accelerator& device, const char* path, const char* entry,
                         const Schedule& schedule) const {
  return geometry({device, path, entry, schedule.tile.group_size}, schedule.splits)
      .define("TILE_ROWS", schedule.tile.rows)
      .define("TILE_COLUMNS", schedule.tile.columns)
      .define("STEP_LENGTH", schedule.tile.reduction);
}

Executor Product::executor(Accelerator& device, const Program& program,
                           const Schedule& schedule) const {
  Executor multiply = launcher(program, schedule.grid, schedule.splits);
  return schedule.splits == 1 ? multiply : in_turn(multiply, sum_splits(device, schedule.splits));
}

Executor Product::sum_splits(Accelerator& device, int64_t splits) const {
  const int group_size = std::min(256, device.capabilities().max_group_size);
  const int64_t width = std::gcd(4, result.along_first ? rows : columns);
  // Few results with many splits would leave the device idle.
  const int64_t busy_items = int64_t{device.capabilities().compute_units} * 512;
  int slices = results() / width >= busy_items ? 1 : splits >= 16 ? 8 : splits >= 4 ? 2 : 1;
  if (splits >= 128 && 64 * results() / width < busy_items) slices = 32;
  Program source =
      geometry({device, "gpu/conv/product/sum_splits.cl", "conv_sum_splits", group_size}, splits);
  source.define("WIDTH", width).define("SLICES", slices);
  Grid grid{ceil_div(results() / width, group_size / slices), group_size};
  start_early_and_apart(grid, device);
  return launcher(source, grid, splits);
}

double Product::sum_splits_seconds(const Capabilities& device, int64_t splits) const {
  return splits == 1 ? 0 : launch_seconds + memory_seconds(device, partial_bytes(splits));
}

}  // namespace lamina::gpu
