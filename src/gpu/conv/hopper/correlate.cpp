// The candidates that correlate.cu offers, and the copies that they need.
#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/correlation.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::hopper {
namespace {

// The same layer with each image as one row, if TMA can then read the source's planes as they lie.
// That takes a 1x1 filter, as it cannot shift them, and a type that wgmma can transpose.
std::optional<ops::Conv> as_planes(const ops::Conv& conv, bool backward) {
  const ops::Epilogue epilogue = conv.epilogue();
  if (!is_16_bit(conv.dtype()) || epilogue.saved || !epilogue.streams().empty())
    return std::nullopt;
  std::optional<ops::Conv> flat = with_flat_images(conv);
  // No tile spans two images, so small ones would leave most of it empty.
  const bool fills_tiles = conv.positions() >= panel_pixels;
  if (!flat || !fills_tiles || !map_tensor(backward ? flat->y : flat->x, pixels_innermost))
    return std::nullopt;
  return flat;
}

// Whether two frames of the last rows fit in 64, and read some of the same frames of the source.
bool suits_halves(const Correlation& problem) {
  const ops::Window& frames = problem.conv.frames;
  return (problem.rows - 1) % 64 < 32 && problem.conv.groups == 1 && frames.dilation == 1 &&
         frames.stride <= 2 && frames.taps > tap_gap(frames, problem.backward);
}

// Home tiles have 128 columns. They must have the best tile's rows, since the estimates are less
// sure of what other rows would cost. With only 64 rows, they measure up to 15% slower.
void favour_home_tiles(Candidates& all, const std::vector<TileShape>& shapes) {
  constexpr double slack = 1.02;
  const int rows = all.empty() ? 0 : shapes[&choose(all) - all.data()].rows();
  if (rows < 128) return;
  favour_home(all, slack,
              [&](size_t i) { return shapes[i].rows() == rows && shapes[i].columns == 128; });
}

Candidates tilings(const Correlation& problem, Accelerator& device) {
  Candidates all;
  std::vector<TileShape> offered;
  const ops::Conv& conv = problem.conv;
  // Wider patches are for results whose rows would otherwise be stored in half sectors.
  const int most_parts = conv.result().strides[1] != 1 && is_16_bit(conv.result().dtype) ? 2 : 1;
  std::vector<TileShape> shapes = tile_shapes(32);
  // A layer too small to fill the device is as slow as one block is to load its operands.
  for (int cluster = 2; cluster <= 8; cluster *= 2) {
    for (const int columns : {32, 64})
      shapes.push_back(
          {.row_blocks = 1, .take_turns = true, .columns = columns, .cluster = cluster});
  }
  // Halves have two sets of sums.
  std::erase_if(shapes, [&](const TileShape& shape) {
    return problem.halves && (shape.rows() > 64 || shape.cluster > 1 || shape.columns > 192);
  });
  for (int parts = problem.halves ? 1 : 0; parts <= most_parts; ++parts) {
    for (const TileShape& shape : shapes) {
      const std::optional<TiledCorrelation> tiling =
          tile(problem, shape, parts, device.capabilities());
      if (!tiling) continue;
      const std::string loads = problem.planes ? "planes-"
                                : parts == 0   ? ""
                                               : concat("patch", 8 * parts, "-");
      const Candidate kernel{
          concat("wgmma/", loads, problem.halves ? "halves-" : "", shape.name()),
          estimate(problem, *tiling, device.capabilities()), 0,
          [problem, tiling = *tiling, &device] { return prepare(problem, tiling, device); }};
      const int64_t sums = tiling->period * problem.result_phases() * (problem.halves ? 2 : 1);
      all.push_back(with_joined_totals(kernel, conv.epilogue(), sums, device));
      offered.push_back(tiling->pipeline.shape);
    }
  }
  favour_home_tiles(all, offered);
  return all;
}

// Any whole blocks of rows before the halves take a launch of their own.
Candidates tilings_in_halves(Correlation problem, Accelerator& device) {
  Correlation last = problem;
  last.halves = true;
  last.d = depth_axis(problem.conv.frames, problem.backward, true);
  last.first_row = problem.rows = problem.rows / 64 * 64;
  if (problem.rows == 0) return tilings(last, device);
  if (problem.conv.epilogue().totals) return {};
  const Candidates firsts = tilings(problem, device), lasts = tilings(last, device);
  if (firsts.empty() || lasts.empty()) return {};
  const Candidate &first = choose(firsts), &second = choose(lasts);
  return {{concat(first.name, "+", second.name), first.seconds + second.seconds, 0,
           [first, second] { return in_turn(first.prepare(), second.prepare()); }}};
}

}  // namespace

std::string fusion_refusal(const ops::Conv& conv) {
  const ops::Epilogue epilogue = conv.epilogue();
  const Operand& result = conv.result();
  for (const Operand& stream : epilogue.streams()) {
    if (!map_tensor(stream, channels_innermost))
      return concat("needs ", stream.name, " with aligned channels innermost");
  }
  const Operand& saved = epilogue.saved;
  if (!saved || (epilogue.mirrored && !epilogue.has_mask())) return "";
  if (!epilogue.has_mask()) {
    const bool alike = saved.strides == result.strides && saved.alignment >= result.alignment;
    return alike ? "" : "needs the saved values laid out like the result";
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (axis != 1 && result.strides[axis] != 8 * saved.strides[axis])
      return "needs a mask laid out like the result";
  }
  const int64_t group_rows = result.shape[1] / conv.groups;
  if (result.strides[1] != 1 || group_rows % 16 != 0 || saved.vector_width(1) < 2)
    return "needs a mask of whole 16-bit words, with its channels innermost";
  if (!epilogue.mirrored &&
      (result.vector_width(1) != 8 || !epilogue.activation.result_tells_gradient()))
    return "writes a mask only from aligned 16-bit results that tell the gradient";
  return "";
}

Candidates correlate(ops::Conv conv, Steps& steps, Accelerator& device) {
  const bool backward = conv.pass == ops::ConvPass::backward_data;
  const std::optional<ops::Conv> planes = as_planes(conv, backward);
  if (planes) conv = *planes;
  Operand& source = backward ? conv.y : conv.x;
  if (!planes && !map_tensor(source, channels_innermost))
    source = steps.copy_of(source, ops::channels_last(source));
  const bool reduction_innermost =
      map_tensor(conv.w, backward ? k_innermost : c_innermost).has_value();
  const bool rows_innermost = !reduction_innermost && is_16_bit(conv.dtype()) &&
                              map_tensor(conv.w, backward ? c_innermost : k_innermost);
  if (!reduction_innermost && !rows_innermost) {
    conv.w = steps.copy_of(
        conv.w, conv.filter_order(backward ? Dims{0, 1, 3, 4, 5, 2} : Dims{0, 1, 2, 4, 5, 3}));
  }

  const Correlation problem{conv,
                            backward,
                            source,
                            planes.has_value(),
                            rows_innermost,
                            false,
                            depth_axis(conv.frames, backward, false),
                            {conv.rows, backward},
                            {conv.columns, backward},
                            backward ? conv.group_inputs() : conv.group_outputs(),
                            backward ? conv.group_outputs() : conv.group_inputs()};
  Candidates all = tilings(problem, device);
  if (suits_halves(problem)) append(all, tilings_in_halves(problem, device));
  return all;
}

}  // namespace lamina::gpu::hopper
