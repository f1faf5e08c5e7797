#include "reference/pool.hpp"

#include "cases/cases.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

enum class Values { ordinary, special, all_negative_infinity, stray_indices };

struct Layer {
  Shape x;
  PoolDesc desc;
  std::optional<lamina_dtype> index_type = LAMINA_UINT8;
  Values values = Values::ordinary;
  Shape explicit_y{};

  Shape y() const {
    return explicit_y.empty() ? reference::pool_output_shape(desc, x) : explicit_y;
  }
  lamina_dtype indices() const { return index_type.value_or(LAMINA_INT64); }
};

bool is_average(const Layer& layer) {
  return layer.desc.mode == LAMINA_POOL_AVERAGE || layer.desc.mode == LAMINA_POOL_AVERAGE_UNPADDED;
}

// For a sum of the pixels under a window, or of the windows over a pixel.
double pooling_error(const Layer& layer, const Variant& variant) {
  const HeightWidth& window = layer.desc.window;
  const bool is_volume = layer.x.size() == 5;
  const int64_t taps =
      window.height * window.width * (is_volume ? std::max<int64_t>(window.depth, 1) : 1);
  const int64_t pixels = layer.x[layer.desc.axes == LAMINA_POOL_CHANNELS ? 1 : 2] * layer.x[3] *
                         (is_volume ? layer.x[4] : 1);
  const bool adaptive = layer.desc.rounding == LAMINA_ROUND_ADAPTIVE;
  return summation_error(variant.type.dtype, adaptive ? pixels : std::min(taps, pixels));
}

void shape_images(const Layer& layer, Array& x, Random& random) {
  if (layer.values == Values::all_negative_infinity) x = Array(layer.x, -infinity);
  // Enough that some windows hold two NaN.
  for (int i = 0; layer.values == Values::special && i < 10; ++i) add_special_values(x, random);
}

Problem forward(const Layer& layer, const Variant& variant) {
  Problem problem{{spatial(variant.input("x", layer.x)), spatial(variant.result("y", layer.y()))},
                  [=](const Tensors& t) {
                    return pool_forward(layer.desc, t.at("x"), t.at("y"), if_present(t, "indices"));
                  },
                  [=](const Arrays& in) {
                    const auto pool = [&](const Array& x) {
                      return reference::pool_forward(layer.desc, x, layer.y(), layer.indices());
                    };
                    const auto [y, indices] = pool(in.at("x"));
                    if (!is_average(layer)) return Expectations{{"y", {y}}, {"indices", {indices}}};
                    const Array sizes = pool(in.at("x").absolute()).y.absolute();
                    return Expectations{{"y", {y, scaled(pooling_error(layer, variant), sizes)}}};
                  },
                  [=](Arrays& in, Random& random) { shape_images(layer, in.at("x"), random); },
                  !is_average(layer)};
  if (layer.index_type && !is_average(layer)) {
    problem.operands.push_back(spatial(variant.side_output("indices", layer.y())));
    problem.operands.back().dtype = layer.indices();
  }
  return problem;
}

template <class Gradient>
Expectations expect_gradient(const Layer& layer, const Variant& variant, const Array& dy,
                             const Gradient& gradient) {
  return {
      {"dx",
       {gradient(dy), scaled(pooling_error(layer, variant), gradient(dy.absolute()).absolute())}}};
}

Problem backward(const Layer& layer, const Variant& variant) {
  Problem problem{
      {spatial(variant.input("dy", layer.y())), spatial(variant.result("dx", layer.x))},
      [=](const Tensors& t) {
        return pool_backward(layer.desc, t.at("dy"), if_present(t, "indices"), t.at("dx"));
      },
      [=](const Arrays& in) {
        const Array indices = is_average(layer) ? Array() : in.at("indices");
        return expect_gradient(layer, variant, in.at("dy"), [&](const Array& dy) {
          return reference::pool_backward(layer.desc, dy, indices, layer.indices(), layer.x);
        });
      },
      [=](Arrays& in, Random& random) {
        if (layer.values == Values::special) add_special_values(in.at("dy"), random);
        if (is_average(layer)) return;
        Array& winners = in.at("indices");
        winners =
            reference::pool_forward(layer.desc, random.reals(layer.x), layer.y(), layer.indices())
                .indices;
        if (layer.values != Values::stray_indices) return;
        const int64_t lowest = layer.indices() == LAMINA_UINT8 ? 0 : -20;
        for (double& winner : winners.values) {
          if (random.one_in(2)) winner = static_cast<double>(random.integer(lowest, 100));
          if (layer.indices() == LAMINA_INT64 && random.one_in(4)) winner += 0x1p32;
          if (layer.indices() == LAMINA_FLOAT32 && random.one_in(4)) winner += 0.5;
        }
      },
      !is_average(layer)};
  if (!is_average(layer)) {
    problem.operands.push_back(spatial(variant.input("indices", layer.y())));
    problem.operands.back().dtype = layer.indices();
  }
  return problem;
}

Problem by_value(Layer layer, lamina_pool_ties ties, const Variant& variant) {
  layer.desc.ties = ties;
  return {{spatial(variant.input("x", layer.x)), spatial(variant.input("y", layer.y())),
           spatial(variant.input("dy", layer.y())), spatial(variant.result("dx", layer.x))},
          [=](const Tensors& t) {
            return pool_backward_by_value(layer.desc, t.at("x"), t.at("y"), t.at("dy"), t.at("dx"));
          },
          [=](const Arrays& in) {
            return expect_gradient(layer, variant, in.at("dy"), [&](const Array& dy) {
              return reference::pool_backward_by_value(layer.desc, in.at("x"), in.at("y"), dy);
            });
          },
          [=](Arrays& in, Random& random) {
            shape_images(layer, in.at("x"), random);
            Array& y = in.at("y");
            y = reference::pool_forward(layer.desc, in.at("x"), layer.y(), LAMINA_INT64).y;
            // y is trusted, whether or not it is a maximum.
            for (double& value : y.values) value = random.one_in(10) ? 1 : value;
            if (layer.values == Values::special) add_special_values(in.at("dy"), random);
          },
          true};
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(forward, layer)},
            {"backward", std::bind_front(backward, layer)}});
}

void add_by_value(CaseList& list, const std::string& name, const Layer& layer,
                  const Variants& variants) {
  list.add(name, variants,
           {{"to_first_equal", std::bind_front(by_value, layer, LAMINA_TIES_FIRST)},
            {"to_all_equal", std::bind_front(by_value, layer, LAMINA_TIES_ALL)}});
}

PoolDesc in_mode(lamina_pool_mode mode, PoolDesc desc) {
  desc.mode = mode;
  desc.lowest = -0.5;
  return desc;
}

PoolDesc across_channels(int64_t window, int64_t stride, int64_t padding = 0) {
  return {.window = {window, 1},
          .stride = HeightWidth{stride, 1},
          .padding = {padding, 0},
          .rounding = LAMINA_ROUND_CEIL,
          .axes = LAMINA_POOL_CHANNELS};
}

Layer adaptive(const Shape& x, const Shape& y, lamina_pool_axes axes = LAMINA_POOL_IMAGE) {
  return {.x = x,
          .desc = {.mode = LAMINA_POOL_AVERAGE, .rounding = LAMINA_ROUND_ADAPTIVE, .axes = axes},
          .explicit_y = y};
}

Layer random_layer(Random& random) {
  const auto pair = [&](int64_t lowest, int64_t highest) {
    return HeightWidth{random.integer(lowest, highest), random.integer(lowest, highest)};
  };
  Layer layer{{random.integer(1, 9), random.pick<int64_t>({1, 3, 8, 20, 33}), random.integer(9, 16),
               random.pick<int64_t>({9, 12, 23, 40, 71})},
              {.window = pair(1, 4),
               .stride = pair(1, 3),
               .padding = pair(-1, 2),
               .pad_after = pair(-1, 2),
               .dilation = random.one_in(3) ? pair(1, 2) : 1,
               .rounding = random.pick({LAMINA_ROUND_FLOOR, LAMINA_ROUND_CEIL})},
              random.pick({LAMINA_UINT8, LAMINA_INT32, LAMINA_INT64, LAMINA_FLOAT32})};
  if (random.one_in(4)) {
    std::swap(layer.x[1], layer.x[3]);
    layer.desc = across_channels(random.integer(1, 5), random.integer(1, 3), random.integer(0, 2));
  }
  layer.desc = in_mode(static_cast<lamina_pool_mode>(random.integer(0, 3)), layer.desc);
  return layer;
}

const Variants two_layouts = {{f32, planar}, {f16, interleaved}};
const Variants three_layouts = {{f32, planar}, {bf16, interleaved}, {f32, batch_last}};
const Variants real_layers = {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}};
const PoolDesc overlapping{.window = 3, .stride = 2, .rounding = LAMINA_ROUND_CEIL};
const PoolDesc padded{.window = 3, .stride = 2, .padding = 1};
const PoolDesc far_padded{.window = 2, .stride = 1, .padding = 3};

Variants every_standard_variant() {
  Variants variants = every_variant();
  for (Variant& variant : variants) variant.tier = Tier::standard;
  return variants;
}

void add_averages(CaseList& list) {
  const PoolDesc average = in_mode(
      LAMINA_POOL_AVERAGE, {.window = 3, .stride = 2, .padding = 1, .rounding = LAMINA_ROUND_CEIL});
  const PoolDesc unpadded = in_mode(LAMINA_POOL_AVERAGE_UNPADDED, padded);
  add(list, "average", {{8, 8, 6, 38}, average}, every_standard_variant());
  add(list, "average_unpadded", {{1, 8, 5, 8}, unpadded},
      {{f32, planar, Tier::smoke}, {bf16, interleaved}});
  add(list, "average_2x2", {{2, 8, 10, 72}, in_mode(LAMINA_POOL_AVERAGE, {.window = 2})},
      two_layouts);
  add(list, "average_5x5",
      {{8, 8, 7, 25},
       in_mode(LAMINA_POOL_AVERAGE_UNPADDED, {.window = 5, .stride = 1, .padding = 2})},
      three_layouts);
  add(list, "average_divisor",
      {{2, 8, 9, 39}, {.window = 3, .padding = 1, .mode = LAMINA_POOL_AVERAGE, .divisor = -7}},
      two_layouts);
  add(list, "average_special", {.x = {2, 8, 9, 39}, .desc = average, .values = Values::special},
      two_layouts);
  for (const bool divide : {false, true}) {
    PoolDesc desc = in_mode(LAMINA_POOL_AVERAGE_UNPADDED, far_padded);
    desc.divide_empty = divide;
    add(list, divide ? "average_divide_empty" : "average_empty", {{1, 8, 3, 3}, desc}, two_layouts);
  }
  add(list, "adaptive", adaptive({2, 8, 7, 5}, {2, 8, 3, 8}),
      {{f32, planar}, {f16, interleaved}, {f64, batch_last}});
  add(list, "adaptive_rows", adaptive({2, 8, 13, 40}, {2, 8, 5, 20}), two_layouts);
  add(list, "adaptive_long_rows", adaptive({1, 40, 3, 3001}, {1, 40, 2, 9}), {{f32, planar}});
  add(list, "adaptive_enlarging", adaptive({1, 2, 5, 4, 19}, {1, 2, 3, 7, 45}),
      {{bf16, planar}, {f64, planar}});
  add(list, "adaptive_global", adaptive({3, 8, 7, 7}, {3, 8, 1, 1}), three_layouts);
  add(list, "adaptive_whole_rows", adaptive({3, 8, 7, 9}, {3, 8, 7, 1}), two_layouts);
  add(list, "adaptive_channels", adaptive({2, 11, 4, 6}, {2, 4, 4, 6}, LAMINA_POOL_CHANNELS),
      two_layouts);
  add(list, "average_70001", {{70001, 1, 2, 3}, in_mode(LAMINA_POOL_AVERAGE, {.window = 2})},
      {{f32, planar}});
  add(list, "adaptive_70001", adaptive({1, 1, 70002, 1}, {1, 1, 70001, 1}), {{f32, planar}});
  add(list, "average_empty_batch", adaptive({0, 4, 6, 6}, {0, 4, 1, 1}), {{f32, planar}});
  add(list, "average_layer", {{8, 96, 55, 55}, in_mode(LAMINA_POOL_AVERAGE, overlapping)},
      real_layers);
}

void add_channel_pools(CaseList& list) {
  add(list, "channels", {{2, 40, 3, 4}, across_channels(4, 2)}, every_standard_variant());
  add(list, "channels_small", {{1, 8, 2, 3}, across_channels(4, 2)},
      {{bf16, interleaved, Tier::quick}});
  add(list, "channels_odd", {{3, 37, 5, 3}, across_channels(3, 2, 1), LAMINA_INT64}, three_layouts);
  add(list, "channels_maxout", {{8, 64, 3, 3}, across_channels(2, 2), std::nullopt}, three_layouts);
  add(list, "channels_special",
      {{2, 72, 3, 4}, across_channels(4, 2), LAMINA_INT32, Values::special}, two_layouts);
  add(list, "channels_all", {{2, 300, 3, 4}, across_channels(300, 1), LAMINA_FLOAT32}, two_layouts);
  add(list, "channels_of_pixel", {{1, 9, 1, 1}, across_channels(3, 3)}, {{f32, planar}});
  add(list, "channels_average",
      {{2, 40, 3, 4}, in_mode(LAMINA_POOL_AVERAGE, across_channels(3, 1, 1))}, three_layouts);
  add(list, "channels_across_70001", {{1, 70001, 1, 2}, across_channels(2, 1)}, real_layers);
  add(list, "channels_empty_batch", {{0, 8, 3, 4}, across_channels(4, 2)}, {{f32, planar}});
  add(list, "channels_layer", {{4, 96, 55, 55}, across_channels(4, 2)}, real_layers);
}

// A GPU gives each such window to a team, and each run of a gradient's columns to one work-item.
void add_wide_windows(CaseList& list) {
  const PoolDesc wide{.window = {5, 19}, .stride = HeightWidth{3, 17}, .padding = {2, 4}};
  PoolDesc dilated = wide;
  dilated.dilation = {2, 3};
  const Shape x{1, 3, 11, 72};
  add(list, "wide_special", {x, wide, LAMINA_INT64, Values::special},
      {{bf16, planar, Tier::quick}});
  add(list, "wide_dilated", {x, dilated, LAMINA_UINT8}, {{f32, planar}, {f16, planar}});
  add(list, "wide_negative_infinity", {x, wide, LAMINA_INT32, Values::all_negative_infinity},
      {{f64, planar}});
  add(list, "wide_average", {x, in_mode(LAMINA_POOL_AVERAGE_UNPADDED, dilated)}, two_layouts);
  add(list, "wide_volume", {{1, 2, 5, 9, 40}, {.window = {3, 4, 9}, .padding = 1}, LAMINA_INT64},
      {{f32, planar}});
  add_by_value(list, "wide_by_value", {x, wide}, {{bf16, planar}});
}

void add_sequences(CaseList& list) {
  const PoolDesc three{.window = {1, 3}, .stride = HeightWidth{1, 2}, .padding = {0, 1}};
  add(list, "sequence", {{2, 11, 1, 75}, three}, two_layouts);
  add(list, "sequence_int64", {{2, 11, 1, 75}, three, LAMINA_INT64}, two_layouts);
  add(list, "sequence_average", {{2, 11, 1, 76}, in_mode(LAMINA_POOL_AVERAGE, three)}, two_layouts);
  add(list, "sequence_adaptive", adaptive({2, 11, 1, 75}, {2, 11, 1, 8}), two_layouts);
  add(list, "sequence_wide",
      {{1, 3, 1, 70001}, {.window = {1, 31}, .stride = 1, .padding = {0, 15}}}, {{f32, planar}});
}

void add_volumes(CaseList& list) {
  const Shape volume = {2, 8, 5, 6, 37};
  add(list, "volume_2x2x2", {{2, 8, 5, 6, 40}, {.window = 2}}, every_standard_variant());
  add(list, "volume_small", {{1, 8, 4, 3, 4}, padded}, {{bf16, interleaved, Tier::quick}});
  // Rows of whole vectors, which a GPU loads in runs.
  const Shape aligned = {2, 3, 5, 7, 16};
  const PoolDesc sliding{.window = 3, .stride = 1, .padding = 1};
  const Variants in_runs = {{bf16, planar}, {f32, planar}};
  add(list, "volume_runs", {aligned, padded}, {{bf16, planar, Tier::quick}, {f64, planar}});
  add(list, "volume_runs_special", {aligned, padded, LAMINA_UINT8, Values::special},
      {{f16, planar}, {f32, planar}});
  add(list, "volume_runs_int64", {aligned, sliding, LAMINA_INT64}, in_runs);
  add(list, "volume_runs_wide_padding",
      {aligned, {.window = {1, 5}, .stride = HeightWidth{1, 2}, .padding = {0, 3}}}, in_runs);
  add(list, "volume_runs_of_one_stride", {aligned, overlapping}, in_runs);
  add(list, "volume_runs_of_two_strides", {aligned, {.window = {2, 5}, .stride = 2}}, in_runs);
  add(list, "volume_runs_average", {aligned, in_mode(LAMINA_POOL_AVERAGE_UNPADDED, padded)},
      in_runs);
  add(list, "volume_runs_of_numbers",
      {aligned, in_mode(LAMINA_POOL_MAX_OF_NUMBERS, padded), LAMINA_UINT8, Values::special},
      in_runs);
  add_by_value(list, "volume_runs_by_value", {aligned, padded}, in_runs);
  add(list, "volume_padded", {volume, padded, LAMINA_INT64}, three_layouts);
  add(list, "volume_special", {volume, overlapping, LAMINA_UINT8, Values::special}, two_layouts);
  add(list, "volume_stray", {volume, padded, LAMINA_INT32, Values::stray_indices}, two_layouts);
  add(list, "volume_frames_kept", {volume, {.window = {2, 3}}, LAMINA_INT32}, two_layouts);
  add(list, "volume_only_frames", {volume, {.window = {3, 1, 1}, .stride = HeightWidth{2, 1, 1}}},
      two_layouts);
  add(list, "volume_of_one_frame", {{2, 8, 1, 6, 7}, padded}, two_layouts);
  add(list, "volume_dilated",
      {volume, {.window = 2, .stride = 1, .padding = 1, .dilation = {3, 1, 2}}}, two_layouts);
  add(list, "volume_empty_windows", {{1, 8, 2, 2, 3}, far_padded, LAMINA_INT32}, two_layouts);
  add(list, "volume_wide",
      {{1, 8, 9, 8, 20}, {.window = 7, .stride = 1, .padding = 3}, LAMINA_INT64}, two_layouts);
  add(list, "volume_many_boxes", {{1, 16, 21, 40, 70}, padded}, two_layouts);
  add(list, "volume_average",
      {volume,
       in_mode(LAMINA_POOL_AVERAGE, {.window = 2, .padding = 1, .rounding = LAMINA_ROUND_CEIL})},
      three_layouts);
  add(list, "volume_average_unpadded",
      {volume, in_mode(LAMINA_POOL_AVERAGE_UNPADDED, {.window = 3, .stride = 1, .padding = 1})},
      two_layouts);
  add(list, "volume_divisor", {volume, {.window = 2, .mode = LAMINA_POOL_AVERAGE, .divisor = 5}},
      two_layouts);
  add(list, "volume_adaptive", adaptive(volume, {2, 8, 3, 7, 4}),
      {{f32, planar, Tier::quick}, {bf16, interleaved}});
  add(list, "volume_global", adaptive(volume, {2, 8, 1, 1, 1}), two_layouts);
  add(list, "volume_empty_batch", {{0, 4, 4, 6, 6}, padded}, {{f32, planar}});
  add(list, "volume_layer", {{1, 32, 48, 64, 64}, {.window = 2}}, real_layers);
  add_by_value(list, "volume_by_value", {{1, 8, 4, 5, 6}, overlapping}, two_layouts);
  Random random("pool volumes");
  for (int i = 0; i < 16; ++i) {
    Layer layer = random_layer(random);
    if (layer.desc.axes == LAMINA_POOL_CHANNELS) continue;
    layer.x[0] = random.integer(1, 2);
    layer.x.insert(layer.x.begin() + 2, random.integer(7, 9));
    layer.desc.window.depth = random.integer(1, 3);
    layer.desc.stride.value().depth = random.integer(1, 3);
    layer.desc.padding.depth = random.integer(-1, 2);
    layer.desc.pad_after.value().depth = random.integer(-1, 2);
    layer.desc.dilation.depth = random.one_in(4) ? 2 : 1;
    add(list, "volume_random" + std::to_string(i), layer, {random_variant(random)});
  }
}

// The conventions of Torch7, cuda-convnet2 and Paddle.
void add_older_maxima(CaseList& list) {
  const PoolDesc of_numbers = in_mode(LAMINA_POOL_MAX_OF_NUMBERS, padded);
  const Layer special{{8, 8, 5, 39}, of_numbers, LAMINA_FLOAT32, Values::special};
  add(list, "of_numbers", special, {{f32, planar}, {f64, interleaved}, {f16, batch_last}});
  add(list, "of_numbers_uint8",
      {{2, 8, 9, 39}, of_numbers, LAMINA_UINT8, Values::all_negative_infinity}, two_layouts);
  add(list, "of_numbers_empty",
      {{1, 8, 3, 3}, in_mode(LAMINA_POOL_MAX_OF_NUMBERS, far_padded), LAMINA_FLOAT32}, two_layouts);
  add(list, "stray_float32", {{2, 8, 9, 39}, padded, LAMINA_FLOAT32, Values::stray_indices},
      two_layouts);
  add_by_value(list, "by_value", {{8, 8, 6, 12}, overlapping}, every_standard_variant());
  add_by_value(list, "by_value_small", {{4, 1, 4, 5}, of_numbers},
               {{f32, batch_last, Tier::smoke}});
  add_by_value(list, "by_value_of_numbers", special, three_layouts);
  add_by_value(list, "by_value_special",
               {.x = {2, 8, 9, 9}, .desc = padded, .values = Values::special}, two_layouts);
  add_by_value(list, "by_value_global", {{2, 8, 17, 19}, {.window = HeightWidth{17, 19}}},
               two_layouts);
  add_by_value(list, "by_value_channels", {{8, 16, 3, 3}, across_channels(3, 2, 1)}, three_layouts);
  add_by_value(list, "by_value_all_channels", {{2, 300, 2, 2}, across_channels(300, 1)},
               two_layouts);
  add_by_value(list, "by_value_empty_batch", {{0, 4, 6, 6}, padded}, {{f32, planar}});
  add_by_value(list, "by_value_layer", {{32, 16, 55, 55}, overlapping},
               {{f32, batch_last, Tier::full}});
}

}  // namespace

void add_pool_cases(CaseList list) {
  const Variants& both = two_layouts;
  add(list, "3x3_stride2", {{2, 8, 8, 9}, overlapping}, every_variant());
  add(list, "2x2", {{3, 19, 10, 37}, {.window = 2}, LAMINA_INT64},
      {{f32, planar, Tier::quick}, {f32, interleaved}, {bf16, interleaved}});
  add(list, "padded", {{2, 40, 9, 75}, padded, LAMINA_INT32}, both);
  add(list, "no_indices", {{2, 16, 9, 9}, padded, std::nullopt}, both);
  add(list, "stride1", {{2, 5, 6, 21}, {.window = {2, 3}, .stride = 1}}, both);
  add(list, "stride_past_window", {{2, 8, 11, 12}, {.window = 2, .stride = HeightWidth{3, 5}}},
      both);
  add(list, "dilated",
      {{2, 8, 11, 12}, {.window = 3, .stride = 1, .padding = 2, .dilation = {2, 3}}, LAMINA_INT32},
      both);
  add(list, "last_window_dropped",
      {{1, 2, 5, 5}, {.window = 2, .padding = 1, .rounding = LAMINA_ROUND_CEIL}}, both);
  add(list, "empty_windows", {{1, 8, 3, 3}, far_padded}, {{f32, interleaved, Tier::quick}});
  add(list, "empty_windows_int32", {{1, 8, 3, 3}, far_padded, LAMINA_INT32}, both);
  add(list, "cropped", {{2, 4, 9, 9}, {.window = 2, .padding = -1}, LAMINA_INT64}, both);
  add(list, "explicit_size",
      {.x = {2, 4, 8, 8},
       .desc = {.window = 3, .stride = 2, .rounding = LAMINA_ROUND_EXPLICIT},
       .explicit_y = {2, 4, 5, 2}},
      both);
  add(list, "global", {{3, 9, 15, 17}, {.window = HeightWidth{15, 17}}}, both);
  add(list, "global_int32", {{2, 3, 40, 40}, {.window = 40}, LAMINA_INT32}, both);
  add(list, "huge_window",
      {{2, 8, 4, 5}, {.window = 1 << 27, .stride = 2, .padding = 1 << 26}, LAMINA_INT32}, both);
  add(list, "huge_stride", {{2, 8, 4, 5}, {.window = 3, .stride = 1 << 27, .padding = 1 << 27}},
      both);
  add(list, "argmax", {{100, 1, 1, 10}, {.window = {1, 10}}}, {{f32, planar}});
  add(list, "special_values", {{2, 20, 5, 39}, padded, LAMINA_UINT8, Values::special},
      {{f32, planar}, {f32, interleaved, Tier::quick}, {bf16, interleaved}});
  add(list, "negative_infinity",
      {{1, 20, 9, 9}, padded, LAMINA_INT64, Values::all_negative_infinity}, both);
  add(list, "stray_uint8", {{2, 8, 9, 9}, padded, LAMINA_UINT8, Values::stray_indices}, both);
  add(list, "stray_int64", {{2, 8, 9, 9}, padded, LAMINA_INT64, Values::stray_indices}, both);
  add(list, "batch_70001", {{70001, 1, 2, 2}, {.window = 2}}, {{f32, planar}});
  add(list, "channels_70001", {{1, 70001, 2, 2}, {.window = 2}}, both);
  add(list, "empty_batch", {{0, 4, 6, 6}, overlapping}, {{f32, planar, Tier::quick}});
  add(list, "net_pool1", {{128, 32, 28, 28}, overlapping}, {{f32, interleaved, Tier::full}});
  add(list, "layer", {{8, 96, 55, 55}, overlapping, LAMINA_INT64},
      {{f16, interleaved, Tier::full}, {f32, planar, Tier::full}});
  add(list, "many_boxes", {{1, 3, 170, 420}, padded, LAMINA_INT32}, {{f32, planar}});
  add(list, "long_rows", {{1, 1, 1, 70001}, {.window = {1, 3}, .stride = 2}, LAMINA_INT32},
      {{f32, planar}});
  add_averages(list);
  add_channel_pools(list);
  add_sequences(list);
  add_wide_windows(list);
  add_volumes(list);
  add_older_maxima(list);
  Random random("pool");
  for (int i = 0; i < 40; ++i) {
    const Layer layer = random_layer(random);
    const std::string name = "random" + std::to_string(i);
    add(list, name, layer, {random_variant(random)});
    if (!is_average(layer) && i % 2 == 0) add_by_value(list, name, layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
