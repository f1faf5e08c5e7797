// Dense convolutions, and realistic and random layers of every kind.
#include "cases/conv_problems.hpp"

namespace lamina::test {
namespace {

void add_convolutions(CaseList& list) {
  const Variants common = {{f32, planar}, {tf32, interleaved}, {f16, interleaved}};
  // Oclgrind takes a second for each tile of a product, so its layers have few.
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = std::max(variant.tier, quick);
  add(list, "3x3", {{2, 8, 6, 5}, 16, 3, {.padding = 1}}, every);
  add(list, "tiny", {{1, 4, 3, 4}, 4, 2, {.stride = 2, .padding = 1}},
      {{f32, interleaved, Tier::smoke}});
  // The forward pass's best tile needs over 16 KiB of local memory.
  add(list, "large_tiles", {{4, 8, 8, 16}, 16, 1}, {{f64, interleaved, Tier::smoke}});
  add(list, "3x3", {{2, 8, 6, 5}, 16, 3, {.padding = 1}},
      {{tf32, planar}, {f16, sliced}, {bf16, misaligned_interleaved}, {f16, batch_last}});
  add(list, "wide", {{3, 64, 7, 6}, 72, 3, {.padding = 1, .activation = relu}},
      {{f32, interleaved}, {tf32, interleaved, quick}, {bf16, interleaved, quick}, {f16, planar}});
  add(list, "deep_and_small", {{2, 136, 5, 6}, 140, 3, {.padding = 1}}, {{f32, planar}});
  add(list, "shallow_and_large", {{2, 9, 37, 35}, 12, {8, 5}, {.padding = {3, 2}}},
      {{f32, interleaved}});
  add(list, "odd_counts", {{3, 5, 9, 11}, 7, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}}},
      {{f32, planar, quick}, {f32, interleaved}, {tf32, planar}, {f16, interleaved}});
  add(list, "one_element", {{1, 1, 1, 1}, 1, 1}, {{f32, planar}, {f16, planar}});
  // On Hopper, a cluster of blocks shares these reductions.
  add(list, "long_reduction", {{1, 256, 5, 4}, 40, 3, {.padding = 1, .activation = relu}},
      {{bf16, interleaved, quick}, {tf32, planar}});
  add(list, "long_ragged_reduction", {{2, 24, 3, 4}, 504, 1}, {{f16, interleaved}});
  add(list, "1x1", {{2, 40, 5, 7}, 24, 1, {}, Bias::none}, common);
  add(list, "1x1_one_pixel", {{1, 176, 1, 1}, 301, 1, {.activation = relu}}, {{f32, planar}});
  add(list, "1x1_few_pixels", {{2, 48, 2, 3}, 37, 1},
      {{f32, planar}, {f32, interleaved}, {f32, broadcast}, {f64, sliced}});
  add(list, "1x1_few_short_pixels", {{3, 48, 1, 1}, 37, 1}, {{bf16, interleaved}, {f16, planar}});
  add(list, "1x1_few_odd_pixels", {{5, 35, 1, 3}, 18, 1}, {{f32, interleaved}, {f64, planar}});
  add(list, "1x1_aligned_planes", {{3, 40, 6, 12}, 24, 1}, {{f16, planar}, {tf32, planar}});
  add(list, "1x1_float_planes", {{3, 72, 14, 14}, 280, 1, {.activation = relu}},
      {{tf32, planar, quick}});
  add(list, "1x1_deep_planes", {{2, 160, 20, 14}, 288, 1, {.groups = 2, .activation = relu}},
      {{bf16, planar}, {f16, mixed}});
  add(list, "1x1_stride2", {{2, 16, 8, 7}, 32, 1, {.stride = 2}}, common);
  add(list, "linear", {{9, 8, 7, 7}, 10, 7}, {{f32, planar}, {tf32, interleaved, quick}});
  add(list, "grey", {{3, 1, 12, 12}, 32, 5, {.padding = 2, .activation = relu}},
      {{f32, planar}, {tf32, interleaved, quick}});
  add(list, "rgb_stride4", {{2, 3, 23, 24}, 24, 11, {.stride = 4, .padding = 2}},
      {{f32, planar}, {tf32, interleaved}, {f16, interleaved, quick}});
  add(list, "rgb_stride2", {{1, 3, 32, 32}, 16, 7, {.stride = 2, .padding = 3}},
      {{f16, interleaved, quick}, {bf16, planar}, {tf32, planar}});
  const Variants strict = {{f32, planar}, {f32, interleaved}, {f64, reversed}, {f16, batch_last}};
  add(list, "from_rgb", {{2, 3, 37, 36}, 37, {7, 3}, {.stride = {2, 1}, .padding = {3, 1}}},
      strict);
  add(list, "to_rgb",
      {{2, 19, 35, 9}, 3, 5, {.padding = 2, .dilation = {1, 2}, .activation = relu}}, strict);
  add(list, "stem_3x3", {{3, 3, 37, 70}, 72, 3, {.stride = 2, .padding = 1, .activation = relu}},
      {{bf16, interleaved}, {f16, mixed}, {f16, sliced}});
  add(list, "stem_four_channels",
      {{2, 4, 35, 19}, 64, {2, 5}, {.padding = {-1, 4}, .dilation = {3, 2}}, Bias::none},
      {{f16, interleaved}});
  add(list, "stem_grey", {{300, 1, 5, 18}, 128, 1}, {{bf16, interleaved}});
  add(list, "rgb_infinity",
      {.x = {1, 6, 12, 12}, .k = 8, .r = 3, .desc = {.stride = 2}, .one_infinity = true}, common);
  add(list, "patches", {{6, 64, 16, 16}, 40, 3, {.padding = 1}},
      {{f16, interleaved, quick}, {bf16, planar}});
  add(list, "patches_stride3", {{2, 96, 47, 46}, 16, {7, 5}, {.stride = {3, 2}, .padding = {3, 1}}},
      {{f16, interleaved}, {f16, planar}, {tf32, planar}});
  add(list, "patches_dilated",
      {{3, 32, 16, 20}, 24, {2, 3}, {.stride = {2, 1}, .dilation = {1, 2}}}, {{f16, interleaved}});
  // The pixels of each stride can stand for channels.
  const Variants folded = {{f32, planar}, {bf16, interleaved}, {f64, sliced}};
  add(list, "embedded_patches", {{2, 3, 17, 24}, 20, 8, {.stride = 8, .activation = relu}},
      {{f32, planar, quick}, {tf32, interleaved}, {f16, interleaved, quick}, {f64, reversed}});
  add(list, "spectrogram", {{2, 1, 1, 431}, 18, {1, 128}, {.stride = {1, 32}}}, folded);
  add(list, "centred_spectrograms",
      {{1, 4, 2, 320}, 6, {1, 96}, {.stride = {1, 64}, .padding = {0, 32}, .groups = 2}}, folded);
  add(list, "whole_width", {{3, 1, 9, 44}, 10, {3, 44}, {.padding = {1, 0}}}, folded);
  // Overlap-add.
  add(list, "long_filter_to_one_channel", {{1, 1, 1, 260}, 40, {1, 30}, {.dilation = {1, 5}}},
      {{f32, planar, quick}, {bf16, planar}, {tf32, interleaved}, {f64, reversed}});
  add(list, "long_filter_from_many_channels",
      {{2, 80, 2, 70}, 4, {2, 12}, {.padding = {1, -3}, .groups = 2, .activation = relu}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "long_depthwise_filter",
      {{9, 3, 1, 150}, 3, {1, 100}, {.padding = {0, 120}, .dilation = {1, 3}, .groups = 3}},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "long_strided_filter",
      {{2, 3, 3, 130}, 48, {2, 21}, {.stride = {2, 6}, .padding = {1, -7}, .dilation = {1, 2}}},
      {{f32, interleaved}, {f16, planar}});
  add(list, "stride2", {{2, 16, 10, 9}, 24, 3, {.stride = 2, .padding = 1}},
      {{f32, planar}, {f32, interleaved}, {f16, interleaved, quick}});
  add(list, "stride_past_filter", {{2, 8, 12, 10}, 8, 2, {.stride = {5, 3}}}, common);
  add(list, "dilated",
      {{2, 8, 13, 12}, 8, 3, {.stride = {2, 3}, .padding = {2, 3}, .dilation = {2, 4}}}, common);
  add(list, "uneven_padding",
      {{2, 8, 6, 7}, 8, 4, {.padding = {1, 0}, .pad_after = {{2, 3}}}, Bias::per_position}, common);
  add(list, "padding_past_filter", {{1, 8, 3, 2}, 8, 2, {.padding = {4, 3}}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "cropped", {{2, 8, 9, 9}, 8, 3, {.padding = {-1, -2}, .pad_after = {{-2, 1}}}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "filter_past_image", {{2, 8, 2, 3}, 8, 7, {.padding = 3}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "atrous_past_image", {{2, 16, 7, 5}, 8, 3, {.padding = 6, .dilation = 6}},
      {{f32, planar, quick}, {tf32, planar}, {bf16, interleaved}});
  add(list, "atrous_past_the_start",
      {{2, 8, 5, 5}, 8, {5, 3}, {.stride = {3, 2}, .padding = {4, 5}, .dilation = 3}}, common);
  add(list, "huge_stride", {{2, 8, 4, 5}, 8, 3, {.stride = 1 << 27, .padding = 1 << 27}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "huge_dilation", {{2, 8, 4, 5}, 8, 3, {.padding = 1 << 27, .dilation = 1 << 27}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "long_row", {{1, 4, 1, 700}, 6, {1, 9}, {.padding = {0, 4}}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "batch_70001", {{70001, 1, 1, 2}, 2, 1}, {{f32, planar}, {f16, interleaved}});
  add(list, "rows_70001", {{1, 1, 70001, 1}, 2, {3, 1}}, {{f32, planar}});
  add(list, "channels_70001", {{1, 70001, 1, 2}, 2, 1}, {{f32, planar}, {f16, interleaved, full}});
  add(list, "filters_70001", {{2, 1, 1, 2}, 70001, 1},
      {{f32, planar, full}, {f16, interleaved, full}});
  add(list, "filter_crsk", {.x = {4, 8, 6, 6}, .k = 16, .r = 3, .filter_order = crsk},
      {{f32, planar}, {f16, interleaved}});
  add(list, "filter_rsck", {.x = {4, 8, 6, 6}, .k = 16, .r = 3, .filter_order = rsck},
      {{tf32, interleaved}});
  add(list, "filter_kcrs", {.x = {4, 8, 6, 6}, .k = 16, .r = 3, .filter_order = kcrs},
      {{tf32, interleaved}, {f16, interleaved}});
  add(list, "filter_krsc", {.x = {4, 8, 6, 6}, .k = 16, .r = 3, .filter_order = krsc},
      {{f32, planar}});
  add(list, "infinity",
      {.x = {1, 32, 8, 8}, .k = 32, .r = 3, .desc = {.padding = 1}, .one_infinity = true}, common);
  add(list, "constant_filter", {{1, 40, 9, 8}, 70, 3, {.padding = 1, .constant_filter = true}},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "constant_filter_groups",
      {{3, 32, 12, 12}, 48, 5, {.groups = 2, .constant_filter = true}}, {{f32, interleaved}});
  add(list, "empty_batch", {{0, 4, 5, 5}, 6, 3}, {{f32, planar, quick}, {f16, strided}});
}

// Filters that the CPU's Winograd method keeps. It shares the transformed filter if that is
// constant or the tiles are many, and otherwise the transformed windows.
void add_dense_filters(CaseList& list) {
  const Variants both = {{f32, interleaved}, {f32, planar}};
  const auto dense = [&](const std::string& name, Layer layer, const Variants& variants,
                         Weights weights = Weights::nonzero) {
    layer.weights = weights;
    add(list, "dense_" + name, layer, variants);
  };
  dense("3x3", {{2, 16, 11, 9}, 24, 3, {.padding = 1, .activation = relu}},
        {{f32, interleaved, quick},
         {f32, planar},
         {f32, reversed},
         {f32, broadcast},
         {f16, strided},
         {bf16, interleaved}});
  dense("few_tiles", {{1, 136, 5, 6}, 40, 3, {.padding = 1}}, both);
  dense("many_boxes", {{2, 8, 21, 70}, 9, 3}, both);
  dense("groups", {{2, 36, 7, 8}, 30, 3, {.padding = 1, .groups = 3}}, both);
  dense("wide_padding", {{1, 16, 3, 4}, 16, 3, {.padding = {6, -1}, .pad_after = {{1, 40}}}}, both);
  dense("5x5", {{2, 16, 12, 13}, 10, 5, {.padding = 2}}, both);
  dense("3x9", {{1, 9, 6, 14}, 32, {3, 9}, {.padding = {0, 3}}}, both);
  dense("infinity",
        {.x = {1, 80, 7, 7}, .k = 24, .r = 3, .desc = {.padding = 1}, .one_infinity = true}, both);
  for (const bool constant : {false, true}) {
    dense(constant ? "masked_constant" : "masked",
          {{1, 136, 5, 6}, 140, 3, {.padding = 1, .constant_filter = constant}},
          {{f32, interleaved, constant ? quick : Tier::standard}}, Weights::one_masked);
  }
}

// The processor's bfloat16 dot products pair channels or images, in tiles of 16 pairs.
void add_pairs(CaseList& list) {
  const Variants both = {{bf16, planar}, {bf16, interleaved}};
  add(list, "pairs_whole_tiles", {{4, 64, 3, 20}, 96, 3, {.padding = 1, .activation = relu}}, both);
  add(list, "pairs_deep", {{2, 32, 9, 9}, 34, 7, {.padding = 1}, Bias::per_position}, both);
  add(list, "pairs_odd_groups", {{3, 21, 7, 8}, 57, 3, {.stride = 2, .padding = 4, .groups = 3}},
      {{bf16, planar}, {bf16, interleaved}, {bf16, batch_last}, {bf16, strided}});
  add(list, "pairs_rgb", {{1, 3, 40, 45}, 20, 5, {.dilation = {1, 2}}}, both);
  // With one image, backward_filter pairs the halves of its longest axis.
  add(list, "pairs_one_image", {{1, 18, 13, 6}, 20, 3, {.stride = {2, 1}, .padding = 2}}, both);
  add(list, "pairs_one_sequence",
      {{3, 6, 1, 41}, 17, {1, 4}, {.padding = {0, -1}, .dilation = {1, 3}}}, both);
  add(list, "pairs_one_image_infinity",
      {.x = {1, 16, 9, 4}, .k = 16, .r = 3, .desc = {.padding = 1}, .one_infinity = true}, both);
  add(list, "pairs_infinity",
      {.x = {3, 35, 6, 6}, .k = 17, .r = 3, .desc = {.padding = 1}, .one_infinity = true}, both);
}

// Axes of length 1, whose strides say nothing, and views that tensor cores must copy or gather.
void add_corners(CaseList& list) {
  constexpr int64_t far = (1 << 30) - 6;
  add(list, "corner_far_crop",
      {{2, 3, 5, 4}, 8, 1, {.padding = {-far, 0}, .pad_after = {{far, 0}}}}, {{f16, interleaved}});
  add(list, "corner_one_filter", {{1, 16, 9, 1}, 1, {3, 1}, {.stride = 2, .padding = {1, 0}}},
      {{f16, interleaved}, {tf32, planar}});
  add(list, "corner_one_pixel", {{5, 24, 1, 1}, 40, 3, {.stride = 3, .padding = 2}},
      {{bf16, planar}});
  add(list, "corner_grey_column",
      {{1, 1, 40, 1}, 8, {9, 1}, {.stride = {3, 1}, .padding = {-1, 0}}}, {{f16, planar}});
  add(list, "corner_rgb_dilated",
      {{2, 3, 15, 11}, 9, {3, 4}, {.stride = {2, 5}, .padding = {5, -1}, .dilation = {3, 1}}},
      {{bf16, reversed}, {tf32, broadcast}});
  add(list, "corner_coprime_dilation",
      {{8, 32, 17, 16},
       32,
       {5, 4},
       {.stride = {2, 3}, .padding = {3, -2}, .dilation = {3, 2}, .groups = 2}},
      {{f16, batch_last}, {bf16, interleaved}});
  add(list, "corner_views", {{3, 16, 4, 8}, 16, 1}, {{f16, broadcast}, {tf32, reversed}});
}

// Batches large enough for tiles that skip the taps in the padding.
void add_large_batches(CaseList& list) {
  const Variants all = {
      {f32, planar}, {f32, interleaved}, {f32, batch_last}, {tf32, batch_last}, {f16, interleaved}};
  add(list, "batch_3x3", {{132, 4, 3, 4}, 8, 3, {.stride = {1, 2}, .padding = 2}},
      {{f32, batch_last, quick}});
  add(list, "batch_5x5", {{44, 24, 6, 7}, 48, 5, {.padding = {2, 1}}}, all);
  add(list, "batch_strided",
      {{136, 8, 9, 8}, 12, {5, 4}, {.stride = {2, 3}, .padding = {6, 2}, .dilation = {3, 2}}}, all);
  add(list, "batch_rgb", {{36, 3, 22, 19}, 16, 11, {.stride = 4, .padding = 2}}, all);
}

// Large enough for several tiles on each multiprocessor and for split sums.
void add_realistic_layers(CaseList& list) {
  add(list, "net_conv1", {{128, 1, 28, 28}, 32, 5, {.padding = 2, .activation = relu}},
      {{tf32, interleaved, full}});
  add(list, "net_conv2", {{128, 32, 14, 14}, 64, 5, {.padding = 2, .activation = relu}},
      {{tf32, interleaved, full}});
  add(list, "net_local3",
      {{128, 64, 7, 7}, 64, 3, {.padding = 1, .activation = relu}, Bias::per_position, true},
      {{tf32, interleaved, full}, {f16, interleaved, full}, {f32, batch_last, full}});
  add(list, "net_local4",
      {{77, 64, 7, 7}, 32, 3, {.padding = 1, .activation = relu}, Bias::per_position, true},
      {{tf32, interleaved, full}, {bf16, planar, full}});
  add(list, "net_linear", {{128, 32, 7, 7}, 10, 7}, {{tf32, interleaved, full}});
  add(list, "layer_rgb_11x11", {{4, 3, 227, 227}, 96, 11, {.stride = 4}},
      {{f16, interleaved, full}, {tf32, planar, full}});
  add(list, "layer_rgb_7x7", {{3, 3, 224, 224}, 64, 7, {.stride = 2, .padding = 3}, Bias::none},
      {{bf16, interleaved, full},
       {f16, planar, full},
       {f32, planar, full},
       {f32, interleaved, full}});
  add(list, "layer_groups2_5x5", {{3, 96, 27, 27}, 192, 5, {.padding = 2, .groups = 2}},
      {{f16, interleaved, full}, {tf32, planar, full}});
  add(list, "layer_3x3", {{5, 64, 56, 56}, 64, 3, {.padding = 1, .activation = relu}},
      {{f16, interleaved, full}, {bf16, planar, full}, {f32, planar, full}});
  add(list, "layer_3x3_deep", {{7, 192, 13, 13}, 320, 3, {.padding = 1}, Bias::none},
      {{bf16, interleaved, full}, {tf32, interleaved, full}});
  add(list, "layer_3x3_stride2", {{9, 96, 28, 28}, 192, 3, {.stride = 2, .padding = 1}},
      {{f16, interleaved, full}, {tf32, interleaved, full}, {f16, planar, full}});
  add(list, "layer_1x1_many_tiles", {{33, 48, 56, 56}, 64, 1, {}, Bias::none},
      {{f16, interleaved, full}, {bf16, planar, full}, {tf32, planar, full}});
  add(list, "layer_1x1_tall_tiles", {{40, 96, 56, 56}, 384, 1, {}, Bias::none},
      {{bf16, interleaved, full}, {tf32, interleaved, full}});
  add(list, "layer_1x1_deep", {{16, 1024, 7, 7}, 520, 1},
      {{bf16, interleaved, full}, {f16, planar, full}});
  add(list, "layer_groups32", {{8, 128, 28, 28}, 128, 3, {.padding = 1, .groups = 32}, Bias::none},
      {{f16, interleaved, full}, {tf32, planar, full}});
  add(list, "layer_depthwise_3x3",
      {{8, 96, 56, 56}, 96, 3, {.stride = 2, .padding = 1, .groups = 96}},
      {{f16, interleaved, full}, {f32, planar, full}});
  add(list, "layer_depthwise_7x7", {{8, 192, 28, 28}, 192, 7, {.padding = 3, .groups = 192}},
      {{bf16, interleaved, full},
       {f16, planar, full},
       {f32, planar, full},
       {f32, interleaved, full}});
  add(list, "layer_local_9x9", {{129, 16, 17, 17}, 16, 9, {}, Bias::per_position, true},
      {{f16, interleaved, full}, {tf32, planar, full}});
}

Layer random_layer(Random& random) {
  const auto pair = [&](int64_t lowest, int64_t highest) {
    return HeightWidth{random.integer(lowest, highest), random.integer(lowest, highest)};
  };
  const auto channels = [&] { return random.pick<int64_t>({1, 2, 3, 7, 8, 16, 17, 24, 33}); };
  const HeightWidth r = pair(1, 4);
  const ConvDesc desc{.stride = random.one_in(2) ? pair(1, 3) : 1,
                      .padding = pair(0, 3),
                      .pad_after = pair(0, 3),
                      .dilation = random.one_in(3) ? pair(1, 3) : 1,
                      .groups = random.pick<int64_t>({1, 1, 2, 5}),
                      .activation = random.one_in(3) ? relu : lamina_activation{}};
  return {{random.integer(1, 9), desc.groups * channels(),
           (r.height - 1) * desc.dilation.height + random.integer(1, 7),
           (r.width - 1) * desc.dilation.width + random.integer(1, 7)},
          desc.groups * channels(),
          r,
          desc,
          random.pick({Bias::none, Bias::per_channel, Bias::per_position}),
          random.one_in(4),
          random.pick({AxisOrder{}, AxisOrder{}, kcrs, krsc, crsk, rsck})};
}

Layer random_narrow_layer(Random& random) {
  Layer layer = random_layer(random);
  const auto group = random.pick<int64_t>({1, 1, 1, 2, 4, 8, 16});
  layer.desc.groups = random.pick<int64_t>({2, 3, 8, 10});
  layer.k = group * layer.desc.groups;
  layer.x = {random.integer(1, 3), layer.k, layer.x[2] + random.integer(0, 12),
             layer.x[3] + random.integer(0, 30)};
  layer.local = false;
  layer.bias = random.pick({Bias::none, Bias::per_channel});
  return layer;
}

// Filter rows that are cut into several runs of taps.
Layer random_long_narrow_layer(Random& random) {
  Layer layer = random_narrow_layer(random);
  const int64_t taps = random.integer(3, 9);
  layer.desc.stride.width = random.integer(1, 4);
  layer.x[3] += (taps - 1) * layer.desc.dilation.width;
  layer.r.width = taps;
  return layer;
}

}  // namespace

void add_conv_cases(CaseList list) {
  add_convolutions(list);
  add_pairs(list);
  add_corners(list);
  add_dense_filters(list);
  add_grouped_layers(list);
  add_local_layers(list);
  add_volume_layers(list);
  add_large_batches(list);
  add_realistic_layers(list);
  Random random("conv");
  for (int i = 0; i < 24; ++i) {
    const Layer layer = random_layer(random);
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
  for (int i = 0; i < 12; ++i) {
    const Layer layer = random_narrow_layer(random);
    add(list, "narrow_random" + std::to_string(i), layer,
        {{random.pick({f16, bf16, tf32}), random_variant(random).layout}});
  }
  for (int i = 0; i < 12; ++i) {
    const Layer layer = random_long_narrow_layer(random);
    add(list, "narrow_long_random" + std::to_string(i), layer,
        {{random.pick({f32, f32, f64}), random.pick({planar, interleaved}),
          i < 4 ? Tier::standard : full}});
  }
}

}  // namespace lamina::test
