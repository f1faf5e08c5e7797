#include "gpu/candidates.hpp"
#include "gpu/fft/cufft.hpp"
#include "gpu/fft/route.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/chain.hpp"

namespace lamina::gpu {
namespace {

using fft::Route;
using fft::Span;

// Its operands are the terms and the result.
Candidate sum_of(const Layout& terms, const ops::Fft& problem, Accelerator& device) {
  Layout sum{terms.dtype, terms.shape, problem.y.batch_strides, problem.y.alignment};
  for (const int64_t stride : problem.y.frame_strides) sum.strides.push_back(stride);
  for (int axis = 0; axis < sum.rank(); ++axis) {
    if (sum.strides[axis] == 0) sum.shape[axis] = 1;
  }
  const ops::Reduce reduce = ops::describe_reduce(LAMINA_REDUCE_DESC_INIT, {terms, "workspace", 0},
                                                  {sum, problem.y.name, 1});
  return choose(candidates(reduce, device));
}

Executor prepare(const ops::Fft& problem, Accelerator& device, const Route& route,
                 const Candidate& sum) {
  fft::Tables tables;
  std::vector<fft::PassLaunch> launches;
  launches.reserve(route.passes.size());
  for (const auto& [pass, tile] : route.passes) {
    launches.emplace_back(device, pass, tile, launches.size() % 2 == 1, tables);
  }
  return [=, constants = tables.upload(device, problem.complex_type()), scale = problem.scale,
          y = problem.y.slot, add_terms = route.terms ? sum.prepare() : Executor{},
          terms_offset = route.terms_offset,
          used = route.workspace_bytes](Stream& stream, const Call& call) {
    const Address twiddles = constants->address_for(stream);
    for (const fft::PassLaunch& launch : launches) {
      const bool last = &launch == &launches.back() && !add_terms;
      launch(stream, call, twiddles, last ? call.alpha * scale : 1, last ? call.beta : 0);
    }
    if (!add_terms) return;
    const std::array operands = {call.workspace + terms_offset, call.addresses[y]};
    add_terms(stream, {operands, call.workspace + used, call.alpha * scale, call.beta});
  };
}

// A pass moves its points at the speed of memory, unless it has many stages. The costs are an
// H100's, as multiples of the time to move the points once.
double seconds_of(const fft::Pass& pass, const fft::Tile& tile, const Accelerator& device) {
  const bool clustered = tile.cluster > 1;
  const auto share = [&](const fft::End& end) {
    return end.halved || (end.real_type && end.pair_stride == 0) ? 0.5 : 1;
  };
  const double tensors = (pass.tensors[fft::other] ? 2 : 1) * share(pass.in) +
                         (pass.sums() ? 0 : share(pass.out)) + (pass.out.weighs ? 1 : 0);
  const bool descends = !pass.mirrors || pass.in.real_type;
  const int transforms = (descends ? 1 : 0) + (pass.round_trip ? 1 : 0) + (pass.paired ? 1 : 0);
  const int stages = tile.stages() * transforms + (pass.mirrors || pass.twinned_rows > 0 ? 1 : 0);
  const int weighings = (pass.in.weighs ? 1 : 0) + (pass.out.weighs ? 1 : 0);
  double cost =
      std::max(tensors * (clustered ? 1.15 : 1), (stages + weighings) * (clustered ? 0.52 : 0.3));
  if (tile.resident_groups == 1) cost *= pass.points.size() == 2 ? 1.12 : 1.25;
  if (pass.sums() && !pass.out.weighs) cost *= pass.paired ? 1.1 : 1.25;
  cost *= tile.access_penalty();

  // A few large tiles take nearly as long as one for each compute unit.
  const int64_t lines = std::max<int64_t>(
      pass.line_count(), tile.lines() * device.capabilities().compute_units * 2 / 3 / tile.cluster);
  const int64_t points = lines * pass.terms_per_line * (tile.points() / tile.lines());
  return streaming_seconds(
      device, static_cast<int64_t>(cost * static_cast<double>(points * size_of(pass.dtype))));
}

Candidate candidate_for(const char* name, const ops::Fft& problem, Accelerator& device, Span span) {
  const Capabilities& capabilities = device.capabilities();
  if (span != Span::lines && problem.lengths.size() < 2) {
    return Candidate::refused(name, "needs two axes");
  }
  if (span == Span::cluster_frames && !fft::has_clusters(capabilities)) {
    return Candidate::refused(name, "needs Hopper");
  }
  const std::optional<Route> route = fft::find_route(problem, capabilities, span);
  if (!route) {
    return Candidate::refused(name, span == Span::lines ? "has too many axes to split a long one"
                                                        : "does not suit frames of this size");
  }
  const Candidate sum = route->terms ? sum_of(*route->terms, problem, device) : Candidate{};
  double seconds = sum.seconds;
  for (const auto& [pass, tile] : route->passes) seconds += seconds_of(pass, tile, device);
  return {.name = name,
          .seconds = seconds,
          .workspace_bytes = route->workspace_bytes + sum.workspace_bytes,
          .prepare = [=, &device] { return prepare(problem, device, *route, sum); }};
}

// Work-items read a factor along the result's rows. PyTorch's rfft2 of one frame lies in columns.
bool gains_by_packing_factor(const ops::Fft& problem) {
  constexpr int64_t fewest_points = 1 << 18;  // that take as long as one more launch
  const int last = problem.lengths.size() - 1;
  const int64_t points = problem.batch.product() * problem.bins().product();
  return problem.factor && std::abs(problem.factor.frame_strides[last]) > 1 &&
         problem.y.frame_strides[last] == 1 && points >= fewest_points &&
         points >= 2 * ops::distinct_part(problem.factor).count();
}

}  // namespace

Candidates candidates(const ops::Fft& problem, Accelerator& device) {
  if (gains_by_packing_factor(problem)) {
    return ops::with_packed_factor(problem, problem.factor.dtype).candidates([&](const auto& step) {
      return candidates(step, device);
    });
  }
  Candidates all = {candidate_for("lines", problem, device, Span::lines),
                    candidate_for("frames", problem, device, Span::frames),
                    candidate_for("cluster_frames", problem, device, Span::cluster_frames)};
  if (device.capabilities().language == Language::cuda && problem.pass == ops::FftPass::transform &&
      problem.signal == ops::FftSignal::complex) {
    all.push_back(fft::cufft_candidate(problem, device, choose(all)));
  }
  return all;
}

}  // namespace lamina::gpu
