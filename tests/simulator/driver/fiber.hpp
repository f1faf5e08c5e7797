// Cooperative threads. swapcontext would cost a system call at every switch.
#pragma once

#include <cstddef>

extern "C" void sim_switch_stack(void** from, void* to);

namespace sim {

class Fiber {
 public:
  // The next switch to this fiber calls body, which must not return. Fibers that are alive together
  // need different stack numbers.
  void start(size_t stack_number, void (*body)());
  // Called on the running fiber.
  void switch_to(const Fiber& next) { sim_switch_stack(&stack_pointer_, next.stack_pointer_); }

 private:
  void* stack_pointer_ = nullptr;
};

}  // namespace sim
