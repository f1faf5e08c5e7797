#include "device/cuda/discover.hpp"

namespace lamina::cuda {

const Discovery& discover() {
  static const Discovery none{{}, "this build has no CUDA back end"};
  return none;
}

}  // namespace lamina::cuda
