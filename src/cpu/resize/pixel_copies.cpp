// Nearest resizing of channels-last images needs no arithmetic, and no wider type: each pixel of
// the result is a copy of its source's bytes. A task takes a few rows, or part of them, which share
// a table of the columns. Memory is the limit.
#include "cpu/resize/pixel_copies.hpp"

#include <cstring>

#include "core/steps.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "ops/planes.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t fewest_pixel_bytes = 32;
constexpr int64_t task_rows = 8;
constexpr int64_t task_columns = 512;
constexpr double pixel_cycles = 4;

class PixelCopies final : public Method {
 public:
  PixelCopies(const ops::Resize& resize, Isa isa)
      : Method(isa, streaming_cycles(isa, resize.y.bytes()) +
                        pixel_cycles * static_cast<double>(resize.y.count()) /
                            static_cast<double>(resize.y.shape[1])),
        resize_(resize),
        tiles_(resize.y.shape) {
    tiles_.cut(1, resize.y.shape[1]);
    tiles_.cut(ops::row_axis, task_rows);
    tiles_.cut(ops::column_axis, task_columns);
  }

  void run(const Call& call) const override {
    for_each_task(tiles_.count(), [&](int64_t task, int) { copy(call, tiles_[task]); });
  }

 private:
  static int64_t nearest(const ops::ResizeAxis& axis, int64_t output) {
    return static_cast<int64_t>(axis.coordinate(output));
  }

  void copy(const Call& call, const Tile& tile) const {
    const ops::Axes x = ops::strides_of(resize_.x), y = ops::strides_of(resize_.y);
    const int64_t n = tile.ranges[0].begin, d = tile.ranges[ops::frame_axis].begin;
    const Range rows = tile.ranges[ops::row_axis], columns = tile.ranges[ops::column_axis];
    const int64_t size = size_of(resize_.x.dtype), pixel_bytes = resize_.x.shape[1] * size;
    std::array<int64_t, task_columns> offsets;
    for (int64_t i = 0; i < columns.size(); ++i)
      offsets[i] = nearest(resize_.columns, columns.begin + i) * x.w * size;

    for (int64_t h = rows.begin; h < rows.end; ++h) {
      const int64_t from =
          n * x.n + nearest(resize_.frames, d) * x.d + nearest(resize_.rows, h) * x.h;
      const int64_t to = n * y.n + d * y.d + h * y.h + columns.begin * y.w;
      const char* const source = pointer_to<char>(call[resize_.x] + from * size);
      char* const result = pointer_to<char>(call[resize_.y] + to * size);
      for (int64_t i = 0; i < columns.size(); ++i)
        std::memcpy(result + i * y.w * size, source + offsets[i], pixel_bytes);
    }
  }

  ops::Resize resize_;
  Tiling tiles_;
};

}  // namespace

void offer_pixel_copies(Candidates& all, const ops::Resize& resize) {
  const bool lie_together = resize.x.strides[1] == 1 && resize.y.strides[1] == 1;
  if (resize.linear || resize.pass != ops::Pass::forward || !lie_together ||
      resize.x.shape[1] * size_of(resize.x.dtype) < fewest_pixel_bytes)
    return;
  // Only its estimate depends on the instructions, since memcpy takes the widest that there are.
  const auto method = std::make_shared<PixelCopies>(resize, Isa::avx512);
  all.push_back(unless_scaled(candidate_of("pixel_copies", method), choose(all)));
}

}  // namespace lamina::cpu
