#include "reference/resize.hpp"

#include "cases/cases.hpp"

namespace lamina::test {
namespace {

struct Resizing {
  Shape x;
  HeightWidth size;
  ResizeDesc desc{};
  bool special_values = false;

  Shape y() const {
    if (x.size() == 5) return {x[0], x[1], size.depth, size.height, size.width};
    return {x[0], x[1], size.height, size.width};
  }
};

// Both passes are weighted sums, from one tensor to another.
Problem resize_pass(bool is_forward, const Resizing& layer, const Variant& variant) {
  const char* const from = is_forward ? "x" : "dy";
  const char* const to = is_forward ? "y" : "dx";
  const Shape source = is_forward ? layer.x : layer.y(), result = is_forward ? layer.y() : layer.x;
  const bool nearest = layer.desc.mode == LAMINA_RESIZE_NEAREST;
  return {
      {spatial(variant.input(from, source)), spatial(variant.result(to, result))},
      [=](const Tensors& t) {
        return (is_forward ? resize_forward : resize_backward)(layer.desc, t.at(from), t.at(to));
      },
      [=](const Arrays& in) {
        const auto pass = [&](const Array& values) {
          return (is_forward ? reference::resize_forward : reference::resize_backward)(
              layer.desc, variant.type.dtype, values, result);
        };
        int64_t terms = 1;
        for (size_t axis = 2; axis < source.size(); ++axis)
          terms *= 2 * (source[axis] / result[axis] + 1);
        const double error = nearest && is_forward ? 0 : summation_error(variant.type.dtype, terms);
        return Expectations{{to, {pass(in.at(from)), scaled(error, pass(in.at(from).absolute()))}}};
      },
      [=](Arrays& in, Random& random) {
        if (layer.special_values) add_special_values(in.at(from), random);
      },
      nearest};
}

void add(CaseList& list, const std::string& name, const Resizing& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(resize_pass, true, layer)},
            {"backward", std::bind_front(resize_pass, false, layer)}});
}

constexpr ResizeDesc nearest_exact{.grid = LAMINA_GRID_EXACT};
constexpr ResizeDesc bilinear{LAMINA_RESIZE_BILINEAR};
constexpr ResizeDesc corners{LAMINA_RESIZE_BILINEAR, LAMINA_GRID_ALIGN_CORNERS};
constexpr ResizeDesc centered{LAMINA_RESIZE_BILINEAR, LAMINA_GRID_CENTERED};

Resizing random_resizing(Random& random) {
  Resizing layer{
      {random.integer(1, 9), random.pick<int64_t>({1, 3, 8, 20, 33}), random.integer(1, 24),
       random.integer(1, 40)},
      {random.integer(1, 24), random.integer(1, 40)},
      random.pick<ResizeDesc>({{}, nearest_exact, bilinear, bilinear, corners, centered})};
  for (double& step : layer.desc.step) {
    if (random.one_in(3)) step = static_cast<double>(random.integer(20, 300)) / 100;
  }
  return layer;
}

void add_volumes(CaseList& list, const Variants& every, const Variants& both) {
  add(list, "volume_nearest_x2", {{2, 8, 3, 4, 9}, {6, 8, 18}}, both);
  add(list, "volume_nearest_x2_in_runs", {{2, 3, 3, 3, 8}, {6, 6, 16}, {}, true},
      {{bf16, planar}, {f32, planar}});
  add(list, "volume_nearest_frames_kept", {{1, 8, 3, 4, 9}, {3, 8, 18}}, both);
  add(list, "volume_nearest_exact", {{1, 8, 9, 4, 5}, {4, 7, 19}, nearest_exact}, both);
  add(list, "volume_linear", {{2, 8, 4, 5, 11}, {7, 8, 17}, bilinear}, every);
  add(list, "volume_linear_small", {{1, 8, 3, 3, 2}, {5, 2, 5}, bilinear},
      {{bf16, interleaved, Tier::quick}});
  add(list, "volume_linear_x2", {{2, 8, 5, 3, 8}, {10, 6, 16}, bilinear}, every);
  add(list, "volume_linear_x2_small", {{1, 8, 3, 3, 4}, {6, 6, 8}, bilinear, true},
      {{bf16, planar, Tier::smoke}, {bf16, interleaved, Tier::quick}});
  add(list, "volume_linear_x2_one_pixel", {{1, 8, 1, 1, 1}, {2, 2, 2}, bilinear}, both);
  add(list, "volume_linear_x2_frames_kept", {{1, 8, 3, 4, 12}, {3, 8, 24}, bilinear}, both);
  add(list, "volume_linear_down", {{1, 8, 23, 5, 40}, {4, 3, 19}, bilinear}, both);
  add(list, "volume_corners_special", {{1, 8, 5, 5, 19}, {9, 9, 37}, corners, true}, both);
  add(list, "volume_from_one_frame", {{1, 8, 1, 3, 4}, {9, 3, 4}, bilinear}, both);
  add(list, "volume_to_one_frame", {{1, 8, 6, 3, 4}, {1, 3, 4}, bilinear}, both);
  add(list, "volume_many_boxes", {{1, 16, 20, 30, 40}, {37, 60, 50}, bilinear}, both);
  add(list, "volume_layer", {{1, 32, 24, 32, 32}, {48, 64, 64}, bilinear},
      {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}});
  Random random("resize volumes");
  for (int i = 0; i < 10; ++i) {
    Resizing layer = random_resizing(random);
    layer.x[0] = random.integer(1, 2);
    layer.x.insert(layer.x.begin() + 2, random.integer(1, 9));
    layer.size.depth = random.integer(1, 9);
    if (random.one_in(3))
      layer.desc.depth_step = static_cast<double>(random.integer(20, 300)) / 100;
    add(list, "volume_random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace

void add_resize_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f16, interleaved}};
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = Tier::standard;
  add(list, "nearest_long_rows", {{2, 17, 5, 300}, {11, 530}}, {{bf16, interleaved}});
  add(list, "nearest_x2", {{2, 8, 5, 9}, {10, 18}}, every);
  add(list, "bilinear", {{5, 8, 7, 11}, {10, 17}, bilinear}, every);
  add(list, "nearest_mixed", {{1, 8, 3, 9}, {6, 4}},
      {{f16, interleaved, Tier::quick}, {f64, planar}});
  add(list, "bilinear_mixed", {{1, 5, 7, 5}, {3, 12}, bilinear},
      {{f32, planar, Tier::smoke}, {f64, interleaved}});
  add(list, "nearest_x41", {{1, 8, 3, 2}, {123, 82}}, both);
  add(list, "nearest_x3_by_step", {{2, 8, 4, 7}, {12, 21}, {.step = {1.0 / 3, 1.0 / 3}}}, both);
  add(list, "nearest_down", {{2, 8, 26, 62}, {6, 14}}, both);
  add(list, "nearest_exact", {{2, 8, 14, 9}, {9, 31}, nearest_exact}, both);
  add(list, "bilinear_x2", {{2, 40, 6, 19}, {12, 38}, bilinear}, both);
  add(list, "bilinear_x2_in_runs", {{2, 3, 5, 12}, {10, 24}, bilinear}, {{f16, planar}});
  add(list, "nearest_x2_in_runs", {{2, 3, 5, 12}, {10, 24}, nearest_exact}, {{f16, planar}});
  add(list, "bilinear_down", {{2, 8, 23, 70}, {5, 19}, bilinear}, both);
  add(list, "bilinear_same_size", {{2, 8, 5, 19}, {5, 19}, bilinear}, both);
  add(list, "corners", {{2, 8, 5, 19}, {9, 33}, corners}, both);
  add(list, "corners_to_one", {{2, 8, 5, 19}, {1, 1}, corners}, both);
  add(list, "from_one", {{2, 8, 1, 1}, {40, 90}, bilinear}, both);
  add(list, "centered", {{8, 3, 12, 12}, {9, 9}, {centered.mode, centered.grid, {1.25, 1.25}}},
      {{f32, batch_last}, {f32, planar}});
  add(list, "centered_same_size", {{8, 3, 12, 12}, {12, 12}, centered}, {{f32, batch_last}});
  add(list, "centered_from_one", {{8, 3, 1, 1}, {3, 3}, centered}, {{f32, batch_last}});
  add(list, "extreme_steps", {{2, 8, 5, 9}, {3, 2}, {bilinear.mode, centered.grid, {1e-300, 1e9}}},
      both);
  add(list, "nearest_special", {{2, 8, 9, 19}, {14, 38}, {}, true}, both);
  add(list, "bilinear_special", {{2, 8, 9, 19}, {17, 37}, corners, true}, both);
  add(list, "many_boxes", {{1, 3, 150, 230}, {190, 170}, bilinear},
      {{f32, planar}, {f32, interleaved}});
  add(list, "long_rows", {{1, 1, 1, 50000}, {1, 70001}, bilinear}, {{f32, planar}});
  add(list, "batch_70001", {{70001, 1, 1, 1}, {1, 2}}, {{f32, planar}});
  add(list, "channels_70001", {{1, 70001, 1, 2}, {1, 3}, bilinear}, both);
  add(list, "empty_batch", {{0, 4, 3, 3}, {6, 6}}, {{f32, planar, Tier::quick}});
  const Variants full = {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}};
  add(list, "nearest_layer", {{4, 96, 55, 55}, {110, 110}}, full);
  add(list, "bilinear_layer", {{4, 96, 55, 55}, {82, 82}, bilinear}, full);
  add_volumes(list, every, both);
  Random random("resize");
  for (int i = 0; i < 24; ++i) {
    const Resizing layer = random_resizing(random);
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
