// What the launchers of PyTorch and of the array package share. A call's arguments make a key, the
// key finds a recipe, and the recipe allocates the outputs and runs its plan.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "bindings.hpp"

namespace lamina::python {

constexpr size_t max_arguments = 24;

// The bytes that tell one call's arguments from another's, addresses apart.
class Key {
 public:
  Key() { bytes_.reserve(512); }

  template <class... Values>
  void append(const Values&... values) {
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  template <class Value>
  void append_all(const Value* values, size_t count) {
    append(count);
    bytes_.append(reinterpret_cast<const char*>(values), count * sizeof(Value));
  }

  // Whether a number may also be a NumPy scalar, or any array of one element.
  enum class Numbers { plain, boxed_too };

  // None, a string, a number or a sequence of numbers. Anything else leaves the key incomplete.
  void add(nb::handle value, Numbers numbers);

  bool complete() const { return complete_; }
  const std::string& bytes() const { return bytes_; }

 private:
  void add_number(nb::handle value, Numbers numbers);
  void give_up();

  std::string bytes_;
  bool complete_ = true;
};

// An operator has a fixed number of results, and gives empty ones in place of those not asked for.
enum class Unwanted { empty, none };

// How to run one pass on arguments of one description.
struct Recipe {
  Device device;
  SharedPlan plan;
  // They make the outputs. One more makes the workspace, unless the stream is to give it.
  std::vector<nb::object> allocators;
  size_t outputs;
  // For each operand, its place among the arguments followed by the outputs; -1 if absent.
  std::vector<int> sources;

  // Gives the one output, or a tuple of them. locate(array, is_output) gives a new array's address.
  template <class Locate>
  nb::object run(std::span<const lamina_address> arguments, lamina_stream* stream,
                 Unwanted unwanted, const Locate& locate) const {
    std::array<lamina_address, max_arguments + max_allocations> addresses{};
    std::array<nb::object, max_allocations> allocated;
    std::ranges::copy(arguments, addresses.begin());
    for (size_t i = 0, place = arguments.size(); i < allocators.size(); ++i, ++place) {
      const bool left_out = unwanted == Unwanted::none && i < outputs && !reads(place);
      allocated.at(i) = left_out ? nb::none() : call_python(allocators[i]);
      if (!left_out) addresses.at(place) = locate(allocated[i], i < outputs);
    }
    execute({addresses.data(), arguments.size() + allocators.size()}, stream);
    if (outputs == 1) return allocated[0];
    nb::list results;
    for (size_t i = 0; i < outputs; ++i) results.append(allocated[i]);
    return nb::tuple(results);
  }

  int64_t workspace_bytes() const { return lamina_plan_workspace_bytes(plan.handle.get()); }

  static constexpr size_t max_allocations = 6;

  bool reads(size_t place) const { return std::ranges::count(sources, place) > 0; }
  void execute(std::span<const lamina_address> addresses, lamina_stream* stream) const;
};

}  // namespace lamina::python
