#include "gpu/candidates.hpp"
#include "gpu/lib/numbers.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/patches.hpp"

namespace lamina::gpu {
namespace {

Executor prepare(const ops::Patches& p, Accelerator& device) {
  const int64_t rows = p.scatters ? p.image_rows : p.rows;
  const int64_t columns = p.scatters ? p.image_columns : p.columns;
  const int64_t results = p.batch.product() * (p.scatters ? 1 : p.runs());
  StreamingKernel kernel(device, "gpu/patches/patches.cl", p.scatters ? "scatter" : "gather",
                         part_of(p.image.dtype),
                         need_wide_indices({p.image, p.factor, p.patches, p.corners}));
  const int64_t width = columns <= 8 ? 8 : columns <= 16 ? 16 : 32;
  const int64_t items_down = kernel.group_size / width;
  const bool plenty = results * rows * columns >= 2 * saturating_items(device);
  const int64_t own_rows = plenty && rows > 2 * items_down ? 4 : 1;
  const int64_t turns =
      p.scatters
          ? 1
          : std::clamp<int64_t>(results * rows * columns / (16 * saturating_items(device)), 1, 4);
  const int64_t tiles_down = ceil_div(rows, items_down * own_rows * turns);
  const int64_t tiles_across = ceil_div(columns, width);
  // A sum waits for each patch in turn, and its groups are too few to hide that.
  const int at_once = !p.scatters && p.run == 1 ? 1 : p.image.dtype == DType::complex128 ? 2 : 4;
  define_numbers(kernel.program, "T", p.image.dtype)
      .define("CORNER", p.corners.dtype)
      .define("ROWS", own_rows)
      .define("AT_ONCE", at_once)
      .define("WIDTH", width)
      .define("CONJUGATES", p.conjugates);

  IndexFields geometry(kernel.wide);
  Views batches;
  for (const ops::PatchOperand* operand : {&p.image, &p.factor, &p.patches}) {
    geometry.add({operand->patch_stride, operand->row_stride, operand->column_stride});
    batches.push_back({operand->dtype, p.batch, operand->batch_strides});
  }
  geometry.add({p.count, p.run, p.runs(), p.rows, p.columns, p.image_rows, p.image_columns,
                p.corners.strides[0], p.corners.strides[1], tiles_down, tiles_across});
  return [=, batch = Loops(batches, kernel.wide),
          launch = kernel.compile(results * tiles_down * tiles_across * kernel.group_size)](
             Stream& stream, const Call& call) {
    launch(stream,
           {call[p.result()], call[p.scatters ? p.patches : p.image], call[p.factor],
            call[p.corners], batch, geometry},
           call.alpha, call.beta);
  };
}

}  // namespace

Candidates candidates(const ops::Patches& problem, Accelerator& device) {
  const int64_t bytes = problem.image.bytes() + problem.factor.bytes() + problem.patches.bytes();
  return {{.name = "tiles", .seconds = streaming_seconds(device, bytes), .prepare = [=, &device] {
             return prepare(problem, device);
           }}};
}

}  // namespace lamina::gpu
