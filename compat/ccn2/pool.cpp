// Pooling and resizing.
#include "ccn2/matrix.hpp"

using namespace lamina::compat;
using namespace lamina::compat::ccn2;

namespace {

// Windows along the first `axes` of the descriptor's pairs.
lamina_pool_desc windows(lamina_pool_mode mode, int axes, int size, long start, int stride) {
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
  for (int axis = 0; axis < axes; ++axis) {
    desc.window[axis] = size;
    desc.stride[axis] = stride;
    desc.pad_before[axis] = -start;
  }
  desc.mode = mode;
  desc.rounding = LAMINA_ROUND_EXPLICIT;
  desc.ties = LAMINA_TIES_ALL;
  desc.lowest = -2e38F;
  return desc;
}

lamina_pool_desc within_maps(lamina_pool_mode mode, int subsX, int startX, int strideX) {
  require_positive("subsX", subsX);
  require_positive("strideX", strideX);
  return windows(mode, 2, subsX, startX, strideX);
}

lamina_pool_desc across_maps(int poolSize, int startF, int stride) {
  require_positive("poolSize", poolSize);
  require_positive("stride", stride);
  lamina_pool_desc desc = windows(LAMINA_POOL_MAX_OF_NUMBERS, 1, poolSize, startF, stride);
  desc.axes = LAMINA_POOL_CHANNELS;
  return desc;
}

void pool_within_maps(THCState* state, const lamina_pool_desc& desc, THCudaTensor* images,
                      THCudaTensor* target, int numFilters, int outputsX) {
  require_positive("outputsX", outputsX);
  Call call(state_of(state));
  const Matrix input(call, NAMED(images));
  const Maps x = square_maps_by_count(input, numFilters);
  const Maps y{x.images, x.channels, outputsX, outputsX};
  call.add(lamina_plan_pool_forward, desc, {}, x.of(input.view),
           written(result_maps(call, NAMED(target), y)), nullptr);
  call.run();
}

void undo_maximum(Call& call, const lamina_pool_desc& desc, const Maps& x, const Maps& y,
                  THCudaTensor* images, THCudaTensor* maxGrads, THCudaTensor* maxActs,
                  THCudaTensor* target, Scaling scaling) {
  call.add(lamina_plan_pool_backward_by_value, desc, scaling, x.of(call, NAMED(images)),
           y.of(call, NAMED(maxActs)), y.of(call, NAMED(maxGrads)),
           written(result_maps(call, NAMED(target), x, scaling)));
  call.run();
}

}  // namespace

void convLocalMaxPool(THCState* state, THCudaTensor* images, THCudaTensor* target, int numFilters,
                      int subsX, int startX, int strideX, int outputsX) {
  guarded([&] {
    pool_within_maps(state, within_maps(LAMINA_POOL_MAX_OF_NUMBERS, subsX, startX, strideX), images,
                     target, numFilters, outputsX);
  });
}

void convLocalAvgPool(THCState* state, THCudaTensor* images, THCudaTensor* target, int numFilters,
                      int subsX, int startX, int strideX, int outputsX) {
  guarded([&] {
    pool_within_maps(state, within_maps(LAMINA_POOL_AVERAGE_UNPADDED, subsX, startX, strideX),
                     images, target, numFilters, outputsX);
  });
}

void convLocalMaxUndo(THCState* state, THCudaTensor* images, THCudaTensor* maxGrads,
                      THCudaTensor* maxActs, THCudaTensor* target, int subsX, int startX,
                      int strideX, int outputsX) {
  guarded([&] {
    Call call(state_of(state));
    const Matrix input(call, NAMED(images));
    const long channels =
        square_maps_by_side({call, NAMED(maxGrads)}, "outputsX", outputsX).channels;
    const long side = input.side_over({channels});
    undo_maximum(call, within_maps(LAMINA_POOL_MAX_OF_NUMBERS, subsX, startX, strideX),
                 {input.columns(), channels, side, side},
                 {input.columns(), channels, outputsX, outputsX}, images, maxGrads, maxActs, target,
                 {});
  });
}

void convLocalAvgUndo(THCState* state, THCudaTensor* avgGrads, THCudaTensor* target, int subsX,
                      int startX, int strideX, int outputsX, int imgSize) {
  guarded([&] {
    require_positive("imgSize", imgSize);
    Call call(state_of(state));
    const Matrix gradient(call, NAMED(avgGrads));
    const Maps y = square_maps_by_side(gradient, "outputsX", outputsX);
    const Maps x{y.images, y.channels, imgSize, imgSize};
    call.add(lamina_plan_pool_backward,
             within_maps(LAMINA_POOL_AVERAGE_UNPADDED, subsX, startX, strideX), {},
             y.of(gradient.view), nullptr, written(result_maps(call, NAMED(target), x)));
    call.run();
  });
}

void convCrossMapMaxPool(THCState* state, THCudaTensor* images, THCudaTensor* target, int startF,
                         int poolSize, int numOutputs, int stride, int imgSize) {
  guarded([&] {
    require_positive("numOutputs", numOutputs);
    Call call(state_of(state));
    const Matrix input(call, NAMED(images));
    const Maps x = square_maps_by_side(input, "imgSize", imgSize);
    const Maps y{x.images, numOutputs, imgSize, imgSize};
    call.add(lamina_plan_pool_forward, across_maps(poolSize, startF, stride), {}, x.of(input.view),
             written(result_maps(call, NAMED(target), y)), nullptr);
    call.run();
  });
}

void convCrossMapMaxPoolUndo(THCState* state, THCudaTensor* images, THCudaTensor* maxGrads,
                             THCudaTensor* maxActs, THCudaTensor* target, int imgSize, int startF,
                             int poolSize, int stride, float scaleTargets, float scaleOutputs) {
  guarded([&] {
    Call call(state_of(state));
    const Maps x = square_maps_by_side({call, NAMED(images)}, "imgSize", imgSize);
    const Maps y{x.images, Matrix(call, NAMED(maxActs)).rows_over({imgSize, imgSize}), imgSize,
                 imgSize};
    undo_maximum(call, across_maps(poolSize, startF, stride), x, y, images, maxGrads, maxActs,
                 target, {scaleOutputs, scaleTargets});
  });
}

void convResizeBilinear(THCState* state, THCudaTensor* images, THCudaTensor* target, int imgSize,
                        int tgtSize, float scale) {
  guarded([&] {
    require_positive("tgtSize", tgtSize);
    require(scale > 0 && std::isfinite(scale), "scale: must be positive and finite, got ", scale);
    Call call(state_of(state));
    const Matrix input(call, NAMED(images));
    const Maps x = square_maps_by_side(input, "imgSize", imgSize);
    const Maps y{x.images, x.channels, tgtSize, tgtSize};
    const lamina_resize_desc desc{
        sizeof desc, LAMINA_RESIZE_BILINEAR, LAMINA_GRID_CENTERED, {scale, scale}, 0};
    call.add(lamina_plan_resize_forward, desc, {}, x.of(input.view),
             written(result_maps(call, NAMED(target), y)));
    call.run();
  });
}
