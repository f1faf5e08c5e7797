#include "gpu/fft/route.hpp"

#include <numeric>
#include <utility>

#include "gpu/lib/streaming.hpp"

namespace lamina::gpu::fft {
namespace {

using Sizes = std::vector<int64_t>;

// Its strides are along the axes of the batch and then of the frame.
struct Tensor {
  Location location;
  Sizes strides;
};

Sizes joined(const Dims& batch, const Dims& frame) {
  Sizes all(batch.begin(), batch.end());
  all.insert(all.end(), frame.begin(), frame.end());
  return all;
}

Tensor tensor_of(const ops::FftOperand& operand) {
  return {{operand.slot}, joined(operand.batch_strides, operand.frame_strides)};
}

// A transform along one axis or two, before it is cut into passes.
struct Leg {
  std::vector<int> axes;
  std::array<Tensor, tensor_count> tensors{};
  End in{}, out{};
  Operation operation = Operation::none;
  int64_t real_length = 0;  // if its last axis is that of a real signal
};

// Few lengths, so that few kernels serve every large prime.
int64_t padded_length(int64_t length) {
  int64_t best = max_elements;
  for (const int64_t odd : {1, 3, 5}) {
    best = std::min(best, odd * power_of_two_above(ceil_div(2 * length - 1, odd)));
  }
  return best;
}

Sizes even_factors(int64_t length, int count) {
  Sizes factors(count, 1);
  const Sizes primes = ops::prime_factors(length);
  for (auto prime = primes.rbegin(); prime != primes.rend(); ++prime) {
    *std::ranges::min_element(factors) *= *prime;
  }
  std::ranges::sort(factors);
  return factors;
}

class Router {
 public:
  Router(const ops::Fft& problem, const Capabilities& device, Span span)
      : problem_(problem),
        device_(device),
        span_(span),
        shape_(joined(problem.batch, problem.bins())) {
    for (int axis = problem.batch.size(); std::cmp_less(axis, shape_.size()); ++axis) {
      legs_.push_back({axis});
    }
    if (span != Span::lines) {
      legs_.pop_back();
      legs_.back().push_back(legs_.back()[0] + 1);
    }
  }

  std::optional<Route> find() {
    const bool found = problem_.signal == ops::FftSignal::real    ? add_real()
                       : problem_.pass == ops::FftPass::transform ? add_plain()
                                                                  : add_fused();
    return found ? std::optional(route_) : std::nullopt;
  }

 private:
  // ---- Temporaries

  // Packed, with its axes in the order of the result's, or of dy's when the result is a sum.
  Tensor temporary(const Sizes& shape) {
    const Sizes model = tensor_of(summed() ? problem_.dy : problem_.y).strides;
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::ranges::stable_sort(order, {}, [&](int axis) {
      return model[axis] == 0 ? max_elements : std::abs(model[axis]);
    });
    Tensor tensor{{.workspace_offset = route_.workspace_bytes}, Sizes(shape.size())};
    int64_t count = 1;
    for (const int axis : order) {
      tensor.strides[axis] = count;
      count *= shape[axis];
    }
    route_.workspace_bytes += round_up(count * size_of(problem_.complex_type()), 256);
    return tensor;
  }

  // One for the source's spectrum and one for the other's, made when first needed.
  const Tensor& spectrum_of(View view) {
    Tensor& tensor = view == source ? source_spectrum_ : other_spectrum_;
    if (!tensor.location) tensor = temporary(shape_);
    return tensor;
  }

  bool summed() const { return problem_.pass == ops::FftPass::filter_gradient; }

  // ---- Passes

  static Leg leg_between(const std::vector<int>& axes, const Tensor& from, const Tensor& to,
                         bool inverse = false) {
    return {axes, {to, from}, {.conjugated = inverse}, {.conjugated = inverse}};
  }

  // How the points of x, dy or y enter or leave.
  End end_at(const ops::FftOperand& operand, bool conjugated) const {
    End end{.conjugated = conjugated, .weighs = static_cast<bool>(problem_.weights)};
    if (is_complex(operand.dtype)) return end;
    end.real_type = operand.dtype;
    end.modulates = problem_.signal == ops::FftSignal::modulated;
    if (end.modulates && operand.length < shape_.back()) end.limit = operand.length;
    return end;
  }

  Sizes shape_of(const Leg& leg) const {
    Sizes shape = shape_;
    if (leg.real_length > 0) shape.back() = leg.real_length;
    return shape;
  }

  // The whole leg as one pass.
  Pass pass_of(Leg leg) const {
    if (leg.in.weighs || leg.out.weighs) leg.tensors[weights] = tensor_of(problem_.weights);
    const Sizes shape = shape_of(leg);
    Pass pass{
        problem_.complex_type(), {}, {}, {}, leg.in, leg.out, leg.operation, problem_.conjugate,
        problem_.scale};
    pass.clustered = span_ == Span::cluster_frames && leg.axes.size() == 2;
    for (int view = 0; view < tensor_count; ++view) pass.tensors[view] = leg.tensors[view].location;
    for (int index = 0; std::cmp_less(index, shape_.size()); ++index) {
      Axis axis{shape[index]};
      for (int view = 0; view < tensor_count; ++view) {
        if (pass.tensors[view]) axis.strides[view] = leg.tensors[view].strides[index];
      }
      (std::ranges::count(leg.axes, index) > 0 ? pass.points : pass.lines).push_back(axis);
    }
    pass.length = pass.points.back().size;
    // Taking the real part of a result leaves out the conjugate of each inner bin.
    pass.inner_weight = problem_.inner_weight * (leg.in.halved ? 2 : 1);
    return pass;
  }

  bool add(const Pass& pass) {
    const std::optional<Tile> tile = pass.tile(device_);
    if (tile) route_.passes.emplace_back(pass, *tile);
    return tile.has_value();
  }

  // The pass over factors[index] of a long axis, which reads and writes the same points.
  Pass pass_over_factor(const Leg& leg, const Sizes& factors, size_t index) const {
    const auto product = [](auto first, auto last) {
      return std::accumulate(first, last, int64_t{1}, std::multiplies{});
    };
    const int64_t outer = product(factors.begin(), factors.begin() + static_cast<int64_t>(index));
    const int64_t inner = product(factors.begin() + static_cast<int64_t>(index) + 1, factors.end());
    Pass pass = pass_of(leg);
    Axis& points = pass.points[0];
    pass.split = true;
    pass.twist_order = factors[index] * inner;
    Axis blocks{outer};
    for (int view = 0; view < tensor_count; ++view) {
      blocks.strides[view] = points.strides[view] * pass.twist_order;
    }
    Axis neighbours{inner, points.strides};
    neighbours.strides[source_index] = neighbours.strides[result_index] = 1;
    pass.lines.insert(pass.lines.end(), {blocks, neighbours});
    points.size = factors[index];
    points.strides[source_index] = points.strides[result_index] = inner;
    return pass;
  }

  // The last pass over a long axis, which puts the frequencies in order.
  Pass reordering_pass(const Leg& leg, const Sizes& factors) const {
    Pass pass = pass_of(leg);
    Axis& points = pass.points[0];
    pass.split = true;
    int64_t span = points.size;
    int64_t weight = 1;
    for (const int64_t size : std::span(factors).first(factors.size() - 1)) {
      span /= size;
      Axis digit{size};
      for (int view = 0; view < tensor_count; ++view) {
        digit.strides[view] = points.strides[view] * (view == source ? span : weight);
      }
      digit.strides[result_index] = weight;
      pass.lines.push_back(digit);
      weight *= size;
    }
    points.size = factors.back();
    points.strides[source_index] = 1;
    points.strides[result_index] = weight;
    return pass;
  }

  // Cooley and Tukey's algorithm with a pass for each factor, or Bluestein's around two of those.
  std::vector<Pass> split_passes(const Leg& leg, const Sizes& factors, const Tensor& scratch,
                                 bool chirps) const {
    Leg inside = leg_between(leg.axes, scratch, scratch);
    inside.real_length = leg.real_length;
    Leg opening = inside;
    opening.tensors[source] = leg.tensors[source];
    opening.in = leg.in;
    Leg closing = leg;
    closing.tensors[source] = scratch;
    closing.in = {};

    const size_t last = factors.size() - 1;
    std::vector<Pass> passes;
    for (size_t i = 0; i < last; ++i) {
      passes.push_back(pass_over_factor(i == 0 ? opening : inside, factors, i));
      passes.back().out.twists = true;
    }
    if (!chirps) {
      passes.push_back(reordering_pass(closing, factors));
      return passes;
    }
    Pass turn = pass_over_factor(inside, factors, last);
    turn.lines.end()[-2].strides[result_index] = factors[last];
    turn.round_trip = true;
    turn.convolution = factors;
    passes.push_back(turn);
    for (size_t i = last; i-- > 0;) {
      passes.push_back(pass_over_factor(i == 0 ? closing : inside, factors, i));
      passes.back().in.twists = true;
    }
    return passes;
  }

  // Of a leg along one axis, whose ends it gives the chirps if its length needs them.
  Pass unsplit_pass(Leg& leg) const {
    const int64_t length = shape_of(leg)[leg.axes[0]];
    const bool chirps =
        length > 1 && ops::prime_factors(length).back() > largest_prime(problem_.complex_type());
    const int64_t padded = chirps ? padded_length(length) : length;
    leg.in.chirps = leg.out.chirps = chirps;
    leg.out.conjugated ^= chirps;

    Pass whole = pass_of(leg);
    if (chirps) {
      whole.points[0].size = padded;
      whole.round_trip = true;
      whole.convolution = {padded};
    }
    return whole;
  }

  bool add(Leg leg) {
    if (leg.axes.size() == 2) return add(pass_of(leg));
    const Pass whole = unsplit_pass(leg);
    if (add(whole)) return true;
    const int64_t padded = whole.points[0].size;

    // Each long axis has scratch memory of its own, which all transforms along it share.
    Tensor& scratch = scratch_[leg.axes[0]];
    Sizes scratch_shape = shape_;
    scratch_shape[leg.axes[0]] = padded;
    if (!scratch.location) scratch = temporary(scratch_shape);
    constexpr int max_factors = 8;
    for (int count = 2; count <= max_factors; ++count) {
      const size_t before = route_.passes.size();
      const std::vector<Pass> passes =
          split_passes(leg, even_factors(padded, count), scratch, leg.in.chirps);
      if (std::ranges::all_of(passes, [&](const Pass& pass) { return add(pass); })) return true;
      route_.passes.erase(route_.passes.begin() + static_cast<int64_t>(before),
                          route_.passes.end());
    }
    return false;
  }

  // ---- Real signals

  // An even line of the real ends is taken as half as many pairs.
  Pass mirroring_pass(const Leg& leg) const {
    Pass pass = pass_of(leg);
    pass.mirrors = true;
    pass.round_trip = pass.out.real_type.has_value();
    pass.in.conjugated = false;
    Axis& last = pass.points.back();
    last.size /= 2;
    const auto pair_up = [&](End& end, View view, const Operand& operand) {
      if (!end.real_type) return;
      const Sizes& strides = leg.tensors[view].strides;
      end.pair_stride = strides.back();
      end.packed_pairs = strides.back() == 1 && operand.alignment >= 2 * size_of(operand.dtype) &&
                         std::all_of(strides.begin(), strides.end() - 1,
                                     [](int64_t stride) { return stride % 2 == 0; });
      last.strides[view] *= 2;
    };
    pair_up(pass.in, source, problem_.x);
    pair_up(pass.out, result, problem_.y);
    return pass;
  }

  // Two rows of one frame are taken as one complex line.
  bool add_twins(Leg leg) {
    if (leg.axes.size() > 1 || legs_.size() == 1) return false;
    Pass pass = unsplit_pass(leg);
    Axis& rows = pass.lines.back();
    pass.twinned_rows = std::exchange(rows.size, ceil_div(rows.size, 2));
    pass.in.pair_stride = std::exchange(rows.strides[source], 2 * rows.strides[source]);
    pass.out.pair_stride = std::exchange(rows.strides[result], 2 * rows.strides[result]);
    rows.strides[result_index] = 2;
    const std::optional<Tile> tile = pass.tile(device_);
    return tile && tile->cluster == 1 && add(pass);
  }

  // The innermost leg: from x to a spectrum, from one to y, or with the product from x to y.
  bool add_real_leg(const Tensor& from, const Tensor& to, bool multiplies = false) {
    const bool opens = from.location.slot == problem_.x.slot && !problem_.inverse;
    const bool closes = to.location.slot == problem_.y.slot && !is_complex(problem_.y.dtype);
    Leg leg = leg_between(legs_.back(), from, to, !opens);
    leg.real_length = problem_.lengths[problem_.lengths.size() - 1];
    if (opens) leg.in = end_at(problem_.x, false);
    if (closes) leg.out = end_at(problem_.y, true);
    if (multiplies) {
      leg.operation = Operation::multiply;
      leg.tensors[factor] = tensor_of(problem_.factor);
    }
    if (leg.real_length % 2 == 0 && add(mirroring_pass(leg))) return true;
    if (add_twins(leg)) return true;

    // Any other line is taken as complex.
    if (opens && closes) {
      Pass pass = pass_of(leg);
      pass.round_trip = pass.halved_factor = true;
      pass.inner_weight = 2;
      return add(pass);
    }
    End& spectrum = opens ? leg.out : leg.in;
    spectrum.halved = true;
    spectrum.limit = shape_.back();
    return add(leg);
  }

  // The real axis comes first on the way to a spectrum, and last on the way back.
  bool add_real() {
    const Tensor x = tensor_of(problem_.x);
    const Tensor y = tensor_of(problem_.y);
    const bool filters = problem_.pass == ops::FftPass::filter;
    if (legs_.size() == 1) {
      return add_real_leg(x, y, filters) ||
             (filters && add_real_leg(x, spectrum_of(source), true) &&
              add_real_leg(spectrum_of(source), y));
    }
    const Tensor spectrum = spectrum_of(source);
    if (!problem_.inverse && !add_real_leg(x, spectrum)) return false;
    if (filters) {
      Leg turn{legs_[0], {spectrum, spectrum, {}, tensor_of(problem_.factor)}};
      turn.operation = Operation::multiply;
      return add_round_trip(turn) && add_real_leg(spectrum, y);
    }
    for (size_t i = 0; i + 1 < legs_.size(); ++i) {
      const Tensor& from = problem_.inverse && i == 0 ? x : spectrum;
      const Tensor& to = !problem_.inverse && i + 2 == legs_.size() ? y : spectrum;
      if (!add(leg_between(legs_[i], from, to, problem_.inverse))) return false;
    }
    return !problem_.inverse || add_real_leg(spectrum, y);
  }

  // ---- Other signals

  // The innermost axis comes last, so that the result is written in whole rows.
  bool add_plain() {
    Tensor from = tensor_of(problem_.x);
    for (const std::vector<int>& axes : legs_) {
      const Tensor to = axes == legs_.back() ? tensor_of(problem_.y) : spectrum_of(source);
      Leg leg{axes,
              {to, from},
              end_at(problem_.x, problem_.inverse),
              end_at(problem_.y, problem_.inverse)};
      leg.in.centered = problem_.centered_input;
      leg.out.centered = problem_.centered_output;
      if (!add(leg)) return false;
      from = to;
    }
    return true;
  }

  // Rows, then columns with the operation, then rows back; or whole frames at once.
  bool add_fused() {
    constexpr std::array operations = {Operation::none, Operation::multiply, Operation::correlate,
                                       Operation::project, Operation::project_gradient};
    const bool has_rows = legs_.size() == 2;
    Leg turn{legs_[0]};
    turn.operation = operations[static_cast<int>(problem_.pass)];
    turn.in = end_at(problem_.x, false);
    turn.tensors = {tensor_of(problem_.y), tensor_of(problem_.dy ? problem_.dy : problem_.x),
                    problem_.dy ? tensor_of(problem_.x) : Tensor{}, tensor_of(problem_.factor),
                    tensor_of(problem_.dmodulus)};
    for (const View view : {source, other}) {
      if (has_rows && turn.tensors[view].location && !move_to_spectrum(turn, view, legs_[1]))
        return false;
    }
    if (has_rows) turn.in = {};
    if (summed()) return add_correlation(turn);

    if (problem_.sums()) keep_terms(turn.tensors[result] = spectrum_of(source), shape_);
    turn.out = end_at(problem_.y, true);
    if (!has_rows) return add_round_trip(turn);
    const Leg rows = way_back(turn, legs_[1]);
    return add_round_trip(turn) && add(rows);
  }

  bool move_to_spectrum(Leg& turn, View view, const std::vector<int>& axes) {
    const Tensor from = std::exchange(turn.tensors[view], spectrum_of(view));
    return add(Leg{axes, {turn.tensors[view], from}, turn.in});
  }

  // An inverse leg that takes over the turn's result.
  Leg way_back(Leg& turn, const std::vector<int>& axes) {
    const Tensor to = std::exchange(turn.tensors[result], spectrum_of(source));
    Leg back{axes, {to, spectrum_of(source)}, {.conjugated = true}, std::exchange(turn.out, {})};
    back.out.conjugated = true;
    return back;
  }

  bool add_round_trip(Leg turn) {
    const auto add_at_once = [&](bool paired) {
      Pass pass = pass_of(turn);
      pass.round_trip = pass.out.conjugated = true;
      pass.paired = paired;
      return add(pass);
    };
    if (problem_.dy) {
      if (add_at_once(true)) return true;
      if (!move_to_spectrum(turn, other, turn.axes)) return false;
    }
    if (add_at_once(false)) return true;
    const Leg back = way_back(turn, turn.axes);
    return add(turn) && add(back);
  }

  void keep_terms(const Tensor& terms, const Sizes& shape) {
    route_.terms_offset = terms.location.workspace_offset;
    route_.terms = {problem_.complex_type(),
                    {shape.data(), shape.data() + shape.size()},
                    {terms.strides.data(), terms.strides.data() + shape.size()}};
  }

  // Unless the result has room for every term, they go to the workspace.
  void place_terms(Leg& turn, int64_t first_size) {
    Sizes shape = shape_;
    shape[0] = first_size;
    const Sizes strides = tensor_of(problem_.y).strides;
    bool sums = false;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      sums |= shape[axis] > 1 && strides[axis] == 0;
    if (sums) keep_terms(turn.tensors[result] = temporary(shape), shape);
  }

  // A pass whose lines each add up a run of the batch's first axis, if that is summed.
  Pass summing_pass(const Leg& turn, bool paired, int64_t runs) const {
    Pass pass = pass_of(turn);
    pass.paired = paired;
    Axis& batch = pass.lines[0];
    if (batch.size == 1 || problem_.y.batch_strides[0] != 0) return pass;
    pass.terms = batch;
    pass.terms_per_line = ceil_div(batch.size, runs);
    batch = {runs, {batch.strides[result]}};
    batch.strides[source_index] = pass.terms_per_line;
    return pass;
  }

  bool add_summing_pass(Leg turn, bool paired) {
    // The tile is chosen for the order that the terms will have, which is the source's.
    Leg trial = turn;
    trial.tensors[result] = turn.tensors[source];
    const Pass unsplit = summing_pass(trial, paired, shape_[0]);
    const std::optional<Tile> tile = unsplit.tile(device_);
    if (!tile) return false;
    int64_t runs = shape_[0];
    if (unsplit.sums()) {
      // As many as fill the device once, but none so long that its rounding errors add up.
      constexpr int64_t longest_run = 128;
      const int64_t percent = tile->cluster > 1 ? 85 : 100;  // clusters cannot use every unit
      const int64_t room = int64_t{device_.compute_units} * tile->resident_groups * tile->lines() *
                           percent / 100 / tile->cluster / (unsplit.line_count() / runs);
      runs = ceil_div(runs, std::min(longest_run, ceil_div(runs, std::max<int64_t>(room, 1))));
    }
    const Route before = route_;
    place_terms(turn, runs);
    if (add(summing_pass(turn, paired, runs))) return true;
    route_ = before;
    return false;
  }

  bool add_correlation(Leg turn) {
    if (add_summing_pass(turn, true)) return true;
    if (!move_to_spectrum(turn, other, turn.axes)) return false;
    if (add_summing_pass(turn, false)) return true;
    place_terms(turn, shape_[0]);
    return add(turn);
  }

  const ops::Fft& problem_;
  const Capabilities& device_;
  Span span_;
  Sizes shape_;
  std::vector<std::vector<int>> legs_;  // their axes, outermost first
  Tensor source_spectrum_, other_spectrum_;
  std::map<int, Tensor> scratch_;
  Route route_;
};

}  // namespace

std::optional<Route> find_route(const ops::Fft& problem, const Capabilities& device, Span span) {
  return Router(problem, device, span).find();
}

}  // namespace lamina::gpu::fft
