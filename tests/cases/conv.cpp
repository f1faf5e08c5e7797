#include "cases/conv_problems.hpp"

namespace lamina::test {
namespace {

constexpr lamina_activation relu = LAMINA_ACTIVATION_RELU;
constexpr Tier quick = Tier::quick;
constexpr Tier full = Tier::full;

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
  add(list, "1x1", {{2, 40, 5, 7}, 24, 1, {}, Bias::none}, common);
  add(list, "1x1_aligned_planes", {{3, 40, 6, 12}, 24, 1}, {{f16, planar}, {tf32, planar}});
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

// The processor's bfloat16 dot products pair channels or images, in tiles of 16 pairs.
void add_pairs(CaseList& list) {
  const Variants both = {{bf16, planar}, {bf16, interleaved}};
  add(list, "pairs_whole_tiles", {{4, 64, 3, 20}, 96, 3, {.padding = 1, .activation = relu}}, both);
  add(list, "pairs_deep", {{2, 32, 9, 9}, 34, 7, {.padding = 1}, Bias::per_position}, both);
  add(list, "pairs_odd_groups", {{3, 21, 7, 8}, 57, 3, {.stride = 2, .padding = 4, .groups = 3}},
      {{bf16, planar}, {bf16, interleaved}, {bf16, batch_last}, {bf16, strided}});
  add(list, "pairs_rgb", {{1, 3, 40, 45}, 20, 5, {.dilation = {1, 2}}}, both);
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

void add_groups(CaseList& list) {
  const Variants common = {{f32, planar}, {f32, interleaved}, {f16, interleaved}, {bf16, planar}};
  add(list, "groups2", {{2, 48, 6, 6}, 32, 3, {.padding = 1, .groups = 2}},
      {{f32, planar}, {tf32, interleaved}, {f16, interleaved, quick}});
  add(list, "groups_odd", {{2, 9, 7, 6}, 15, 3, {.stride = 2, .groups = 3}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "groups_of_4", {{2, 32, 7, 7}, 32, 3, {.padding = 1, .groups = 8}},
      {{f32, planar}, {f32, interleaved}, {f16, interleaved, quick}, {bf16, planar}});
  add(list, "depthwise", {{2, 24, 9, 10}, 24, 3, {.padding = 1, .groups = 24, .activation = relu}},
      {{f32, planar},
       {f32, interleaved},
       {f16, interleaved, quick},
       {bf16, planar},
       {f64, strided},
       {f32, reversed},
       {f16, misaligned_interleaved}});
  add(list, "depthwise_tiny", {{1, 2, 4, 5}, 2, 2, {.padding = 1, .groups = 2, .activation = relu}},
      {{f32, planar, Tier::smoke}});
  add(list, "depthwise_batch_70001", {{70001, 2, 1, 1}, 2, 1, {.groups = 2}},
      {{f16, planar, full}});
  add(list, "depthwise_channels_70001", {{1, 70001, 1, 2}, 70001, {1, 2}, {.groups = 70001}},
      {{f32, planar, full}, {f16, interleaved, full}});
  add(list, "depthwise_empty_batch", {{0, 4, 5, 5}, 4, 3, {.groups = 4}}, {{f32, planar}});
  add(list, "depthwise_stride2", {{1, 40, 8, 8}, 40, 3, {.stride = 2, .padding = 1, .groups = 40}},
      common);
  add(list, "depthwise_7x7", {{2, 19, 11, 9}, 19, 7, {.padding = 3, .groups = 19}}, common);
  add(list, "depthwise_dilated",
      {{2, 8, 11, 12}, 8, {3, 5}, {.padding = {2, 4}, .dilation = 2, .groups = 8}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "depthwise_multiplier", {{2, 6, 7, 7}, 18, 3, {.groups = 6}},
      {{f32, planar}, {f16, interleaved}});
  add(list, "depthwise_infinity",
      {.x = {1, 16, 16, 16},
       .k = 16,
       .r = 7,
       .desc = {.padding = 3, .groups = 16},
       .one_infinity = true},
      common);
}

// Several tiles along each axis, with ragged ends, at each width of access.
void add_narrow_groups(CaseList& list) {
  const auto layer = [](const Shape& x, int64_t group, HeightWidth r, ConvDesc desc) {
    desc.groups = x[1] / group;
    return Layer{x, x[1], r, desc};
  };
  const Variants usual = {{bf16, interleaved}, {f16, planar}, {tf32, planar}};
  const Variants all = {{f16, interleaved}, {bf16, planar}, {tf32, interleaved}, {f32, planar}};
  add(list, "narrow_1", layer({3, 72, 19, 34}, 1, 3, {.padding = 1, .activation = relu}),
      {{bf16, interleaved, quick},
       {f16, planar, quick},
       {bf16, mixed},
       {f16, sliced},
       {f16, reversed},
       {bf16, batch_last},
       {f16, broadcast}});
  add(list, "narrow_1_stride2", layer({3, 20, 30, 36}, 1, 5, {.stride = 2, .padding = 2}), all);
  add(list, "narrow_1_stride_past_filter", layer({2, 8, 11, 14}, 1, 2, {.stride = {4, 3}}), all);
  add(list, "narrow_1_row", layer({3, 16, 1, 200}, 1, {1, 31}, {.padding = {0, 15}}), all);
  add(list, "narrow_1_causal",
      layer({2, 24, 1, 70}, 1, {1, 4}, {.padding = {0, 3}, .pad_after = {{0, 0}}}), usual);
  add(list, "narrow_1_cropped",
      layer({2, 8, 13, 24}, 1, 3, {.padding = {-2, -3}, .pad_after = {{5, 4}}}), usual);
  add(list, "narrow_1_13x13", layer({2, 10, 37, 72}, 1, 13, {.padding = 6, .activation = relu}),
      {{bf16, interleaved, quick}, {f16, planar, quick}, {f16, misaligned}, {f32, planar}});
  add(list, "narrow_1_13x11_stride2",
      layer({2, 9, 21, 28}, 1, {13, 11}, {.stride = 2, .padding = {6, 5}}), usual);
  add(list, "narrow_1_31x31", layer({1, 8, 18, 14}, 1, 31, {.padding = 15}), all);
  add(list, "narrow_1_dilation12", layer({2, 8, 20, 26}, 1, 3, {.padding = 12, .dilation = 12}),
      usual);
  add(list, "narrow_1_27x27", layer({20, 40, 7, 7}, 1, 27, {.padding = 13}), usual);
  add(list, "narrow_4_width56", layer({5, 8, 8, 56}, 4, 3, {.padding = 1}), usual);
  add(list, "narrow_1_width56", layer({2, 8, 16, 56}, 1, 7, {.padding = 3}), usual);
  add(list, "narrow_1_tall", layer({2, 48, 61, 20}, 1, 7, {.padding = 3}), all);
  add(list, "narrow_1_small_planes", layer({7, 9, 14, 14}, 1, 3, {.padding = 1}), all);
  add(list, "narrow_2", layer({5, 12, 7, 7}, 2, 3, {.padding = 1}), all);
  add(list, "narrow_4_stride2", layer({2, 40, 15, 18}, 4, 3, {.stride = 2, .padding = 1}), usual);
  add(list, "narrow_8_dilated", layer({2, 24, 10, 18}, 8, 3, {.padding = 2, .dilation = 2}), usual);
  add(list, "narrow_16", layer({3, 80, 14, 14}, 16, 3, {.padding = 1, .activation = relu}),
      {{bf16, interleaved, quick},
       {f16, planar},
       {f16, misaligned_interleaved},
       {tf32, planar, quick},
       {tf32, interleaved}});
  add(list, "narrow_24_stride2", layer({2, 72, 9, 10}, 24, 3, {.stride = 2, .padding = 1}), usual);
  add(list, "narrow_32", layer({3, 64, 7, 7}, 32, 3, {.padding = 1}), usual);
  // The CPU's kernels for 3 taps have exact widths, and read channels-last tensors in place.
  const Variants floats = {{f32, planar}, {f32, interleaved}};
  add(list, "narrow_1_14x16", layer({2, 40, 14, 16}, 1, 3, {.padding = 1}), floats);
  add(list, "narrow_1_28x32_stride2", layer({1, 35, 28, 32}, 1, 3, {.stride = 2, .padding = 1}),
      floats);
  add(list, "narrow_1_many_boxes", layer({2, 17, 131, 135}, 1, 3, {.padding = 1}),
      {{f32, planar, full}, {f32, interleaved, full}});
  add(list, "narrow_1_19x17",
      layer({1, 18, 23, 20}, 1, {19, 17}, {.padding = 8, .activation = relu}),
      {{f32, interleaved}, {f64, planar}});
  add(list, "narrow_2_constant", layer({1, 36, 5, 7}, 2, 3, {.constant_filter = true}), floats);
  add(list, "narrow_8_14x14", layer({1, 24, 14, 14}, 8, 3, {.padding = 1}),
      {{f32, interleaved}, {f64, interleaved}});
  for (const int64_t group : {1, 4}) {
    Layer spoiled = layer({1, 8, 9, 9}, group, 3, {.stride = 2, .padding = 1, .activation = relu});
    spoiled.one_infinity = true;
    add(list, "narrow_" + std::to_string(group) + "_infinity", spoiled, all);
  }
}

void add_locally_connected(CaseList& list) {
  add(list, "local",
      {{5, 8, 4, 5}, 16, 3, {.padding = 1, .activation = relu}, Bias::per_position, true},
      {{f32, planar},
       {f32, interleaved},
       {tf32, interleaved, quick},
       {f16, interleaved},
       {bf16, planar},
       {f32, batch_last},
       {f64, reversed},
       {f32, strided},
       {f32, broadcast}});
  add(list, "local_odd", {{3, 3, 3, 4}, 5, 2, {}, Bias::per_position, true},
      {{f32, planar}, {f16, interleaved}, {f32, misaligned}});
  add(list, "local_tiny", {{3, 3, 1, 3}, 5, {1, 2}, {}, Bias::per_position, true},
      {{f32, planar, Tier::smoke}});
  add(list, "local_stride2_groups2",
      {{17, 16, 7, 8}, 16, 3, {.stride = 2, .padding = 1, .groups = 2}, Bias::per_channel, true},
      {{f32, planar}, {tf32, interleaved}, {bf16, interleaved}});
  add(list, "local_dilated",
      {{1, 4, 8, 7}, 6, {2, 3}, {.padding = {0, 2}, .dilation = {3, 2}}, Bias::none, true},
      {{f32, interleaved}});
  add(list, "local_positions_last", {{4, 4, 5, 5}, 8, 3, {}, Bias::none, true, {2, 3, 4, 5, 0, 1}},
      {{f32, planar}, {f16, interleaved}});
  const auto local = [](const Shape& x, int64_t k, HeightWidth r, const ConvDesc& desc) {
    return Layer{x, k, r, desc, Bias::per_position, true, kcrs};
  };
  add(list, "local_5x5", local({72, 24, 7, 8}, 32, 5, {.padding = 1}),
      {{bf16, planar, quick}, {tf32, planar}, {f16, batch_last}, {tf32, batch_last}});
  add(list, "local_7x7_stride2",
      local({130, 32, 12, 11}, 32, 7, {.stride = 2, .padding = 1, .groups = 2}),
      {{f16, planar}, {tf32, planar}, {bf16, interleaved}});
  add(list, "local_rgb", local({35, 3, 11, 9}, 20, 7, {.stride = 2, .padding = 3}),
      {{f16, planar}, {tf32, planar, quick}, {bf16, interleaved}});
  add(list, "local_rgb_batch_last",
      {{12, 3, 9, 10}, 8, {7, 4}, {.stride = 2, .padding = {3, 2}}, Bias::per_position, true},
      {{f32, batch_last}, {f64, batch_last}});
  add(list, "local_batch_131", local({131, 6, 4, 3}, 70, {2, 3}, {.padding = 1, .groups = 2}),
      {{f16, planar}, {tf32, strided}, {bf16, reversed}, {f16, misaligned}});
  add(list, "local_gaps",
      local({9, 5, 12, 13}, 8, {3, 2}, {.stride = {4, 3}, .padding = {-1, 4}, .dilation = {1, 3}}),
      {{f16, planar}, {tf32, planar}});
  add(list, "local_crsk", {{19, 5, 6, 13}, 27, 3, {.padding = 1}, Bias::none, true, crsk},
      {{f32, batch_last}, {f64, planar}});
  add(list, "local_several_blocks", local({7, 120, 4, 3}, 76, 5, {.padding = 2, .groups = 2}),
      {{f32, planar}});
  add(list, "local_large_batch", local({1100, 6, 9, 9}, 2, 3, {.stride = 2}), {{f32, planar}});
  Layer infinite = local({3, 7, 5, 5}, 9, 3, {.padding = 1});
  infinite.one_infinity = true;
  add(list, "local_infinity", infinite, {{f16, planar}, {tf32, planar}});
  add(list, "local_batch_70001", local({70001, 1, 1, 2}, 2, 1, {}),
      {{f32, planar, full}, {f16, planar, full}});
  add(list, "local_rows_70001", local({1, 1, 70001, 1}, 1, 1, {}), {{f32, planar, full}});
  add(list, "local_empty_batch", {{0, 4, 5, 5}, 6, 3, {}, Bias::none, true}, {{f32, planar}});
}

void add_filter_tiles(CaseList& list) {
  const auto tiled = [](const Shape& x, int64_t k, HeightWidth r, const ConvDesc& desc) {
    return Layer{x, k, r, desc, Bias::none, true};
  };
  add(list, "tiles", tiled({8, 6, 8, 7}, 16, 3, {.padding = 1, .groups = 2, .filter_tile = 3}),
      {{f32, batch_last, quick},
       {tf32, batch_last},
       {f16, interleaved},
       {bf16, planar},
       {f64, reversed}});
  add(list, "tiles_of_rows",
      tiled({3, 5, 13, 9}, 7, {2, 3}, {.stride = {2, 1}, .dilation = 2, .filter_tile = {1, 20}}),
      {{f32, planar}, {f16, strided}});
  add(list, "tiles_in_padding", tiled({5, 2, 3, 2}, 3, 2, {.padding = {7, 6}, .filter_tile = 2}),
      {{f32, interleaved}, {bf16, batch_last}});
  add(list, "tiles_70001", tiled({1, 1, 140001, 1}, 1, 1, {.filter_tile = 2}),
      {{f32, planar, full}});
  add(list, "tiles_empty_batch", tiled({0, 2, 5, 5}, 3, 2, {.filter_tile = 2}), {{f32, planar}});
  add(list, "one_tile_split", tiled({1, 1, 9, 9}, 2, 1, {.filter_tile = 9}),
      {{f32, planar, Tier::smoke}});
  add(list, "one_tile", tiled({4, 8, 5, 5}, 8, 3, {.filter_tile = 9}),
      {{f32, batch_last}, {f16, interleaved}});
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
  add_groups(list);
  add_narrow_groups(list);
  add_locally_connected(list);
  add_filter_tiles(list);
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
