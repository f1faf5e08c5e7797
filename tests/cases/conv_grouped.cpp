// Grouped and depthwise convolutions.
#include "cases/conv_problems.hpp"

namespace lamina::test {
namespace {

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
  add(list, "depthwise_far_taps",
      {{2, 6, 1, 700}, 6, {1, 3}, {.padding = {0, 300}, .dilation = {1, 300}, .groups = 6}},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "depthwise_long_stride",
      {{2, 3, 8, 300}, 6, {2, 270}, {.stride = {5, 6}, .padding = {1, 20}, .groups = 3}},
      {{f32, planar}, {f16, interleaved}});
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
  // With strips enough for the threads, it takes those on their side.
  add(list, "narrow_1_many_strips", layer({6, 20, 42, 30}, 1, 3, {.padding = 1}),
      {{f32, interleaved}});
  add(list, "narrow_1_part_of_a_vector", layer({9, 11, 33, 8}, 1, 5, {.stride = 2, .padding = 2}),
      {{f32, interleaved}, {f64, interleaved}});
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

}  // namespace

void add_grouped_layers(CaseList& list) {
  add_groups(list);
  add_narrow_groups(list);
}

}  // namespace lamina::test
