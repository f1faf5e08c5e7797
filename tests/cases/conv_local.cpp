// Layers with a filter for each position, or tile of positions.
#include "cases/conv_problems.hpp"

namespace lamina::test {
namespace {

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

}  // namespace

void add_local_layers(CaseList& list) {
  add_locally_connected(list);
  add_filter_tiles(list);
}

}  // namespace lamina::test
