// Places, in one workspace, the tensors that pass between the steps of a call.
#pragma once

#include "core/plan.hpp"

namespace lamina {

class Temporaries {
 public:
  static constexpr int64_t alignment = 256;

  // They take the slots after those of the call's own operands.
  explicit Temporaries(int first_slot) : first_slot_(first_slot) {}

  // Returns the slot.
  int add(int64_t bytes);
  // No later step uses the slot, so those added from now on may have its memory.
  void release(int slot);

  // Of the workspace, from its start.
  int64_t bytes() const { return bytes_; }
  // The address of every slot: the call's operands, then the temporaries in its workspace.
  std::vector<Address> addresses_in(const Call& call) const;

 private:
  struct Block {
    int64_t start;
    int64_t end;
  };

  int first_slot_;
  std::vector<Block> blocks_;  // by slot
  std::vector<Block> in_use_;  // by start
  int64_t bytes_ = 0;
};

}  // namespace lamina
