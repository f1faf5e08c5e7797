#include "reference/elementwise.hpp"

#include "cases/cases.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

// Edits one input.
using Edit = void (*)(Array&, lamina_dtype, Random&);

void special(Array& values, lamina_dtype, Random& random) { add_special_values(values, random); }

void with_zeros(Array& values, lamina_dtype, Random& random) {
  for (int64_t i = 0; i < values.count(); ++i) {
    if (random.one_in(3)) values.set(i, random.pick<Complex>({0, 0, values[i], {0, values[i]}}));
  }
}

// Most complex powers of 0 have no value.
void avoid_poles(Array& values) {
  for (int64_t i = 0; i < values.count(); ++i) {
    if (values.at(i) == 0.0) values[i] = 1;
  }
}

void scale_each(Array& values, int64_t lowest, int64_t highest, Random& random) {
  for (int64_t i = 0; i < values.count(); ++i) {
    const auto exponent = static_cast<int>(random.integer(lowest, highest));
    values.set(i, values.at(i) * std::ldexp(1.0, exponent));
  }
}

// From next to 0, where exp(x) - 1 cancels, to where an activation has levelled off.
void near_and_far(Array& values, lamina_dtype dtype, Random& random) {
  scale_each(values, -30, 7, random);
  with_zeros(values, dtype, random);
  add_special_values(values, random);
}

// Where the piecewise activations bend, and the others have not yet levelled off.
void corners(Array& values, lamina_dtype, Random& random) {
  for (int64_t i = 0; i < values.count(); ++i) {
    values[i] = random.one_in(4) ? random.pick({-3.0, 0.0, 3.0, 6.0}) : 8 * values[i];
  }
}

void large_angles(Array& values, lamina_dtype, Random& random) {
  scale_each(values, 0, 15, random);
}

// Squares overflow, and sums too.
void huge(Array& values, lamina_dtype dtype, Random& random) {
  const int top = part_of(dtype) == LAMINA_FLOAT64 ? 1023 : 127;
  scale_each(values, top - 2, top, random);
}

// The parts are in range, and the modulus is not.
void past_the_range(Array& values, lamina_dtype dtype, Random&) {
  const double top = part_of(dtype) == LAMINA_FLOAT64 ? 0x1p1023 : 0x1p127;
  const auto large = [&](double part) { return (std::copysign(1.5, part) + part / 4) * top; };
  for (int64_t i = 0; i < values.count(); ++i) {
    values.set(i, {large(values.at(i).real()), large(values.at(i).imag())});
  }
}

// Squares underflow.
void tiny(Array& values, lamina_dtype dtype, Random& random) {
  const int bottom = part_of(dtype) == LAMINA_FLOAT64 ? -980 : -100;
  scale_each(values, bottom, bottom + 30, random);
}

void whole(Array& values, lamina_dtype, Random& random) {
  values.values = random.integers(values.shape, -5, 5).values;
}

struct Step {
  ElementwiseDesc desc;
  std::vector<std::optional<Shape>> inputs;
  Shape y;
  std::vector<lamina_dtype> input_types{};  // of the first inputs, where not the variant's
  const char* in_place_of = "";
  Edit edit = nullptr;
};

constexpr std::array input_names = {"a", "b", "c"};

// The error allowed, in epsilons of the working type. With the least, a value may only pass through
// that type on its way to a narrower one, and small integers give exact results.
constexpr double least_error = 0.5;
double allowed_error(lamina_function function) {
  if (function > LAMINA_MASKED_FILL)
    return function % LAMINA_BACKWARD == LAMINA_RELU6 ? least_error : 4;
  switch (function) {
    case LAMINA_ELU:
    case LAMINA_ELU_BACKWARD:
    case LAMINA_ANGLE:
    case LAMINA_DIVIDE:
    case LAMINA_POWER:
    case LAMINA_ADDCDIV:
      return 4;
    case LAMINA_TANH:
    case LAMINA_ABS:
    case LAMINA_SIGN:
    case LAMINA_POLAR:
    case LAMINA_ADDCMUL:
      return 2.5;
    case LAMINA_ELU_BACKWARD_FROM_OUTPUT:
    case LAMINA_TANH_BACKWARD:
    case LAMINA_ABS_SQUARED:
    case LAMINA_MULTIPLY:
    case LAMINA_ADD_SCALED:
      return 1.5;
    default:
      return least_error;
  }
}

Problem problem_for(const Step& step, const Variant& variant) {
  const lamina_dtype dtype = variant.type.dtype;
  std::vector<Operand> operands;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (!step.inputs[i]) continue;
    operands.push_back(variant.input(input_names[i], *step.inputs[i]));
    if (i < step.input_types.size()) operands.back().dtype = step.input_types[i];
  }
  operands.push_back(variant.result("y", step.y, step.in_place_of));
  const double error = allowed_error(step.desc.function);
  return {operands,
          [=](const Tensors& t) {
            return elementwise(
                step.desc, {if_present(t, "a"), if_present(t, "b"), if_present(t, "c")}, t.at("y"));
          },
          [=](const Arrays& in) {
            std::array<std::optional<Array>, 3> inputs;
            for (const auto& [name, values] : in) inputs[name[0] - 'a'] = values;
            const auto y = reference::elementwise(step.desc, inputs, step.y, is_complex(dtype));
            return Expectations{
                {"y", {y.values, scaled(error * working_epsilon(dtype), y.magnitudes)}}};
          },
          [=](Arrays& in, Random& random) {
            for (const Operand& operand : operands) {
              if (operand.role != Role::input) continue;
              Array& values = in.at(operand.name);
              if (step.desc.function == LAMINA_POWER && is_complex(dtype)) avoid_poles(values);
              // An infinite dy would tell a tiny slope from one that has underflowed.
              if (step.desc.function > LAMINA_BACKWARD && operand.name == "a") continue;
              if (step.edit != nullptr) step.edit(values, operand.dtype, random);
              // The largest values that a double can compare, which no float can carry.
              if (dtype == LAMINA_INT32) values[0] = -0x1p31 + 1;
              if (dtype == LAMINA_INT64) values[0] = 0x1p53 - 1;
            }
          },
          error == least_error};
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
  for (const int64_t channels : {2, 3, 4, 5, 6, 7, 8}) {
    add_shape(("pixels_of_" + std::to_string(channels)).c_str(), {2, channels, 37, 29},
              {{f32, mixed}, {bf16, to_planar}, {f64, to_planar}});
  }
  add_shape("narrow", {5, 8, 20, 18}, {{bf16, mixed}, {f32, to_planar}});
  add_shape("filters", {40, 300, 3, 3}, {{f16, mixed}, {f32, to_planar}});
  add_shape("odd", {3, 70, 9, 11},
            {{c64, mixed, Tier::quick}, {c128, to_planar}, {c64, from_reversed}});
  add_shape("even", {2, 4, 16, 40}, {{c64, mixed}, {c64, to_planar}, {c128, mixed}});
}

struct Named {
  const char* name;
  ElementwiseDesc desc;
  size_t arity;
};

Step step_of(const Named& function, const Shape& shape, Edit edit = nullptr) {
  return {function.desc, std::vector<std::optional<Shape>>(function.arity, shape), shape, {}, "",
          edit};
}

constexpr std::array<Named, 7> activations = {
    {{"elu", {LAMINA_ELU, 1.25}, 1},
     {"elu_backward", {LAMINA_ELU_BACKWARD, 1.25}, 2},
     {"elu_backward_from_output", {LAMINA_ELU_BACKWARD_FROM_OUTPUT, 1.25}, 2},
     {"tanh", {LAMINA_TANH}, 1},
     {"tanh_backward", {LAMINA_TANH_BACKWARD}, 2},
     {"abs", {LAMINA_ABS}, 1},
     {"abs_backward", {LAMINA_ABS_BACKWARD, 0.5}, 2}}};
constexpr std::array<Named, 6> measures = {{{"modulus", {LAMINA_ABS}, 1},
                                            {"abs_squared", {LAMINA_ABS_SQUARED}, 1},
                                            {"angle", {LAMINA_ANGLE}, 1},
                                            {"real", {LAMINA_REAL}, 1},
                                            {"imag", {LAMINA_IMAG}, 1},
                                            {"half_plane", {LAMINA_HALF_PLANE}, 1}}};
constexpr std::array<Named, 10> arithmetic = {{{"conj", {LAMINA_CONJ}, 1},
                                               {"sign", {LAMINA_SIGN}, 1},
                                               {"add", {LAMINA_ADD}, 2},
                                               {"subtract", {LAMINA_SUBTRACT}, 2},
                                               {"multiply", {LAMINA_MULTIPLY}, 2},
                                               {"divide", {LAMINA_DIVIDE}, 2},
                                               {"power", {LAMINA_POWER}, 2},
                                               {"add_scaled", {LAMINA_ADD_SCALED, -0.75}, 2},
                                               {"addcmul", {LAMINA_ADDCMUL, -0.75}, 3},
                                               {"addcdiv", {LAMINA_ADDCDIV, -0.75}, 3}}};

constexpr lamina_dtype real32 = LAMINA_FLOAT32, real64 = LAMINA_FLOAT64;
constexpr lamina_dtype complex64 = LAMINA_COMPLEX64, complex128 = LAMINA_COMPLEX128;

// A tier that is quick for the functions listed.
Tier quick_for(const Named& function, std::initializer_list<lamina_function> chosen) {
  return std::ranges::count(chosen, function.desc.function) > 0 ? Tier::quick : Tier::standard;
}

void add_activation(CaseList& list, std::string name, lamina_function activation) {
  std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
  const Shape line = {1036};
  const Tier tier = activation == LAMINA_GELU ? Tier::quick : Tier::standard;
  for (const Named& pass : {Named{"_value", {activation, 0.25}, 1},
                            Named{"_gradient", {LAMINA_BACKWARD + activation, 0.25}, 2}}) {
    add(list, name + pass.name, step_of(pass, line, near_and_far),
        {{f32, planar, tier}, {f64, planar}, {bf16, misaligned}});
    add(list, name + pass.name + "_corners", step_of(pass, line, corners),
        {{f32, planar}, {f64, planar}, {f16, planar}});
  }
  add(list, name + "_huge", step_of({"", {activation, 0.25}, 1}, line, huge), {{f32, planar}});
}

void add_every_function(CaseList& list) {
#define ADD(NAME) add_activation(list, #NAME, LAMINA_##NAME);
  LAMINA_EACH_ACTIVATION(ADD)
#undef ADD
  const Shape line = {1036};
  for (const Named& function : activations) {
    add(list, function.name, step_of(function, line, near_and_far),
        {{f32, planar, quick_for(function, {LAMINA_ELU})}, {f64, planar}, {bf16, misaligned}});
    add(list, function.name, step_of(function, line), {{f16, planar}, {f32, misaligned}});
  }
  for (const Named& function : measures) {
    Step step = step_of(function, line, with_zeros);
    add(list, function.name, step, {{c128, planar}, {f32, planar}});
    step.input_types = {complex64};
    add(list, function.name + std::string("_of_c64"), step,
        {{f32, planar, quick_for(function, {LAMINA_ABS})}});
  }
  for (const Named& function : arithmetic) {
    Step step = step_of(function, line);
    add(list, function.name, step, {{f32, planar}, {f64, misaligned}});
    step.desc.scalar_imag = 0.5;
    add(list, function.name, step,
        {{c64, planar, quick_for(function, {LAMINA_POWER, LAMINA_ADDCDIV})}, {c128, planar}});
  }
}

void add_mixed_operands(CaseList& list) {
  const Shape image = {2, 9, 5, 8};
  const auto none = std::nullopt;
  const Variants both = {{c64, planar}, {c128, strided}};
  add(list, "fill", {{LAMINA_FILL, -0.3, 7}, {}, image}, both);
  add(list, "copy", {{LAMINA_COPY}, {image}, image},
      {{c64, planar}, {c64, misaligned}, {c64, strided}, {c128, broadcast}});
  add(list, "from_f32", {{LAMINA_COPY}, {image}, image, {real32}}, {{c64, planar}, {c128, mixed}});
  add(list, "from_u8", {{LAMINA_COPY}, {image}, image, {LAMINA_UINT8}}, {{c64, planar}});
  add(list, "from_c64", {{LAMINA_COPY}, {image}, image, {complex64}},
      {{c128, planar}, {c128, mixed}});
  add(list, "from_c128", {{LAMINA_COPY}, {image}, image, {complex128}},
      {{c64, planar}, {c64, mixed}});
  for (const Named& function : {arithmetic[3], arithmetic[4], arithmetic[5], arithmetic[6]}) {
    const lamina_function id = function.desc.function;
    const std::string name = function.name;
    add(list, name + "_by_real", {{id}, {image, Shape{9, 1, 1}}, image, {complex64, real32}},
        {{c64, planar, id == LAMINA_MULTIPLY ? Tier::smoke : Tier::standard}});
    add(list, name + "_real_by", {{id}, {Shape{8}, image}, image, {real64}}, {{c128, interleaved}});
    add(list, name + "_by_scalar", {{id, 1.5, -0.25}, {image}, image, {}, "a"}, {{c64, planar}});
    add(list, name + "_by_2", {{id, 2}, {image}, image}, {{c64, planar}, {bf16, planar}});
    add(list, name + "_scalar_by", {{id, 1.5}, {none, image}, image},
        {{c64, misaligned}, {f32, planar}});
  }
  add(list, "root_of_reals", {{LAMINA_POWER, 0.5}, {image}, image, {real32}, "", with_zeros},
      {{c64, planar}});
  add(list, "whole_powers", {{LAMINA_POWER}, {image, image}, image, {}, "", whole},
      {{f32, planar}, {f64, planar}});
  add(list, "polar", {{LAMINA_POLAR}, {image, image}, image, {real32, real32}}, {{c64, planar}});
  add(list, "unit_polar",
      {{LAMINA_POLAR, 1}, {none, image}, image, {real32, real32}, "", large_angles},
      {{c64, planar}});
  add(list, "polar", {{LAMINA_POLAR}, {image, image}, image, {real64, real64}, "", large_angles},
      {{c128, planar}});
  add(list, "with_real", {{LAMINA_WITH_REAL}, {image, image}, image, {complex64, real32}, "a"},
      {{c64, planar}});
  add(list, "with_imag", {{LAMINA_WITH_IMAG}, {image, image}, image, {real32, real32}},
      {{c64, mixed}});
  add(list, "with_imag_scalar", {{LAMINA_WITH_IMAG, 3}, {image}, image, {}, "a"}, both);
  add(list, "masked_fill",
      {{LAMINA_MASKED_FILL, 2, 3},
       {image, Shape{5, 8}},
       image,
       {complex64, LAMINA_UINT8},
       "a",
       with_zeros},
      {{c64, planar}});
  add(list, "masked_fill",
      {{LAMINA_MASKED_FILL, 2}, {image, image}, image, {LAMINA_FLOAT16, real32}, "", near_and_far},
      {{f16, planar}});
  add(list, "tiny_mask",
      {{LAMINA_MASKED_FILL, 2}, {image, image}, image, {real32, real64}, "", tiny},
      {{f32, planar}});
  add(list, "bernoulli", {{LAMINA_BERNOULLI, 0.375}, {Shape{37, 1}, Shape{70}}, {37, 70}},
      {{f32, planar}});
  add(list, "addcmul_over_c", {{LAMINA_ADDCMUL, 0, 1}, {image, image, image}, image, {}, "c"},
      both);

  for (const auto& [range, edit] : {std::pair<const char*, Edit>{"huge_", huge}, {"tiny_", tiny}}) {
    for (const Named& function : {measures[2], arithmetic[1], arithmetic[5]}) {
      add(list, range + std::string(function.name), step_of(function, image, edit),
          {{c64, planar}, {c128, planar}});
    }
  }
  const Named root = {"root", {LAMINA_POWER, 0.5, 0.125}, 1};
  for (const Named& function : {measures[2], arithmetic[1], arithmetic[5], root}) {
    add(list, std::string("past_range_") + function.name, step_of(function, image, past_the_range),
        {{c64, planar}, {c128, planar}});
  }
  add(list, "past_range_first_power", {{LAMINA_POWER, 1}, {image}, image, {}, "", past_the_range},
      {{c64, planar}});
  add(list, "tiny_root", step_of(root, image, tiny), {{c64, planar}, {c128, planar}});
  add(list, "tiny_modulus", step_of(measures[0], image, tiny), {{c64, planar}, {c128, planar}});
}

void add_random_steps(CaseList& list) {
  Random random("elementwise");
  for (int i = 0; i < 16; ++i) {
    const Shape y = {random.integer(1, 4), random.integer(1, 40), random.integer(1, 9),
                     random.integer(1, 20)};
    Variant variant = random_variant(random);
    variant.type = random.pick({variant.type, c64, c128});
    // Without a division, which could overflow a 16-bit type.
    Step step = step_of(arithmetic[random.pick({0, 1, 2, 3, 4, 4, 7, 8})], y);
    for (std::optional<Shape>& shape : step.inputs) {
      for (int64_t& size : *shape) size = random.one_in(4) ? 1 : size;
      step.input_types.push_back(random.one_in(3) ? part_of(variant.type.dtype)
                                                  : variant.type.dtype);
    }
    add(list, "random" + std::to_string(i), step, {variant});
  }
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
  add(list, "from_u8", {{LAMINA_COPY}, {line}, line, {LAMINA_UINT8}},
      {{f32, planar, quick}, {f16, misaligned}});
  add(list, "from_i32", {{LAMINA_COPY}, {line}, line, {LAMINA_INT32}}, {{f64, planar}});
  add(list, "from_i64", {{LAMINA_COPY}, {line}, line, {LAMINA_INT64}}, {{f32, strided}});
  add(list, "from_f32", {{LAMINA_COPY}, {image}, image, {LAMINA_FLOAT32}, "", special},
      {{f16, planar}, {bf16, mixed, Tier::smoke}, {f64, planar}});
  add(list, "from_f64", {{LAMINA_COPY}, {line}, line, {LAMINA_FLOAT64}},
      {{f32, planar}, {f16, planar}});
  add(list, "from_f16", {{LAMINA_COPY}, {line}, line, {LAMINA_FLOAT16}, "", special},
      {{f32, planar}, {bf16, planar}});
  add(list, "transpose", {{LAMINA_COPY}, {Shape{3, 70, 9, 11}}, {3, 70, 9, 11}},
      {{f32, mixed}, {f16, mixed}, {f64, mixed}});
  add_transpositions(list);
  add_every_function(list);
  add_mixed_operands(list);
  add_random_steps(list);
  add(list, "from_channels", {{LAMINA_COPY}, {Shape{9, 1, 1}}, image},
      {{f32, planar}, {f32, interleaved}});
  add(list, "from_scalar", {{LAMINA_COPY}, {Shape{}}, image}, {{f32, planar}});
  add(list, "both_broadcast", {{LAMINA_RELU_BACKWARD}, {Shape{5, 1}, Shape{2, 1, 1, 7}}, image},
      {{f32, planar}});
  add(list, "rank0", {{LAMINA_RELU}, {Shape{}}, {}}, {{f32, planar}});
  add(list, "rank8", {{LAMINA_RELU}, {rank8}, rank8}, {{f32, strided}, {f32, mixed}});
  add(list, "copy_in_place", {{LAMINA_COPY}, {line}, line, {}, "a"},
      {{f32, planar}, {f16, strided}});
  add(list, "relu_in_place", {{LAMINA_RELU}, {line}, line, {}, "a", special},
      {{f32, planar}, {bf16, misaligned}});
  add(list, "relu_backward_in_place",
      {{LAMINA_RELU_BACKWARD}, {line, line}, line, {}, "a", special},
      {{f32, planar, quick}, {f16, planar}});
  add(list, "empty", {{LAMINA_RELU}, {Shape{3, 0}}, {3, 0}}, {{f32, planar, quick}});
  const Shape long_line = {(1 << 22) + 5};
  add(list, "long_odd_line", {{LAMINA_RELU_BACKWARD}, {long_line, long_line}, long_line},
      {{bf16, planar, Tier::full}});
  add(list, "layer", {{LAMINA_RELU_BACKWARD}, {large, large}, large},
      {{f32, interleaved, Tier::full}, {f16, mixed, Tier::full}});
  add(list, "frames_70001", {{LAMINA_MULTIPLY}, {Shape{70001, 3}, Shape{3}}, {70001, 3}},
      {{c64, planar}});
}

}  // namespace lamina::test
