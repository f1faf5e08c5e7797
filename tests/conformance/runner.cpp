#include "conformance/runner.hpp"

#include <cmath>
#include <set>
#include <sstream>
#include <utility>

#include "conformance/trial.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Exact { nowhere, under_zeros, everywhere };

// One way of calling a plan.
struct Run {
  const char* description;
  Scaling scaling{};
  Exact exact = Exact::nowhere;
};

double modulus_of(Complex value) {
  return value.imag() == 0 ? std::abs(value.real()) : std::abs(value);
}

// The error in one part: none if it is the nearest value, and otherwise infinite if it has to be.
double miss(lamina_dtype dtype, double actual, double wanted, bool exact) {
  if (actual == wanted || actual == round_to(dtype, wanted)) return 0;
  if (std::isnan(actual) && std::isnan(wanted)) return 0;
  return exact || !std::isfinite(actual - wanted) ? infinity : actual - wanted;
}

std::string to_text(lamina_dtype dtype, Complex value) {
  std::ostringstream text;
  text.precision(part_of(dtype) == LAMINA_FLOAT64 ? 17 : 9);
  text << value.real();
  if (is_complex(dtype)) text << std::showpos << value.imag() << "i";
  return text.str();
}

void compare(const Operand& output, const Array& actual, const Trial& trial, const Run& run) {
  const Expected& expected = trial.expected.at(output.name);
  const lamina_dtype dtype = output.dtype;
  const auto [alpha, beta] = output.role == Role::result ? run.scaling : Scaling{};
  // Half an epsilon rounds a result. Scaling may round it twice, and its own steps round too.
  const bool unscaled = beta == 0 && alpha == 1;
  const double rounding =
      unscaled ? epsilon(dtype) / 2 : epsilon(dtype) + 2 * working_epsilon(dtype);
  const double underflow = underflow_error(dtype);
  const bool by_norm = expected.relative_l2 > 0;

  const Array* const old = beta == 0 ? nullptr : &trial.old_outputs.at(output.name);
  std::ostringstream first;
  int64_t wrong = 0;
  double squared_errors = 0, squared_results = 0, squared_terms = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const Complex result = alpha * expected.values.at(i);
    const Complex kept = old == nullptr ? 0 : beta * old->at(i);
    const Complex wanted = result + kept;
    const bool only_zeros = !expected.sums_only_zeros.empty() && expected.sums_only_zeros[i];
    const bool exact = run.exact >= (only_zeros ? Exact::under_zeros : Exact::everywhere);
    const double distance = modulus_of({miss(dtype, actual[i], wanted.real(), exact),
                                        miss(dtype, actual.at(i).imag(), wanted.imag(), exact)});
    const double terms = modulus_of(result) + modulus_of(kept);
    const double error = std::abs(alpha) * expected.errors[expected.errors.shape.empty() ? 0 : i];
    const double tolerance = error + rounding * (terms + error) + underflow;
    if (by_norm && std::isfinite(terms)) {
      squared_errors += distance * distance;
      squared_results += std::norm(result);
      squared_terms += terms * terms;
    }
    if (distance != infinity && (by_norm || distance == 0 || distance <= tolerance)) continue;
    if (wrong++ > 0) continue;
    first << output.name << to_string(unravel(i, output.shape)) << " is "
          << to_text(dtype, actual.at(i)) << ", expected " << to_text(dtype, wanted) << " within "
          << (exact ? 0 : tolerance);
  }
  if (wrong > 0) {
    first << "; " << wrong << " of " << to_string(output.shape) << " are wrong";
    throw Fault(first.str());
  }
  const double allowed = expected.relative_l2 * std::sqrt(squared_results) +
                         (unscaled ? 0 : rounding * std::sqrt(squared_terms)) + underflow;
  if (std::sqrt(squared_errors) <= allowed) return;
  first << output.name << " has a relative L2 error of "
        << std::sqrt(squared_errors / squared_results) << ", above " << expected.relative_l2;
  throw Fault(first.str());
}

// An output as a kernel gave it in a trial.
struct Outcome {
  const Trial& trial;
  Array actual;
};

bool is_finite(Complex value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

// Where huge pixels leave the reference as it was, the formula reads none of them, or multiplies
// them by 0. There the kernel's result must stay as it was too.
void require_no_leak(const Problem& problem, const Operand& output, const Outcome& plain,
                     const Outcome& huge) {
  const Expected& expected = plain.trial.expected.at(output.name);
  const Expected& with_huge = huge.trial.expected.at(output.name);
  const Array& wanted = expected.values;
  std::vector<int64_t> leaks;
  for (int64_t i = 0; i < wanted.count(); ++i) {
    const bool unread =
        is_finite(wanted.at(i)) && wanted.at(i) == with_huge.values.at(i) &&
        (expected.magnitudes.empty() || expected.magnitudes[i] == with_huge.magnitudes[i]);
    if (unread && plain.actual.at(i) != huge.actual.at(i)) leaks.push_back(i);
  }
  const auto excuse_readers = [&](const auto& other_pixel, const auto& may_be_excused) {
    if (leaks.empty()) return;
    const Arrays inputs = with_other_pixels(plain.trial, huge.trial, other_pixel);
    const Array values = problem.reference(inputs).at(output.name).values;
    std::erase_if(leaks,
                  [&](int64_t i) { return values.at(i) != wanted.at(i) && may_be_excused(i); });
  };
  // Huge pixels may cancel by chance, or a ReLU may hide them. Others in their places do not.
  for (int round = 0; round < 8; ++round) {
    Random random("other pixels " + std::to_string(round / 2));
    const double size = round % 2 == 0 ? 1e10 : -1e10;  // a ReLU cannot hide both
    excuse_readers([&] { return size * random.reals({})[0]; }, [](int64_t) { return true; });
  }
  // NaN passes through zeros, and so shows all that the formula reads.
  if (problem.may_overflow) {
    excuse_readers([] { return not_a_number; },
                   [&](int64_t i) { return !is_finite(huge.actual.at(i)); });
  }
  if (leaks.empty()) return;
  throw Fault("huge pixels that it does not read changed " + output.name +
              to_string(unravel(leaks[0], output.shape)) + " from " +
              to_text(output.dtype, plain.actual.at(leaks[0])) + " to " +
              to_text(output.dtype, huge.actual.at(leaks[0])) + "; " +
              std::to_string(leaks.size()) + " of " + to_string(output.shape) + " changed so");
}

void require_no_change(const std::string& what, const std::string& change) {
  if (!change.empty()) throw Fault(what + " at " + change);
}

// A problem's tensors on a device.
class Bench {
 public:
  Bench(const Device& device, const Problem& problem, int64_t guard_bytes)
      : problem_(problem), stream_(device), guard_bytes_(guard_bytes), operation_(allocate()) {}

  const Tensors& tensors() const { return tensors_; }
  const Operation& operation() const { return operation_; }

  void check_integers(const Plan& plan, const Trial& trial, Exact exact) {
    with_inputs(trial, [&] { check(plan, trial, {"small integers", {}, exact}); });
  }

  void check_reals(const Plan& plan, const Trial& trial) {
    with_inputs(trial, [&] {
      const std::vector<Bytes> first = check(plan, trial, {"random values"});
      if (execute(plan, trial, {}, std::nullopt) != first) {
        throw Fault("a second run, on the stream's own scratch memory, gave other bits");
      }
      const auto result = std::ranges::find(problem_.operands, Role::result, &Operand::role);
      if (result == problem_.operands.end() || is_integer(result->dtype)) return;
      check(plan, trial, {"alpha 0.75, beta -1.5", {0.75, -1.5}});
      check(plan, trial, {"alpha -2, beta 0", {-2, 0}});
    });
  }

  // A result depends only on what its formula reads.
  void check_isolation(const Plan& plan, const Trial& sparse, const Trial& huge) {
    std::vector<Bytes> before, after;
    with_inputs(sparse, [&] {
      before = check(plan, sparse, {"many zeros", {}, Exact::under_zeros});
    });
    with_inputs(huge, [&] { after = execute(plan, huge, {}, std::nullopt); });
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const GuardedTensor& memory = memory_of(outputs_[i]);
      require_no_leak(problem_, outputs_[i], {sparse, memory.decode(before[i])},
                      {huge, memory.decode(after[i])});
    }
  }

 private:
  Operation allocate() {
    for (const Operand& operand : problem_.operands) {
      if (operand.in_place_of.empty()) {
        memory_.try_emplace(operand.name, stream_, operand.shape, operand.dtype, operand.view,
                            guard_bytes_);
      }
      tensors_[operand.name] = memory_of(operand).tensor();
      if (operand.role != Role::input) outputs_.push_back(operand);
    }
    return problem_.operation(tensors_);
  }

  template <class Body>
  void with_inputs(const Trial& trial, const Body& body) {
    if (std::exchange(loaded_, nullptr) != &trial) {
      for (const auto& [name, values] : trial.inputs) memory_.at(name).write(values);
    }
    body();
    check_inputs_unchanged();
    loaded_ = &trial;
  }

  GuardedTensor& memory_of(const Operand& operand) {
    return memory_.at(operand.in_place_of.empty() ? operand.name : operand.in_place_of);
  }

  // Returns the whole buffer of each output.
  std::vector<Bytes> execute(const Plan& plan, const Trial& trial, Scaling scaling,
                             const OptionalTensor& workspace) {
    for (const Operand& output : outputs_) {
      const bool kept = output.role == Role::result && scaling.beta != 0;
      if (kept || output.role == Role::state || !output.in_place_of.empty()) {
        memory_of(output).write(trial.old_outputs.at(output.name));
      } else {
        memory_of(output).poison();
      }
    }
    stream_.run(plan, operation_, scaling, workspace);
    std::vector<Bytes> images;
    images.reserve(outputs_.size());
    for (const Operand& output : outputs_) images.push_back(memory_of(output).download());
    return images;
  }

  std::vector<Bytes> check(const Plan& plan, const Trial& trial, const Run& run) try {
    // The workspace is no better aligned than the interface promises.
    GuardedTensor workspace(stream_, {plan.workspace_bytes()}, LAMINA_UINT8, {.offset = 16},
                            guard_bytes_);
    std::vector<Bytes> images = execute(plan, trial, run.scaling, workspace.tensor());
    require_no_change("wrote outside the workspace",
                      workspace.change_outside_elements(workspace.download()));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const GuardedTensor& memory = memory_of(outputs_[i]);
      require_no_change("wrote outside " + outputs_[i].name,
                        memory.change_outside_elements(images[i]));
      compare(outputs_[i], memory.decode(images[i]), trial, run);
    }
    return images;
  } catch (const Fault& fault) {
    throw Fault(std::string("with ") + run.description + ": " + fault.what());
  }

  void check_inputs_unchanged() {
    for (const Operand& operand : problem_.operands) {
      const bool overwritten =
          std::ranges::count(outputs_, operand.name, &Operand::in_place_of) > 0;
      if (operand.role != Role::input || overwritten) continue;
      GuardedTensor& memory = memory_of(operand);
      require_no_change("changed the input " + operand.name,
                        memory.change_anywhere(memory.download()));
    }
  }

  const Problem& problem_;
  Stream stream_;
  int64_t guard_bytes_;
  std::map<std::string, GuardedTensor> memory_;
  std::vector<Operand> outputs_;
  Tensors tensors_;
  Operation operation_;
  const Trial* loaded_ = nullptr;  // whose inputs the device is known to hold
};

// A candidate, and how to plan it.
struct Entrant {
  Verdict verdict;
  Operation operation;
  PlanOptions options;
  bool by_default;
};

// The candidates that apply, and then those that apply only after opting in.
std::vector<Entrant> entrants_for(const Device& device, const Problem& problem, const Bench& bench,
                                  const std::string& wanted) {
  std::vector<Entrant> entrants;
  std::set<std::string> seen;
  const auto add = [&](const Operation& operation, bool by_default) {
    const Plan preferred(device, operation);
    for (const auto& candidate : preferred.candidates()) {
      const std::string& name = candidate.name;
      if (name.find(wanted) == std::string::npos || !candidate.refusal.empty()) continue;
      if (!seen.insert(name).second) continue;
      const PlanOptions options = name == preferred.name() ? PlanOptions{} : PlanOptions{name};
      entrants.push_back({{name, ""}, operation, options, by_default});
    }
  };
  add(bench.operation(), true);
  if (problem.opted_in) add(problem.opted_in(bench.tensors()), false);
  return entrants;
}

void run_trials(const Problem& problem, Bench& bench, Random random, const auto& for_each_plan) {
  std::optional<Trial> integers;
  if (problem.exact_on_integers) {
    integers = draw_trial(problem, Draw::integers, random);
    for_each_plan([&](const Plan& plan, bool by_default) {
      bench.check_integers(plan, *integers, by_default ? Exact::everywhere : Exact::nowhere);
    });
  }
  const Trial reals = draw_trial(problem, Draw::reals, random);
  for_each_plan([&](const Plan& plan, bool) { bench.check_reals(plan, reals); });
  const Trial sparse = draw_trial(problem, Draw::sparse, random);
  const Trial huge = with_huge_pixels(problem, sparse, random);
  for_each_plan([&](const Plan& plan, bool by_default) {
    if (by_default) bench.check_isolation(plan, sparse, huge);
  });
}

}  // namespace

std::vector<Verdict> run_candidates(const Device& device, const Problem& problem,
                                    const std::string& seed, const RunOptions& options) {
  Bench bench(device, problem, options.guard_bytes);
  std::vector<Entrant> entrants = entrants_for(device, problem, bench, options.candidate);
  // Each trial plans again, since a plan with a constant filter keeps the first that it sees.
  const auto for_each_plan = [&](const auto& test) {
    for (Entrant& entrant : entrants) {
      if (!entrant.verdict.fault.empty()) continue;
      try {
        test(Plan(device, entrant.operation, entrant.options), entrant.by_default);
      } catch (const std::runtime_error& error) {
        entrant.verdict.fault = error.what();
      }
    }
  };
  for_each_plan([](const Plan&, bool) {});
  if (!entrants.empty() && !options.compile_only)
    run_trials(problem, bench, Random(seed), for_each_plan);

  std::vector<Verdict> verdicts;
  std::ranges::transform(entrants, std::back_inserter(verdicts), &Entrant::verdict);
  return verdicts;
}

}  // namespace lamina::test
