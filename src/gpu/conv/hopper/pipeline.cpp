#include "gpu/conv/hopper/pipeline.hpp"

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"

namespace lamina::gpu::hopper {
namespace {

constexpr int threads = 3 * 128;
constexpr int barrier_bytes = 1024;
constexpr int staging_bytes = 2 * 2 * 64 * 80;
constexpr int tma_chunk_bytes = 64 * 64;
constexpr int max_stages = 16;
constexpr int max_sums_per_thread = 192;

// bench/survey/fit.py fits these to an H100's times.
constexpr double shared_l2_bytes_per_cycle = 80;
constexpr double row_load_cycles =
    24;  // a narrow wgmma waits for shared memory to deliver its rows
constexpr double least_step_cycles = 130;
constexpr double fragment_cycles = 250;  // when a warpgroup loads its rows with no other at work
constexpr double tile_start_cycles = 150;
constexpr double short_ring_penalty = 0.05;
constexpr double store_start_cycles = 300;
constexpr double gather_start_cycles = 900;
constexpr double gathered_bytes_per_cycle = 40;
constexpr double stream_latency_cycles = 1200;
constexpr double filling_cycles = 1000;
constexpr double exposed_tile_cycles = 50;

// Tensors of an odd rank have a depth, just before their height and width.
Dims with_depth(const Layout& layout, const Dims& axes) {
  if (layout.rank() % 2 == 0) return axes;
  const int depth = layout.rank() - 3;
  const auto moved = [&](int i) { return axes[i] >= depth ? axes[i] + 1 : axes[i]; };
  return {moved(0), moved(1), moved(2), depth, moved(3)};
}

}  // namespace

std::string TileShape::name() const {
  return concat(rows(), "x", columns, take_turns ? "t" : "",
                cluster > 1 ? concat("-split", cluster) : "");
}

std::vector<TileShape> tile_shapes(int column_step) {
  std::vector<TileShape> shapes;
  for (const auto& [row_blocks, take_turns] :
       {std::pair(1, true), {2, true}, {3, true}, {1, false}, {2, false}, {3, false}}) {
    for (int columns = column_step; columns <= 256; columns += column_step) {
      if (row_blocks * columns / 2 <= max_sums_per_thread)
        shapes.push_back({row_blocks, take_turns, columns});
    }
  }
  return shapes;
}

int Pipeline::bytes_beside_operands() const {
  return 2 * mailbox_stages * (mailbox_slots() * tma_chunk_bytes + 16) +
         (sent_results > 0 ? 0 : staging_bytes) + shape.gathered_bytes() + barrier_bytes;
}

int Pipeline::shared_bytes() const {
  return left_stages * left_bytes() + right_stages * static_cast<int>(round_up(right_bytes, 1024)) +
         bytes_beside_operands();
}

// The mailboxes get what the operands can spare, up to enough to cover the latency of memory.
bool Pipeline::fit(const Capabilities& device, int64_t fixed_left_steps) {
  mailbox_stages = sent_results > 0 ? 3 : streams > 0 ? 2 : 0;
  if (!fit_operands(device, fixed_left_steps)) return false;
  if (mailbox_stages == 0) return true;
  const int enough = streams > 0 ? 4 : 6;
  const int enough_right = right_serves_all_taps ? enough / 2 : enough;
  for (int stages = 12 / (mailbox_slots() + 1) + 3; stages > mailbox_stages; --stages) {
    Pipeline other = *this;
    other.mailbox_stages = stages;
    if (other.fit_operands(device, fixed_left_steps) && other.left_stays == left_stays &&
        other.left_stages >= std::min(left_stages, enough) &&
        other.right_stages >= std::min(right_stages, enough_right))
      *this = other;
  }
  return true;
}

bool Pipeline::fit_operands(const Capabilities& device, int64_t fixed_left_steps) {
  const int64_t room = device.local_memory_bytes - bytes_beside_operands();
  const int64_t left = left_bytes();
  const int64_t right = round_up(right_bytes, 1024);
  const auto stages_in = [](int64_t bytes, int64_t stage) {
    return static_cast<int>(std::clamp<int64_t>(bytes / stage, 0, max_stages));
  };
  const int least_right = right_serves_all_taps ? 2 : 4;
  left_stays = fixed_left_steps > 0 && fixed_left_steps <= 2 * max_stages &&
               fixed_left_steps * left + least_right * right <= room;
  if (left_stays) {
    left_stages = static_cast<int>(fixed_left_steps);
  } else if (right_serves_all_taps) {
    left_stages = std::min(halves ? max_stages : 8, stages_in(room - least_right * right, left));
  } else {
    left_stages = stages_in(room, left + right);
  }
  right_stages = stages_in(room - left_stages * left, right);
  return left_stays || left_stages >= 3;
}

double Pipeline::seconds(const Capabilities& device, const Work& work) const {
  const auto chunks = static_cast<double>(work.channel_chunks);
  const double steps = chunks * work.taps;
  const double all_slices = ((chunks - 1) * slices + last_slices) * work.taps;
  const double slice_cycles =
      shape.rows() / 64.0 *
      std::max(shape.columns / 2.0, row_load_cycles * shape.parts + shape.columns / 4.0);
  const double bookkeeping = steps * (least_step_cycles + work.further_step_cycles);
  const double multiply = std::max(all_slices * slice_cycles, bookkeeping) +
                          (turns_right && shape.take_turns ? steps * fragment_cycles : 0);

  const double left_loads = left_stays ? 0 : steps;
  const double right_loads = right_serves_all_taps ? chunks * work.patches : steps;
  const double load =
      left_loads * left_bytes() / shared_l2_bytes_per_cycle + right_loads * work.right_cycles;
  const double main =
      tile_start_cycles +
      overlapped(multiply, load) * (left_stays || left_stages > 3 ? 1 : 1 + short_ring_penalty);
  double store =
      store_start_cycles + shape.row_blocks * shape.columns * work.store_cycles_per_column;
  if (shape.cluster > 1)
    store += gather_start_cycles + shape.gathered_bytes() / gathered_bytes_per_cycle;
  if (streams > 0) {
    // What the mailbox could not hold ahead of time comes at the pace of memory's latency.
    const int64_t pieces = size_of(dtype) * shape.row_blocks * shape.columns / 64;
    const int ahead = sent_results > 0 ? mailbox_stages - 1 : mailbox_stages;
    store = std::max(store, (static_cast<double>(pieces) / ahead - 1) * stream_latency_cycles);
  }
  const double tile = shape.take_turns ? std::max(main, (main + store) / 2) : main + store;
  const auto turns = static_cast<double>(ceil_div(work.tiles, device.compute_units));
  // Nothing hides the filling of the rings or the last tile's stores, nor a little of each tile.
  return launch_seconds +
         overlapped(((turns - 1) * tile + main) / cycles_per_second, work.memory_seconds) +
         (filling_cycles + store + exposed_tile_cycles * turns) / cycles_per_second;
}

Program Pipeline::program(Accelerator& device, const char* path, const char* entry) const {
  return Program(device, path, entry, threads)
      .wgmma_width(shape.columns / shape.parts)
      .define("PARTS", shape.parts)
      .define("T", dtype)
      .define("FORMAT", tensor_core_format(dtype))
      .define("ROW_BLOCKS", shape.row_blocks)
      .define("TAKE_TURNS", shape.take_turns)
      .define("CLUSTER", shape.cluster)
      .define("SLICES", slices)
      .define("LAST_SLICES", last_slices)
      .define("LEFT_BYTES", left_bytes())
      .define("RIGHT_BYTES", right_bytes)
      .define("LEFT_STAGES", left_stages)
      .define("RIGHT_STAGES", right_stages)
      .define("STORES_BY_TMA", sent_results > 0)
      .define("TURNS_RIGHT", turns_right)
      .define("HALVES", halves)
      .define("UNROLLED_CHUNKS", unrolled_chunks)
      .define("STREAMS", streams)
      .define("MAILBOX_STAGES", mailbox_stages)
      .define("MAILBOX_SLOTS", mailbox_slots())
      .define("LEFT_STAYS", left_stays)
      .define("RIGHT_SERVES_ALL_TAPS", right_serves_all_taps);
}

Grid Pipeline::grid(const Capabilities& device, int64_t tiles) const {
  // Layers that L2 limits measured up to 15% slower when they started early, probably because their
  // blocks then take multiprocessors in any order, and neighbours no longer share their loads.
  const bool loads_little =
      left_stays || tiles * (shape.columns > 64 ? 2 : 1) <= device.compute_units;
  return {.groups = std::min<int64_t>(tiles, device.compute_units),
          .group_size = threads,
          .dynamic_shared_bytes = shared_bytes(),
          .cluster_size = shape.cluster,
          .starts_early = loads_little};
}

std::optional<cuda::MappedTensor> map_tensor(const Layout& layout, const Dims& axes) {
  constexpr int64_t max_stride_bytes = int64_t{1} << 40;
  const int64_t size = size_of(layout.dtype);
  Layout view = layout.permuted(with_depth(layout, axes));
  if (layout.alignment < 16 || (view.shape[0] > 1 && view.strides[0] != 1)) return std::nullopt;
  view.strides[0] = 1;
  for (int axis = 1; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 16 / size;
    const int64_t bytes = view.strides[axis] * size;
    if (bytes <= 0 || bytes % 16 != 0 || bytes >= max_stride_bytes) return std::nullopt;
  }
  return cuda::MappedTensor{layout.dtype, view.shape, view.strides, 128,
                            layout.dtype == DType::float32};
}

std::optional<ops::Conv> with_flat_images(ops::Conv conv) {
  if (conv.on_volumes() || !conv.is_pointwise()) return std::nullopt;
  const int64_t pixels = conv.positions();
  for (Operand* images : {&conv.x, &conv.y}) {
    const Dims& shape = images->shape;
    const Dims& strides = images->strides;
    if (shape[2] > 1 && strides[2] != shape[3] * strides[3]) return std::nullopt;
    *images = viewed_as(*images, {shape[0], shape[1], 1, pixels},
                        {strides[0], strides[1], 0, strides[3]});
  }
  conv.rows.input = conv.rows.output = 1;
  conv.columns.input = conv.columns.output = pixels;
  return conv;
}

std::optional<Layout> as_pixel_list(const Layout& images) {
  int64_t pixels = 1, stride = 0;
  for (int axis = images.rank() - 1; axis >= 0; --axis) {
    if (axis == 1 || images.shape[axis] == 1) continue;
    if (pixels == 1) stride = images.strides[axis];
    if (images.strides[axis] != stride * pixels) return std::nullopt;
    pixels *= images.shape[axis];
  }
  return Layout{images.dtype, ops::dims_like(images, {1, images.shape[1], 1, 1, pixels}),
                ops::dims_like(images, {0, images.strides[1], 0, 0, stride}), images.alignment};
}

std::optional<cuda::Im2colMap> map_windows(cuda::MappedTensor tensor, const Walk& frames,
                                           const Walk& rows, const Walk& columns, int channels,
                                           int pixels) {
  cuda::Im2colMap map{tensor, {}, {}, {}, channels, pixels};
  const int axes = tensor.shape.size() - 2;
  const int values = 1 << 16 / axes;  // that a corner or an offset can take
  for (int axis = 0; axis < axes; ++axis) {
    const Walk& walk = axis == 0 ? columns : axis == 1 ? rows : frames;
    const int64_t upper = walk.lowest + (walk.count - 1) * walk.step - (tensor.shape[1 + axis] - 1);
    if (std::min(walk.lowest, upper) < -values / 2 || std::max(walk.lowest, upper) >= values / 2 ||
        walk.step > 8 || walk.reach >= values) {
      return std::nullopt;
    }
    map.lower_corner[axis] = static_cast<int>(walk.lowest);
    map.upper_corner[axis] = static_cast<int>(upper);
    map.steps[axis] = static_cast<int>(walk.step);
  }
  return map;
}

}  // namespace lamina::gpu::hopper
