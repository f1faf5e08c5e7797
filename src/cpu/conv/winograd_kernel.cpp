// Lanes are channels. Each transform is one small linear map, run down a tile's columns and then
// along its rows. The streams of points through the second-level cache are the limit.
#include "cpu/conv/winograd_kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

using V = Vec<float>;

constexpr float power(float base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// The points are 0, each node and its negative, and infinity. As a map, this gives the numerators
// of Lagrange's polynomials. The filter's side takes their denominators.
template <int side>
struct Window;

template <>
struct Window<4> {
  static constexpr int inputs = 4, outputs = 4;
  static constexpr float nodes[] = {1};
  static constexpr float denominators[] = {1, 2, 2};

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    y[0] = x[0] - x[2];
    y[1] = x[2] + x[1];
    y[2] = x[2] - x[1];
    y[3] = x[3] - x[1];
  }
};

template <>
struct Window<6> {
  static constexpr int inputs = 6, outputs = 6;
  // With a * b near 1 their powers stay near 1, which loses less to rounding than the textbook's 1
  // and 2.
  static constexpr float a = 0.625F, b = 1.5F;
  static constexpr float nodes[] = {a, b};
  static constexpr float at_a = 2 * a * a * (a * a - b * b), at_b = 2 * b * b * (b * b - a * a);
  static constexpr float denominators[] = {a * a * b * b, at_a, at_a, at_b, at_b};

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    y[0] = x[4] + (a * a * b * b) * x[0] - (a * a + b * b) * x[2];
    y[5] = x[5] + (a * a * b * b) * x[1] - (a * a + b * b) * x[3];
    const V even_a = x[4] - (b * b) * x[2];
    const V odd_a = x[3] - (b * b) * x[1];
    const V even_b = x[4] - (a * a) * x[2];
    const V odd_b = x[3] - (a * a) * x[1];
    y[1] = even_a + a * odd_a;
    y[2] = even_a - a * odd_a;
    y[3] = even_b + b * odd_b;
    y[4] = even_b - b * odd_b;
  }
};

template <int side>
ALWAYS_INLINE void normalise(V (&points)[side]) {
  UNROLL for (int i = 0; i < side - 1; ++i) points[i] *= 1 / Window<side>::denominators[i];
}

// Evaluates a polynomial at the points.
template <int side, int size, bool of_filter>
struct Evaluate {
  static constexpr int inputs = size, outputs = side;

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    y[0] = x[0];
    UNROLL for (int pair = 0; pair < side / 2 - 1; ++pair) {
      const float node = Window<side>::nodes[pair];
      V terms[2] = {x[0], node * x[1]};  // the even ones and the odd
      UNROLL for (int i = 2; i < size; ++i) terms[i % 2] += power(node, i) * x[i];
      y[2 * pair + 1] = terms[0] + terms[1];
      y[2 * pair + 2] = terms[0] - terms[1];
    }
    y[side - 1] = x[size - 1];
    if (of_filter) normalise(y);
  }
};

// The transpose of Evaluate.
template <int side, int size, bool of_filter>
struct Collect {
  static constexpr int inputs = side, outputs = size;

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    if (of_filter) normalise(x);
    UNROLL for (int pair = 0; pair < side / 2 - 1; ++pair) {
      const V terms[2] = {x[2 * pair + 1] + x[2 * pair + 2], x[2 * pair + 1] - x[2 * pair + 2]};
      UNROLL for (int i = 0; i < size; ++i) {
        const V term = power(Window<side>::nodes[pair], i) * terms[i % 2];
        y[i] = pair == 0 ? term : y[i] + term;
      }
    }
    y[0] += x[0];
    y[size - 1] += x[side - 1];
  }
};

template <int count, bool unrolled, class Body>
ALWAYS_INLINE void repeat(const Body& body) {
  if constexpr (unrolled) {
    UNROLL for (int i = 0; i < count; ++i) body(i);
  } else {
    NO_UNROLL for (int i = 0; i < count; ++i) body(i);
  }
}

// Applies Map along both axes, from get(row, column) to put(row, column, value).
template <class Map, class Get, class Put>
ALWAYS_INLINE void map_square(const Get& get, const Put& put) {
  constexpr bool in_registers = Map::inputs <= 4 && Map::outputs <= 4;
  V halfway[Map::inputs][Map::outputs];
  repeat<Map::inputs, in_registers>([&](int column) INLINE_LAMBDA {
    V line[Map::inputs];
    UNROLL for (int row = 0; row < Map::inputs; ++row) line[row] = get(row, column);
    Map::map(line, halfway[column]);
  });
  repeat<Map::outputs, in_registers>([&](int row) INLINE_LAMBDA {
    V line[Map::inputs];
    V mapped[Map::outputs];
    UNROLL for (int column = 0; column < Map::inputs; ++column) line[column] = halfway[column][row];
    Map::map(line, mapped);
    UNROLL for (int column = 0; column < Map::outputs; ++column) put(row, column, mapped[column]);
  });
}

// One tile.
struct Site {
  float* pixels;
  float* points;
  int64_t top, left, bottom, right;  // of the pixels that it may touch

  bool has(int row, int column) const {
    return row >= top && row < bottom && column >= left && column < right;
  }
};

// Tiles overlap if each has a window.
template <int tile, bool overlap, class Body>
ALWAYS_INLINE void for_each_site(const TileGrid& grid, const Body& body) {
  float* points = grid.points;
  for (int64_t n = 0; n < grid.images; ++n) {
    for (int64_t i = 0; i < grid.rows; ++i) {
      const int64_t h = i * tile - grid.top;
      const int64_t bottom = overlap || i + 1 == grid.rows ? grid.height - h : tile;
      for (int64_t j = 0; j < grid.columns; ++j, points += grid.tile_stride) {
        const int64_t w = j * tile - grid.left;
        const int64_t right = overlap || j + 1 == grid.columns ? grid.width - w : tile;
        float* pixels =
            grid.pixels.data + n * grid.pixels.n + h * grid.pixels.h + w * grid.pixels.w;
        body(Site{pixels, points, -h, -w, bottom, right});
      }
    }
  }
}

// Calls body(site), with a copy to itself for a site that has a whole square of pixels.
template <int size, class Body>
ALWAYS_INLINE void favour_whole(const Site& site, const Body& body) {
  if (!site.has(0, 0) || !site.has(size - 1, size - 1)) return body(site);
  body(Site{site.pixels, site.points, 0, 0, size, size});
}

template <int tile, class Map, class Take>
ALWAYS_INLINE void to_points(const TileGrid grid, const Take& take) {
  constexpr int side = Map::outputs;
  for_each_site<tile, Map::inputs == side>(grid, [&](const Site& any_site) INLINE_LAMBDA {
    favour_whole<Map::inputs>(any_site, [&](const Site& site) INLINE_LAMBDA {
      for (int64_t c = 0; c < grid.channels; c += lanes<float>) {
        const float* pixels = site.pixels + c;
        float* point = site.points + c;
        keep_opaque(pixels);
        map_square<Map>(
            [&](int row, int column) INLINE_LAMBDA {
              if (!site.has(row, column)) return V{};
              return take(load(pixels + row * grid.pixels.h + column * grid.pixels.w));
            },
            [&](int, int, V value) INLINE_LAMBDA {
              store(point, value);
              keep_opaque(point += grid.point_stride);
            });
      }
    });
  });
}

template <int tile, class Map>
void pixels_to_points(const TileGrid& grid) {
  to_points<tile, Map>(grid, [](V pixel) INLINE_LAMBDA { return pixel; });
}

template <int tile, class Map>
int64_t filter_to_points(const TileGrid& grid) {
  Mask<float> zeros{};
  to_points<tile, Map>(grid, [&](V weight) INLINE_LAMBDA {
    if constexpr (Map::outputs != isolating_side) return weight;
    zeros = weight == 0 ? zeros + 1 : zeros;
    return weight == 0 ? splat(__builtin_nanf("")) : weight;
  });
  return sum_of_lanes(zeros);
}

template <int tile, class Map>
bool from_points(const TileGrid& shared) {
  const TileGrid grid = shared;
  V spoilt{};
  for_each_site<tile, false>(grid, [&](const Site& any_site) INLINE_LAMBDA {
    favour_whole<Map::outputs>(any_site, [&](const Site& site) INLINE_LAMBDA {
      for_each_vector<float>(grid.channels, [&](int64_t c, int count) INLINE_LAMBDA {
        const float* points = site.points + c;
        keep_opaque(points);
        V total{};
        map_square<Map>(
            [&](int row, int column) INLINE_LAMBDA {
              return load(points + (row * Map::inputs + column) * grid.point_stride, count);
            },
            [&](int row, int column, V value) INLINE_LAMBDA {
              if (!site.has(row, column)) return;
              total += value;
              store(site.pixels + c + row * grid.pixels.h + column * grid.pixels.w, value, count);
            });
        spoilt += total * 0;
      });
    });
  });
  return !any(spoilt != 0);
}

template <int index, int side = winograd_sizes[index].side, int tile = winograd_sizes[index].tile>
constexpr WinogradTransforms transforms = {
    pixels_to_points<tile, Window<side>>,
    filter_to_points<tile, Evaluate<side, side + 1 - tile, true>>,
    pixels_to_points<tile, Evaluate<side, tile, false>>,
    from_points<tile, Collect<side, side + 1 - tile, true>>,
    from_points<tile, Collect<side, tile, false>>};

}  // namespace

template <Isa>
WinogradKernels WinogradKernels::built_for() {
  return {{transforms<0>, transforms<1>, transforms<2>, transforms<3>}};
}
template WinogradKernels WinogradKernels::built_for<Isa::LAMINA_ISA>();

}  // namespace lamina::cpu
