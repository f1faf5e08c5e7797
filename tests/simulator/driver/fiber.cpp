#include "driver/fiber.hpp"

#include <vector>

#include "driver/memory.hpp"

asm(R"(
  .pushsection .text
  .globl sim_switch_stack
  .hidden sim_switch_stack
  .type sim_switch_stack, @function
sim_switch_stack:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  pop %\saved
  .endr
  ret
  .popsection
)");

namespace sim {

void Fiber::start(size_t stack_number, void (*body)()) {
  constexpr size_t stack_bytes = 256 << 10;
  constexpr int saved_registers = 6;
  static std::vector<GuardedMemory> stacks;
  while (stacks.size() <= stack_number) stacks.emplace_back(stack_bytes);
  // Staggered, or the tops of all stacks would compete for the same cache sets.
  auto** top = reinterpret_cast<void**>(stacks[stack_number].data() + stack_bytes -
                                        stack_number % 64 * 1088);
  top[-1] = nullptr;  // body's return address, which ends a backtrace
  top[-2] = reinterpret_cast<void*>(body);
  stack_pointer_ = top - 2 - saved_registers;
}

}  // namespace sim
