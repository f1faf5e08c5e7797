// Tiles span y's finest axis and one other: the first input's finest, when that differs, so that a
// change of layout reads and writes whole cache lines. Copies and fills are transfers alone.
#include <cstdlib>

#include "cpu/candidates.hpp"
#include "cpu/elementwise/kernel.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/number_transfer.hpp"
#include "cpu/lib/tiling.hpp"
#include "ops/elementwise.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t tile_bytes = 16384;
constexpr int64_t transposed_rows = 128;
// To start one, which is most of the work where the two finest axes are short.
constexpr double tile_cycles = 400;

int finest_axis(const Layout& layout) {
  int finest = layout.rank() - 1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t stride = std::abs(layout.strides[axis]);
    if (stride != 0 && stride < std::abs(layout.strides[finest])) finest = axis;
  }
  return finest;
}

bool only_moves(const ops::Elementwise& problem) {
  return problem.function == LAMINA_FILL ||
         (problem.function == LAMINA_COPY &&
          is_complex(problem.inputs[0].dtype) == is_complex(problem.y.dtype));
}

// Absent in a fill.
const Operand& first_input(const ops::Elementwise& problem) {
  return problem.inputs[problem.inputs[0] ? 0 : 1];
}

struct Tiles {
  Tiles(const ops::Elementwise& problem, int64_t buffer_size)
      : tiling(problem.y.shape), column_axis(problem.y.rank() - 1), row_axis(column_axis - 1) {
    const Operand& a = first_input(problem);
    const int64_t elements = buffer_size / std::max(parts_in(a.dtype), parts_in(problem.y.dtype));
    int64_t rows = 1;
    if (a && finest_axis(a) != column_axis) {
      row_axis = finest_axis(a);
      rows = std::min(a.shape[row_axis], transposed_rows);
    }
    const int64_t columns = tiling.cut(column_axis, elements / rows, 16);
    tiling.cut(row_axis, elements / columns, elements / columns >= 16 ? 16 : 1);
  }

  Tiling tiling;
  int column_axis;
  int row_axis;
};

template <class T>
class TiledElementwise final : private Tiles, public Method {
 public:
  TiledElementwise(const ops::Elementwise& problem, Isa isa)
      : Tiles(problem, buffer_size),
        Method(isa, streaming_cycles(isa, 2 * problem.y.bytes()) +
                        tile_cycles * static_cast<double>(tiling.count())),
        problem_(problem),
        transfer_(isa, NumberTransfer<T>::in_place),
        kernels_(kernels_for<ElementwiseKernels<T>>(isa)) {}

  void run(const Call& call) const override {
    for_each_task(tiling.count(), [&](int64_t task, int) {
      only_moves(problem_) ? move(call, tiling[task]) : compute(call, tiling[task]);
    });
  }

 private:
  static constexpr int64_t buffer_size = tile_bytes / sizeof(T);

  // For an absent operand, the scalar repeated.
  Block block_of(const Call& call, const Tile& tile, const Operand& operand, T* scalar) const {
    if (operand) return tile.block_of(call, operand, row_axis, column_axis);
    const bool complex =
        problem_.function == LAMINA_FILL ? is_complex(problem_.y.dtype) : problem_.scalar_imag != 0;
    return {scalar,
            complex ? complex_of(dtype_of<T>) : dtype_of<T>,
            tile.size(row_axis),
            tile.size(column_axis),
            0,
            0};
  }

  void move(const Call& call, const Tile& tile) const {
    alignas(cache_line) T buffer[buffer_size];
    alignas(2 * sizeof(T)) T scalar[] = {T(problem_.scalar), T(problem_.scalar_imag)};
    transfer_.copy(block_of(call, tile, problem_.inputs[0], scalar),
                   block_of(call, tile, problem_.y, scalar), buffer, scale_of(call));
  }

  void compute(const Call& call, const Tile& tile) const {
    alignas(cache_line) T buffers[4][buffer_size];
    alignas(2 * sizeof(T)) T scalar[] = {T(problem_.scalar), T(problem_.scalar_imag)};
    const Block y = block_of(call, tile, problem_.y, scalar);
    ElementwiseBlock<T> block{y.rows,    y.columns,
                              {},        transfer_.output(y, buffers[3], scale_of(call)),
                              scalar[0], scalar[1]};
    for (int i = 0; i < problem_.arity(); ++i) {
      block.inputs[i] =
          transfer_.input(block_of(call, tile, problem_.inputs[i], scalar), buffers[i]);
    }
    kernels_.apply(problem_.function, block);
    transfer_.commit(block.y, y, scale_of(call));
  }

  ops::Elementwise problem_;
  NumberTransfer<T> transfer_;
  ElementwiseKernels<T> kernels_;
};

// Single precision will do unless it would round a value that is rounded again, or not at all.
DType compute_type(const ops::Elementwise& problem) {
  const auto is_wide = [](DType dtype) {
    return part_of(dtype) == DType::float64 || dtype == DType::int32 || dtype == DType::int64;
  };
  const bool wide_source = problem.function == LAMINA_FILL || is_wide(problem.inputs[0].dtype);
  const bool wide_mask = problem.inputs[1].dtype == DType::float64;
  return is_wide(problem.y.dtype) || (wide_source && is_16_bit(problem.y.dtype)) || wide_mask
             ? DType::float64
             : DType::float32;
}

}  // namespace

Candidates candidates(const ops::Elementwise& problem) {
  ops::Elementwise movable = problem;
  if (problem.function == LAMINA_COPY && is_integer(problem.y.dtype)) {
    movable.y.dtype = movable.inputs[0].dtype = carrier_of(problem.y.dtype);
  }
  Candidates all;
  offer<TiledElementwise>(all, "tiled", movable, compute_type(movable));
  return all;
}

Candidate best_copy(const Operand& source, const Operand& destination) {
  return choose(candidates(ops::describe_copy(source, destination)));
}

}  // namespace lamina::cpu
