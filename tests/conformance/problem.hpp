// What a case hands to the runner: operands, the operation on them, and its reference.
#pragma once

#include <lamina/lamina.hpp>

#include <map>

#include "support/guarded_tensor.hpp"
#include "support/random.hpp"

namespace lamina::test {

enum class Role {
  input,
  result,       // takes alpha and beta
  side_output,  // overwritten, unscaled
  state         // an input that is updated, unscaled
};

struct Operand {
  std::string name;
  Role role;
  Shape shape;
  lamina_dtype dtype;
  View view;
  std::string in_place_of{};  // the input whose memory a result shares
};

struct Expected {
  Array values;
  // Bounds on the error before a value is rounded to its type: one for each, or one for all. A
  // complex error is measured by its modulus.
  Array errors = Array(Shape{});
  // If positive, takes their place: a bound on the L2 norm of all the errors, relative to that of
  // the values. It suits transforms, which spread their errors evenly.
  double relative_l2 = 0;
  // Empty, or for each value whether it is just the bias. A bound for all does not show that.
  std::vector<bool> sums_only_zeros{};
  // Empty, or for each value the sum of its terms' magnitudes. A total of many results reads a
  // pixel through several weights, which may add up to 0, and then only this shows that it does.
  std::vector<double> magnitudes{};
};

using Arrays = std::map<std::string, Array>;
using Expectations = std::map<std::string, Expected>;
using Tensors = std::map<std::string, Tensor>;

inline OptionalTensor if_present(const Tensors& tensors, const std::string& name) {
  return tensors.contains(name) ? OptionalTensor(tensors.at(name)) : std::nullopt;
}

struct Problem {
  std::vector<Operand> operands;
  std::function<Operation(const Tensors&)> operation;
  std::function<Expectations(const Arrays&)> reference;
  // Edits the inputs, whose parts are drawn from -1 to 1, or as integers from -2 to 2.
  std::function<void(Arrays&, Random&)> shape_inputs{};
  // Whether integer inputs leave nothing to round but the final result.
  bool exact_on_integers = false;
  // Whether the formula squares or adds up pixels before they meet a zero. A huge one may then
  // overflow that step, and make the outputs that read it NaN.
  bool may_overflow = false;
  // The operation with an option that admits more candidates. Only those may be inexact on
  // integers, and let a result depend on what its formula does not read.
  std::function<Operation(const Tensors&)> opted_in{};
};

// Each tier includes those before it.
enum class Tier {
  smoke,     // tiny, for interpreters such as Oclgrind
  quick,     // for devices on which every kernel takes a second to compile
  standard,  // every edge case
  full       // layers of a realistic size
};

struct Case {
  std::string operation;
  std::string name;
  std::string pass;
  Tier tier;
  std::function<Problem()> problem;
};

}  // namespace lamina::test
