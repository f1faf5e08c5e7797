#include "device/opencl/discover.hpp"

namespace lamina::opencl {

const Discovery& discover() {
  static const Discovery none{{}, "this build has no OpenCL back end"};
  return none;
}

}  // namespace lamina::opencl
