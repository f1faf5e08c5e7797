#include "cpu/fft/schedule.hpp"

#include <cmath>

#include "cpu/fft/line.hpp"
#include "cpu/lib/method.hpp"

namespace lamina::cpu {
namespace {

using ops::FftPass;
using ops::FftSignal;

// Cutting a shorter line costs more than idle lanes do.
constexpr int64_t shortest_cut = 64;
// Small frames are taken several at a time, up to this many points.
constexpr int64_t group_points = 4096;
// A larger group leaves the caches between sweeps.
constexpr int64_t cached_bytes = 4 << 20;

int64_t divisor_near_root(int64_t n) {
  auto divisor = static_cast<int64_t>(std::sqrt(static_cast<double>(n)));
  while (n % divisor != 0) --divisor;
  return divisor;
}

double lane_waste(int64_t lines, int64_t lanes) {
  return static_cast<double>(round_up(lines, lanes)) / static_cast<double>(lines);
}

// An axis of the group, other than the first. A line of n1 * n2 points is cut so that point
// j1 * n2 + j2 and bin k1 + n1 * k2 lie at (j1, j2) and (k1, k2). Transforming along the first
// part, multiplying by root k1 * j2 and transforming along the second gives the whole transform.
// That stays true when each index is counted from an origin.
struct Part {
  int frame_axis;
  int64_t length;
  int64_t point_step = 1;
  int64_t bin_step = 1;
  bool has_twiddles = false;  // true in a first part
};

enum class Domain { points, bins };

class Scheduler {
 public:
  Scheduler(const ops::Fft& problem, int64_t lanes)
      : problem_(problem), lanes_(lanes), frames_(problem.batch[problem.batch.size() - 1]) {
    for (int axis = 0; axis < problem.lengths.size(); ++axis) add_parts(axis);
    // The contiguous axis goes first, since memory is best read in order.
    for (size_t i = 0; i < parts_.size(); ++i) order_.push_back(static_cast<int>(i) + 1);
    std::ranges::stable_sort(order_, std::greater{},
                             [&](int axis) { return part(axis).frame_axis; });
    if (problem.signal == FftSignal::real && problem.inverse) {
      std::rotate(order_.begin(), order_.begin() + 1, order_.end());
    }
    lay_out_group();
    for (const int axis : order_) twiddles_[axis] = twiddles_after(axis);

    if (padded_ > 0) {
      add_bluestein_sweeps();
    } else if (problem.pass == FftPass::transform) {
      add_transform_sweeps();
    } else {
      add_fused_sweeps();
    }
    for (Sweep& sweep : schedule_.sweeps) {
      if (is_real(part(sweep.axis).frame_axis)) {
        sweep.real_length = problem.lengths[part(sweep.axis).frame_axis];
        sweep.inner_weight = problem.inner_weight;
      }
      sweep.lane_axis = best_lane_axis(sweep);
    }
    if (is_better_within_y()) add_sweeps_within_y();
  }

  Schedule take() { return std::move(schedule_); }

 private:
  const Part& part(int axis) const { return parts_[axis - 1]; }

  bool is_real(int frame_axis) const {
    return problem_.signal == FftSignal::real && frame_axis == problem_.lengths.size() - 1;
  }
  bool is_modulated() const { return problem_.signal == FftSignal::modulated; }

  void add_parts(int axis) {
    const Dims bins = problem_.bins();
    int64_t length = bins[axis];
    int64_t neighbours = 1;
    for (int other = 0; other < problem_.lengths.size(); ++other) {
      if (other != axis) neighbours = std::max(neighbours, bins[other]);
    }
    const bool starved = 2 * std::max(neighbours, frames_) <= lanes_ && length >= shortest_cut;
    int64_t first =
        (starved || length > longest_line) && !is_real(axis) ? divisor_near_root(length) : 0;
    // A large prime factor leaves no even cut, but the padded line of Bluestein's algorithm has
    // one.
    if (first > 0 && problem_.pass == FftPass::transform && problem_.lengths.size() == 1 &&
        needs_bluestein(length) && (first < lanes_ || slots_for(length / first) > longest_line)) {
      length = padded_ = slots_for(length);
      first = divisor_near_root(length);
    }
    if (first > 1) {
      parts_.push_back({axis, first, length / first, 1, true});
      parts_.push_back({axis, length / first, 1, first});
    } else {
      parts_.push_back({axis, length});
      if (neighbours < lanes_) frames_fill_lanes_ = true;
    }
  }

  void lay_out_group() {
    GroupDims& shape = schedule_.shape = {1};
    int64_t points = 1;
    for (const Part& part : parts_) points *= shape.emplace_back(part.length);
    const bool frames_innermost = problem_.y.batch_strides[problem_.batch.size() - 1] == 1;
    shape[0] = std::max<int64_t>(1, group_points / points);
    if (frames_fill_lanes_ || frames_innermost) shape[0] = round_up(shape[0], lanes_);
    shape[0] = std::min(shape[0], frames_);

    // An odd number of cache lines between rows spreads a column over the cache's sets.
    const int64_t line = cache_line / size_of(problem_.complex_type());
    const auto rank = static_cast<int>(shape.size());
    schedule_.buffer_strides.resize(rank);
    int64_t stride = 1;
    for (int place = rank - 1; place >= 0; --place) {
      const int axis = frames_innermost ? (place + 1) % rank : place;
      schedule_.buffer_strides[axis] = stride;
      stride *= shape[axis];
      if (stride >= 4 * line) stride = (ceil_div(stride, line) | 1) * line;
    }
    schedule_.buffer_size = stride;
  }

  GroupView view_of(Memory memory, const ops::FftOperand& operand, Domain domain) const {
    if (!operand) return {};
    GroupView view{memory, operand.dtype, {operand.batch_strides[problem_.batch.size() - 1]}};
    for (const Part& part : parts_) {
      view.strides.push_back(operand.frame_strides[part.frame_axis] *
                             (domain == Domain::points ? part.point_step : part.bin_step));
    }
    if (is_modulated() && !is_complex(operand.dtype) && operand.length < problem_.lengths[0]) {
      view.limit = operand.length;
      if (parts_.size() == 2) view.inner_part = domain == Domain::points ? 2 : 1;
    }
    return view;
  }

  bool stays_cached() const {
    return schedule_.buffer_size * size_of(problem_.complex_type()) <= cached_bytes;
  }

  GroupView buffer(Memory memory = Memory::x_buffer) const {
    return {.memory = memory,
            .dtype = problem_.complex_type(),
            .strides = schedule_.buffer_strides,
            .cached = stays_cached()};
  }

  // A table over the two parts of a cut line, of which `axis` is the first.
  GroupView add_table(int axis, Domain domain, std::function<ops::FftTable()> make) {
    GroupView view{Memory::table, problem_.complex_type(), GroupDims(schedule_.shape.size()),
                   static_cast<int>(schedule_.tables.size())};
    for (const int i : {axis, axis + 1}) {
      view.strides[i] = domain == Domain::points ? part(i).point_step : part(i).bin_step;
    }
    schedule_.tables.push_back(std::move(make));
    return view;
  }

  // Bluestein's algorithm has the direction and the origins in its chirps.
  bool inverse() const { return problem_.inverse && padded_ == 0; }
  int64_t origin(int axis, Domain domain) const {
    const bool points = domain == Domain::points;
    if (padded_ > 0 || !(points ? problem_.centered_input : problem_.centered_output)) return 0;
    const Part& own = part(axis);
    return problem_.lengths[own.frame_axis] / 2 / (points ? own.point_step : own.bin_step) %
           own.length;
  }

  GroupView twiddles_after(int axis) {
    if (!part(axis).has_twiddles) return {};
    // A strip's twiddles lie together in this order. A modulation is a quarter of a step along one
    // index: its inner part is here, and its outer part is left to the sweep at the real end.
    const int64_t quarter = is_modulated() ? 1 : 0;
    return add_table(
        axis, Domain::bins,
        [rows = part(axis).length, columns = part(axis + 1).length, k0 = origin(axis, Domain::bins),
         j0 = origin(axis + 1, Domain::points), sign = inverse() ? -1 : 1, quarter] {
          ops::FftTable table(rows * columns);
          for (int64_t i = 0; i < rows * columns; ++i) {
            const int64_t k = i % rows - k0, j = i / rows - j0;
            const int64_t power = 4 * k * j + quarter * (sign > 0 ? j : k);
            table[i] = ops::unit_root(sign * power, 4 * rows * columns);
          }
          return table;
        });
  }

  Sweep& add_sweep(int axis, const GroupView& source, const GroupView& target) {
    return schedule_.sweeps.emplace_back(
        Sweep{.axis = axis,
              .source = source,
              .target = target,
              .inverse = inverse(),
              .input_origin = origin(axis, Domain::points),
              .output_origin = origin(axis, Domain::bins),
              .step = twiddles_[axis] ? Step::multiply : Step::none,
              .factor = twiddles_[axis]});
  }

  // Transforms along every axis but the last in order, and returns where the result lies.
  GroupView add_leading_sweeps(GroupView source, const GroupView& target) {
    for (size_t i = 0; i + 1 < order_.size(); ++i) {
      add_sweep(order_[i], std::exchange(source, target), target);
    }
    return source;
  }

  // Has the latest sweep transform back, and undoes the leading sweeps.
  void add_return_sweeps(const GroupView& target) {
    schedule_.sweeps.back().transforms_back = true;
    for (size_t i = order_.size() - 1; i-- > 0;) {
      GroupView weights = twiddles_[order_[i]];
      weights.conjugate = true;
      schedule_.sweeps.push_back({.axis = order_[i],
                                  .source = buffer(),
                                  .target = buffer(),
                                  .inverse = true,
                                  .weights = weights});
    }
    schedule_.sweeps.back().target = target;
  }

  void add_transform_sweeps() {
    const GroupView x =
        add_leading_sweeps(view_of(Memory::x, problem_.x, Domain::points), buffer());
    add_sweep(order_.back(), x, view_of(Memory::y, problem_.y, Domain::bins));
  }

  void add_fused_sweeps() {
    const GroupView x =
        add_leading_sweeps(view_of(Memory::x, problem_.x, Domain::points), buffer());
    GroupView dy = view_of(Memory::dy, problem_.dy, Domain::points);
    if (dy) dy = add_leading_sweeps(dy, buffer(Memory::dy_buffer));
    Sweep& middle = add_sweep(order_.back(), x, buffer());
    middle.other = dy;

    if (problem_.pass == FftPass::filter_gradient) {
      middle.step = Step::correlate;
      if (!problem_.conjugate) std::swap(middle.source, middle.other);
      middle.target = view_of(Memory::y, problem_.y, Domain::bins);
      schedule_.result_strides = middle.target.strides;
      if (problem_.sums()) middle.target = buffer(Memory::sums);
      return;
    }
    middle.step = problem_.pass == FftPass::filter    ? Step::multiply
                  : problem_.pass == FftPass::project ? Step::project
                                                      : Step::project_gradient;
    middle.factor = view_of(Memory::factor, problem_.factor, Domain::bins);
    middle.factor.conjugate = problem_.conjugate;
    middle.residual = problem_.residual;
    middle.dmodulus = view_of(Memory::dmodulus, problem_.dmodulus, Domain::bins);
    const GroupView y = view_of(Memory::y, problem_.y, Domain::points);
    schedule_.result_strides = y.strides;
    add_return_sweeps(problem_.sums() ? buffer(Memory::sums) : y);

    GroupView weights = view_of(Memory::weights, problem_.weights, Domain::points);
    schedule_.sweeps.front().weights = weights;
    weights.conjugate = true;
    schedule_.sweeps.back().final_weights = weights;
  }

  // A filter on the padded line, between two products with the chirp. With origins a and b, the
  // root's power (j - a) (k - b) is j k, less j b, less a (k - b): the chirps take those two terms.
  void add_bluestein_sweeps() {
    const int64_t n = problem_.lengths[0];
    const int64_t a = problem_.centered_input ? n / 2 : 0;
    const int64_t b = problem_.centered_output ? n / 2 : 0;
    const auto add_chirp = [&](int64_t slope, int64_t start) {
      return add_table(1, Domain::points, [n, slope, start, padded = padded_] {
        ops::FftTable table(padded);
        for (int64_t j = 0; j < n; ++j) {
          table[j] = ops::unit_root(j * j - 2 * slope * (j - start), 2 * n);
        }
        return table;
      });
    };
    GroupView x = view_of(Memory::x, problem_.x, Domain::points);
    GroupView y = view_of(Memory::y, problem_.y, Domain::points);
    x.limit = y.limit = n;
    x.inner_part = y.inner_part = 2;

    add_sweep(1, x, buffer()).weights = add_chirp(b, 0);
    Sweep& middle = add_sweep(2, buffer(), buffer());
    middle.step = Step::multiply;
    middle.factor = add_table(1, Domain::bins,
                              [n, padded = padded_] { return ops::chirp_spectrum(n, padded); });
    add_return_sweeps(y);
    std::vector<Sweep>& sweeps = schedule_.sweeps;
    sweeps[2].step = Step::multiply;
    sweeps[2].factor = add_chirp(a, b);
    for (GroupView* table : {&sweeps[0].weights, &sweeps[1].factor, &sweeps[2].factor}) {
      table->conjugate = problem_.inverse;
    }
  }

  // A plain transform gains by first writing y in rows, and a buffer that no cache holds is only
  // more memory to touch. The last sweep of a cut line moves points between strips, so it cannot
  // work in place.
  bool is_better_within_y() const {
    if (!is_complex(problem_.y.dtype) || problem_.sums()) return false;
    if (order_.size() < 2 || problem_.y.frame_strides[problem_.lengths.size() - 1] != 1)
      return false;
    if (problem_.pass == FftPass::transform) return std::ssize(parts_) == problem_.lengths.size();
    return problem_.pass != FftPass::filter_gradient && !stays_cached();
  }

  void add_sweeps_within_y() {
    for (Sweep sweep : schedule_.sweeps) {
      for (GroupView* view : {&sweep.source, &sweep.target}) {
        if (view->memory != Memory::x_buffer && view->memory != Memory::y) continue;
        *view = view_of(view->memory, problem_.y, Domain::points);
        view->cached = stays_cached() && !schedule_.sweeps_within_y.empty();
      }
      sweep.lane_axis = best_lane_axis(sweep);
      schedule_.sweeps_within_y.push_back(sweep);
    }
  }

  // The axis that fills the lanes best, and whose lines are the cheapest to read and write.
  int best_lane_axis(const Sweep& sweep) const {
    if (const int axis = std::max(sweep.source.inner_part, sweep.target.inner_part)) return axis;
    int best = 0;
    double least = HUGE_VAL;
    for (int axis = 0; axis < std::ssize(schedule_.shape); ++axis) {
      if (axis == sweep.axis) continue;
      double cost = 1;
      for (const GroupView* view : {&sweep.source, &sweep.target, &sweep.factor}) {
        if (*view && view->strides[axis] != 1) cost += view->strides[sweep.axis] == 1 ? 0.2 : 1;
      }
      cost *= lane_waste(schedule_.shape[axis], lanes_);
      if (cost > least) continue;
      least = cost;
      best = axis;
    }
    return best;
  }

  const ops::Fft& problem_;
  int64_t lanes_;
  int64_t frames_;      // along the innermost batch axis, from which groups are cut
  int64_t padded_ = 0;  // the length for Bluestein's algorithm, if it takes several sweeps
  bool frames_fill_lanes_ = false;
  std::vector<Part> parts_;
  std::vector<int> order_;
  std::array<GroupView, 2 * max_rank + 1> twiddles_;
  Schedule schedule_;
};

}  // namespace

bool Schedule::uses(Memory memory) const {
  return std::ranges::any_of(sweeps,
                             [&](const Sweep& sweep) { return sweep.target.memory == memory; });
}

double Schedule::cycles_per_group(int64_t lanes) const {
  double points = 1;
  for (const int64_t size : shape) points *= static_cast<double>(size);
  double cycles = 0;
  for (const Sweep& sweep : sweeps) {
    const int64_t width = sweep.lines_in_strip(lanes);
    const double per_slot = sweep.transforms() * strip_cycles(sweep.line_length(shape)) /
                                static_cast<double>(shape[sweep.axis]) +
                            8;
    cycles += points * lane_waste(shape[sweep.lane_axis], width) *
              (per_slot / static_cast<double>(width) + 0.5);
  }
  return cycles;
}

Schedule schedule_of(const ops::Fft& problem, int64_t lanes) {
  return Scheduler(problem, lanes).take();
}

}  // namespace lamina::cpu
