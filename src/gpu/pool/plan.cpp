#include "core/error.hpp"
#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu {
namespace {

constexpr int row_axis = 2;
constexpr int column_axis = 3;
// The tiled kernels hold all that they load in registers.
constexpr int64_t max_tiled_taps = 4;
constexpr int64_t max_tiled_stride = 4;

// The Axis of window.cl.
IndexFields axis_fields(const ops::Window& window, const Views& tensors, int axis, bool wide) {
  return IndexFields(wide).add({window.input, window.output, window.taps, window.stride,
                                window.dilation, window.pad, tensors[0].strides[axis],
                                tensors[1].strides[axis], tensors[2].strides[axis]});
}

// What the kernels share.
class Setup {
 public:
  Setup(const ops::Pool& problem, Accelerator& device, const char* path, const char* entry)
      : problem_(problem),
        tensors_{problem.x, problem.y,
                 problem.indices ? Layout(problem.indices) : nowhere(problem.y.shape)},
        wide_(need_wide_indices(tensors_) || has_far_coordinates(problem)),
        group_size_(streaming_group_size(device)),
        program(device, path, entry, group_size_),
        arguments(problem.x.dtype, wide_) {
    program.compute_as(problem.x.dtype)
        .wide_indices(wide_)
        .define("T", problem.x.dtype)
        .define("INDEX", problem.indices ? problem.indices.dtype : DType::uint8);
  }

  // Packs run along the batch or the channels, whichever is the result's finest axis.
  int pack_axis() const { return finest_axis(problem_.result()) == 0 ? 0 : 1; }
  int widest_pack() const {
    return pack_width({tensors_.begin(), tensors_.end() - (problem_.indices ? 0 : 1)}, pack_axis(),
                      problem_.x.dtype);
  }

  // One work-item for each pack of planes and each of rows x columns tiles, in the result's order.
  Executor finish(int width, int64_t rows, int64_t columns) const {
    const Dims shape{problem_.x.shape[0], problem_.x.shape[1], rows, columns};
    Views views{problem_.result()};
    for (const Layout& tensor : tensors_)
      views.push_back({tensor.dtype, shape, {tensor.strides[0], tensor.strides[1], 0, 0}});
    views.front().shape = shape;
    views.push_back(coordinate(shape, row_axis));
    views.push_back(coordinate(shape, column_axis));
    views = simplify_loops(stepped(views, pack_axis(), width));

    const Loops tiles({views.begin() + 1, views.end()}, wide_);
    const Grid grid{ceil_div(tiles.count(), group_size_), group_size_};
    return [tiles, grid, problem = problem_, kernel = program.compile(), fixed = arguments,
            rows = axis_fields(problem_.rows, tensors_, row_axis, wide_),
            columns = axis_fields(problem_.columns, tensors_, column_axis, wide_)](
               Stream& stream, const Call& call) {
      fixed.launch(*kernel, stream, grid,
                   {call[problem.x], call[problem.y], call[problem.indices], tiles, rows, columns},
                   call.alpha, call.beta);
    };
  }

 private:
  // Whether numbering the pixels of the padded image, with a tile's overhang, could pass 32 bits.
  static bool has_far_coordinates(const ops::Pool& problem) {
    const auto extent = [](const ops::Window& window) {
      return static_cast<double>(window.input + std::abs(window.pad) +
                                 (window.output + 8) * window.stride + window.span());
    };
    return extent(problem.rows) * extent(problem.columns) > 0x1p30;
  }

  const ops::Pool& problem_;
  Views tensors_;
  bool wide_;
  int group_size_;

 public:
  Program program;
  Arguments arguments;
};

Executor prepare_direct(const ops::Pool& problem, Accelerator& device) {
  Setup setup(problem, device, "gpu/pool/direct.cl", "pool_direct");
  setup.program.define("FORWARD", problem.pass == ops::Pass::forward);
  setup.arguments.integer(static_cast<bool>(problem.indices));
  const Dims& shape = problem.result().shape;
  return setup.finish(1, shape[row_axis], shape[column_axis]);
}

Executor prepare_tiled_forward(const ops::Pool& problem, Accelerator& device) {
  Setup setup(problem, device, "gpu/pool/tiled_forward.cl", "pool_tiled");
  const int width = setup.widest_pack();
  const int64_t tile_rows = width > 1 ? 1 : 4;
  setup.program.define("ROW_TAPS", problem.rows.taps)
      .define("COLUMN_TAPS", problem.columns.taps)
      .define("ROW_STRIDE", problem.rows.stride)
      .define("HAS_INDICES", static_cast<bool>(problem.indices))
      .define("WIDTH", width)
      .define("TILE_ROWS", tile_rows);
  return setup.finish(width, ceil_div(problem.rows.output, tile_rows), problem.columns.output);
}

Executor prepare_tiled_backward(const ops::Pool& problem, Accelerator& device) {
  Setup setup(problem, device, "gpu/pool/tiled_backward.cl", "pool_tiled");
  const ops::Window& rows = problem.rows;
  const ops::Window& columns = problem.columns;
  const int width = setup.widest_pack();
  const int64_t tile_rows = round_up(width > 1 ? 1 : 8, rows.stride);
  const int64_t tile_columns = width > 1 ? columns.stride : 1;
  setup.program.define("ROW_TAPS", rows.taps)
      .define("COLUMN_TAPS", columns.taps)
      .define("ROW_STRIDE", rows.stride)
      .define("COLUMN_STRIDE", columns.stride)
      .define("WIDTH", width)
      .define("TILE_ROWS", tile_rows)
      .define("TILE_COLUMNS", tile_columns);
  // The image starts this far into the first window's stride.
  const int64_t row_phase = floor_mod(rows.pad, rows.stride);
  const int64_t column_phase = floor_mod(columns.pad, columns.stride);
  const int64_t origin_phase = width > 1 ? 0 : column_phase;
  setup.arguments.index(floor_div(rows.pad, rows.stride))
      .index(floor_div(columns.pad, columns.stride))
      .index(origin_phase);
  return setup.finish(width, ceil_div(row_phase + rows.input, tile_rows),
                      ceil_div(column_phase - origin_phase + columns.input, tile_columns));
}

std::string why_not_tiled(const ops::Pool& problem) {
  for (const ops::Window& window : {problem.rows, problem.columns}) {
    if (window.dilation > 1 && window.taps > 1) return "takes no dilation";
    const int64_t last_start = (window.output - 1) * window.stride - window.pad;
    if (problem.pass == ops::Pass::forward &&
        (window.pad >= window.taps || last_start >= window.input)) {
      return "takes no window that lies wholly in the padding";
    }
    if (window.taps > max_tiled_taps)
      return concat("takes at most ", max_tiled_taps, " taps along an axis");
    if (window.stride > max_tiled_stride)
      return concat("takes strides of at most ", max_tiled_stride);
  }
  return "";
}

}  // namespace

Candidates candidates(const ops::Pool& problem, Accelerator& device) {
  const int64_t bytes =
      problem.x.bytes() + problem.y.bytes() + (problem.indices ? problem.indices.bytes() : 0);
  const auto prepare_tiled =
      problem.pass == ops::Pass::forward ? prepare_tiled_forward : prepare_tiled_backward;
  return {{.name = "tiled",
           .seconds = streaming_seconds(device, bytes),
           .prepare = [=, &device] { return prepare_tiled(problem, device); },
           .refusal = why_not_tiled(problem)},
          {.name = "direct",
           .seconds = streaming_seconds(device, 4 * bytes),
           .prepare = [=, &device] { return prepare_direct(problem, device); }}};
}

}  // namespace lamina::gpu
