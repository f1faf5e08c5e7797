// The tensor parameters of one planner, and the checks on the addresses that later fill them.
#pragma once

#include <initializer_list>

#include "device/device.hpp"

namespace lamina::api {

enum class Role {
  input,
  optional_input,
  output,
  optional_output,
  in_place_output,  // may be the same view as an input
  side_output,      // optional, and overwritten without alpha and beta
  state,            // optional; read and updated
};

struct Parameter {
  const char* name;
  const lamina_tensor* tensor;
  Role role;
};

class Signature {
 public:
  struct Slot {
    Operand operand;
    Role role;
    int64_t first_byte = 0;  // relative to the operand's address
    int64_t end_byte = 0;

    bool written() const { return role != Role::input && role != Role::optional_input; }
    bool required() const {
      return role == Role::input || role == Role::output || role == Role::in_place_output;
    }
    bool used() const { return end_byte > first_byte; }
  };

  // callers_names is as lamina_plan_options has it.
  Signature(Device& device, std::initializer_list<Parameter> parameters,
            const char* const* callers_names);

  std::span<const Slot> slots() const { return slots_; }
  const Operand& operator[](size_t slot) const { return slots_[slot].operand; }
  bool has_empty_operand() const;
  // The operands that have one of the roles, less the absent and empty ones.
  std::vector<Operand> used_as(std::initializer_list<Role> roles) const;
  double bytes() const;
  // Appends everything that a plan may depend on.
  void append_to_key(std::string& key) const;
  std::string describe() const;

  void check_addresses(std::span<const Address> addresses) const;
  void check_workspace(const lamina_workspace& workspace, int64_t needed) const;
  void check_apart(size_t slot, Address address, Address workspace, int64_t bytes) const;

 private:
  int alignment_of(Address address) const;
  bool collide(const Slot& a, Address address_a, const Slot& b, Address address_b) const;

  // An OpenCL base is a handle: only offsets tell alignment, and only equal bases can overlap.
  bool bases_are_handles_;
  std::vector<Slot> slots_;
  // The operands point into it, and so do the copies that a plan's executor holds.
  std::shared_ptr<const std::vector<std::string>> callers_names_;
};

}  // namespace lamina::api
