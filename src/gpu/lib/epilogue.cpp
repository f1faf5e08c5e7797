#include "gpu/lib/epilogue.hpp"

#include "core/steps.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/axes.hpp"

namespace lamina::gpu {
namespace {

bool needs_wide_indices(const ops::Epilogue& epilogue) {
  return !std::ranges::all_of(epilogue.operands(), &Layout::fits_int32);
}

// Laid out like EpilogueStrides.
IndexFields strides_of(const ops::Epilogue& epilogue) {
  const ops::EarlierNorm& norm = epilogue.norm;
  IndexFields fields(needs_wide_indices(epilogue));
  for (const Operand* images : {&epilogue.shift, &epilogue.residual, &epilogue.saved, &norm.x}) {
    const auto [n, c, d, h, w] = ops::strides_of(*images);
    fields.add({n, c, d, h, w});
  }
  for (const Operand* vector : {&epilogue.scale, &norm.scale, &norm.bias})
    fields.add({vector->strides[0]});
  for (const Operand* statistic : {&norm.mean, &norm.inverse_std})
    fields.add({statistic->strides[0], statistic->strides[1]});
  return fields;
}

Program& define_epilogue(Program& program, const ops::Epilogue& epilogue, DType dtype) {
  const ops::EarlierNorm& norm = epilogue.norm;
  for (const auto& [name, operand] : {std::pair{"SCALE", &epilogue.scale},
                                      {"SHIFT", &epilogue.shift},
                                      {"SAVED", &epilogue.saved},
                                      {"NORM_SCALE", &norm.scale},
                                      {"NORM_BIAS", &norm.bias}}) {
    program.define(concat("HAS_", name), static_cast<bool>(*operand))
        .define(concat(name, "_TYPE"), *operand ? operand->dtype : dtype);
  }
  return program.define("WIDE_EPILOGUE", needs_wide_indices(epilogue))
      .define("SIMPLE_EPILOGUE", epilogue.is_simple())
      .define("STREAM_TYPE", dtype)
      .define("SHORT_RESULTS", is_16_bit(dtype))
      .define("SHIFT_IS_VECTOR", ops::strides_of(epilogue.shift) == ops::Axes{0, 1, 0, 0, 0})
      .define("ACTIVATION", epilogue.activation.function)
      .define("MIRRORED", epilogue.mirrored)
      .define("HAS_RESIDUAL", static_cast<bool>(epilogue.residual))
      .define("HAS_MASK", epilogue.has_mask())
      .define("HAS_NORM_X", static_cast<bool>(norm.x))
      .define("HAS_MEAN", static_cast<bool>(norm.mean))
      .define("HAS_INVERSE_STD", static_cast<bool>(norm.inverse_std))
      .define("NORM_GROUP_CHANNELS",
              norm.mean || norm.inverse_std ? norm.x.shape[1] / norm.groups() : 1)
      .define("HAS_TOTALS", static_cast<bool>(epilogue.totals));
}

Executor prepare_join(const ops::Epilogue& epilogue, int64_t parts, Accelerator& device) {
  const Operand& totals = epilogue.totals;
  const int64_t channels = totals.shape[2];
  const int64_t count = totals.shape[1] * channels;
  StreamingKernel kernel(device, "gpu/lib/join_totals.cl", "join_totals", totals.dtype,
                         need_wide_indices({totals}) || count * parts > INT32_MAX / 4);
  constexpr int burst = 5;
  // Few sizes make few kernels.
  const int64_t team = parts <= burst ? 1 : parts <= 16 * burst ? 16 : 64;
  kernel.program.define("BURST", burst);
  kernel.program.define("MIRRORED", epilogue.mirrored).define("TEAM_LOG2", log2_of(team));
  kernel.arguments.index(count).divisor(channels).index(parts);
  for (const int64_t stride : totals.strides) kernel.arguments.index(stride);
  StreamingLaunch launch = kernel.compile(count * team);
  start_early_and_apart(launch.grid, device);
  return [=](Stream& stream, const Call& call) {
    launch(stream, {call.workspace, call[totals]}, 1, 0);
  };
}

}  // namespace

EpilogueKernel::EpilogueKernel(Program program, const ops::Epilogue& epilogue, DType dtype)
    : epilogue_(epilogue),
      wide_reals_(dtype == DType::float64),
      strides_(strides_of(epilogue)),
      kernel_(define_epilogue(program, epilogue, dtype).compile()) {}

void EpilogueKernel::Bound::launch(Stream& stream, const Grid& grid,
                                   std::span<const KernelArgument> arguments) const {
  const ops::Epilogue& epilogue = owner_.epilogue_;
  const ops::EarlierNorm& norm = epilogue.norm;
  const std::array addresses = {
      call_[epilogue.scale], call_[epilogue.shift], call_[epilogue.residual], call_[epilogue.saved],
      call_[norm.x],         call_[norm.mean],      call_[norm.inverse_std],  call_[norm.scale],
      call_[norm.bias],      call_.workspace};
  const double& parameter = epilogue.activation.parameter;
  const auto narrow_parameter = static_cast<float>(parameter);

  std::vector<KernelArgument> all;
  all.reserve(arguments.size() + 2 + addresses.size());
  all.assign(arguments.begin(), arguments.end());
  all.push_back(owner_.strides_);
  all.push_back(owner_.wide_reals_ ? KernelArgument(parameter) : narrow_parameter);
  all.insert(all.end(), addresses.begin(),
             epilogue.is_simple() ? addresses.begin() + 2 : addresses.end());
  owner_.kernel_->launch(stream, grid, all);
}

double epilogue_instructions(const ops::Epilogue& epilogue) {
  const ops::Activation& activation = epilogue.activation;
  double count = 2.0 * static_cast<double>(epilogue.streams().size());
  if (activation) count += !activation.has_two_slopes() ? 12 : epilogue.is_simple() ? 0 : 3;
  return epilogue.totals ? count + 6 : count;
}

Candidate with_joined_totals(Candidate kernel, const ops::Epilogue& epilogue, int64_t parts,
                             Accelerator& device) {
  const Operand& totals = epilogue.totals;
  if (!totals) return kernel;
  kernel.workspace_bytes = 2 * parts * totals.bytes();
  kernel.seconds += streaming_seconds(device, kernel.workspace_bytes);
  kernel.prepare = [=, &device, prepare = kernel.prepare] {
    return in_turn(prepare(), prepare_join(epilogue, parts, device));
  };
  return kernel;
}

}  // namespace lamina::gpu
