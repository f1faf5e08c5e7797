// Convolutions and linear layers with an epilogue.
#include "cases/fused_conv_problems.hpp"

namespace lamina::test {
namespace {

// The end of a residual block, and a layer between two norms.
constexpr Fusion block_end{.activation = LAMINA_RELU,
                           .scale = true,
                           .shift = true,
                           .residual = true,
                           .saved = Saved::mask,
                           .totals = Totals::by_channel,
                           .norm = true};
constexpr Fusion between_norms{.activation = LAMINA_SILU,
                               .scale = true,
                               .shift = true,
                               .totals = Totals::by_channel,
                               .norm = true};
constexpr Fusion by_image{.activation = LAMINA_LEAKY_RELU,
                          .parameter = 0.25,
                          .scale = true,
                          .shift = true,
                          .residual = true,
                          .totals = Totals::by_image,
                          .norm = true,
                          .norm_groups = 4};
constexpr Fusion saved_values{.activation = LAMINA_GELU,
                              .shift = true,
                              .saved = Saved::values,
                              .totals = Totals::by_channel,
                              .wide_vectors = false};
constexpr Fusion far_from_zero{
    .shift = true, .totals = Totals::by_channel, .norm = true, .offset = 1024};

void add_epilogues(CaseList& list) {
  const Layer small{{2, 8, 6, 5}, 16, 3, {.padding = 1}};
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = std::max(variant.tier, quick);
  add(list, "block_end", small, block_end, every);
  add(list, "by_image", small, by_image, every);
  add(list, "tiny", {{2, 8, 2, 3}, 8, 1}, block_end, {{f32, interleaved, Tier::smoke}});
  add(list, "saved_values", small, saved_values,
      {{f32, planar}, {bf16, interleaved}, {f64, strided}});
  add(list, "odd_counts", {{3, 5, 9, 11}, 7, {3, 2}, {.stride = {2, 1}}}, between_norms,
      {{f32, planar}, {f32, interleaved}, {f16, interleaved}, {f16, batch_last}});
  add(list, "one_element", {{1, 1, 1, 1}, 1, 1}, between_norms, {{f32, planar}});
  add(list, "many_channels", {{2, 328, 3, 2}, 536, 1}, block_end,
      {{f32, planar}, {bf16, interleaved}});
  add(list, "far_from_zero", {{3, 8, 40, 52}, 16, 1}, far_from_zero,
      {{f32, planar}, {f32, interleaved}, {tf32, interleaved}, {f16, interleaved}});
  add(list, "local", {.x = {4, 8, 5, 5}, .k = 8, .r = 3, .local = true}, between_norms,
      {{f32, planar}, {f16, planar}});
#define ADD_ACTIVATION(NAME)                                                                       \
  add(list, "with_" #NAME, small,                                                                  \
      {.activation = LAMINA_##NAME, .parameter = 0.5, .scale = true, .shift = true, .norm = true}, \
      {{f32, planar}, {bf16, interleaved}});
  LAMINA_EACH_ACTIVATION(ADD_ACTIVATION)
#undef ADD_ACTIVATION
  for (const auto& [name, function] :
       {std::pair{"relu6", LAMINA_RELU6}, {"leaky", LAMINA_LEAKY_RELU}}) {
    add(list, std::string("mask_") + name, {{2, 64, 4, 5}, 32, 3, {.padding = 1}},
        {.activation = function, .parameter = -0.5, .scale = true, .saved = Saved::mask},
        {{f16, interleaved}});
  }
}

// These reach each way in which a tensor-core kernel fuses.
void add_layers(CaseList& list) {
  const Variants fast = {{bf16, interleaved}, {tf32, interleaved}};
  add(list, "pointwise", {{5, 80, 14, 13}, 208, 1}, block_end,
      {{bf16, interleaved, quick}, {tf32, interleaved}, {f16, sliced}, {f16, mixed}});
  add(list, "planes", {{3, 40, 12, 14}, 72, 1}, between_norms, {{bf16, planar}});
  add(list, "patches", {{3, 64, 22, 15}, 48, 3, {.padding = 1}}, by_image,
      {{f16, interleaved, quick}, {tf32, interleaved}});
  add(list, "large_tiles", {{18, 256, 16, 16}, 256, 1},
      {.activation = LAMINA_RELU, .totals = Totals::by_channel, .norm = true},
      {{bf16, interleaved}});
  add(list, "whole_tiles", {{3, 32, 16, 16}, 64, 1}, by_image, fast);
  add(list, "stride2", {{2, 32, 31, 17}, 48, 3, {.stride = 2, .padding = 1}}, block_end, fast);
  add(list, "pointwise_stride2", {{3, 32, 9, 10}, 64, 1, {.stride = 2}}, block_end, fast);
  add(list, "two_groups", {{2, 64, 9, 9}, 96, 3, {.padding = 1, .groups = 2}}, between_norms, fast);
  add(list, "rgb", {{2, 3, 32, 30}, 32, 7, {.stride = 2, .padding = 3}}, between_norms, fast);
  add(list, "depthwise", {{3, 40, 15, 17}, 40, 3, {.padding = 1, .groups = 40}}, between_norms,
      {{bf16, interleaved, quick}, {tf32, interleaved}, {f16, planar}});
  add(list, "depthwise_stride2",
      {{3, 24, 13, 14}, 24, 5, {.stride = 2, .padding = 2, .groups = 24}}, between_norms, fast);
  add(list, "narrow_groups", {{2, 32, 9, 20}, 32, 3, {.padding = 1, .groups = 8}},
      {.activation = LAMINA_RELU,
       .shift = true,
       .residual = true,
       .totals = Totals::by_channel,
       .norm = true},
      fast);
  add(list, "transposed", {{2, 32, 21, 18}, 64, 4, {.stride = 2, .padding = 1}}, by_image,
      {{f32, planar}, {bf16, interleaved}, {bf16, planar}}, LayerKind::transposed);
  add(list, "transposed_odd", {{2, 32, 9, 7}, 16, 3, {.stride = 2}}, block_end, fast,
      LayerKind::transposed);
  add(list, "resnet", {{32, 256, 28, 28}, 64, 1}, block_end, {{bf16, interleaved, full}});
  add(list, "resnet_3x3", {{32, 128, 14, 14}, 256, 3, {.padding = 1}}, between_norms,
      {{f16, interleaved, full}});
  add(list, "unet", {{2, 32, 256, 256}, 32, 3, {.padding = 1}}, by_image,
      {{bf16, interleaved, full}});
  add(list, "efficientnet", {{32, 144, 28, 28}, 144, 5, {.padding = 2, .groups = 144}},
      between_norms, {{bf16, interleaved, full}});
}

// Without totals, a mask or a norm, the portable kernels fuse the rest too.
void add_shortcuts(CaseList& list) {
  constexpr Fusion shortcut{.activation = LAMINA_SILU,
                            .scale = true,
                            .shift = true,
                            .residual = true,
                            .saved = Saved::values};
  const Variants any = {{f32, planar}, {bf16, interleaved}, {f16, planar}, {f64, reversed}};
  add(list, "shortcut", {{2, 16, 6, 8}, 24, 3, {.padding = 1}}, shortcut,
      {{f32, interleaved},
       {bf16, interleaved, quick},
       {tf32, planar},
       {f16, planar},
       {f64, strided},
       {f32, misaligned},
       {f16, mixed},
       {f16, batch_last}});
  add(list, "shortcut_tiny", {{2, 8, 2, 3}, 8, 1}, shortcut, {{f32, interleaved, Tier::smoke}});
  add(list, "shortcut_split", {{1, 1024, 3, 3}, 8, 3, {.padding = 1}}, shortcut, any);
  add(list, "shortcut_repacked", {{4, 32, 15, 15}, 48, 3, {.stride = 2}}, shortcut,
      {{f32, planar}, {bf16, planar}});
  add(list, "shortcut_groups", {{2, 12, 9, 8}, 6, 3, {.stride = 2, .groups = 3}}, shortcut, any);
  add(list, "shortcut_depthwise", {{2, 8, 9, 16}, 8, 3, {.padding = 1, .groups = 8}}, shortcut,
      {{f32, planar, quick}, {f32, interleaved}, {f16, planar}, {f64, reversed}});
  add(list, "shortcut_small_planes", {{3, 40, 7, 7}, 40, 3, {.padding = 1, .groups = 40}}, shortcut,
      any);
  add(list, "shortcut_volume", {{2, 8, 3, 4, 6}, 8, 3, {.padding = 1, .groups = 8}}, shortcut, any);
  add(list, "shortcut_local", {.x = {4, 8, 5, 5}, .k = 8, .r = 3, .local = true}, shortcut,
      {{f32, planar}, {tf32, interleaved}});
}

// A processor finishes boxes of pixels, some channels at a time. These cut a mask's bytes, an
// image's totals and a row's vectors in the ways that can go wrong there.
void add_boxes(CaseList& list) {
  const Variants plain = {{f32, interleaved}, {f32, planar}, {f64, strided}};
  add(list, "uneven_groups", {{2, 120, 3, 4}, 200, 1, {.groups = 10}}, block_end, plain);
  add(list, "wide_groups", {{1, 168, 2, 5}, 168, 1, {.groups = 2}}, block_end, plain);
  add(list, "many_boxes", {{2, 4, 46, 45}, 4, 1}, by_image, {{f32, interleaved}, {f32, planar}});
  add(list, "one_pixel", {{40, 24, 1, 1}, 72, 1}, block_end, plain);
  add(list, "few_pixels", {{3, 48, 2, 2}, 40, 1}, block_end, plain);
  add(list, "one_column", {{2, 16, 35, 1}, 16, {3, 1}, {.groups = 16}}, by_image, plain);
  // Products in bfloat16 round these themselves, also after several chunks of channels.
  constexpr Fusion inference{
      .activation = LAMINA_RELU, .shift = true, .residual = true, .norm = true};
  add(list, "rounded", {{2, 280, 5, 4}, 70, 3, {.padding = 1}}, inference,
      {{bf16, interleaved}, {bf16, misaligned_interleaved}, {bf16, sliced}, {bf16, mixed}});
  const auto dense = [](Layer layer) { return layer.weights = Weights::nonzero, layer; };
  add(list, "dense_mask", dense({{2, 16, 19, 23}, 24, 3, {.padding = 1}}), block_end, plain);
  add(list, "dense_groups", dense({{1, 120, 4, 5}, 200, 3, {.groups = 10}}), block_end, plain);
  add(list, "dense_by_image", dense({{5, 8, 7, 7}, 8, 3, {.padding = 1}}), by_image, plain);
  add(list, "dense_few_tiles", dense({{2, 40, 5, 5}, 72, 3, {.padding = 1}}), saved_values,
      {{f32, interleaved}, {bf16, planar}});
  const Layer depthwise{{2, 24, 18, 9}, 24, 3, {.padding = 1, .groups = 24}};
  add(list, "depthwise_mask", depthwise, block_end, plain);
  add(list, "depthwise_by_image", depthwise, by_image, {{f32, interleaved}, {f16, interleaved}});
  add(list, "depthwise_saved", depthwise, saved_values, {{f32, interleaved}, {bf16, planar}});
  constexpr Fusion simple{.activation = LAMINA_SILU, .shift = true, .norm = true};
  add(list, "depthwise_simple", depthwise, simple, {{f32, planar}, {f16, planar}});
  for (const LayerKind kind : {LayerKind::convolution, LayerKind::transposed}) {
    const std::string suffix = kind == LayerKind::transposed ? "_transposed" : "";
    add(list, "few_simple" + suffix, {{2, 4, 11, 21}, 6, 3, {.stride = 2}}, simple, plain, kind);
    add(list, "local_simple" + suffix, {.x = {35, 3, 5, 4}, .k = 5, .r = 2, .local = true}, simple,
        {{f32, planar}}, kind);
  }
}

void add_volumes(CaseList& list) {
  const Layer small{{2, 8, 3, 4, 5}, 16, 3, {.padding = 1}};
  const Variants any = {{f32, planar}, {f32, interleaved, quick}, {f64, strided}, {f16, sliced}};
  const Variants fast = {{bf16, interleaved}, {tf32, interleaved}};
  add(list, "volume_block_end", small, block_end, any);
  add(list, "volume_by_image", small, by_image, any);
  add(list, "volume_boxes", {{2, 4, 5, 30, 21}, 4, {3, 1, 2}}, by_image,
      {{f32, interleaved}, {f32, planar}});
  add(list, "volume_1x3x3", {{2, 16, 3, 8, 8}, 16, {1, 3, 3}}, block_end,
      {{f32, interleaved}, {bf16, interleaved}});
  add(list, "volume_1x1x1", {{2, 16, 4, 4, 8}, 16, 1}, by_image,
      {{f32, planar}, {bf16, interleaved}});
  add(list, "volume_patches", {{2, 16, 3, 12, 15}, 48, 3, {.padding = 1}}, by_image, fast);
  add(list, "volume_32", {{2, 32, 5, 16, 12}, 32, {3, 1, 3}, {.padding = {1, 0, 1}}}, by_image,
      {{bf16, interleaved, quick}, {tf32, interleaved}});
  add(list, "volume_32_mask", {{2, 16, 4, 16, 8}, 32, {3, 3, 1}, {.padding = {1, 1, 0}}}, block_end,
      {{f16, interleaved}});
  add(list, "volume_32_saved", {{1, 24, 4, 9, 8}, 24, {3, 3, 1}, {.padding = {1, 1, 0}}},
      saved_values, {{bf16, interleaved}});
  add(list, "volume_72", {{1, 96, 4, 64, 24}, 72, 3, {.padding = 1}},
      {.activation = LAMINA_RELU, .shift = true, .residual = true, .norm = true},
      {{bf16, interleaved, full}});
  add(list, "volume_stride2", {{2, 32, 6, 16, 17}, 16, 3, {.stride = 2, .padding = 1}}, by_image,
      fast);
  add(list, "volume_first", {{2, 4, 4, 16, 16}, 32, 3, {.padding = 1}}, by_image, fast);
  add(list, "volume_transposed", {{2, 32, 4, 16, 16}, 64, 2, {.stride = 2}}, between_norms,
      {{f32, planar}, {bf16, interleaved}}, LayerKind::transposed);
  add(list, "volume_depthwise", {{2, 24, 5, 6, 9}, 24, 3, {.padding = 1, .groups = 24}}, by_image,
      {{f32, interleaved}, {f32, planar}, {bf16, interleaved}});
  add(list, "volume_unet", {{2, 32, 24, 64, 64}, 32, {3, 1, 3}, {.padding = {1, 0, 1}}}, by_image,
      {{bf16, interleaved, full}});
}

}  // namespace

void add_fused_conv_cases(CaseList list) {
  add_epilogues(list);
  add_layers(list);
  add_shortcuts(list);
  add_boxes(list);
  add_volumes(list);
  add(list, "linear", {{3, 50, 48}, 96, 1}, saved_values,
      {{bf16, planar, quick}, {tf32, planar}, {f32, strided}, {f16, batch_last}},
      LayerKind::linear);
  add(list, "linear_four_axes", {{2, 3, 5, 16}, 32, 1}, block_end,
      {{f16, planar}, {f32, interleaved}, {f64, reversed}, {f32, broadcast}}, LayerKind::linear);
  add(list, "linear_one_axis", {{7}, 5, 1}, {.shift = true}, {{f32, planar}}, LayerKind::linear);
  add(list, "linear_long", {{4000, 16}, 24, 1}, {}, {{bf16, planar}, {f16, reversed}},
      LayerKind::linear);
  add(list, "linear_narrow", {{300, 3}, 2, 1}, {}, {{bf16, planar}, {f16, batch_last}},
      LayerKind::linear);
}

}  // namespace lamina::test
