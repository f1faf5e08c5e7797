#include "cases/cases.hpp"
#include "reference/reference.hpp"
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

Problem forward(const Layer& layer, const Variant& variant) {
  Problem problem{{variant.input("x", layer.x), variant.result("y", layer.y())},
                  [=](const Tensors& t) {
                    return pool_forward(layer.desc, t.at("x"), t.at("y"), if_present(t, "indices"));
                  },
                  [=](const Arrays& in) {
                    const auto [y, indices] =
                        reference::pool_forward(layer.desc, in.at("x"), layer.y(), layer.indices());
                    return Expectations{{"y", {y}}, {"indices", {indices}}};
                  },
                  [=](Arrays& in, Random& random) {
                    if (layer.values == Values::special) add_special_values(in.at("x"), random);
                    if (layer.values == Values::all_negative_infinity)
                      in.at("x") = Array(layer.x, -infinity);
                  },
                  true};
  if (layer.index_type) {
    problem.operands.push_back(variant.side_output("indices", layer.y()));
    problem.operands.back().dtype = layer.indices();
  }
  return problem;
}

Problem backward(const Layer& layer, const Variant& variant) {
  Operand indices = variant.input("indices", layer.y());
  indices.dtype = layer.indices();
  return {{variant.input("dy", layer.y()), indices, variant.result("dx", layer.x)},
          [=](const Tensors& t) {
            return pool_backward(layer.desc, t.at("dy"), t.at("indices"), t.at("dx"));
          },
          [=](const Arrays& in) {
            const auto scatter = [&](const Array& dy) {
              return reference::pool_backward(layer.desc, dy, in.at("indices"), layer.indices(),
                                              layer.x);
            };
            const HeightWidth window = layer.desc.window;
            const int64_t terms =
                std::min(window.height, layer.y()[2]) * std::min(window.width, layer.y()[3]);
            const double error = summation_error(variant.type.dtype, terms);
            return Expectations{
                {"dx", {scatter(in.at("dy")), scaled(error, scatter(in.at("dy").absolute()))}}};
          },
          [=](Arrays& in, Random& random) {
            Array& winners = in.at("indices");
            winners = reference::pool_forward(layer.desc, random.reals(layer.x), layer.y(),
                                              layer.indices())
                          .indices;
            if (layer.values == Values::special) add_special_values(in.at("dy"), random);
            if (layer.values != Values::stray_indices) return;
            const int64_t lowest = layer.indices() == LAMINA_UINT8 ? 0 : -20;
            for (double& winner : winners.values) {
              if (random.one_in(2)) winner = static_cast<double>(random.integer(lowest, 100));
              if (layer.indices() == LAMINA_INT64 && random.one_in(4)) winner += 0x1p32;
            }
          },
          true};
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(forward, layer)},
            {"backward", std::bind_front(backward, layer)}});
}

Layer random_layer(Random& random) {
  const auto pair = [&](int64_t lowest, int64_t highest) {
    return HeightWidth{random.integer(lowest, highest), random.integer(lowest, highest)};
  };
  return {{random.integer(1, 5), random.pick<int64_t>({1, 3, 8, 20, 33}), random.integer(7, 20),
           random.integer(7, 20)},
          {.window = pair(1, 4),
           .stride = pair(1, 3),
           .padding = pair(0, 2),
           .pad_after = pair(0, 2),
           .dilation = pair(1, 2),
           .rounding = random.pick({LAMINA_ROUND_FLOOR, LAMINA_ROUND_CEIL})},
          random.pick({LAMINA_UINT8, LAMINA_INT32, LAMINA_INT64})};
}

}  // namespace

void add_pool_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f16, interleaved}};
  const PoolDesc overlapping{.window = 3, .stride = 2, .rounding = LAMINA_ROUND_CEIL};
  const PoolDesc padded{.window = 3, .stride = 2, .padding = 1};
  add(list, "3x3_stride2", {{2, 8, 8, 9}, overlapping}, every_variant());
  add(list, "2x2", {{3, 19, 10, 37}, {.window = 2}, LAMINA_INT64},
      {{f32, planar, Tier::quick}, {f32, interleaved}, {bf16, interleaved}});
  add(list, "padded", {{2, 40, 9, 9}, padded, LAMINA_INT32}, both);
  add(list, "no_indices", {{2, 16, 9, 9}, padded, std::nullopt}, both);
  add(list, "stride1", {{2, 5, 6, 21}, {.window = {2, 3}, .stride = 1}}, both);
  add(list, "stride_past_window", {{2, 8, 11, 12}, {.window = 2, .stride = HeightWidth{3, 5}}},
      both);
  add(list, "dilated",
      {{2, 8, 11, 12}, {.window = 3, .stride = 1, .padding = 2, .dilation = {2, 3}}, LAMINA_INT32},
      both);
  add(list, "last_window_dropped",
      {{1, 2, 5, 5}, {.window = 2, .padding = 1, .rounding = LAMINA_ROUND_CEIL}}, both);
  add(list, "empty_windows", {{1, 8, 3, 3}, {.window = 2, .stride = 1, .padding = 3}},
      {{f32, interleaved, Tier::quick}});
  add(list, "empty_windows_int32",
      {{1, 8, 3, 3}, {.window = 2, .stride = 1, .padding = 3}, LAMINA_INT32}, both);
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
  add(list, "special_values", {{2, 20, 9, 9}, padded, LAMINA_UINT8, Values::special},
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
  Random random("pool");
  for (int i = 0; i < 12; ++i) {
    const Layer layer = random_layer(random);
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
