#include "reference/fft.hpp"

#include <cmath>

#include "cases/cases.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

using std::to_string;

// The bound for one transform. In complex128, half of it is for the reference's own errors.
double transform_error(const Variant& variant) {
  return variant.type.dtype == LAMINA_COMPLEX64 ? 1e-6 : 4e-15;
}

Operand real(Operand operand) {
  operand.dtype = part_of(operand.dtype);
  return operand;
}

struct Transform {
  Shape shape;
  FftDesc desc{};
  bool in_place = false;
};

Problem transform(const Transform& call, const Variant& variant) {
  return {
      {variant.input("x", call.shape), variant.result("y", call.shape, call.in_place ? "x" : "")},
      [=](const Tensors& t) { return fft(call.desc, t.at("x"), t.at("y")); },
      [=](const Arrays& in) {
        return Expectations{{"y",
                             {.values = reference::fft(call.desc, in.at("x")),
                              .relative_l2 = transform_error(variant)}}};
      }};
}

void add(CaseList& list, const std::string& name, const Transform& call, const Variants& variants) {
  list.add(name, variants, {{"transform", std::bind_front(transform, call)}});
}

FftDesc centered(const Axes& axes, bool inverse = false) {
  return {axes, inverse, LAMINA_NORM_ORTHO, true, true};
}

// Goes through every combination of direction, scaling and centring as the index counts up.
FftDesc varied(const Axes& axes, int64_t index) {
  return {axes, index / 2 % 2 == 1, static_cast<lamina_fft_norm>(index % 3), index / 4 % 2 == 1,
          index / 8 % 2 == 1};
}

// An empty x or factor has y's shape.
struct Fused {
  Shape y;
  Shape factor{};
  Shape x{};
  bool conjugate = false;
  bool in_place = false;
  bool with_dmodulus = true;
  bool residual = false;
  std::vector<double> frame_scales{1};  // of x in a projection, in turn

  const Shape& x_shape() const { return x.empty() ? y : x; }
  const Shape& factor_shape() const { return factor.empty() ? y : factor; }
};

Problem filter(const Fused& call, const Variant& variant) {
  const Filter2Desc desc{call.conjugate};
  return {{variant.input("x", call.x_shape()), variant.input("h", call.factor_shape()),
           variant.result("y", call.y, call.in_place ? "x" : "")},
          [=](const Tensors& t) { return filter2_forward(desc, t.at("x"), t.at("h"), t.at("y")); },
          [=](const Arrays& in) {
            return Expectations{
                {"y",
                 {.values = reference::filter2_forward(desc, in.at("x"), in.at("h"), call.y),
                  .relative_l2 = 2 * transform_error(variant)}}};
          }};
}

Problem filter_gradient(const Fused& call, const Variant& variant) {
  const Filter2Desc desc{call.conjugate};
  const Shape& dh = call.factor_shape();
  const int64_t terms = count_of(call.y) / std::max<int64_t>(1, count_of(dh));
  const double error = 2 * transform_error(variant) + summation_error(variant.type.dtype, terms);
  return {
      {variant.input("x", call.x_shape()), variant.input("dy", call.y), variant.result("dh", dh)},
      [=](const Tensors& t) {
        return filter2_backward_filter(desc, t.at("x"), t.at("dy"), t.at("dh"));
      },
      [=](const Arrays& in) {
        return Expectations{
            {"dh",
             {.values = reference::filter2_backward_filter(desc, in.at("x"), in.at("dy"), dh),
              .relative_l2 = error}}};
      }};
}

// The phase of a small bin is ill-conditioned, so x is given bins of moduli from 1 to 2.
void shape_spectrum(const Fused& call, Arrays& in, Random& /*random*/) {
  Array& x = in.at("x");
  const int64_t points = x.shape.back() * x.shape.end()[-2];
  for (int64_t i = 0; i < x.count(); ++i) {
    const double scale = call.frame_scales[i / points % call.frame_scales.size()];
    x.set(i, scale * std::polar(1.5 + x[i] / 2, 3 * x.imag[i]));
  }
  x = reference::fft({{-2, -1}, true}, x);
}

Problem project(const Fused& call, const Variant& variant) {
  return {{variant.input("x", call.x_shape()), real(variant.input("modulus", call.factor_shape())),
           variant.result("y", call.y, call.in_place ? "x" : "")},
          [=](const Tensors& t) {
            return project_modulus2_forward(t.at("x"), t.at("modulus"), t.at("y"), {call.residual});
          },
          [=](const Arrays& in) {
            return Expectations{{"y",
                                 {.values = reference::project_modulus2_forward(
                                      in.at("x"), in.at("modulus"), call.y, call.residual),
                                  .relative_l2 = 2 * transform_error(variant)}}};
          },
          std::bind_front(shape_spectrum, call)};
}

Problem project_gradient(const Fused& call, const Variant& variant) {
  std::vector operands = {variant.input("x", call.x_shape()),
                          real(variant.input("modulus", call.factor_shape())),
                          variant.input("dy", call.y), variant.result("dx", call.y)};
  if (call.with_dmodulus) operands.push_back(real(variant.side_output("dmodulus", call.y)));
  const double error = 3 * transform_error(variant);
  return {operands,
          [=](const Tensors& t) {
            return project_modulus2_backward(t.at("x"), t.at("modulus"), t.at("dy"), t.at("dx"),
                                             if_present(t, "dmodulus"), {call.residual});
          },
          [=](const Arrays& in) {
            const auto [dx, dmodulus] = reference::project_modulus2_backward(
                in.at("x"), in.at("modulus"), in.at("dy"), call.residual);
            return Expectations{{"dx", {.values = dx, .relative_l2 = error}},
                                {"dmodulus", {.values = dmodulus, .relative_l2 = error}}};
          },
          std::bind_front(shape_spectrum, call)};
}

void add_filters(CaseList& list, const std::string& name, const Fused& call,
                 const Variants& variants) {
  list.add(name, variants,
           {{"filter", overflowing(std::bind_front(filter, call))},
            {"filter_gradient", overflowing(std::bind_front(filter_gradient, call))}});
}

void add_projections(CaseList& list, const std::string& name, const Fused& call,
                     const Variants& variants) {
  list.add(name, variants,
           {{"project", overflowing(std::bind_front(project, call))},
            {"project_gradient", overflowing(std::bind_front(project_gradient, call))}});
}

void add_fused(CaseList& list, const std::string& name, const Fused& call,
               const Variants& variants) {
  add_filters(list, name, call, variants);
  add_projections(list, name, call, variants);
}

Variants complex_variants(Tier first) {
  return {{c64, planar, first}, {c64, interleaved}, {c64, batch_last}, {c64, mixed},
          {c64, misaligned},    {c64, sliced},      {c64, strided},    {c64, reversed},
          {c64, broadcast},     {c128, planar},     {c128, reversed}};
}

Variant random_complex_variant(Random& random) {
  const Variant variant = random_variant(random);
  return {variant.type.dtype == LAMINA_FLOAT64 ? c128 : c64, variant.layout};
}

void add_length_cases(CaseList& list) {
  for (int64_t n = 1; n <= 512; ++n) {
    add(list, "every_length_" + to_string(n), {{5, n}, varied({-1}, n + n / 16)}, {{c64, planar}});
  }
  int64_t index = 0;
  for (const int64_t n : {64, 97, 101, 255, 509, 1000, 1013, 2026, 4096, 4099, 6561, 8192, 30030}) {
    for (const int64_t lines : {1, 9}) {
      add(list, "length_" + to_string(n) + "_x" + to_string(lines),
          {{lines, n}, varied({-1}, index += 5)}, {{c64, planar}, {c128, strided}});
    }
  }
  for (const int64_t n : {65536, 65537, 131074, 390625, 999999, 1026169, 1048573, 1048576}) {
    const Tier tier = n <= 65537 ? Tier::standard : Tier::full;
    add(list, "length_" + to_string(n), {{n}, varied({0}, index += 5)}, {{c64, planar, tier}});
  }
  add(list, "length_1048576", {{1048576}}, {{c128, planar, Tier::full}});
}

void add_transform_cases(CaseList& list) {
  const Variants both_types = {{c64, planar}, {c128, planar}};
  add(list, "centered", {{2, 3, 12, 15}, centered({-2, -1})}, complex_variants(Tier::smoke));
  add(list, "prime_in_place", {{3, 101}, {{-1}, true}, true},
      {{c128, planar, Tier::quick}, {c64, planar}, {c64, batch_last}});
  add(list, "three_axes", {{7, 2, 9, 11}, {{3, 0, 2}, true, LAMINA_NORM_FORWARD}},
      {{c64, planar}, {c64, strided}, {c128, reversed}});
  add(list, "eight_axes", {{2, 3, 2, 2, 5, 2, 4, 3}, centered({0, 1, 2, 3, 4, 5, 6, 7})},
      both_types);
  add(list, "first_axis", {{20, 3, 37}, {{0}}}, {{c64, planar}, {c64, strided}});
  add(list, "middle_axis", {{3, 48, 2, 5}, centered({1}, true), true},
      {{c64, planar}, {c64, sliced}});
  add(list, "axes_of_length_1", {{3, 1, 8, 1}, centered({1, 2, 3})}, {{c64, planar}});
  add(list, "only_length_1", {{37, 1}}, {{c64, planar}, {c64, strided}});
  add(list, "no_axes", {{4, 5}, {Axes{}}}, {{c64, planar}});
  add(list, "empty_batch", {{0, 8}}, {{c64, planar, Tier::quick}});
  add(list, "empty_axis", {{3, 0}}, {{c64, planar}});
  add(list, "batch_70001", {{70001, 3}}, {{c64, planar}, {c64, batch_last}});
  add(list, "long_in_place", {{2, 10000}, centered({1}), true}, both_types);
  add(list, "long_prime_in_place", {{2, 5003}, centered({1}, true), true},
      {{c64, planar}, {c64, reversed}});
  // On a GPU, the first takes two passes, and the second a cluster of blocks.
  add(list, "long", {{32768}, centered({0})}, {{c64, planar, Tier::quick}});
  add(list, "prime_columns", {{263, 19}, {{0}}}, {{c64, planar, Tier::quick}});
  // A cluster of 3 or 5 blocks divides one radix of these, but not the number of butterflies.
  add(list, "columns_1536", {{1536, 16}, {{0}}}, {{c64, planar, Tier::quick}, {c128, planar}});
  add(list, "frame_255_by_256", {{2, 255, 256}, centered({1, 2})}, {{c64, planar}});
  add(list, "long_columns", {{4500, 10}, centered({0})}, {{c64, planar}});
  // No GPU's tile holds these columns, so the pass over the rows takes their last factor.
  add(list, "tall", {{2, 65536, 5}, centered({1, 2}, true), true}, {{c64, planar}});
  add(list, "tall_and_odd", {{59049, 6}, {{0, 1}}}, {{c64, planar}, {c128, reversed}});
  add(list, "long_by_short", {{3, 4725}, centered({0, 1}, true)}, both_types);
  add(list, "long_prime_by_short", {{4099, 2}, {{0, 1}}}, {{c64, planar}});
  add(list, "prime_frames", {{2, 103, 131}, centered({1, 2})}, both_types);
  for (int64_t i = 0; i < 16; ++i) {
    add(list, "options" + to_string(i), {{2, 5, 6}, varied({1, 2}, i)}, {{c64, planar}});
  }
}

void add_fused_cases(CaseList& list) {
  const Variants plain = {{c64, planar}};
  add_fused(list, "frames", {{3, 8, 10}, {8, 10}}, complex_variants(Tier::smoke));
  add_fused(list, "factor_for_each", {.y = {2, 3, 7, 9}, .conjugate = true, .with_dmodulus = false},
            {{c64, planar}, {c64, strided}, {c128, interleaved}});
  add_fused(list, "in_place", {.y = {3, 16, 20}, .in_place = true}, plain);
  add_fused(list, "one_x", {{5, 12, 8}, {}, {12, 8}}, plain);
  add_fused(list, "outer_sum", {{5, 19, 16, 16}, {19, 16, 16}}, plain);
  add_fused(list, "inner_sum", {{3, 21, 16, 16}, {3, 1, 16, 16}, {21, 16, 16}, true}, plain);
  add_fused(list, "factor_row", {{3, 6, 10}, {10}}, {{c64, planar}, {c128, strided}});
  add_fused(list, "factor_column", {{3, 6, 10}, {3, 6, 1}}, plain);
  add_fused(list, "factor_for_frame", {{20, 6, 10}, {20, 1, 1}}, plain);
  add_fused(list, "one_row", {{9, 1, 24}, {24}}, plain);
  add_fused(list, "one_point", {{19, 1, 1}}, plain);
  add_fused(list, "primes", {{2, 101, 17}, {101, 17}}, {{c64, planar}, {c128, planar}});
  // On a GPU, the rows of their spectra are padded. CUDA has a radix for 47.
  add_fused(list, "padded_rows", {{3, 47, 63}, {47, 63}}, plain);
  add_filters(list, "coprime_sides", {{2, 135, 128}, {135, 128}}, plain);
  add_fused(list, "long_rows", {{2, 2, 4608}, {2, 4608}}, plain);
  add_fused(list, "long_prime_column", {{4099, 1}}, plain);
  add_fused(list, "batch_70001", {{70001, 2, 2}, {2, 2}}, plain);
  add_fused(list, "empty_batch", {{0, 4, 6}, {4, 6}}, plain);
  add_filters(list, "repeated_rows", {{2, 3, 6, 8}, {6, 8}, {3, 1, 8}}, {{c64, broadcast}});
  // A GPU first packs a factor whose rows are not contiguous.
  add_fused(list, "shared_factor", {{4, 16, 64, 64}, {64, 64}}, {{c64, strided}});
  add_projections(list, "residual", {.y = {3, 8, 10}, .factor = {8, 10}, .residual = true},
                  {{c64, planar, Tier::quick}, {c128, strided}});
  add_projections(list, "residual_primes", {.y = {2, 101, 17}, .in_place = true, .residual = true},
                  plain);
  add_projections(list, "zero_frames", {.y = {4, 8, 10}, .frame_scales = {1, 0}}, plain);
  // The squares of these moduli are out of range.
  add_projections(list, "extreme", {.y = {4, 8, 10}, .frame_scales = {1e25, 1e-25}}, plain);
  add_projections(list, "extreme", {.y = {4, 8, 10}, .frame_scales = {1e200, 1e-140}},
                  {{c128, planar}});
}

// The frames of imaging, which kernels are most specialised for.
void add_frame_cases(CaseList& list) {
  for (const Shape& shape : std::vector<Shape>{{5, 64, 64},
                                               {3, 128, 128},
                                               {2, 256, 256},
                                               {2, 255, 255},
                                               {2, 320, 320},
                                               {1, 640, 368},
                                               {1, 2048, 2048}}) {
    const std::string name = "frame_" + to_string(shape[1]);
    const Tier tier = shape[1] <= 128 ? Tier::standard : Tier::full;
    add(list, name, {shape, {{1, 2}}}, {{c64, planar, tier}});
    add(list, name + "_centered", {shape, centered({1, 2}, true)}, {{c64, planar, tier}});
    add_fused(list, name, {shape, {shape[1], shape[2]}}, {{c64, planar, tier}});
  }
  // Few enough that the CPU's threads share each one.
  add(list, "one_frame", {{200, 180}, centered({0, 1}), true}, {{c64, planar}});
  add_fused(list, "one_frame", {{144, 120}, {120}}, {{c128, planar}});
}

}  // namespace

void add_fft_cases(CaseList list) {
  add_length_cases(list);
  add_transform_cases(list);
  add_fused_cases(list);
  add_frame_cases(list);
  Random random("fft");
  for (int i = 0; i < 12; ++i) {
    const Shape shape{random.integer(1, 12), random.integer(1, 40), random.integer(1, 130)};
    const Axes axes = random.pick<Axes>({{0}, {1}, {2}, {2, 1}, {0, 2}, {0, 1, 2}});
    const std::string name = "random" + to_string(i);
    add(list, name, {shape, varied(axes, random.integer(0, 47))}, {random_complex_variant(random)});
    if (i >= 4) continue;
    const Shape factor = random.one_in(2) ? shape : Shape{shape[1], shape[2]};
    add_fused(list, name, {shape, factor, {}, random.one_in(2)}, {random_complex_variant(random)});
  }
}

}  // namespace lamina::test
