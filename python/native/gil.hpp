// Letting other Python threads run during a call, also when Python ends meanwhile.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace lamina::python {

// An ending Python stops a daemon thread that asks for the GIL, as any Python code may, by
// unwinding it. Our frames would then free Python's objects without the GIL. So here the thread
// sleeps instead, as Python itself has it do from 3.14 on.
template <class Function, class... Arguments>
auto call_python(const Function& function, const Arguments&... arguments) {
  try {
    return function(arguments...);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// Releases the GIL for its lifetime, unless Python is ending. Use it in place of nanobind's
// gil_scoped_release, which aborts the process when a daemon thread comes back to such a Python.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_ = nullptr;
};

using WithoutGil = nanobind::call_guard<ReleasedGil>;

// Python's end frees what a daemon thread's call may still use: first the thread's own stream, at
// last the drivers and compilers. This makes it wait for such calls before any of that.
void finish_calls_before_exit();

}  // namespace lamina::python
