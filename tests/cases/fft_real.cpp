// Real transforms, and the filters that take real signals or coil maps.
#include "cases/cases.hpp"
#include "reference/fft.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

using reference::bins_of;
using std::to_string;

Operand typed(lamina_dtype dtype, Operand operand) {
  operand.dtype = dtype;
  return operand;
}
Operand spectrum(const Operand& operand) {
  return typed(operand.dtype == LAMINA_FLOAT64 ? LAMINA_COMPLEX128 : LAMINA_COMPLEX64, operand);
}

// Each result reads all of `input` along the axes given, even where its formula does not.
Expectations within(int transforms, const Operand& result, const Array& values, const Array& input,
                    const Axes& axes) {
  const lamina_dtype part = part_of(result.dtype);
  const double rounding = epsilon(part) > working_epsilon(part) ? epsilon(part) / 2 : 0;
  Shape lines = input.shape;
  for (const int32_t axis : axes) lines[axis < 0 ? axis + lines.size() : axis] = 1;
  Array read(lines);
  for_each_offset(input.shape, broadcast_strides(lines, input.shape),
                  [&](int64_t i, int64_t j) { read[j] += std::abs(input.at(i)); });
  return {{result.name,
           {.values = values,
            .relative_l2 = transforms * (part == LAMINA_FLOAT64 ? 4e-15 : 1e-6) + rounding,
            .magnitudes = read.broadcast_to(values.shape).values}}};
}

// ---- Transforms

struct Transform {
  Shape signal;
  Axes axes = {-1};
  lamina_fft_norm norm = LAMINA_NORM_BACKWARD;
};

Problem transform(const Transform& call, bool inverse, bool backward, const Variant& variant) {
  const RfftDesc desc{call.axes, inverse, call.norm};
  const Shape bins = bins_of(call.axes, call.signal);
  const bool from_bins = inverse != backward;
  const Operand x =
      from_bins ? spectrum(variant.input("x", bins)) : variant.input("x", call.signal);
  const Operand y =
      from_bins ? variant.result("y", call.signal) : spectrum(variant.result("y", bins));
  return {.operands = {x, y},
          .operation =
              [=](const Tensors& t) {
                return (backward ? rfft_backward : rfft_forward)(desc, t.at("x"), t.at("y"));
              },
          .reference =
              [=](const Arrays& in) {
                const auto pass = backward ? reference::rfft_backward : reference::rfft_forward;
                Expectations expected =
                    within(1, y, pass(desc, in.at("x"), call.signal), in.at("x"), call.axes);
                // A line's result owes nothing to the parts that are ignored.
                if (call.axes.size() == 1) expected.at("y").magnitudes.clear();
                return expected;
              },
          .may_overflow = true};
}

void add(CaseList& list, const std::string& name, const Transform& call, const Variants& variants,
         bool with_gradients = false) {
  for (const bool backward : {false, true}) {
    if (backward && !with_gradients) break;
    list.add(
        name, variants,
        {{backward ? "rfft_backward" : "rfft", std::bind_front(transform, call, false, backward)},
         {backward ? "irfft_backward" : "irfft",
          std::bind_front(transform, call, true, backward)}});
  }
}

// ---- Filters and convolutions

// An empty x has y's shape.
struct Fused {
  Shape y;
  Shape factor;
  Shape x{};
  bool conjugate = false;
  bool in_place = false;

  const Shape& x_shape() const { return x.empty() ? y : x; }
};

Problem filter(const Fused& call, const Variant& variant) {
  const Filter2Desc desc{call.conjugate};
  const Operand y = variant.result("y", call.y, call.in_place ? "x" : "");
  return {{variant.input("x", call.x_shape()), spectrum(variant.input("h", call.factor)), y},
          [=](const Tensors& t) { return rfilter2_forward(desc, t.at("x"), t.at("h"), t.at("y")); },
          [=](const Arrays& in) {
            return within(2, y, reference::rfilter2_forward(desc, in.at("x"), in.at("h"), call.y),
                          in.at("x"), {-2, -1});
          }};
}

// The magnitudes, for each element of a gradient, of the lines of x and dy that it adds up.
Array read_by(const Shape& gradient, const Arrays& in) {
  const Array& dy = in.at("dy");
  const Array x = in.at("x").broadcast_to(dy.shape);
  Array read(gradient);
  for_each_offset(dy.shape, broadcast_strides(gradient, dy.shape),
                  [&](int64_t i, int64_t j) { read[j] += std::abs(x[i]) + std::abs(dy[i]); });
  return read;
}

Shape without_last(Shape shape, size_t axes) {
  std::fill(shape.end() - static_cast<int64_t>(std::min(axes, shape.size())), shape.end(), 1);
  return shape;
}

Problem filter_gradient(const Fused& call, const Variant& variant) {
  const Filter2Desc desc{call.conjugate};
  const Operand dh = spectrum(variant.result("dh", call.factor));
  return {{variant.input("x", call.x_shape()), variant.input("dy", call.y), dh},
          [=](const Tensors& t) {
            return rfilter2_backward_filter(desc, t.at("x"), t.at("dy"), t.at("dh"));
          },
          [=](const Arrays& in) {
            return within(
                3, dh,
                reference::rfilter2_backward_filter(desc, in.at("x"), in.at("dy"), call.factor),
                read_by(without_last(call.factor, 2), in), {});
          }};
}

void add_filters(CaseList& list, const std::string& name, const Fused& call,
                 const Variants& variants) {
  list.add(name, variants,
           {{"rfilter", overflowing(std::bind_front(filter, call))},
            {"rfilter_gradient", overflowing(std::bind_front(filter_gradient, call))}});
}

// A bfloat16 signal meets a float32 kernel, as it does under mixed precision.
Operand kernel(const Operand& w) {
  return w.dtype == LAMINA_BFLOAT16 ? typed(LAMINA_FLOAT32, w) : w;
}

Problem convolution(const Fused& call, bool backward, const Variant& variant) {
  const Operand y = variant.result("y", call.y, call.in_place ? "x" : "");
  return {{variant.input("x", backward ? call.y : call.x_shape()),
           kernel(variant.input("w", call.factor)), y},
          [=](const Tensors& t) {
            return (backward ? fft_conv_backward_data : fft_conv_forward)(t.at("x"), t.at("w"),
                                                                          t.at("y"));
          },
          [=](const Arrays& in) {
            const Array &x = in.at("x"), &w = in.at("w");
            return within(2, y,
                          backward ? reference::fft_conv_backward_data(x, w)
                                   : reference::fft_conv_forward(x, w, call.y),
                          x, {-1});
          }};
}

Problem convolution_gradient(const Fused& call, const Variant& variant) {
  const Operand dw = kernel(variant.result("dw", call.factor));
  return {
      {variant.input("x", call.x_shape()), variant.input("dy", call.y), dw},
      [](const Tensors& t) { return fft_conv_backward_filter(t.at("x"), t.at("dy"), t.at("dw")); },
      [=](const Arrays& in) {
        return within(3, dw,
                      reference::fft_conv_backward_filter(in.at("x"), in.at("dy"), call.factor),
                      read_by(without_last(call.factor, 1), in), {});
      }};
}

void add_convolutions(CaseList& list, const std::string& name, const Fused& call,
                      const Variants& variants) {
  list.add(name, variants,
           {{"conv", overflowing(std::bind_front(convolution, call, false))},
            {"conv_backward_data", overflowing(std::bind_front(convolution, call, true))},
            {"conv_backward_filter", overflowing(std::bind_front(convolution_gradient, call))}});
}

// ---- Coils

struct Sense {
  Shape coils;
  Shape mask;
  Shape maps = coils;
  bool boolean = false;
};

Problem sense(const Sense& call, const Variant& variant) {
  Shape image = call.coils;
  image.end()[-3] = 1;
  const Operand y = variant.result("y", image);
  const lamina_dtype mask = call.boolean ? LAMINA_UINT8 : part_of(y.dtype);
  return {{variant.input("x", image), variant.input("maps", call.maps),
           typed(mask, variant.input("mask", call.mask)), y},
          [](const Tensors& t) {
            return sense_normal(t.at("x"), t.at("maps"), t.at("mask"), t.at("y"));
          },
          [=](const Arrays& in) {
            return within(
                2, y, reference::sense_normal(in.at("x"), in.at("maps"), in.at("mask"), call.coils),
                in.at("x"), {-2, -1});
          },
          [=](Arrays& in, Random& random) {
            for (double& value : in.at("mask").values)
              value = !call.boolean ? value : random.one_in(3) ? 0 : 1;
          }};
}

void add_sense(CaseList& list, const std::string& name, const Sense& call,
               const Variants& variants) {
  list.add(name, variants, {{"sense", overflowing(std::bind_front(sense, call))}});
}

Variants real_variants(Tier first) {
  return {{f32, planar, first}, {f32, interleaved}, {f32, misaligned}, {f32, strided},
          {f32, broadcast},     {f64, reversed},    {f16, batch_last}, {bf16, planar}};
}

void add_transform_cases(CaseList& list) {
  const Variants plain = {{f32, planar}};
  for (int64_t n = 1; n <= 132; ++n) {
    add(list, "every_length_" + to_string(n), {{5, n}, {-1}, static_cast<lamina_fft_norm>(n % 3)},
        {{n % 5 == 0 ? f16 : f32, planar}});
  }
  for (const int64_t n : {202, 255, 1000, 1013, 4096, 8194, 30375, 65536}) {
    add(list, "length_" + to_string(n), {{n > 5000 ? 2 : 17, n}}, {{f32, planar}, {bf16, strided}},
        true);
  }
  add(list, "lone_line", {{4098}}, {{f64, planar}, {f32, misaligned}});
  add(list, "even", {{2, 3, 12, 20}, {-2, -1}}, real_variants(Tier::smoke), true);
  add(list, "odd", {{2, 3, 9, 15}, {-2, -1}, LAMINA_NORM_ORTHO}, real_variants(Tier::quick), true);
  add(list, "odd_by_even", {{3, 45, 18}, {1, 2}}, plain);
  add(list, "even_by_odd", {{3, 40, 33}, {1, 2}}, plain);
  add(list, "odd_by_odd", {{2, 53, 21}, {1, 2}}, {{f32, planar}, {bf16, interleaved}}, true);
  add(list, "twice_a_prime", {{2, 5, 74}, {1, 2}}, {{f32, planar, Tier::quick}}, true);
  add(list, "two_columns", {{3, 7, 2}, {1, 2}}, plain);
  add(list, "one_column", {{3, 6, 1}, {1, 2}}, plain);
  add(list, "first_axis", {{24, 3, 37}, {2, 0}, LAMINA_NORM_FORWARD}, plain);
  add(list, "long_columns", {{3072, 17}, {0}}, plain);
  add(list, "three_axes", {{2, 7, 10, 16}, {1, 2, 3}}, {{f32, planar}, {f64, strided}}, true);
  add(list, "eight_axes", {{2, 3, 2, 2, 3, 2, 2, 130}, {0, 1, 2, 3, 4, 5, 6, 7}}, plain);
  add(list, "long_by_short", {{4500, 6}, {0, 1}}, plain);
  add(list, "short_by_long", {{3, 9000}, {0, 1}}, plain);
  add(list, "primes", {{2, 103, 131}, {1, 2}}, plain);
  add(list, "empty_batch", {{0, 8}}, plain);
  // On Hopper, a cluster of blocks holds one of these.
  add(list, "frame_192", {{2, 192, 192}, {1, 2}}, {{f32, planar, Tier::quick}});
}

void add_filter_cases(CaseList& list) {
  const Variants plain = {{f32, planar}};
  add_filters(list, "even", {{2, 3, 8, 12}, {8, 7}}, real_variants(Tier::quick));
  add_filters(list, "odd", {{3, 9, 15}, {3, 9, 8}, {}, true},
              {{f32, planar, Tier::quick}, {f16, strided}});
  add_filters(list, "in_place", {{3, 45, 20}, {45, 11}, {}, true, true}, plain);
  add_filters(list, "one_x", {{5, 12, 8}, {5, 12, 5}, {12, 8}}, plain);
  add_filters(list, "factor_column", {{3, 6, 10}, {6, 1}}, plain);
  add_filters(list, "one_row", {{9, 1, 24}, {13}}, plain);
  add_filters(list, "one_point", {{19, 1, 1}, {1}}, plain);
  add_filters(list, "long_row", {{2, 1, 60000}, {30001}, {}, true}, plain);
  add_filters(list, "prime_row", {{2, 1, 211}, {106}}, plain);
  add_filters(list, "primes", {{2, 101, 74}, {101, 38}}, {{f32, planar}, {f64, planar}});
  // On a GPU, the rows of their spectra are padded. CUDA has a radix for 43 and for 47.
  add_filters(list, "padded_rows", {{3, 47, 172}, {47, 87}},
              {{f32, planar, Tier::quick}, {f32, strided}});
  add_filters(list, "empty_batch", {{0, 4, 6}, {4, 4}}, plain);
  add_filters(list, "frame_192", {{2, 192, 192}, {192, 97}}, {{f32, planar, Tier::quick}});

  add_convolutions(list, "channels", {{2, 19, 30}, {19, 30}}, real_variants(Tier::quick));
  add_convolutions(list, "padded", {{3, 17, 101}, {17, 7}}, {{f32, planar}, {f16, strided}});
  add_convolutions(list, "longer_kernel", {{3, 2, 11}, {2, 29}}, plain);
  add_convolutions(list, "in_place", {.y = {5, 64}, .factor = {64}, .in_place = true}, plain);
  add_convolutions(list, "one_x", {{3, 4, 20}, {3, 4, 20}, {20}}, plain);
  add_convolutions(list, "one_point", {{6, 1}, {6, 1}}, plain);
  add_convolutions(list, "lone_line", {{997}, {997}}, {{f32, planar}, {f64, reversed}});
  add_convolutions(list, "length_1024", {{2, 16, 1024}, {16, 1024}}, {{bf16, planar}});
  add_convolutions(list, "long", {{2, 2, 40001}, {2, 300}}, {{f32, planar}, {bf16, strided}});
  add_convolutions(list, "empty_batch", {{0, 3, 8}, {3, 8}}, plain);
}

void add_sense_cases(CaseList& list) {
  const Variants plain = {{c64, planar}};
  add_sense(list, "coils", {{2, 3, 8, 10}, {2, 1, 8, 10}},
            {{c64, planar, Tier::quick},
             {c64, interleaved},
             {c64, strided},
             {c64, broadcast},
             {c128, reversed}});
  add_sense(list, "odd_boolean", {{2, 5, 9, 15}, {15}, {5, 9, 15}, true}, plain);
  add_sense(list, "one_slice", {{19, 12, 16}, {19, 12, 1}}, plain);
  add_sense(list, "one_coil", {{3, 1, 6, 8}, {6, 8}, {6, 8}}, plain);
  add_sense(list, "one_row", {{2, 3, 1, 70}, {70}}, plain);
  add_sense(list, "primes", {{2, 101, 37}, {101, 37}}, plain);
  add_sense(list, "padded_rows", {{2, 3, 67, 63}, {67, 63}}, plain);
  add_sense(list, "many_coils", {{131, 6, 10}, {6, 10}}, plain);
  add_sense(list, "long_rows", {{2, 2, 30000}, {30000}}, plain);
  add_sense(list, "frame_160", {{2, 2, 160, 160}, {160}}, plain);
}

}  // namespace

void add_real_fft_cases(CaseList list) {
  add_transform_cases(list);
  add_filter_cases(list);
  add_sense_cases(list);
  for (const Shape& shape : std::vector<Shape>{
           {5, 64, 64}, {2, 256, 256}, {2, 255, 255}, {2, 320, 320}, {1, 1024, 1024}}) {
    const std::string name = "frame_" + to_string(shape[1]);
    const Variants variants = {{f32, planar, shape[1] <= 64 ? Tier::standard : Tier::full}};
    add(list, name, {shape, {1, 2}}, variants);
    add_filters(list, name, {shape, {shape[1], shape[2] / 2 + 1}}, variants);
  }
  Random random("real fft");
  for (int i = 0; i < 12; ++i) {
    const Shape shape{random.integer(1, 12), random.integer(1, 40), random.integer(1, 130)};
    const std::string name = "random" + to_string(i);
    add(list, name, {shape, random.pick<Axes>({{0}, {1}, {2}, {1, 2}, {2, 1}, {0, 1, 2}})},
        {random_variant(random)}, i < 4);
    if (i >= 4) continue;
    add_filters(list, name, {shape, {shape[1], shape[2] / 2 + 1}}, {random_variant(random)});
    add_convolutions(list, name, {shape, {shape[1], random.integer(1, 130)}},
                     {random_variant(random)});
  }
}

}  // namespace lamina::test
