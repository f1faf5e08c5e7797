// Convolutions of volumes.
#include "cases/conv_problems.hpp"

namespace lamina::test {
namespace {

void add_dense_layers(CaseList& list) {
  const Variants common = {{f32, planar}, {tf32, interleaved}, {f16, interleaved}};
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = std::max(variant.tier, quick);
  add(list, "volume", {{2, 8, 4, 5, 3}, 16, 3, {.padding = 1}}, every);
  add(list, "volume_tiny", {{1, 2, 3, 2, 2}, 3, 2, {.stride = 2, .padding = 1}},
      {{f32, interleaved, Tier::smoke}});
  add(list, "volume_wide", {{2, 96, 3, 9, 8}, 72, 3, {.padding = 1, .activation = relu}},
      {{f32, interleaved}, {tf32, interleaved}, {bf16, interleaved, quick}, {f16, planar}});
  add(list, "volume_boxes", {{2, 12, 7, 21, 40}, 20, 3, {.padding = 1}},
      {{f32, planar}, {f32, interleaved}, {bf16, interleaved}});
  add(list, "volume_small", {{9, 160, 2, 3, 3}, 70, 3, {.padding = 1}},
      {{f32, planar}, {bf16, interleaved}, {f16, batch_last}});
  add(list, "volume_causal",
      {{1, 16, 5, 8, 8}, 24, 3, {.padding = {2, 1, 1}, .pad_after = {{0, 1, 1}}}}, common);
  add(list, "volume_stride2", {{2, 32, 7, 8, 9}, 64, 3, {.stride = 2, .padding = 1}},
      {{f32, planar}, {f32, interleaved}, {bf16, interleaved, quick}, {f16, planar}});
  add(list, "volume_2x2x2", {{2, 32, 6, 16, 16}, 64, 2, {.stride = 2}}, common);
  add(list, "volume_stride_past_filter",
      {{2, 51, 5, 6, 3}, 21, 2, {.stride = {4, 3, 1}, .padding = {1, 1, 0}, .groups = 3}}, common);
  add(list, "volume_dilated",
      {{2, 16, 9, 6, 7},
       16,
       {3, 2, 3},
       {.stride = {2, 1, 3}, .padding = {3, 0, 2}, .dilation = {3, 2, 1}}},
      common);
  add(list, "volume_padding_past_filter", {{1, 8, 2, 3, 4}, 8, 2, {.padding = {4, 1, 0}}}, common);
  add(list, "volume_cropped",
      {{2, 8, 9, 4, 4}, 8, 3, {.padding = {-2, 1, 0}, .pad_after = {{-1, 0, 1}}}}, common);
  add(list, "volume_far_padding",
      {{1, 8, 3, 4, 4}, 8, 3, {.padding = {20, 1, 18}, .dilation = {20, 1, 18}}}, common);
  add(list, "volume_huge_stride",
      {{2, 8, 4, 2, 3}, 8, {3, 1, 2}, {.stride = {1 << 27, 1, 1}, .padding = {1 << 27, 0, 0}}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "volume_groups", {{2, 64, 4, 8, 8}, 96, 3, {.padding = 1, .groups = 2}}, common);
  add(list, "volume_constant_filter",
      {{1, 40, 3, 4, 5}, 70, 3, {.padding = 1, .constant_filter = true}},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "volume_empty_batch", {{0, 4, 3, 5, 5}, 6, 3}, {{f32, planar}});
  // These are layers on images, wherever their strides allow.
  const Variants merging = {{f32, planar}, {f32, interleaved}, {bf16, interleaved}, {f16, sliced}};
  add(list, "volume_1x1x1", {{2, 16, 3, 4, 6}, 24, 1}, merging);
  add(list, "volume_1x3x3", {{2, 16, 3, 5, 6}, 24, {1, 3, 3}, {.padding = {0, 1, 1}}}, merging);
  add(list, "volume_3x1x1",
      {{2, 16, 5, 3, 4}, 24, {3, 1, 1}, {.stride = {2, 1, 1}, .padding = {1, 0, 0}}}, merging);
  add(list, "volume_1x1x3", {{2, 8, 3, 2, 7}, 8, {1, 1, 3}}, merging);
}

// On Hopper, two frames of results share the rows of a product when there are few filters.
void add_narrow_results(CaseList& list) {
  const Variants fast = {{bf16, interleaved}, {f16, planar}};
  add(list, "volume_32", {{2, 32, 4, 16, 16}, 32, 3, {.padding = 1, .activation = relu}},
      {{bf16, interleaved, quick}, {f16, planar}, {tf32, interleaved}, {f16, sliced}});
  add(list, "volume_32_odd",
      {{2, 24, 5, 18, 11}, 24, {5, 3, 3}, {.padding = {4, 1, 1}, .pad_after = {{0, 1, 1}}}}, fast);
  add(list, "volume_32_large", {{1, 40, 12, 32, 40}, 24, 3, {.padding = 1}}, {{bf16, interleaved}});
  add(list, "volume_96", {{1, 72, 4, 32, 16}, 96, 3, {.padding = 1, .activation = relu}},
      {{bf16, interleaved}});
  add(list, "volume_32_deep", {{1, 80, 8, 8, 16}, 16, 3, {.stride = {2, 1, 1}, .padding = 1}},
      fast);
  add(list, "volume_infinity",
      {.x = {1, 32, 4, 16, 8}, .k = 32, .r = 3, .desc = {.padding = 1}, .one_infinity = true},
      {{f32, planar}, {bf16, interleaved}});
}

void add_first_layers(CaseList& list) {
  add(list, "volume_first", {{2, 4, 5, 19, 18}, 32, 3, {.padding = 1, .activation = relu}},
      {{bf16, interleaved, quick},
       {f16, planar},
       {tf32, interleaved},
       {f32, planar},
       {f32, batch_last}});
  add(list, "volume_video_stem",
      {{2, 3, 5, 20, 22}, 24, {3, 7, 7}, {.stride = {1, 2, 2}, .padding = {1, 3, 3}}},
      {{f16, interleaved}, {bf16, planar}, {f32, interleaved}});
  add(list, "volume_grey",
      {{1, 1, 11, 9, 10}, 16, 3, {.stride = 2, .padding = {2, 1, 0}, .dilation = {2, 1, 1}}},
      {{f16, interleaved}, {tf32, planar}, {f64, reversed}});
  add(list, "volume_to_rgb", {{1, 24, 4, 9, 12}, 3, 3, {.padding = 1}},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "volume_first_infinity",
      {.x = {1, 6, 7, 10, 10}, .k = 8, .r = 3, .desc = {.stride = 2}, .one_infinity = true},
      {{f32, planar}, {f16, interleaved}});
}

void add_narrow_groups(CaseList& list) {
  const auto layer = [](const Shape& x, int64_t group, HeightWidth r, ConvDesc desc) {
    desc.groups = x[1] / group;
    return Layer{x, x[1], r, desc};
  };
  const Variants usual = {{f32, planar}, {f32, interleaved}, {bf16, interleaved}};
  add(list, "volume_depthwise", layer({2, 24, 5, 9, 10}, 1, 3, {.padding = 1, .activation = relu}),
      {{f32, planar},
       {f32, interleaved},
       {bf16, interleaved, quick},
       {f16, planar},
       {f64, strided},
       {f32, reversed}});
  add(list, "volume_depthwise_tiny", layer({1, 2, 3, 2, 3}, 1, 2, {.padding = 1}),
      {{f32, planar, Tier::smoke}});
  add(list, "volume_depthwise_5", layer({1, 18, 9, 17, 13}, 1, 5, {.padding = 2}), usual);
  add(list, "volume_depthwise_7", layer({1, 8, 4, 9, 8}, 1, 7, {.padding = 3}), usual);
  add(list, "volume_depthwise_stride2",
      layer({2, 20, 7, 8, 9}, 1, 3, {.stride = 2, .padding = 1, .activation = relu}), usual);
  add(list, "volume_depthwise_sparse",
      layer({1, 16, 9, 4, 5}, 1, {2, 3, 3},
            {.stride = {4, 1, 1}, .padding = {5, 1, 1}, .dilation = {2, 1, 1}}),
      usual);
  add(list, "volume_groups_of_4", layer({2, 32, 4, 7, 7}, 4, 3, {.padding = 1}), usual);
  add(list, "volume_multiplier", {{2, 6, 4, 5, 5}, 18, 3, {.groups = 6}},
      {{f32, planar}, {f16, interleaved}});
  Layer spoiled = layer({1, 8, 4, 9, 9}, 1, 3, {.padding = 1});
  spoiled.one_infinity = true;
  add(list, "volume_depthwise_infinity", spoiled, usual);
}

void add_realistic_layers(CaseList& list) {
  add(list, "volume_unet_top", {{2, 32, 24, 48, 48}, 32, 3, {.padding = 1}},
      {{bf16, interleaved, full}, {f32, planar, full}});
  add(list, "volume_unet_down", {{2, 32, 32, 48, 48}, 64, 3, {.stride = 2, .padding = 1}},
      {{f16, interleaved, full}});
  add(list, "volume_unet_bottom", {{2, 256, 8, 8, 8}, 320, 3, {.padding = 1}},
      {{bf16, interleaved, full}});
  add(list, "volume_decoder",
      {{1, 96, 4, 40, 72}, 96, 3, {.padding = {2, 1, 1}, .pad_after = {{0, 1, 1}}}},
      {{bf16, interleaved, full}});
  add(list, "volume_mednext", {{2, 32, 24, 60, 40}, 32, 5, {.padding = 2, .groups = 32}},
      {{bf16, interleaved, full}, {f32, planar, full}});
}

Layer random_layer(Random& random) {
  const auto triple = [&](int64_t lowest, int64_t highest) {
    return HeightWidth{random.integer(lowest, highest), random.integer(lowest, highest),
                       random.integer(lowest, highest)};
  };
  const auto channels = [&] { return random.pick<int64_t>({1, 2, 3, 8, 16, 17, 32}); };
  const HeightWidth r = triple(1, 3);
  const ConvDesc desc{.stride = random.one_in(2) ? triple(1, 3) : 1,
                      .padding = triple(0, 2),
                      .pad_after = triple(0, 2),
                      .dilation = random.one_in(3) ? triple(1, 3) : 1,
                      .groups = random.pick<int64_t>({1, 1, 1, 2, 5})};
  Shape x = {random.integer(1, 3), desc.groups * channels()};
  for (const auto axis : {&HeightWidth::depth, &HeightWidth::height, &HeightWidth::width})
    x.push_back((r.*axis - 1) * desc.dilation.*axis + random.integer(1, 6));
  const int64_t k = random.one_in(3) ? x[1] : desc.groups * channels();
  return {x,
          k,
          r,
          desc,
          random.pick({Bias::none, Bias::per_channel}),
          false,
          random.pick({AxisOrder{}, AxisOrder{}, kcrs, krsc, crsk, rsck})};
}

}  // namespace

void add_volume_layers(CaseList& list) {
  add_dense_layers(list);
  add_narrow_results(list);
  add_first_layers(list);
  add_narrow_groups(list);
  add_realistic_layers(list);
  Random random("volumes");
  for (int i = 0; i < 24; ++i) {
    const Layer layer = random_layer(random);
    add(list, "volume_random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
