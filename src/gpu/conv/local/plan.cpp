// Locally connected layers on the tensor cores. The filter, which is the largest tensor, stays as
// it is; the images are copied so that the batch is innermost, unless it is already.
#include <utility>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/conv/local/tilings.hpp"
#include "gpu/lib/divisor.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {
namespace {

using local::Form;
using local::Tiling;

const Dims batch_innermost = {1, 2, 3, 0};

int32_t narrow(int64_t value) { return static_cast<int32_t>(value); }

// These two are laid out like the structs in layer.cuh.
struct Images {
  explicit Images(const Operand& images) {
    size = {narrow(images.shape[2]), narrow(images.shape[3])};
    std::ranges::transform(images.strides, strides.begin(), narrow);
  }

  std::array<int32_t, 2> size{};
  std::array<int32_t, 4> strides{};
};

struct Layer {
  Images x, y;
  int32_t filter_p, filter_q, filter_k;
  int32_t last_filter_vector;
  int32_t batch;
  int32_t pad_h, pad_w;
  Divisor batch_tiles, tiles_across, tiles_down;
};

int64_t vector_size(const Layout& tensor) { return max_alignment / size_of(tensor.dtype); }

bool has_batch_vectors(const Layout& images) {
  return images.vector_width(0) == vector_size(images);
}

// Whether each (c, r, s) is one run, at a known distance from a 16-byte boundary.
bool has_rows(const Layout& w) {
  int64_t run = 1;
  for (const int axis : {5, 4, 3}) {
    if (w.shape[axis] > 1 && w.strides[axis] != run) return false;
    run *= w.shape[axis];
  }
  return w.alignment == max_alignment;
}

// Rows are read in whole vectors, which must not pass either end of the filter.
bool has_readable_rows(const Layout& w) {
  const Reach reach = w.reach();
  return has_rows(w) && reach.lowest == 0 && (reach.highest + 1) % vector_size(w) == 0;
}

std::string refusal(const ops::Conv& conv, const Capabilities& device) {
  constexpr int64_t max_step = 256;
  constexpr int64_t max_pad = 1 << 20;
  if (!conv.local() || conv.tiled()) return "needs a filter for each position";
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (std::max(window.stride, window.dilation) > max_step || std::abs(window.pad) > max_pad)
      return "the stride, padding or dilation is too large";
  }
  for (const Operand* tensor : {&conv.x, &conv.w, &conv.y}) {
    // A copy may pad the batch, or the end of the filter.
    const int64_t padding =
        tensor == &conv.w ? 2 : ceil_div(round_up(conv.batch(), 8), conv.batch());
    if (!tensor->fits_int32() || tensor->count() * padding > 2 * ops::max_extent)
      return "numbers elements in 32 bits";
  }
  if (conv.pass == ops::ConvPass::backward_filter) {
    if (!has_rows(conv.w)) return "needs an aligned dw with (c, r, s) innermost";
    if (conv.batch() * size_of(conv.dtype()) > 1024) return "the batch does not fit in registers";
  }
  return tensor_core_refusal(conv, device);
}

struct Source {
  const char* path;
  const char* entry;
};

// In the order of Form.
constexpr std::array<Source, 4> sources = {
    {{"gpu/conv/local/forward.cu", "local_forward"},
     {"gpu/conv/local/scatter.cu", "local_scatter"},
     {"gpu/conv/local/gather.cu", "local_gather"},
     {"gpu/conv/local/backward_filter.cu", "local_backward_filter"}}};

Program program_for(const Source& source, const ops::Conv& conv, const Tiling& tiling,
                    Accelerator& device) {
  Program program(device, source.path, source.entry, narrow(32 * tiling.warps));
  define_layer(program, conv)
      .define("T", conv.dtype())
      .define("FORMAT", tensor_core_format(conv.dtype()))
      .define("TILE_H", tiling.height)
      .define("TILE_W", tiling.width)
      .define("TILE_BATCH", tiling.batch)
      .define("TILE_CHANNELS", tiling.channels)
      .define("CHUNK_CHANNELS", tiling.chunk.channels)
      .define("BLOCK_CHUNKS", tiling.block_chunks)
      .define("WARP_FRAGMENTS", tiling.warp_fragments)
      .define("WARP_SLICES", tiling.warp_slices)
      .define("STEP_STRETCHES", tiling.step_stretches)
      .define("STAGES", tiling.stages)
      .define("RESIDENT_GROUPS", tiling.resident_groups)
      .define("EQUAL_SHIFTS", tiling.chunk.equal_shifts)
      .define("MAX_SHIFT", tiling.chunk.max_shift)
      .define("ROW_PITCH", tiling.chunk.row_pitch);
  return program;
}

Grid grid_for(int64_t blocks, const Tiling& tiling, const Accelerator& device) {
  return {.groups = blocks,
          .group_size = narrow(32 * tiling.warps),
          .dynamic_shared_bytes = narrow(tiling.shared_bytes),
          .starts_early = device.capabilities().can_start_early()};
}

// tiles is the number of tiles along n, h and w.
Layer layer_for(const ops::Conv& conv, const Dims& tiles) {
  const ops::ConvFilterStrides filter = conv.filter_strides();
  return {Images(conv.x),           Images(conv.y),
          narrow(filter.p),         narrow(filter.q),
          narrow(filter.k),         narrow(conv.w.reach().highest & -vector_size(conv.w)),
          narrow(conv.batch()),     narrow(conv.rows.pad),
          narrow(conv.columns.pad), Divisor(tiles[0]),
          Divisor(tiles[2]),        Divisor(tiles[1])};
}

// One kernel's work, on tensors that it can read.
struct Task {
  Form form;
  ops::Conv conv;
  Operand left, right;  // its inputs
  bool result_vectors;  // the result is images whose batch can be written in whole vectors
};

Executor prepare(const Task& task, const Tiling& tiling, Accelerator& device) {
  const ops::Conv& conv = task.conv;
  const bool filter = task.form == Form::backward_filter;
  const Program program =
      program_for(sources.at(static_cast<size_t>(tiling.form)), conv, tiling, device)
          .define("RAGGED_BATCH", filter && conv.batch() % vector_size(conv.x) != 0)
          .define("RESULT_VECTORS", task.result_vectors)
          .define("RESULT_INTERLEAVED", !filter && conv.result().strides[1] == 1);
  const EpilogueKernel kernel(program, conv.epilogue(), conv.dtype());
  const Dims tiles = tiling.tiles(conv);
  const Grid grid = grid_for(tiling.blocks(conv), tiling, device);
  return [=, layer = layer_for(conv, tiles)](Stream& stream, const Call& call) {
    kernel.in(call)(stream, grid,
                    {call[task.left], call[task.right], call[conv.result()],
                     static_cast<float>(call.alpha), static_cast<float>(call.beta), layer});
  };
}

Candidates kernels(const Task& task, Accelerator& device) {
  Candidates all;
  for (const Tiling& tiling : local::best_tilings(task.form, task.conv, device.capabilities())) {
    all.push_back(
        {tiling.name(), tiling.seconds, 0, [=, &device] { return prepare(task, tiling, device); }});
  }
  return all;
}

// The kernel writes images either straight to any layout, or batch innermost for a copy to follow.
Candidates ways_to_finish(const std::string& name, Steps steps, Task task, Accelerator& device) {
  const Candidates direct = steps.ending_with(name + "/", kernels(task, device));
  if (direct.empty()) return {Candidate::refused(name, "no tile fits in shared memory")};
  if (task.form == Form::backward_filter || task.result_vectors)
    return shortlist(direct, task.conv);

  Operand& staged = task.form == Form::forward ? task.conv.y : task.conv.x;
  const Operand result =
      std::exchange(staged, steps.temporary(staged.dtype, staged.shape, batch_innermost));
  task.result_vectors = true;
  Candidates all = rounding_once(result.dtype, [&](DType temporary) {
    return temporary != result.dtype ? direct
                                     : steps.ending_with(name + "+copy/", kernels(task, device),
                                                         steps.copy_step(staged, result));
  });
  append(all, direct);
  return shortlist(all, task.conv);
}

// The input gradient from a filter that repack.cu has first turned into fragments.
Candidates gather_candidates(Steps steps, Task task, bool beside_copy, Accelerator& device) {
  constexpr int64_t preferred_bytes = 24 << 10;
  const ops::Conv conv = task.conv;
  const std::string name = "local_gather";
  if (conv.rows.dilation > 1 || conv.columns.dilation > 1)
    return {Candidate::refused(name, "needs windows without gaps")};
  const int64_t inputs = conv.group_inputs();
  if (inputs < 8) return {Candidate::refused(name, "needs 8 input channels in a group")};

  const int64_t length = 2 * vector_size(conv.w);
  if (conv.group_outputs() % length != 0)
    return {Candidate::refused(
        name, concat("needs groups of a multiple of ", length, " output channels"))};
  int64_t channels = inputs % 16 == 0 ? 16 : inputs;
  while (inputs % (2 * channels) == 0 && 2 * channels * conv.taps() * 32 <= preferred_bytes)
    channels *= 2;
  Tiling tiling{.form = Form::gather,
                .chunk = {conv, channels},
                .height = 1,
                .width = 1,
                .batch = 32,
                .warps = 8,
                .resident_groups = 3};
  tiling.shared_bytes = length * tiling.chunk.row_pitch;
  if (tiling.shared_bytes > 3 * preferred_bytes)
    return {Candidate::refused(name, "no tile fits in shared memory")};

  const int64_t row_sets = conv.groups * conv.positions() * conv.group_outputs() / length;
  const Operand fragments = steps.temporary(
      DType::uint8, {row_sets * ceil_div(inputs, 16) * conv.taps() * local::fragment_bytes});
  const auto prepare_repack = [=, &device]() -> Executor {
    const auto kernel =
        program_for({"gpu/conv/local/repack.cu", "local_repack"}, conv, tiling, device)
            .define("BESIDE_COPY", beside_copy)
            .compile();
    const Grid grid = grid_for(row_sets * tiling.chunk.count, tiling, device);
    const Layer layer = layer_for(conv, {1, conv.rows.output, conv.columns.output});
    return [=](Stream& stream, const Call& call) {
      (*kernel)(stream, grid, {call[conv.w], call[fragments], layer});
    };
  };
  steps.then({"repack",
              (beside_copy ? 0 : launch_seconds) +
                  memory_seconds(device.capabilities(), conv.w.bytes() + fragments.bytes()),
              0, prepare_repack});
  task.form = Form::gather;
  task.right = fragments;
  return ways_to_finish(name, steps, task, device);
}

}  // namespace

Candidates local_candidates(const ops::Conv& conv, Accelerator& device) {
  if (std::string why = refusal(conv, device.capabilities()); !why.empty())
    return {Candidate::refused("local", why)};
  const bool data = conv.pass == ops::ConvPass::backward_data;
  const bool filter = conv.pass == ops::ConvPass::backward_filter;

  Steps steps = steps_for(conv, device);
  ops::Conv staged = conv;
  if (!data && !has_batch_vectors(conv.x)) staged.x = steps.copy_of(conv.x, batch_innermost);
  if ((data || filter) && !has_batch_vectors(conv.y))
    staged.y = steps.copy_of(conv.y, batch_innermost);
  if (!filter && !has_readable_rows(conv.w)) {
    staged.w = viewed_as(steps.temporary(conv.dtype(), {conv.w.count()}), conv.w.shape,
                         Layout::packed(conv.dtype(), conv.w.shape).strides);
    steps.then(steps.copy_step(conv.w, staged.w));
  }

  const Task task{data     ? Form::scatter
                  : filter ? Form::backward_filter
                           : Form::forward,
                  staged, data ? staged.y : staged.x, filter ? staged.y : staged.w,
                  !filter && has_batch_vectors(conv.result())};
  Candidates all = ways_to_finish(data ? "local_scatter" : "local", steps, task, device);
  const bool only_dy_copied = staged.y.slot != conv.y.slot && staged.w.slot == conv.w.slot;
  if (data) append(all, gather_candidates(steps, task, only_dy_copied, device));
  return all;
}

}  // namespace lamina::gpu
