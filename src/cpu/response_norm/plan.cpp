#include <cstdlib>

#include "core/loop_nest.hpp"
#include "cpu/candidates.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "cpu/response_norm/kernel.hpp"
#include "ops/response_norm.hpp"

namespace lamina::cpu {
namespace {

// The rings of such rows, and the copies of such bands, stay near the second-level cache.
constexpr int64_t longest_row = 8192;
constexpr int64_t largest_copy = 131072;
// Shorter rows leave vectors part empty, and pay too much for starting each step.
constexpr int64_t shortest_row = 24;
constexpr int64_t depth_unit = 16;

template <class T>
class ResponseNormByBands final : public Method {
 public:
  ResponseNormByBands(const ops::ResponseNorm& problem, Isa isa)
      : Method(isa, streaming_cycles(isa, problem.result().bytes() * problem.window_sums()) *
                        static_cast<double>(problem.rows.size() + problem.columns.size()) / 2),
        problem_(problem),
        transfer_(isa),
        kernels_(kernels_for<ResponseNormKernels<T>>(isa)),
        operands_{problem.result(), problem.x,
                  problem.v,        problem.dx ? problem.y : Operand{},
                  problem.dy,       problem.denominator} {
    merge_planes();
    cut_bands();
    const int64_t columns = shape()[w_axis] * tiling_.tile_size(depth_axis);
    const int64_t rows = std::min(shape()[h_axis], tiling_.tile_size(h_axis) + halo());
    for (int i = 0; i < operand_count; ++i) {
      const bool may_be_copied = i == result || (operands_[i] && !is_direct(operands_[i]));
      buffers_[i] = reserve_per_worker<T>(may_be_copied ? rows * columns : 0);
    }
    const int64_t lanes = lanes_of<T>(isa);
    scratch_stride_ = round_up(columns, lanes);
    scratch_ = reserve_per_worker<T>(scratch_stride_ *
                                     (ring_count(problem.window_sums()) * problem.rows.size() + 1));
    margin_ = round_up(problem.columns.before * tiling_.tile_size(depth_axis), lanes);
    line_ = reserve_per_worker<T>(margin_ + scratch_stride_ + margin_ + lanes);
  }

  void run(const Call& call) const override {
    for_each_task(tiling_.count(),
                  [&](int64_t task, int worker) { run_band(call, tiling_[task], worker); });
  }

 private:
  enum { result, x, v, y, dy, denominator, operand_count };
  enum { outer_axis, h_axis, depth_axis, w_axis };

  const Dims& shape() const { return operands_[result].shape; }

  // The rows that a band reads besides its own.
  int64_t halo() const { return problem_.window_sums() * (problem_.rows.size() - 1); }

  // Images and channels are alike here. The finer of them, or both as one, become the depth.
  void merge_planes() {
    std::vector<Layout> planes;
    for (const Operand& operand : operands_) {
      if (!operand) continue;
      planes.push_back({operand.dtype,
                        {operand.shape[0], operand.shape[1]},
                        {operand.strides[0], operand.strides[1]}});
    }
    planes = simplify_loops(planes);
    auto plane = planes.begin();
    for (Operand& operand : operands_) {
      if (!operand) continue;
      const int last = plane->rank() - 1;
      operand.shape = {last > 0 ? plane->shape[0] : 1, operand.shape[2], plane->shape[last],
                       operand.shape[3]};
      operand.strides = {plane->strides[0], operand.strides[2], plane->strides[last],
                         operand.strides[3]};
      ++plane;
    }
  }

  void cut_bands() {
    const Dims& strides = operands_[result].strides;
    const int64_t width = shape()[w_axis];
    tiling_ = Tiling(shape());
    tiling_.cut(w_axis, width);
    if (std::abs(strides[depth_axis]) < std::abs(strides[w_axis])) {
      tiling_.cut(depth_axis, longest_row / width, depth_unit);
    } else if (width < shortest_row) {
      tiling_.cut(depth_axis, depth_unit);
    }
    const int64_t columns = width * tiling_.tile_size(depth_axis);
    tiling_.cut(h_axis, shape()[h_axis]);
    const int64_t bands = ceil_div(workers(), tiling_.count());
    const int64_t for_cache = std::max(largest_copy / columns, 8 * halo());
    const int64_t for_workers = std::max(ceil_div(shape()[h_axis], bands), halo());
    tiling_.cut(h_axis, std::min(for_cache, for_workers));
  }

  // Whether the kernel can use the operand's bands where they lie.
  bool is_direct(const Operand& operand) const {
    const int64_t depth = tiling_.tile_size(depth_axis);
    return operand.dtype == dtype_of<T> &&
           (depth == 1 || (operand.strides[depth_axis] == 1 && shape()[depth_axis] % depth == 0)) &&
           (shape()[w_axis] == 1 || operand.strides[w_axis] == depth);
  }

  // A band of one operand, and the matrix in which the kernel finds it.
  struct Part {
    Place place;
    std::array<CopyAxis, 3> axes;
    Matrix<T> matrix;
    bool copied;
  };

  Part part_of(const Call& call, const Tile& tile, int index, int worker, Scale scale) const {
    const Operand& operand = operands_[index];
    if (!operand) return {};
    const Place place = place_in(call, operand, tile.offset_in(operand));
    if (is_direct(operand) && is_unscaled(scale)) {
      return {place, {}, {static_cast<T*>(place.data), operand.strides[h_axis]}, false};
    }
    const int64_t depth = tile.size(depth_axis);
    const int64_t columns = tile.size(w_axis) * depth;
    return {place,
            {{{tile.size(h_axis), operand.strides[h_axis], columns},
              {tile.size(w_axis), operand.strides[w_axis], depth},
              {depth, operand.strides[depth_axis], 1}}},
            {buffers_[index].in(call, worker), columns},
            true};
  }

  void commit(const Part& part, Scale scale) const {
    const auto& [rows, pixels, planes] = part.axes;
    if (part.copied) transfer_.write(part.matrix.data, {rows, pixels, planes}, part.place, scale);
  }

  void run_band(const Call& call, const Tile& tile, int worker) const {
    const bool forward = problem_.pass == ops::Pass::forward;
    const auto [up, down] = problem_.rows;
    // The backward pass adds as many mirrored sums, or has only one.
    const int64_t sums = problem_.window_sums();
    const int64_t mirrored = forward ? 0 : ceil_div(sums, 2);
    const Range rows = tile.ranges[h_axis];
    Tile inputs = tile;
    inputs.ranges[h_axis] = {
        std::max<int64_t>(0, rows.begin - (sums - mirrored) * up - mirrored * down),
        std::min(shape()[h_axis], rows.end + (sums - mirrored) * down + mirrored * up)};
    const auto input = [&](int index) {
      const Part part = part_of(call, inputs, index, worker, unscaled);
      const auto& [lines, pixels, planes] = part.axes;
      if (part.copied) transfer_.read(part.place, {lines, pixels, planes}, part.matrix.data);
      return part.matrix;
    };
    const Part target = part_of(call, tile, result, worker, scale_of(call));
    const Part saved = forward ? part_of(call, tile, denominator, worker, unscaled) : Part{};
    const int64_t first_input = inputs.ranges[h_axis].begin;
    kernels_.normalise({.input_rows = inputs.size(h_axis),
                        .first_row = rows.begin - first_input,
                        .end_row = rows.end - first_input,
                        .width = tile.size(w_axis),
                        .depth = tile.size(depth_axis),
                        .up = up,
                        .down = down,
                        .left = problem_.columns.before,
                        .right = problem_.columns.after,
                        .contrast = problem_.contrast,
                        .scale = static_cast<T>(problem_.damping.scale),
                        .power = static_cast<T>(problem_.damping.power),
                        .k = static_cast<T>(problem_.damping.k),
                        .x = input(x),
                        .v = input(v),
                        .y = input(y),
                        .dy = input(dy),
                        .denominator = forward ? saved.matrix : input(denominator),
                        .result = target.matrix,
                        .scratch = {scratch_.in(call, worker), scratch_stride_},
                        .line = line_.in(call, worker) + margin_});
    commit(target, scale_of(call));
    commit(saved, unscaled);
  }

  ops::ResponseNorm problem_;
  Transfer<T> transfer_;
  ResponseNormKernels<T> kernels_;
  std::array<Operand, operand_count> operands_;
  Tiling tiling_;
  std::array<Scratch<T>, operand_count> buffers_;
  int64_t scratch_stride_ = 0;
  int64_t margin_ = 0;
  Scratch<T> scratch_;
  Scratch<T> line_;
};

}  // namespace

Candidates candidates(const ops::ResponseNorm& problem) {
  Candidates all;
  offer<ResponseNormByBands>(all, "bands", problem, problem.result().dtype);
  return all;
}

}  // namespace lamina::cpu
