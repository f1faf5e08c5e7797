// A complex transform can cut its line, so this takes one for the pairs, or for the whole of an odd
// line, and goes between its result and the bins in a pass of its own.
#include "cpu/fft/long_real.hpp"

#include <numeric>
#include <optional>

#include "core/steps.hpp"
#include "cpu/candidates.hpp"
#include "cpu/fft/line.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/tiling.hpp"
#include "ops/elementwise.hpp"

namespace lamina::cpu {
namespace {

// Along the last axis, from a complex transform's result to the bins of the real line, or back.
struct Mirror {
  Operand from, to;
  int64_t length;
  bool back;
  double scale, inner_weight;
};

template <class T>
class MirrorLines final : public Method {
 public:
  using Number = std::complex<T>;

  MirrorLines(const Mirror& problem, Isa isa)
      : Method(isa, 4 * static_cast<double>(problem.to.count())),
        p_(problem),
        lines_(ops::with_last(problem.to.shape, 1)) {}

  void make_tables() {
    if (p_.length % 2 != 0) return;
    for (const auto root : ops::mirror_roots(p_.length)) {
      roots_.emplace_back(p_.back ? std::conj(root) : root);
    }
  }

  void run(const Call& call) const override {
    const int64_t couples = p_.length / (p_.length % 2 == 0 ? 4 : 2) + 1;
    const int64_t parts = ceil_div(couples, 2048);
    for_each_task(lines_.product() * parts, [&](int64_t task, int) {
      const auto line_of = [&](const Operand& operand) {
        return pointer_to<Number>(call[operand]) + offset_at(task / parts, lines_, operand.strides);
      };
      run(line_of(p_.from), line_of(p_.to), share_of(couples, task % parts, parts),
          static_cast<T>(call.alpha * p_.scale), static_cast<T>(call.beta));
    });
  }

 private:
  void run(const Number* from, Number* to, Range range, T alpha, T beta) const {
    const int last = lines_.size() - 1;
    const auto get = [from, step = p_.from.strides[last]](int64_t k) { return from[k * step]; };
    const auto put = [to, beta, step = p_.to.strides[last]](int64_t k, Number value) {
      to[k * step] = beta != 0 ? value + beta * to[k * step] : value;
    };
    const int64_t half = p_.length / 2;
    const bool even = p_.length % 2 == 0;
    if (range.begin == 0) {
      const T a = alpha * get(0).real();
      const T b = !even ? 0 : alpha * (p_.back ? get(half).real() : get(0).imag());
      put(0, {a + b, even && p_.back ? a - b : 0});
      if (even && !p_.back) put(half, a - b);
      ++range.begin;
    }
    const T factor = alpha * static_cast<T>(p_.inner_weight) / (even && !p_.back ? 2 : 1);
    for (int64_t k = range.begin; k < range.end; ++k) {
      const Number near = factor * get(k);
      if (!even) {
        put(k, near);
        if (p_.back) put(p_.length - k, std::conj(near));
        continue;
      }
      const Number far = factor * std::conj(get(half - k));
      // The product of two std::complex would test for infinities.
      const Number gap = near - far;
      const Number turned =
          roots_[k].real() * gap + roots_[k].imag() * Number(-gap.imag(), gap.real());
      put(k, near + far + turned);
      if (2 * k < half) put(half - k, std::conj(near + far - turned));
    }
  }

  Mirror p_;
  Dims lines_;
  std::vector<Number> roots_;
};

template <class T>
Candidate mirror_candidate(const Mirror& problem) {
  const auto method = std::make_shared<MirrorLines<T>>(problem, Isa::baseline);
  Candidate candidate = candidate_of("mirror", method);
  candidate.prepare = [method, prepare = candidate.prepare] {
    method->make_tables();
    return prepare();
  };
  return candidate;
}

class Composer {
 public:
  explicit Composer(const ops::Fft& problem)
      : problem_(problem),
        length_(problem.lengths[problem.lengths.size() - 1]),
        steps_(std::array<Operand, 3>{problem.x, problem.factor, problem.y}, {}) {}

  Candidate compose() {
    const Operand x = whole(problem_.x), y = whole(problem_.y);
    if (problem_.pass == ops::FftPass::filter) {
      add_filter(x, y);
    } else if (problem_.inverse) {
      add_inverse(x, y);
    } else {
      add_forward(x, y, problem_.scale);
    }
    for (size_t i = 0; i + 1 < chosen_.size(); ++i) steps_.then(chosen_[i]);
    chosen_.back().name = "long_real";
    return steps_.ending_with("", {chosen_.back()}).front();
  }

 private:
  // With the axes of the batch, if it has any, and then of the frame.
  Operand whole(const ops::FftOperand& operand) const {
    const bool batched = problem_.batch.product() > 1;
    Dims shape = batched ? problem_.batch : Dims{};
    Dims strides = batched ? operand.batch_strides : Dims{};
    for (const int64_t size : is_complex(operand.dtype) ? problem_.bins() : problem_.lengths) {
      shape.push_back(size);
    }
    for (const int64_t stride : operand.frame_strides) strides.push_back(stride);
    return viewed_as(operand, shape, strides);
  }

  Operand temporary(const Operand& model, int64_t points) {
    return steps_.temporary(problem_.complex_type(), ops::with_last(model.shape, points));
  }
  int64_t points() const { return length_ % 2 == 0 ? length_ / 2 : length_; }
  bool has_other_axes() const { return problem_.lengths.size() > 1; }

  // The reals that a temporary holds: all of its parts for an even line, and else the real ones.
  Operand reals_in(Operand line) const {
    Dims strides;
    for (const int64_t stride : line.strides) strides.push_back(2 * stride);
    line.dtype = problem_.real_type();
    return viewed_as(line, ops::with_last(line.shape, length_),
                     ops::with_last(strides, 1 + length_ % 2));
  }

  // A signal's pairs as complex numbers, if they lie so.
  std::optional<Operand> pairs_in(Operand signal) const {
    const int last = signal.rank() - 1;
    if (length_ % 2 != 0 || signal.dtype != problem_.real_type() || signal.strides[last] != 1) {
      return std::nullopt;
    }
    for (int axis = 0; axis < last; ++axis) {
      if (signal.strides[axis] % 2 != 0) return std::nullopt;
      signal.strides[axis] /= 2;
    }
    signal.dtype = problem_.complex_type();
    signal.shape[last] /= 2;
    return signal;
  }

  template <class Problem>
  void add(const Problem& step) {
    chosen_.push_back(choose(candidates(step)));
  }

  // Unscaled, along the real axis or along all the others.
  void add_transform(const Operand& from, const Operand& to, bool inverse, bool real_axis) {
    lamina_fft_desc desc = LAMINA_FFT_DESC_INIT;
    desc.inverse = inverse ? 1 : 0;
    desc.norm = inverse ? LAMINA_NORM_FORWARD : LAMINA_NORM_BACKWARD;
    if (!real_axis) {
      desc.axis_count = problem_.lengths.size() - 1;
      std::iota(desc.axes, desc.axes + desc.axis_count, -problem_.lengths.size());
    }
    add(ops::describe_fft(desc, from, to));
  }

  void add_mirror(const Operand& from, const Operand& to, bool back, double scale) {
    const Mirror mirror{from, to, length_, back, scale, problem_.inner_weight};
    chosen_.push_back(problem_.real_type() == DType::float64 ? mirror_candidate<double>(mirror)
                                                             : mirror_candidate<float>(mirror));
  }

  void add_forward(const Operand& x, const Operand& y, double scale) {
    const Operand line = temporary(x, points());
    const std::optional<Operand> pairs = pairs_in(x);
    if (!pairs) add(ops::describe_copy(x, length_ % 2 == 0 ? reals_in(line) : line));
    add_transform(pairs.value_or(line), line, false, true);
    const Operand bins = has_other_axes() ? temporary(x, length_ / 2 + 1) : y;
    add_mirror(line, bins, false, scale);
    if (has_other_axes()) add_transform(bins, y, false, false);
  }

  void add_inverse(const Operand& x, const Operand& y) {
    const Operand bins = has_other_axes() ? temporary(x, length_ / 2 + 1) : x;
    if (has_other_axes()) add_transform(x, bins, true, false);
    const Operand line = temporary(x, points());
    add_mirror(bins, line, true, problem_.scale);
    const std::optional<Operand> pairs = pairs_in(y);
    add_transform(line, pairs.value_or(line), true, true);
    if (!pairs) add(ops::describe_copy(reals_in(line), y));
  }

  void add_filter(const Operand& x, const Operand& y) {
    const Operand spectrum = temporary(x, length_ / 2 + 1);
    add_forward(x, spectrum, 1);
    lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
    Operand h = whole(problem_.factor);
    if (problem_.conjugate) {
      const Operand given = std::exchange(h, temporary(x, length_ / 2 + 1));
      desc.function = LAMINA_CONJ;
      add(ops::describe_elementwise(desc, {given}, h));
    }
    desc.function = LAMINA_MULTIPLY;
    add(ops::describe_elementwise(desc, {spectrum, h}, spectrum));
    add_inverse(spectrum, y);
  }

  const ops::Fft& problem_;
  int64_t length_;
  Steps steps_;
  Candidates chosen_;
};

}  // namespace

Candidate long_real_candidate(const ops::Fft& problem) { return Composer(problem).compose(); }

}  // namespace lamina::cpu
