#include "cases/norm_problems.hpp"

namespace lamina::test {
namespace {

using Names = std::set<std::string>;

void add(CaseList& list, const std::string& name, const NormLayer& layer,
         const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(norm_forward_problem, layer)},
            {"backward", std::bind_front(norm_backward_problem, layer)}});
}

NormDesc batch(lamina_function activation = LAMINA_COPY) {
  return {.activation = activation, .activation_parameter = 0.25};
}
NormDesc of_kind(lamina_norm_kind kind, lamina_function activation, int32_t groups = 1,
                 int32_t axes = 1) {
  return {kind, groups, axes, true, activation, 0.25};
}
NormDesc instance(lamina_function activation = LAMINA_COPY) {
  return of_kind(LAMINA_INSTANCE_NORM, activation);
}
NormDesc group(int32_t groups, lamina_function activation = LAMINA_COPY) {
  return of_kind(LAMINA_GROUP_NORM, activation, groups);
}
NormDesc layer(int32_t axes = 1, lamina_function activation = LAMINA_COPY) {
  return of_kind(LAMINA_LAYER_NORM, activation, 1, axes);
}
NormDesc rms(int32_t axes = 1, lamina_function activation = LAMINA_COPY) {
  return of_kind(LAMINA_RMS_NORM, activation, 1, axes);
}
NormDesc inference(NormDesc desc = {}) {
  desc.training = false;
  return desc;
}

Variants every_standard_variant() {
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = Tier::standard;
  return every;
}
Variants both() { return {{f32, planar}, {f32, interleaved}}; }
Variants realistic() { return {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}}; }

Names unsaved() { return {"saved_mean", "saved_inverse_std", "mean", "spread"}; }
Names bare() { return {"scale", "bias", "running_mean", "running_variance", "dscale", "dbias"}; }

void add_batch_norms(CaseList& list) {
  add(list, "small", {{2, 16, 11, 12}, {}, {}, {}, true}, {{bf16, interleaved, Tier::smoke}});
  add(list, "shares", {{5, 16, 16, 15}, {}, {}, {}, true},
      {{bf16, interleaved, Tier::quick}, {f32, interleaved}});
  add(list, "recomputed", {{3, 4, 5, 7}, {}, {}, unsaved()},
      {{f32, planar, Tier::quick}, {f16, interleaved}, {f64, strided}});
  add(list, "inference_dx", {{3, 5, 4, 6}, inference(), {}, {"dscale", "dbias"}},
      {{f32, planar, Tier::quick}, {f32, interleaved}});

  add(list, "training", {{3, 16, 6, 10}}, every_standard_variant());
  add(list, "inference", {{3, 24, 7, 7}, inference(), {}, {}, true},
      {{f32, planar}, {bf16, interleaved}, {f16, batch_last}, {f64, reversed}, {f32, broadcast}});
  add(list, "odd_rows", {{70, 8, 11, 13}, {}, {}, {}, true, 300},
      {{f32, planar}, {bf16, planar}, {f32, misaligned}});
  add(list, "odd_row", {{1, 4, 3, 6}}, {{f32, planar}});
  add(list, "many_shares", {{24, 64, 30, 30}}, {{f16, interleaved}});
  add(list, "bare", {{4, 6, 3, 3}, {}, {}, bare()}, both());
  add(list, "no_dx", {{40, 8, 30, 30}, {}, {}, {"dx"}}, both());
  add(list, "whole_momentum", {{4, 6, 3, 3}, {.epsilon = 0, .momentum = 1}}, {{f32, planar}});
  add(list, "few_channels", {{9, 3, 70, 61}, {}, {}, unsaved()},
      {{f32, planar}, {f32, interleaved}, {f64, batch_last}, {bf16, mixed}});
  add(list, "matrix", {{300, 1030}}, {{f32, planar}, {f16, planar}, {f32, batch_last}});
  add(list, "rank3", {{5, 7, 33}}, both());
  add(list, "rank8", {{2, 3, 2, 3, 2, 2, 3, 2}}, {{f32, planar}, {f32, strided}});
  add(list, "one_value", {{1, 9, 1, 1}}, {{f32, planar}});
  add(list, "one_channel", {{6, 1, 50, 50}}, {{f32, planar}});
  add(list, "large_mean", {{8, 4, 64, 64}, {}, {}, unsaved(), false, 40000}, both());
  add(list, "first_value_huge", {{8, 4, 64, 64}, {}, {}, {}, false, 2, 1e5}, both());
  add(list, "batch_70001", {{70001, 2, 1, 1}}, {{f32, planar}});
  add(list, "channels_70001", {{3, 70001, 1, 2}}, both());
  add(list, "empty_batch", {{0, 3, 5, 5}}, {{f32, planar, Tier::quick}});
  add(list, "empty_images", {{2, 3, 0}, inference()}, {{f32, planar}});
  add(list, "no_channels", {{2, 0, 3}}, {{f32, planar}});
  add(list, "layer7", {{32, 2048, 7, 7}, {}, {}, {}, true}, realistic());
  add(list, "layer55", {{8, 96, 55, 55}, {}, {}, {}, true}, realistic());
  add(list, "layer112", {{8, 32, 112, 112}, {}, {}, {}, true}, realistic());
}

void add_fused_batch_norms(CaseList& list) {
  const Shape image = {3, 24, 6, 10};
  const Names masked = {"residual", "mask", "dresidual"};
#define ADD(NAME)                                                                 \
  add(list, "batch_" #NAME, {image, batch(LAMINA_##NAME)}, {{f32, interleaved}}); \
  add(list, "layer_" #NAME, {{9, 40}, layer(1, LAMINA_##NAME)}, {{f32, planar}});
  LAMINA_EACH_ACTIVATION(ADD)
#undef ADD
  add(list, "mask", {image, batch(LAMINA_RELU), masked}, every_standard_variant());
  add(list, "mask_relu6", {image, batch(LAMINA_RELU6), masked, {}, true},
      {{bf16, interleaved, Tier::smoke}});
  add(list, "mask_leaky", {{3, 144, 9, 9}, instance(LAMINA_LEAKY_RELU), masked, {}, true},
      {{bf16, sliced}});
  add(list, "result", {{5, 8, 7, 7}, batch(LAMINA_LEAKY_RELU), {"residual", "y", "dresidual"}},
      {{bf16, planar}, {f32, interleaved}, {f16, mixed}});
  add(list, "short_rows", {{40, 12, 7, 7}, batch(LAMINA_SILU), {}, {}, true},
      {{bf16, planar, Tier::quick}, {f32, planar}, {f64, planar}});
  add(list, "short_rows_given", {{40, 12, 7, 7}, batch(), {"totals"}}, {{f16, planar}});
  add(list, "residual", {image, batch(LAMINA_SILU), {"residual", "dresidual"}},
      {{f32, planar}, {f16, sliced}, {f64, broadcast}});
  add(list, "only_dresidual", {image, batch(LAMINA_RELU), masked, {"dx", "dscale", "dbias"}},
      {{f32, interleaved}});
  add(list, "given",
      {{5, 40, 16, 15}, batch(LAMINA_RELU), {"totals", "residual", "mask"}, {}, true},
      {{bf16, interleaved, Tier::quick}, {f32, planar}, {f64, strided}});
  add(list, "given_no_dx", {image, batch(), {"totals"}, {"dx"}}, {{f32, interleaved}});
  add(list, "given_inference", {image, inference(), {"totals"}}, {{f32, interleaved}});
  add(list, "frozen", {image, inference(batch(LAMINA_HARDSWISH)), {"residual"}}, both());
  add(list, "frozen_no_dx", {image, inference(batch(LAMINA_RELU)), {}, {"dx"}}, both());
  add(list, "narrowing", {image, batch(LAMINA_RELU), {"residual"}, {}, true, 2, 0, LAMINA_BFLOAT16},
      both());
  add(list, "efficient", {{16, 240, 28, 28}, batch(LAMINA_SILU), {}, {}, true}, realistic());
}

void add_instance_and_group_norms(CaseList& list) {
  add(list, "instance", {{3, 16, 6, 10}, instance(LAMINA_LEAKY_RELU)}, every_standard_variant());
  add(list, "instance_shares", {{2, 8, 70, 72}, instance(LAMINA_LEAKY_RELU), {}, {}, true},
      {{bf16, interleaved, Tier::quick}, {f32, planar}});
  add(list, "instance_7x7", {{9, 40, 7, 7}, instance(LAMINA_RELU)},
      {{bf16, planar}, {f32, planar}, {bf16, interleaved}});
  add(list, "instance_given", {{3, 16, 6, 10}, instance(), {"totals"}}, both());
  add(list, "instance_inference", {{3, 5, 4, 6}, inference(instance())}, {{f32, planar}});
  add(list, "instance_one_image", {{1, 5, 4, 6}, instance()}, both());
  add(list, "instance_rank8", {{2, 3, 2, 3, 2, 2, 3, 2}, instance()}, {{f32, strided}});
  add(list, "instance_70001", {{70001, 2, 3}, instance()}, {{f32, planar}});
  add(list, "instance_empty", {{0, 3, 5}, instance()}, {{f32, planar}});
  add(list, "instance_unet", {{4, 32, 192, 192}, instance(LAMINA_LEAKY_RELU), {}, {}, true},
      realistic());

  add(list, "group", {{3, 24, 6, 10}, group(4, LAMINA_SILU)}, every_standard_variant());
  add(list, "group_volume", {{2, 16, 3, 4, 6}, group(4, LAMINA_SILU)},
      {{f32, planar}, {bf16, interleaved}});
  add(list, "group_small", {{2, 8, 5, 4}, group(2, LAMINA_SILU)}, {{f32, planar, Tier::smoke}});
  add(list, "group_shares", {{1, 32, 60, 64}, group(8, LAMINA_RELU), {}, {}, true},
      {{bf16, interleaved}, {f32, planar}});
  add(list, "group_of_ten", {{2, 320, 8, 8}, group(32)}, {{f16, interleaved}, {f16, planar}});
  add(list, "group_of_all", {{2, 600, 9, 9}, group(1), {}, unsaved()}, both());
  add(list, "group_of_short_rows", {{3, 602, 7}, group(2, LAMINA_SILU)},
      {{f32, planar, Tier::quick}, {bf16, interleaved}});
  add(list, "group_of_short_rows_given", {{3, 602, 7}, group(2), {"totals"}}, {{f32, planar}});
  add(list, "group_of_long_rows", {{2, 70, 601}, group(1, LAMINA_SILU)}, {{f32, planar}});
  add(list, "group_of_one", {{2, 6, 9}, group(6), {}, bare()}, both());
  add(list, "group_matrix", {{50, 36}, group(3)}, {{f32, planar}, {f32, batch_last}});
  add(list, "group_given", {{3, 24, 6, 10}, group(4, LAMINA_SILU), {"totals"}}, both());
  add(list, "group_no_dx", {{3, 8, 40, 40}, group(2, LAMINA_RELU), {}, {"dx"}}, both());
  add(list, "group_large_mean", {{2, 12, 40, 40}, group(2), {}, unsaved(), false, 40000}, both());
  add(list, "group_first_value_huge", {{2, 12, 40, 40}, group(2), {}, {}, false, 2, 1e5}, both());
  add(list, "group_decoder", {{1, 128, 192, 192}, group(32, LAMINA_SILU)}, realistic());
}

void add_layer_and_rms_norms(CaseList& list) {
  add(list, "layer", {{3, 5, 7, 24}, layer()}, every_standard_variant());
  add(list, "layer_96", {{70, 96}, layer(), {}, {}, true, 2, 0, LAMINA_FLOAT32},
      {{bf16, planar, Tier::smoke}});
  add(list, "layer_768", {{2, 37, 768}, layer(), {}, {}, true, 2, 0, LAMINA_BFLOAT16},
      {{f32, planar, Tier::quick}, {bf16, planar}});
  add(list, "layer_odd", {{300, 1031}, layer()}, {{f32, planar}, {f16, batch_last}});
  add(list, "layer_of_channels", {{900, 96}, layer()}, {{bf16, batch_last}, {f64, batch_last}});
  add(list, "layer_across_rows",
      {{264, 96}, layer(1, LAMINA_GELU), {"residual", "dresidual"}, {}, true},
      {{bf16, batch_last, Tier::quick}, {f32, batch_last}});
  add(list, "layer_across_long_rows", {{24, 3001}, layer(), {}, unsaved()}, {{f16, batch_last}});
  add(list, "rms_across_rows", {{2, 40, 6, 10}, rms()}, {{bf16, interleaved}, {f32, mixed}});
  // The channels of planar images whose planes are not whole packs.
  add(list, "layer_planes", {{3, 49, 1, 360}, layer(), {}, {}, true},
      {{bf16, interleaved}, {f32, interleaved}, {f64, interleaved}});
  add(list, "layer_planes_small", {{2, 49, 1, 40}, layer(), {}, {}, true},
      {{bf16, interleaved, Tier::smoke}});
  add(list, "layer_planes_196", {{2, 196, 1, 86}, layer(1, LAMINA_GELU), {"residual", "dresidual"}},
      {{f16, interleaved}});
  add(list, "layer_planes_large_mean", {{1, 35, 1, 400}, layer(), {}, unsaved(), false, 40000},
      {{f32, interleaved}});
  add(list, "layer_planes_no_dx", {{2, 18, 1, 6}, layer(), {}, {"dx"}}, {{f32, interleaved}});
  add(list, "rms_planes", {{2, 25, 1, 24}, rms(), {}, bare(), false, 2, 0, LAMINA_BFLOAT16},
      {{f32, interleaved}});
  add(list, "layer_long", {{3, 20000}, layer(1, LAMINA_GELU), {"residual", "dresidual"}},
      {{f32, planar}, {bf16, planar}});
  add(list, "layer_axes", {{4, 6, 5, 8}, layer(3, LAMINA_RELU), {"residual", "y", "dresidual"}},
      {{f32, planar}, {f16, interleaved}, {f64, strided}});
  add(list, "layer_whole", {{6, 5, 8}, layer(3), {}, unsaved()}, {{f32, planar}, {f32, strided}});
  add(list, "layer_bare", {{40, 64}, layer(), {}, bare()}, {{f32, planar}});
  add(list, "layer_no_dx", {{40, 64}, layer(), {}, {"dx"}}, {{f32, planar}});
  add(list, "layer_one_feature", {{9, 1}, layer()}, {{f32, planar}});
  add(list, "layer_large_mean", {{20, 400}, layer(), {}, unsaved(), false, 40000}, {{f32, planar}});
  add(list, "layer_first_value_huge", {{4, 4000}, layer(), {}, {}, false, 2, 1e5}, {{f32, planar}});
  add(list, "layer_70001", {{70001, 4}, layer()}, {{f32, planar}});
  add(list, "layer_empty", {{0, 8}, layer()}, {{f32, planar}});
  add(list, "layer_convnext", {{16, 28, 28, 192}, layer(), {}, {}, true},
      {{bf16, planar, Tier::full}});
  add(list, "rms", {{3, 5, 7, 24}, rms(1, LAMINA_SILU)},
      {{f32, planar}, {f64, reversed}, {bf16, interleaved}});
  add(list, "rms_recomputed",
      {{12, 4096}, rms(), {}, {"saved_inverse_std", "spread", "bias", "dbias"}}, {{bf16, planar}});
  add(list, "rms_axes", {{4, 6, 5, 8}, rms(2)}, {{f32, planar}, {f32, sliced}});
}

void add_random_norms(CaseList& list) {
  Random random("norm");
  for (int i = 0; i < 32; ++i) {
    const auto members = static_cast<int32_t>(random.integer(1, 12));
    const auto groups = random.pick<int32_t>({1, 3, 8});
    const auto activation = random.pick<lamina_function>({LAMINA_COPY, LAMINA_RELU, LAMINA_SILU});
    const auto axes = static_cast<int32_t>(random.integer(1, 3));
    NormLayer one{
        {random.integer(1, 12), int64_t{groups} * members, random.integer(2, 12),
         random.integer(2, 12)},
        random.pick({batch(activation), batch(), inference(batch(activation)), instance(activation),
                     group(groups, activation), layer(axes, activation), rms(axes, activation)})};
    one.desc.epsilon = random.pick({1e-5, 0.1});
    one.desc.momentum = random.pick({0.1, 0.7});
    if (random.one_in(3)) one.with = {"residual", "dresidual"};
    if (one.desc.training) one.absent = random.pick({unsaved(), bare(), {}});
    one.float32_vectors = random.one_in(2);
    add(list, "random" + std::to_string(i), one, {random_variant(random)});
  }
}

}  // namespace

void add_norm_cases(CaseList list) {
  add_batch_norms(list);
  add_fused_batch_norms(list);
  add_instance_and_group_norms(list);
  add_layer_and_rms_norms(list);
  add_random_norms(list);
}

}  // namespace lamina::test
