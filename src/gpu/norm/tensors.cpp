#include "gpu/norm/tensors.hpp"

namespace lamina::gpu::norm {
namespace {

constexpr std::array type_names = {"RESULT", "X", "DY", "EXTRA", "DRESIDUAL"};

std::array<Operand, type_names.size()> tensors_of(const Norm& p) {
  return {p.output, p.x, p.dy, extra_of(p), p.dresidual};
}

int64_t bytes_of(const Operand& tensor) { return tensor ? size_of(tensor.dtype) : 0; }

}  // namespace

const Operand& extra_of(const Norm& p) { return p.residual ? p.residual : p.saved_output; }

Views views_of(const Norm& p) {
  Views views;
  for (const Operand& tensor : tensors_of(p)) views.push_back(tensor ? tensor : p.x);
  return views;
}

int64_t input_element_bytes(const Norm& p) {
  return bytes_of(p.x) + bytes_of(p.dy) + bytes_of(extra_of(p));
}

int64_t output_element_bytes(const Norm& p) { return bytes_of(p.output) + bytes_of(p.dresidual); }

int widest_pack(const Norm& p) {
  int64_t widest = 0;
  for (const Operand& tensor : tensors_of(p)) widest = std::max(widest, bytes_of(tensor));
  return static_cast<int>(max_alignment / widest);
}

int pack_along(const Norm& p, int axis) {
  int width = widest_pack(p);
  while (width > 1 && !lie_in_packs({p.x}, axis, width)) width /= 2;
  return width;
}

bool rows_share_packs(const Norm& p, int width) {
  const int channel_axis = p.channel_axis();
  const int64_t row = p.x.shape[channel_axis - 1];
  Views joined = views_of(p);
  for (Layout& view : joined) {
    if (view.strides[channel_axis] != row) return false;
    view.shape[channel_axis - 1] *= p.channels();
    view.shape[channel_axis] = 1;
    view.strides[channel_axis] = 0;
  }
  return row >= 4 * int64_t{width} && lie_in_packs(joined, channel_axis - 1, width);
}

bool needs_wide_indices(const Norm& p, int64_t workspace_bytes) {
  Views all = views_of(p);
  for (const Operand& other : {p.mask, p.scale, p.bias, p.dscale, p.dbias, p.running_mean,
                               p.running_variance, p.saved_mean, p.saved_inverse_std, p.totals}) {
    if (other) all.push_back(other);
  }
  all.push_back(Layout::packed(DType::float32, {workspace_bytes / 4 + 1}));
  return need_wide_indices(all);
}

void leave_room_for(StreamingKernel& kernel, const Norm& p, int items) {
  if (p.x.dtype == DType::float64 || kernel.wide) return;
  kernel.program.define("RESIDENT_GROUPS", items / kernel.group_size);
}

int fitting_group_size(const Accelerator& device, int wanted, int64_t item_bytes) {
  const Capabilities& limits = device.capabilities();
  const int64_t room = std::min<int64_t>(limits.local_memory_bytes, 48 << 10);
  while (wanted > limits.max_group_size || (wanted + 1) * item_bytes > room) wanted /= 2;
  return wanted;
}

void define_tensor(Program& program, const std::string& name, const Operand& tensor, bool packed) {
  program.define(name, tensor ? tensor.dtype : DType::float32)
      .define("HAS_" + name, static_cast<bool>(tensor))
      .define(name + "_PACKED", !tensor || packed);
}

IndexFields define_tensors(StreamingKernel& kernel, const Norm& p, int axis, int width,
                           bool ragged) {
  IndexFields steps(kernel.wide);
  const auto tensors = tensors_of(p);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Operand& tensor = tensors[i];
    const int64_t step = tensor ? tensor.strides[axis] : 0;
    define_tensor(kernel.program, type_names[i], tensor,
                  ragged || (step == 1 && lie_in_packs({tensor}, axis, width)));
    steps.add({step});
  }
  kernel.program.define("FORWARD", p.forward())
      .define("ACTIVATION", p.activation.function)
      .define("EXTRA_IS_RESULT", static_cast<bool>(p.saved_output))
      .define("WIDTH", width);
  kernel.arguments.real(p.activation.parameter);
  return steps.add({0, 0});
}

void add_vector(IndexFields& fields, const Operand& vector, std::optional<int> axis) {
  enum { absent, holds_reals, holds_float16, holds_bfloat16 };
  if (!vector) {
    fields.add({absent, 0, 0});
    return;
  }
  const int format = vector.dtype == DType::float16    ? holds_float16
                     : vector.dtype == DType::bfloat16 ? holds_bfloat16
                                                       : holds_reals;
  fields.add({format, vector.rank() > 1 ? vector.strides[0] : 0,
              vector.strides[axis.value_or(vector.rank() - 1)]});
}

std::array<Operand, 2> channel_outputs_of(const Norm& p) {
  if (!p.forward()) return {p.dbias, p.dscale};
  if (p.training) return {p.running_mean, p.running_variance};
  return {};
}

// The teams of a group read at least a sector together.
int summing_team_size(int64_t count, int group_size) {
  return static_cast<int>(
      std::min<int64_t>(power_of_two_above(ceil_div(count, 4)), group_size / 4));
}

PairSummer prepare_pair_sums(const Norm& p, const Layout& pairs, Accelerator& device) {
  StreamingKernel kernel(device, "gpu/norm/sum_pairs.cl", "sum_pairs", p.x.dtype,
                         needs_wide_indices(p, pairs.reach().highest * size_of(pairs.dtype)));
  const auto outputs = channel_outputs_of(p);
  const Operand factor = p.forward() || p.by_rows() ? Operand{}
                         : p.training               ? p.saved_inverse_std
                                                    : p.running_variance;
  IndexFields views(kernel.wide);
  for (const Operand& vector : {outputs[0], outputs[1], factor}) add_vector(views, vector);
  views.add({pairs.strides[0], pairs.strides[1], pairs.strides[2]});

  const double momentum = p.momentum / static_cast<double>(p.samples);
  const int team_size = summing_team_size(pairs.shape[1], kernel.group_size);
  kernel.program.define("FORWARD", p.forward()).define("BY_SAMPLE", factor && p.samples > 1);
  kernel.arguments.real(momentum).real(momentum * p.unbiasing()).real(1 - p.momentum);
  kernel.arguments.real(p.epsilon).index(p.channels()).index(pairs.shape[1]);
  kernel.arguments.divisor(p.samples)
      .divisor(p.members)
      .integer(!p.training)
      .integer(log2_of(team_size));
  StreamingLaunch launch = kernel.compile(p.channels() * team_size);
  start_early_and_apart(launch.grid, device);
  return [=](Stream& stream, const Call& call, Address address) {
    launch(stream, {call[outputs[0]], call[outputs[1]], call[factor], address, views}, call.alpha,
           call.beta);
  };
}

}  // namespace lamina::gpu::norm
