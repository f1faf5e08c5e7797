// Lanes are channels. Each transform is one small linear map, run down a tile's columns and then
// along its rows. The 36 streams of points through the second-level cache are the limit.
#include "cpu/conv/winograd_kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

using V = Vec<float>;
constexpr int side = winograd_side;

// The points are 0, a, -a, b, -b and infinity. With a * b near 1 their powers stay near 1, which
// loses less to rounding than the textbook's 1 and 2.
constexpr float a = 0.625F;
constexpr float b = 1.5F;

constexpr float power(float base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// The denominators of Lagrange's polynomials, which the filter's side takes.
ALWAYS_INLINE void normalise(V (&points)[side]) {
  constexpr float at_a = 1 / (2 * a * a * (a * a - b * b));
  constexpr float at_b = 1 / (2 * b * b * (b * b - a * a));
  constexpr float factors[] = {1 / (a * a * b * b), at_a, at_a, at_b, at_b};
  UNROLL
  for (int i = 0; i < side - 1; ++i) points[i] *= factors[i];
}

// The numerators of Lagrange's polynomials.
struct Window {
  static constexpr int inputs = side;
  static constexpr int outputs = side;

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

// Evaluates a polynomial at the points.
template <int size, bool of_filter>
struct Evaluate {
  static constexpr int inputs = size;
  static constexpr int outputs = side;

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    V at_a[2] = {x[0], a * x[1]};  // the even and odd terms
    V at_b[2] = {x[0], b * x[1]};
    UNROLL
    for (int i = 2; i < size; ++i) {
      at_a[i % 2] += power(a, i) * x[i];
      at_b[i % 2] += power(b, i) * x[i];
    }
    y[0] = x[0];
    y[1] = at_a[0] + at_a[1];
    y[2] = at_a[0] - at_a[1];
    y[3] = at_b[0] + at_b[1];
    y[4] = at_b[0] - at_b[1];
    y[5] = x[size - 1];
    if (of_filter) normalise(y);
  }
};

// The transpose of Evaluate.
template <int size, bool of_filter>
struct Collect {
  static constexpr int inputs = side;
  static constexpr int outputs = size;

  static ALWAYS_INLINE void map(V (&x)[inputs], V (&y)[outputs]) {
    if (of_filter) normalise(x);
    const V at_a[2] = {x[1] + x[2], x[1] - x[2]};
    const V at_b[2] = {x[3] + x[4], x[3] - x[4]};
    UNROLL
    for (int i = 0; i < size; ++i) y[i] = power(a, i) * at_a[i % 2] + power(b, i) * at_b[i % 2];
    y[0] += x[0];
    y[size - 1] += x[5];
  }
};

// Applies Map along both axes, from get(row, column) to put(row, column, value).
template <class Map, class Get, class Put>
ALWAYS_INLINE void map_square(const Get& get, const Put& put) {
  V halfway[Map::inputs][Map::outputs];
  NO_UNROLL
  for (int column = 0; column < Map::inputs; ++column) {
    V line[Map::inputs];
    UNROLL
    for (int row = 0; row < Map::inputs; ++row) line[row] = get(row, column);
    Map::map(line, halfway[column]);
  }
  NO_UNROLL
  for (int row = 0; row < Map::outputs; ++row) {
    V line[Map::inputs];
    V mapped[Map::outputs];
    UNROLL
    for (int column = 0; column < Map::inputs; ++column) line[column] = halfway[column][row];
    Map::map(line, mapped);
    UNROLL
    for (int column = 0; column < Map::outputs; ++column) put(row, column, mapped[column]);
  }
}

// One vector of channels in one tile.
struct Site {
  float* pixels;
  float* points;
  int64_t channel;
  int64_t height, width;  // what the tile owns
};

template <int tile, class Body>
ALWAYS_INLINE void for_each_site(const TileGrid& grid, const Body& body) {
  float* points = grid.points;
  for (int64_t n = 0; n < grid.images; ++n) {
    for (int64_t i = 0; i < grid.rows; ++i) {
      const int64_t height = i + 1 < grid.rows ? tile : grid.height - i * tile;
      for (int64_t j = 0; j < grid.columns; ++j, points += grid.tile_stride) {
        const int64_t width = j + 1 < grid.columns ? tile : grid.width - j * tile;
        float* pixels =
            grid.pixels.data + n * grid.pixels.n + tile * (i * grid.pixels.h + j * grid.pixels.w);
        for (int64_t c = 0; c < grid.channels; c += lanes<float>)
          body(Site{pixels + c, points + c, c, height, width});
      }
    }
  }
}

template <int tile, class Map>
void to_points(const TileGrid& shared) {
  const TileGrid grid = shared;
  for_each_site<tile>(grid, [&](Site site) INLINE_LAMBDA {
    map_square<Map>(
        [&](int row, int column) INLINE_LAMBDA {
          const bool taken =
              std::is_same_v<Map, Window> || (row < site.height && column < site.width);
          return taken ? load(site.pixels + row * grid.pixels.h + column * grid.pixels.w) : V{};
        },
        [&](int row, int column, V value) INLINE_LAMBDA {
          store(site.points + (row * side + column) * grid.point_stride, value);
        });
  });
}

template <int tile, class Map>
bool from_points(const TileGrid& shared) {
  const TileGrid grid = shared;
  Mask<float> spoilt{};
  for_each_site<tile>(grid, [&](Site site) INLINE_LAMBDA {
    const int count = static_cast<int>(lesser(lanes<float>, grid.channels - site.channel));
    V total{};
    map_square<Map>(
        [&](int row, int column)
            INLINE_LAMBDA { return load(site.points + (row * side + column) * grid.point_stride); },
        [&](int row, int column, V value) INLINE_LAMBDA {
          if (row >= site.height || column >= site.width) return;
          total += value;
          store(site.pixels + row * grid.pixels.h + column * grid.pixels.w, value, count);
        });
    spoilt |= (total * 0 != 0) & first_lanes<float>(count);
  });
  return !any(spoilt);
}

template <int tile, int taps = side + 1 - tile>
constexpr WinogradTransforms transforms = {
    to_points<tile, Window>, to_points<tile, Evaluate<taps, true>>,
    to_points<tile, Evaluate<tile, false>>, from_points<tile, Collect<taps, true>>,
    from_points<tile, Collect<tile, false>>};

}  // namespace

template <Isa>
WinogradKernels WinogradKernels::built_for() {
  return {{transforms<2>, transforms<3>, transforms<4>}};
}
template WinogradKernels WinogradKernels::built_for<Isa::LAMINA_ISA>();

}  // namespace lamina::cpu
