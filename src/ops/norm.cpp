#include "ops/norm.hpp"

#include <cstdlib>

#include "core/loop_nest.hpp"

namespace lamina::ops {
namespace {

using Member = Operand Norm::*;
using Operands = std::vector<Operand*>;

// The first that is present decides the order of the axes.
constexpr std::array like_x = {&Norm::output,       &Norm::x,        &Norm::dy, &Norm::residual,
                               &Norm::saved_output, &Norm::dresidual};
constexpr std::array parameters = {&Norm::scale, &Norm::bias, &Norm::dscale, &Norm::dbias};
constexpr std::array running = {&Norm::running_mean, &Norm::running_variance};
constexpr std::array saved = {&Norm::saved_mean, &Norm::saved_inverse_std};
constexpr std::array mask = {&Norm::mask};
constexpr std::array totals = {&Norm::totals};

template <class... Lists>
Operands present(Norm& p, const Lists&... lists) {
  Operands operands;
  const auto add = [&](std::span<const Member> list) {
    for (const Member member : list) {
      if (p.*member) operands.push_back(&(p.*member));
    }
  };
  (add(lists), ...);
  return operands;
}

Dims slice(const Dims& dims, int first, int end) {
  return {dims.begin() + first, dims.begin() + end};
}

Dims joined(Dims first, const Dims& second) {
  for (const int64_t value : second) first.push_back(value);
  return first;
}

Layout axes_of(const Layout& view, int first, int end) {
  return {view.dtype, slice(view.shape, first, end), slice(view.strides, first, end),
          view.alignment};
}

// ---- Checks

void require_absent(const Operand& operand, const char* reason) {
  require(!operand, operand.name, ": must be left out ", reason);
}

// An absent operand has no name, so the caller gives both.
void require_pair(const Operand& first, const char* first_name, const Operand& second,
                  const char* second_name, bool needed) {
  require(first || !(second || needed), first_name, ": is missing, but ",
          needed ? "inference needs it" : concat(second.name, " is not"));
  require(second || !first, second_name, ": is missing, but ", first.name, " is not");
}

void check_types(Norm& p) {
  const DType accumulator = accumulator_of(p.x.dtype);
  for (const Operand* operand : present(p, like_x, parameters, running, saved)) {
    if (is_floating(operand->dtype) && accumulator_of(operand->dtype) == accumulator) continue;
    fail(LAMINA_INVALID_TYPE, operand->name, ": expected ",
         accumulator == DType::float64 ? "float64" : "float32, float16 or bfloat16", " like ",
         p.x.name, ", got ", operand->dtype);
  }
  for (const auto& [operand, dtype] : {std::pair{p.totals, accumulator}, {p.mask, DType::uint8}}) {
    if (!operand || operand.dtype == dtype) continue;
    fail(LAMINA_INVALID_TYPE, operand.name, ": expected ", dtype, ", got ", operand.dtype);
  }
}

void check_statistics(const Norm& p) {
  const char* mean = p.forward() ? "saved_mean" : "mean";
  const char* spread = p.forward() ? "saved_inverse_std" : "spread";
  if (p.kind == LAMINA_BATCH_NORM || p.kind == LAMINA_INSTANCE_NORM) {
    require_pair(p.running_mean, p.forward() ? "running_mean" : mean, p.running_variance,
                 p.forward() ? "running_variance" : spread, !p.training);
  } else {
    require(p.training, "training: only batch and instance norm have running statistics");
    for (const Member member : running) require_absent(p.*member, "for this kind of norm");
  }
  if (p.centred()) require_pair(p.saved_mean, mean, p.saved_inverse_std, spread, false);
  if (!p.centred()) require_absent(p.saved_mean, "for RMS norm");
  if (!p.training) require_absent(p.saved_mean, "outside training");
  if (!p.training && p.forward()) require_absent(p.totals, "outside training");
  if (p.by_rows()) require_absent(p.totals, "for layer and RMS norm");
}

void check_gate(const Norm& p) {
  if (p.by_rows()) require_absent(p.mask, "for layer and RMS norm");
  if (!p.activation.has_two_slopes())
    require_absent(p.mask, "unless the activation has two slopes");
  if (p.forward()) return;
  if (!p.activation.result_tells_gradient())
    require_absent(p.saved_output, "unless it tells the activation's derivative");
  if (!p.activation) require_absent(p.residual, "without an activation");
  if (p.activation) require_absent(p.totals, "with an activation");
  if (p.mask || p.saved_output) require_absent(p.residual, "beside the result or its mask");
  if (p.mask) require_absent(p.saved_output, "beside its mask");
}

void require_shapes(const Operands& operands, const Dims& shape) {
  for (const Operand* operand : operands) require_shape(*operand, shape);
}

void require_few_channels(const Operand& x, int64_t channels) {
  if (channels <= max_extent) return;
  fail(LAMINA_UNSUPPORTED, x.name, ": the shape ", x.shape,
       " has more channels or features than the limit of ", max_extent);
}

void check_row_shapes(Norm& p) {
  const Dims& shape = p.x.shape;
  require(shape.size() > 0, p.x.name, ": must have at least one axis");
  require_in_range("axes", p.feature_axes, 1, shape.size());
  const int split = shape.size() - p.feature_axes;
  require_few_channels(p.x, slice(shape, split, shape.size()).product());
  require_shapes(present(p, like_x), shape);
  require_shapes(present(p, parameters), slice(shape, split, shape.size()));
  require_shapes(present(p, saved), slice(shape, 0, split));
}

void check_channel_shapes(Norm& p, int64_t groups) {
  const Dims& shape = p.x.shape;
  require(shape.size() >= 2, p.x.name, ": expected the shape (n, c, ...), got ", shape);
  const int64_t n = shape[0], c = shape[1];
  require_few_channels(p.x, c);
  if (p.kind == LAMINA_GROUP_NORM) {
    require_in_range("groups", groups, 1);
    require(c % groups == 0, "groups: ", groups, " does not divide the ", c, " channels");
  } else {
    groups = c;
  }
  const Dims samples = p.kind == LAMINA_BATCH_NORM ? Dims{} : Dims{n};
  require_shapes(present(p, like_x), shape);
  require_shapes(present(p, parameters, running), {c});
  require_shapes(present(p, saved), joined(samples, {groups}));
  require_shapes(present(p, totals), joined(joined({2}, samples), {c}));
  if (!p.mask) return;
  require(c % 8 == 0, "mask: needs a multiple of 8 channels, got ", c);
  Dims bytes = shape;
  bytes[1] /= 8;
  require_shape(p.mask, bytes);
}

// ---- The arrangement that kernels see

// Each operand becomes its first `samples` axes, then the simplified others, then channel_axis.
void move_channels_last(const Operands& operands, int samples, int channel_axis) {
  std::vector<Layout> values;
  for (const Operand* operand : operands) {
    values.emplace_back(*operand).shape[channel_axis] = 1;
    if (samples > 0) values.back().shape[0] = 1;
  }
  values = simplify_loops(values);
  for (size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = *operands[i];
    for (const auto dims : {&Layout::shape, &Layout::strides}) {
      const Dims given = operand.*dims;
      operand.*dims =
          joined(joined(slice(given, 0, samples), values[i].*dims), {given[channel_axis]});
    }
  }
}

void arrange_channels(Norm& p, int64_t groups) {
  const int64_t c = p.x.shape[1];
  if (p.kind == LAMINA_GROUP_NORM) p.members = c / groups;
  if (p.kind != LAMINA_BATCH_NORM) p.samples = p.x.shape[0];
  move_channels_last(present(p, like_x, mask), p.first_value_axis(), 1);
  if (p.kind != LAMINA_BATCH_NORM) return;
  for (Operand* operand : present(p, saved))
    *operand = viewed_as(*operand, {1, c}, {0, operand->strides[0]});
  const Dims strides = p.totals.strides;
  if (p.totals) p.totals = viewed_as(p.totals, {2, 1, c}, {strides[0], 0, strides[1]});
}

// Leaves the problem as it is if the features do not merge into one axis.
void arrange_rows(Norm& p) {
  const Operands featured = present(p, like_x, parameters);
  std::vector<Layout> features;
  for (const Operand* operand : featured)
    features.push_back(axes_of(*operand, operand->rank() - p.feature_axes, operand->rank()));
  features = simplify_loops(features);
  if (features[0].rank() > 1) return;

  for (size_t i = 0; i < featured.size(); ++i) {
    const Layout rows = axes_of(*featured[i], 0, featured[i]->rank() - p.feature_axes);
    featured[i]->shape = joined(rows.shape, features[i].shape);
    featured[i]->strides = joined(rows.strides, features[i].strides);
  }
  for (Operand* operand : present(p, saved))
    *operand = viewed_as(*operand, joined(operand->shape, {1}), joined(operand->strides, {0}));
  p.feature_axes = 1;
  move_channels_last(present(p, like_x, saved), 0, p.channel_axis());
}

// ---- Problems that take several steps

Operand packed_temporary(Steps& steps, DType dtype, const Dims& shape) {
  const Operand line = steps.temporary(dtype, {shape.product()});
  return viewed_as(line, shape, Layout::packed(dtype, shape).strides);
}

using CandidatesOf = std::function<Candidates(const Norm&)>;

// Works on row-major copies. Results stay in the accumulator until they are scaled and copied out.
Candidates with_packed_features(Norm p, Steps steps, const CandidatesOf& candidates_of) {
  Candidates copies_out;
  for (Operand* operand : present(p, like_x, parameters)) {
    const bool written = operand == &p.output || operand == &p.dresidual || operand == &p.dscale ||
                         operand == &p.dbias;
    if (!written && operand->is_packed()) continue;
    const DType dtype = written ? accumulator_of(operand->dtype) : operand->dtype;
    const Operand copy = packed_temporary(steps, dtype, operand->shape);
    if (written) copies_out.push_back(steps.copy_step(copy, *operand));
    if (!written) steps.then(steps.copy_step(*operand, copy));
    *operand = copy;
  }
  arrange_rows(p);

  Candidate last{.name = "copies", .prepare = [copies_out] {
                   Executor all = [](Stream&, const Call&) {};
                   for (const Candidate& copy : copies_out) all = in_turn(all, copy.prepare());
                   return all;
                 }};
  for (const Candidate& copy : copies_out) {
    last.seconds += copy.seconds;
    last.workspace_bytes = std::max(last.workspace_bytes, copy.workspace_bytes);
  }
  return steps.ending_with("", candidates_of(p), last);
}

// A forward pass without an output first leaves the statistics in the workspace.
Candidates with_statistics(Norm p, Steps steps, const CandidatesOf& candidates_of) {
  const Dims shape = p.by_rows() ? joined(slice(p.x.shape, 0, p.channel_axis()), {1})
                                 : Dims{p.samples, p.channels() / p.members};
  const DType dtype = accumulator_of(p.x.dtype);
  if (p.centred()) p.saved_mean = packed_temporary(steps, dtype, shape);
  p.saved_inverse_std = packed_temporary(steps, dtype, shape);
  steps.then(choose(candidates_of({.pass = Pass::forward,
                                   .x = p.x,
                                   .saved_mean = p.saved_mean,
                                   .saved_inverse_std = p.saved_inverse_std,
                                   .kind = p.kind,
                                   .samples = p.samples,
                                   .members = p.members,
                                   .training = true,
                                   .epsilon = p.epsilon})));
  return steps.ending_with("", candidates_of(p));
}

}  // namespace

bool Norm::interleaved() const {
  const Dims& strides = result().strides;
  const int axis = channel_axis();
  return channels() > 1 && (values() == 1 || std::abs(strides[axis]) < std::abs(strides[axis - 1]));
}

double Norm::unbiasing() const {
  const int64_t count = values() * members;
  return static_cast<double>(count) / static_cast<double>(std::max<int64_t>(count - 1, 1));
}

std::vector<Operand> Norm::operands() const {
  Norm p = *this;
  std::vector<Operand> all;
  for (const Operand* operand :
       present(p, like_x, parameters, running, saved, ops::mask, ops::totals))
    all.push_back(*operand);
  return all;
}

double Norm::flops() const {
  const bool recomputes = !forward() && training && !saved_inverse_std;
  return static_cast<double>(x.count()) * ((recomputes ? 4 : 0) + (measures() ? 4 : 0) + 3);
}

Norm describe_norm(const lamina_norm_desc& desc, Norm problem) {
  require_in_range("kind", desc.kind, LAMINA_BATCH_NORM, LAMINA_RMS_NORM);
  require_finite("epsilon", desc.epsilon);
  require(desc.epsilon >= 0, "epsilon: must not be negative, got ", desc.epsilon);
  require_finite("momentum", desc.momentum);
  require_in_range("reserved", desc.reserved, 0, 0);
  problem.training = desc.training != 0;
  problem.kind =
      desc.kind == LAMINA_INSTANCE_NORM && !problem.training ? LAMINA_BATCH_NORM : desc.kind;
  problem.activation = describe_activation(desc.activation, desc.activation_parameter);
  problem.epsilon = desc.epsilon;
  problem.momentum = desc.momentum;
  if (problem.by_rows()) problem.feature_axes = desc.axes;

  require_floating(problem.x);
  check_types(problem);
  check_statistics(problem);
  check_gate(problem);
  problem.by_rows() ? check_row_shapes(problem) : check_channel_shapes(problem, desc.groups);
  if (problem.x.empty()) return problem;
  problem.by_rows() ? arrange_rows(problem) : arrange_channels(problem, desc.groups);
  return problem;
}

Candidates norm_candidates(const Norm& problem, const Steps::Copier& copier,
                           const CandidatesOf& direct) {
  const auto again = [&](const Norm& simpler) { return norm_candidates(simpler, copier, direct); };
  if (problem.feature_axes > 1)
    return with_packed_features(problem, Steps(problem.operands(), copier), again);
  if (!problem.forward() && problem.training && !problem.saved_inverse_std)
    return with_statistics(problem, Steps(problem.operands(), copier), direct);
  return direct(problem);
}

}  // namespace lamina::ops
