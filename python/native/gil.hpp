// Letting other Python threads run during a call, also when Python ends meanwhile.
#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

// Releases the GIL for its lifetime. Use it in place of nanobind's gil_scoped_release, which aborts
// the process when a daemon thread comes back to an interpreter that is ending.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

using WithoutGil = nanobind::call_guard<ReleasedGil>;

// After Python's end, the process's exit tears down the drivers and compilers that a daemon
// thread's call may still be in. This makes it wait for such calls first.
void finish_calls_before_exit();

}  // namespace lamina::python
