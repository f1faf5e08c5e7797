#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu {

EpilogueKernel::EpilogueKernel(Program program, const ops::Epilogue& epilogue)
    : epilogue_(epilogue),
      wide_(!std::ranges::all_of(epilogue.operands(), &Layout::fits_int32)),
      kernel_(program.define("WIDE_EPILOGUE", wide_)
                  .define("HAS_BIAS", static_cast<bool>(epilogue.bias))
                  .define("BIAS", epilogue.bias.dtype)
                  .define("BIAS_IS_VECTOR", epilogue.bias.strides == Dims{0, 1, 0, 0})
                  .define("ACTIVATION", epilogue.activation)
                  .compile()) {}

void EpilogueKernel::Bound::launch(Stream& stream, const Grid& grid,
                                   std::span<const KernelArgument> arguments) const {
  const Operand& bias = owner_.epilogue_.bias;
  const Address address = call_[bias];
  // Hosts and devices are little-endian, so a stride starts with its narrow form.
  const auto stride = [&](int axis) {
    return KernelArgument(&bias.strides[axis], owner_.wide_ ? sizeof(int64_t) : sizeof(int32_t));
  };
  const std::array own = {KernelArgument(address), stride(1), stride(2), stride(3)};

  std::vector<KernelArgument> all;
  all.reserve(arguments.size() + own.size());
  all.assign(arguments.begin(), arguments.end());
  all.insert(all.end(), own.begin(), own.end());
  owner_.kernel_->launch(stream, grid, all);
}

}  // namespace lamina::gpu
