#include "ops/patches.hpp"

#include "core/loop_nest.hpp"
#include "ops/chain.hpp"

namespace lamina::ops {
namespace {

// The patches' leading axes, and then the image's last two.
Dims shape_of_images(const Operand& image, const Operand& patches) {
  Dims shape(patches.shape.begin(), patches.shape.end() - 3);
  shape.push_back(image.shape[image.rank() - 2]);
  shape.push_back(image.shape[image.rank() - 1]);
  return shape;
}

void check(const Operand& image, const Operand& corners, const Operand& probe,
           const Operand& patches) {
  if (is_integer(image.dtype) || is_16_bit(image.dtype)) {
    fail(LAMINA_INVALID_TYPE, image.name, ": expected float32, float64 or a complex type, got ",
         image.dtype);
  }
  for (const Operand* other : {&probe, &patches}) require_type_of(*other, image);
  if (corners.dtype != DType::int32 && corners.dtype != DType::int64) {
    fail(LAMINA_INVALID_TYPE, corners.name, ": expected int32 or int64, got ", corners.dtype);
  }
  require_frames(image);
  require(patches.rank() >= 3, patches.name, ": expected the shape (..., n, p, q), got ",
          patches.shape);
  require_shape(corners, {patches.shape[patches.rank() - 3], 2});
  require(probe.broadcasts_to(patches.shape), probe.name, ": the shape ", probe.shape,
          " does not broadcast to ", patches.shape, ", the shape of ", patches.name);
  require(image.broadcasts_to(shape_of_images(image, patches)), image.name,
          ": the leading axes of ", image.shape, " do not broadcast to those of ", patches.name,
          ", which is ", patches.shape);
  for (const Operand* operand : {&image, &patches}) {
    if (std::ranges::max(operand->shape) <= max_extent) continue;
    fail(LAMINA_UNSUPPORTED, operand->name, ": the shape ", operand->shape,
         " has an axis longer than the limit of ", max_extent);
  }
}

Patches arranged(bool scatters, const Operand& image, const Operand& corners, const Operand& factor,
                 const Operand& patches) {
  const int leading = patches.rank() - 3;
  std::vector<Layout> batches;
  const auto placed = [&](const Operand& operand, const Layout& view) {
    const int64_t* strides = view.strides.begin();
    batches.push_back({view.dtype,
                       {view.shape.begin(), view.shape.begin() + leading},
                       {strides, strides + leading}});
    return PatchOperand{operand,
                        {},
                        view.rank() == patches.rank() ? strides[leading] : 0,
                        strides[view.rank() - 2],
                        strides[view.rank() - 1]};
  };
  Dims terms = patches.shape;
  terms[leading] = corners.shape[0];
  const Dims images = shape_of_images(image, patches);
  Patches problem{scatters,
                  {},
                  terms[leading],
                  terms[leading + 1],
                  terms[leading + 2],
                  images[leading],
                  images[leading + 1],
                  placed(image, image.broadcast_to(images)),
                  placed(factor, factor.broadcast_to(terms)),
                  placed(patches, patches),
                  corners};
  batches = simplify_loops(batches);
  problem.batch = batches[0].shape;
  problem.image.batch_strides = batches[0].strides;
  problem.factor.batch_strides = batches[1].strides;
  problem.patches.batch_strides = batches[2].strides;
  return problem;
}

}  // namespace

double Patches::terms() const {
  return static_cast<double>(batch.product() * count * rows * columns);
}

double Patches::flops() const { return (is_complex(image.dtype) ? 8 : 2) * terms(); }

Patches describe_gather_patches(const Operand& image, const Operand& corners, const Operand& probe,
                                const Operand& patches) {
  check(image, corners, probe, patches);
  return arranged(false, image, corners, probe, patches);
}

Chain describe_scatter_patches(const Operand& patches, const Operand& corners, const Operand& probe,
                               const Operand& image) {
  check(image, corners, probe, patches);
  Chain chain({patches, corners, probe, image});
  const Dims shape = shape_of_images(image, patches);
  const bool sums = shape.product() != image.count();
  const Operand terms = sums ? chain.steps.temporary(image.dtype, shape) : image;
  chain.links = {arranged(true, terms, corners, probe, patches)};
  if (sums) chain.close_with(describe_reduce(LAMINA_REDUCE_DESC_INIT, terms, image));
  return chain;
}

Chain describe_probe_gradient(const Operand& image, const Operand& corners, const Operand& patches,
                              const Operand& dprobe) {
  check(image, corners, dprobe, patches);
  // Enough sums to occupy any device, and none so long that its rounding errors add up.
  constexpr int64_t wanted_sums = 1 << 18;
  constexpr int64_t longest_run = 128;
  const int axis = patches.rank() - 3;
  const bool shared = dprobe.rank() < 3 || dprobe.shape[dprobe.rank() - 3] == 1;
  const int64_t run =
      shared ? std::clamp<int64_t>(patches.count() / wanted_sums, 1, longest_run) : 1;
  Dims shape = patches.shape;
  shape[axis] = ceil_div(shape[axis], run);

  Chain chain({image, corners, patches, dprobe});
  const Operand sums = chain.steps.temporary(image.dtype, shape);
  Patches gather = arranged(false, image, corners, patches, sums);
  gather.conjugates = true;
  gather.run = run;
  chain.links = {gather};
  chain.close_with(describe_reduce(LAMINA_REDUCE_DESC_INIT, sums, dprobe));
  return chain;
}

}  // namespace lamina::ops
