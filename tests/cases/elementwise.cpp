#include "cases/cases.hpp"
#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

struct Step {
  ElementwiseDesc desc;
  std::vector<Shape> inputs;
  Shape y;
  std::optional<lamina_dtype> input_type{};  // where it is not the variant's
  const char* in_place_of = "";
  bool special_values = false;
};

constexpr std::array input_names = {"a", "b", "c"};

Problem problem_for(const Step& step, const Variant& variant) {
  const lamina_dtype input_type = step.input_type.value_or(variant.type.dtype);
  std::vector<Operand> operands;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    operands.push_back(variant.input(input_names[i], step.inputs[i]));
    operands.back().dtype = input_type;
  }
  operands.push_back(variant.result("y", step.y, step.in_place_of));
  return {operands,
          [=](const Tensors& t) {
            return elementwise(
                step.desc, {if_present(t, "a"), if_present(t, "b"), if_present(t, "c")}, t.at("y"));
          },
          [=](const Arrays& in) {
            std::vector<Array> inputs;
            for (const auto& [name, values] : in) inputs.push_back(values);
            const Array y = reference::elementwise(step.desc, inputs, step.y);
            // A value may pass through the working type on its way to a narrower one.
            return Expectations{
                {"y", {y, scaled(working_epsilon(variant.type.dtype) / 2, y.absolute())}}};
          },
          [=](Arrays& in, Random& random) {
            for (auto& [name, values] : in) {
              if (step.special_values) add_special_values(values, random);
              // The largest values that a double can compare, which no float can carry.
              if (input_type == LAMINA_INT32 && is_integer(variant.type.dtype))
                values[0] = -0x1p31 + 1;
              if (input_type == LAMINA_INT64 && is_integer(variant.type.dtype))
                values[0] = 0x1p53 - 1;
            }
          },
          true};
}

void add(CaseList& list, const std::string& name, const Step& step, const Variants& variants) {
  list.add(name, variants, {{"forward", std::bind_front(problem_for, step)}});
}

Layout to_planar() { return {"nhwc_to_nchw", {nhwc}, {nchw}}; }
Layout to_batch_last() { return {"nhwc_to_chwn", {nhwc}, {chwn}}; }
Layout to_padded() { return {"nchw_to_padded", {nchw}, {.order = nhwc, .gap = 5}}; }
Layout from_reversed() { return {"reversed_to_nhwc", {.order = nchw, .reversed = true}, {nhwc}}; }

// Shapes in which both, one or neither of the two finest axes divide into vectors and tiles.
void add_transpositions(CaseList& list) {
  const auto add_shape = [&](const char* name, const Shape& shape, const Variants& variants) {
    add(list, std::string("transpose_") + name, {{LAMINA_COPY}, {shape}, shape}, variants);
  };
  add_shape("13x13", {8, 96, 13, 13},
            {{bf16, mixed}, {bf16, to_planar, Tier::quick}, {f32, to_batch_last}});
  add_shape("8x8", {3, 72, 8, 8},
            {{f16, mixed}, {f32, to_planar}, {f64, to_planar}, {f32, from_reversed}});
  add_shape("rgb", {3, 3, 24, 24}, {{bf16, to_padded}, {f32, mixed}, {f16, to_planar}});
  add_shape("narrow", {5, 8, 20, 18}, {{bf16, mixed}, {f32, to_planar}});
  add_shape("filters", {40, 300, 3, 3}, {{f16, mixed}, {f32, to_planar}});
}

}  // namespace

void add_elementwise_cases(CaseList list) {
  constexpr Type u8{"u8", LAMINA_UINT8}, i32{"i32", LAMINA_INT32}, i64{"i64", LAMINA_INT64};
  constexpr Tier quick = Tier::quick;
  const Shape image = {2, 9, 5, 7};
  const Shape line = {1031};
  const Shape large = {16, 64, 57, 56};
  const Shape rank8 = {2, 3, 2, 2, 3, 1, 2, 3};
  add(list, "copy", {{LAMINA_COPY}, {image}, image}, every_variant());
  add(list, "relu_backward", {{LAMINA_RELU_BACKWARD}, {image, image}, image}, every_variant());
  add(list, "relu", {{LAMINA_RELU}, {line}, line},
      {{f32, planar}, {f64, planar}, {f16, misaligned}, {bf16, planar, quick}});
  add(list, "fill", {{LAMINA_FILL, -0.3}, {}, image},
      {{f32, planar, quick}, {f64, strided}, {f16, sliced}, {bf16, misaligned}});
  add(list, "fill", {{LAMINA_FILL, 201}, {}, line}, {{u8, misaligned}});
  add(list, "fill_large", {{LAMINA_FILL, 0x1p31 - 1}, {}, line}, {{i32, planar}, {i64, strided}});
  add(list, "copy", {{LAMINA_COPY}, {image}, image},
      {{u8, mixed, quick}, {i32, planar}, {i64, reversed}});
  add(list, "from_u8", {{LAMINA_COPY}, {line}, line, LAMINA_UINT8},
      {{f32, planar, quick}, {f16, misaligned}});
  add(list, "from_i32", {{LAMINA_COPY}, {line}, line, LAMINA_INT32}, {{f64, planar}});
  add(list, "from_i64", {{LAMINA_COPY}, {line}, line, LAMINA_INT64}, {{f32, strided}});
  add(list, "from_f32", {{LAMINA_COPY}, {image}, image, LAMINA_FLOAT32, "", true},
      {{f16, planar}, {bf16, mixed, quick}, {f64, planar}});
  add(list, "from_f64", {{LAMINA_COPY}, {line}, line, LAMINA_FLOAT64},
      {{f32, planar}, {f16, planar}});
  add(list, "from_f16", {{LAMINA_COPY}, {line}, line, LAMINA_FLOAT16, "", true},
      {{f32, planar}, {bf16, planar}});
  add(list, "transpose", {{LAMINA_COPY}, {{3, 70, 9, 11}}, {3, 70, 9, 11}},
      {{f32, mixed}, {f16, mixed}, {f64, mixed}});
  add_transpositions(list);
  add(list, "from_channels", {{LAMINA_COPY}, {{9, 1, 1}}, image},
      {{f32, planar}, {f32, interleaved}});
  add(list, "from_scalar", {{LAMINA_COPY}, {{}}, image}, {{f32, planar}});
  add(list, "both_broadcast", {{LAMINA_RELU_BACKWARD}, {{5, 1}, {2, 1, 1, 7}}, image},
      {{f32, planar}});
  add(list, "rank0", {{LAMINA_RELU}, {{}}, {}}, {{f32, planar}});
  add(list, "rank8", {{LAMINA_RELU}, {rank8}, rank8}, {{f32, strided}, {f32, mixed}});
  add(list, "copy_in_place", {{LAMINA_COPY}, {line}, line, {}, "a"},
      {{f32, planar}, {f16, strided}});
  add(list, "relu_in_place", {{LAMINA_RELU}, {line}, line, {}, "a", true},
      {{f32, planar}, {bf16, misaligned}});
  add(list, "relu_backward_in_place", {{LAMINA_RELU_BACKWARD}, {line, line}, line, {}, "a", true},
      {{f32, planar, quick}, {f16, planar}});
  add(list, "empty", {{LAMINA_RELU}, {{3, 0}}, {3, 0}}, {{f32, planar, quick}});
  const Shape long_line = {(1 << 22) + 5};
  add(list, "long_odd_line", {{LAMINA_RELU_BACKWARD}, {long_line, long_line}, long_line},
      {{bf16, planar, Tier::full}});
  add(list, "layer", {{LAMINA_RELU_BACKWARD}, {large, large}, large},
      {{f32, interleaved, Tier::full}, {f16, mixed, Tier::full}});
}

}  // namespace lamina::test
