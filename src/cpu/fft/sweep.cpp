#include "cpu/fft/sweep.hpp"

#include <optional>

#include "cpu/lib/method.hpp"

namespace lamina::cpu {
namespace {

// The extra slots keep the strips from sharing their cache sets.
int64_t strip_size(int64_t length, int64_t lanes) { return (slots_for(length) + 5) * 2 * lanes; }

ops::FftTable roots_for(const Sweep& sweep, int64_t points) {
  if (sweep.real_length > 0) return ops::mirror_roots(sweep.real_length);
  const bool modulates = !is_complex(sweep.source.dtype) || !is_complex(sweep.target.dtype);
  return modulates ? ops::modulation(points) : ops::FftTable{};
}

}  // namespace

int64_t strip_memory(const Sweep& sweep, const GroupDims& shape, int64_t lanes) {
  const int strips = sweep.step == Step::project_gradient                               ? 4
                     : sweep.step != Step::none || sweep.weights || sweep.final_weights ? 3
                                                                                        : 2;
  return strips * strip_size(sweep.line_length(shape), lanes);
}

// Where one strip lies in a group, and the moves between it and each view.
template <class T>
class SweepRunner<T>::Strip {
 public:
  Strip(const SweepRunner& runner, const FrameGroup<T>& group, int64_t index)
      : runner_(runner), sweep_(runner.sweep_), group_(group) {
    const int64_t lines = runner.size_along(sweep_.lane_axis, group.frames);
    const int64_t across = ceil_div(lines, runner.width_);
    const int64_t first = corner_[sweep_.lane_axis] = index % across * runner.width_;
    count_ = static_cast<int>(std::min(runner.width_, lines - first));
    index /= across;
    for (auto axis = static_cast<int>(runner.shape_.size()) - 1; index > 0; --axis) {
      if (axis == sweep_.axis || axis == sweep_.lane_axis) continue;
      corner_[axis] = index % runner.size_along(axis, group.frames);
      index /= runner.size_along(axis, group.frames);
    }
  }

  T scale() const { return group_.scale; }

  // In the view's own elements. Only a signal may have parts of another type than T.
  Lines<T> lines_of(const GroupView& view) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      offset += corner_[axis] * view.strides[axis];
    }
    const bool whole_line = sweep_.real_length > 0 && !is_complex(view.dtype);
    return {advanced(group_.start_of(view), offset, view.dtype),
            whole_line ? sweep_.real_length : runner_.shape_[sweep_.axis],
            view.strides[sweep_.axis], count_, view.strides[sweep_.lane_axis]};
  }

  void read(const GroupView& view, const Slots& slots, T* strip) const {
    const bool lacks_twins = sweep_.has_twins() && count_ <= runner_.lanes_;
    if (view.limit > 0 || lacks_twins) std::fill_n(strip, runner_.strip_size_, T{0});
    for_existing_points(view, [&](const Lines<T>& lines, int64_t first) {
      runner_.kernels_.read(lines, &slots[first], strip);
    });
  }

  // Of a view that may be real, and then passes through the spare strip.
  void read_signal(const GroupView& view, const Slots& slots, T* strip, T* spare) const {
    if (is_complex(view.dtype)) return read(view, slots, strip);
    if (const auto pairs = as_pairs(view))
      return runner_.kernels_.read(*pairs, slots.data(), strip);
    const int64_t width = runner_.width_;
    const int64_t filled = count_ < width ? 0 : whole_points(view);
    std::fill(spare + filled * width, spare + lines_of(view).points * width, T{0});
    for_existing_points(view, [&](const Lines<T>& lines, int64_t first) {
      runner_.transfer_.read(block_of(lines, view), {spare + first * width, width});
    });
    runner_.kernels_.from_reals(spare, fills_both_parts(), modulation(), runner_.points_,
                                slots.data(), strip);
  }

  void write_signal(const T* strip, const GroupView& view, T* spare) const {
    const int32_t* slots = runner_.output_slots_.data();
    const bool result = view.memory == Memory::y;
    const T alpha = result ? group_.alpha : T{1};
    const T beta = result ? group_.beta : T(view.memory == Memory::sums);
    if (is_complex(view.dtype)) {
      return for_existing_points(view, [&](const Lines<T>& lines, int64_t first) {
        runner_.kernels_.write(strip, slots + first, lines, alpha, beta);
      });
    }
    if (const auto pairs = as_pairs(view))
      return runner_.kernels_.write(strip, slots, *pairs, alpha, beta);
    const int64_t width = runner_.width_;
    runner_.kernels_.to_reals(strip, fills_both_parts(), modulation(), runner_.points_, spare);
    for_existing_points(view, [&](const Lines<T>& lines, int64_t first) {
      runner_.transfer_.write({spare + first * width, width}, block_of(lines, view), {alpha, beta});
    });
  }

  // What this strip has yet to touch, and then the next strip's source.
  Lookahead lookahead() const {
    Lookahead ahead{};
    int64_t total = 0;
    const auto add = [&](const GroupView& view, int64_t strips_on) {
      if (!view || view.cached) return;
      const Lines<T> lines = lines_of(view);
      const int64_t size = size_of(view.dtype);
      const int64_t width = runner_.width_ * lines.line_stride * size;
      const uintptr_t first = reinterpret_cast<uintptr_t>(lines.data) + strips_on * width;
      Lookahead::Run run{};
      if (lines.line_stride == 1) {
        // The line that holds a column's first bytes may have come with the strip before.
        run = {first + width - 1, lines.point_stride * size, lines.points};
      } else if (lines.point_stride == 1 && lines.line_stride <= 2 * lines.points) {
        run = {first, cache_line, width / cache_line};
      }
      if (run.count <= 0) return;
      ahead.runs[ahead.run_count++] = run;
      total += run.count;
    };
    add(sweep_.source, 1);
    if (sweep_.target.memory != sweep_.source.memory) add(sweep_.target, 0);
    add(sweep_.factor, 0);
    add(sweep_.weights.memory == Memory::weights ? sweep_.weights : sweep_.other, 1);
    ahead.pace = static_cast<int>(ceil_div(total, std::max<int64_t>(1, runner_.butterflies_)));
    return ahead;
  }

 private:
  static T* advanced(T* data, int64_t elements, DType dtype) {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(data) + elements * size_of(dtype));
  }

  static Block block_of(const Lines<T>& lines, const GroupView& view) {
    return {lines.data,  view.dtype,         lines.points,
            lines.count, lines.point_stride, lines.line_stride};
  }

  bool has_pairs() const { return sweep_.real_length == 2 * runner_.points_; }
  bool fills_both_parts() const { return has_pairs() || sweep_.has_twins(); }
  const T* modulation() const { return sweep_.real_length > 0 ? nullptr : runner_.roots_.data(); }

  // Real lines whose pairs lie as complex numbers would.
  std::optional<Lines<T>> as_pairs(const GroupView& view) const {
    const Lines<T> lines = lines_of(view);
    if (!has_pairs() || view.dtype != dtype_of<T> || lines.point_stride != 1 ||
        lines.line_stride % 2 != 0) {
      return std::nullopt;
    }
    return Lines<T>{lines.data, runner_.points_, 1, count_, lines.line_stride / 2};
  }

  int64_t width_of(const GroupView& view) const {
    return view.inner_part > 0 ? runner_.shape_[view.inner_part] : 1;
  }
  // Those that every line has.
  int64_t whole_points(const GroupView& view) const {
    return view.limit > 0 ? view.limit / width_of(view) : lines_of(view).points;
  }

  // Calls move(lines, their first point). In a cut line, a limit falls within one point of the
  // strip, which then only some of the lines have. The bins of twins count as further points.
  template <class Move>
  void for_existing_points(const GroupView& view, const Move& move) const {
    Lines<T> lines = lines_of(view);
    if (const int twins = count_ - static_cast<int>(runner_.lanes_);
        twins > 0 && is_complex(view.dtype)) {
      lines.count -= twins;
      move({lines.data + 2 * lines.count * lines.line_stride, lines.points, lines.point_stride,
            twins, lines.line_stride},
           lines.points);
    }
    if (view.limit == 0) return move(lines, 0);
    const int64_t whole = lines.points = whole_points(view);
    if (whole > 0) move(lines, 0);
    const int64_t rest =
        std::min<int64_t>(count_, view.limit % width_of(view) - corner_[sweep_.lane_axis]);
    if (rest <= 0) return;
    // A point stride of 0 rules out the reading of rows, which would not leave the other lanes 0.
    move({advanced(lines.data, whole * lines.point_stride, view.dtype), 1, 0,
          static_cast<int>(rest), lines.line_stride},
         whole);
  }

  const SweepRunner& runner_;
  const Sweep& sweep_;
  const FrameGroup<T>& group_;
  std::array<int64_t, 2 * max_rank + 1> corner_{};
  int count_;
};

template <class T>
SweepRunner<T>::SweepRunner(Sweep sweep, GroupDims shape,
                            std::shared_ptr<const LineTransform<T>> line, Isa isa)
    : sweep_(std::move(sweep)),
      shape_(std::move(shape)),
      lanes_(lanes_of<T>(isa)),
      width_(sweep_.lines_in_strip(lanes_)),
      points_(sweep_.line_length(shape_)),
      strip_size_(strip_size(points_, lanes_)),
      butterflies_(line->butterflies() * sweep_.transforms()),
      line_(std::move(line)),
      kernels_(kernels_for<StripKernels<T>>(isa)),
      transfer_(isa),
      roots_(pairs_of<T>(roots_for(sweep_, points_))),
      input_slots_(line_->input_slots(sweep_.inverse, sweep_.input_origin)),
      output_slots_(line_->output_slots(sweep_.output_origin)),
      return_slots_(sweep_.transforms_back ? line_->input_slots(true) : Slots{}) {
  // An even real line has one bin more than it has pairs.
  if (sweep_.real_length == 2 * points_) output_slots_.push_back(static_cast<int32_t>(points_));
  if (!sweep_.has_twins()) return;
  output_slots_.resize(shape_[sweep_.axis]);
  for (int64_t k = 0; k < shape_[sweep_.axis]; ++k) {
    output_slots_.push_back(static_cast<int32_t>(points_ - k));
  }
}

template <class T>
int64_t SweepRunner<T>::strip_count(int64_t frames) const {
  int64_t count = 1;
  for (int axis = 0; axis < std::ssize(shape_); ++axis) {
    if (axis == sweep_.axis) continue;
    count *= ceil_div(size_along(axis, frames), axis == sweep_.lane_axis ? width_ : 1);
  }
  return count;
}

template <class T>
void SweepRunner<T>::run(const FrameGroup<T>& group, Range strips, T* scratch) const {
  for (int64_t index = strips.begin; index < strips.end; ++index) {
    const Strip strip(*this, group, index);
    if (sweep_.real_length > 0) {
      run_real(strip, scratch);
    } else {
      run(strip, scratch);
    }
  }
}

template <class T>
void SweepRunner<T>::run(const Strip& strip, T* scratch) const {
  const int64_t points = points_;
  T* values = scratch;
  T* spare = scratch + strip_size_;
  const auto extra = [&](int index) { return scratch + (2 + index) * strip_size_; };

  Lookahead ahead = strip.lookahead();
  strip.read_signal(sweep_.source, input_slots_, values, spare);
  if (sweep_.weights) {
    strip.read(sweep_.weights, input_slots_, extra(0));
    kernels_.multiply(values, extra(0), sweep_.weights.conjugate, points, nullptr, values);
  }
  line_->run(values, spare, ahead);
  if (sweep_.other) {
    strip.read_signal(sweep_.other, input_slots_, extra(0), spare);
    line_->run(extra(0), spare, ahead);
  }

  // The way back starts from another order, so the step cannot then work in place.
  const T* spectrum = values;
  const int32_t* slots = sweep_.transforms_back ? return_slots_.data() : nullptr;
  if (sweep_.transforms_back) std::swap(values, spare);
  switch (sweep_.step) {
    case Step::none:
      break;
    case Step::multiply:
      strip.read(sweep_.factor, output_slots_, extra(0));
      kernels_.multiply(spectrum, extra(0), sweep_.factor.conjugate, points, slots, values);
      break;
    case Step::correlate:
      kernels_.multiply(spectrum, extra(0), true, points, slots, values);
      break;
    case Step::project:
      kernels_.read_real(strip.lines_of(sweep_.factor), extra(0));
      kernels_.project(spectrum, extra(0), sweep_.residual, points, slots, values);
      break;
    case Step::project_gradient:
      kernels_.read_real(strip.lines_of(sweep_.factor), extra(1));
      kernels_.project_gradient(spectrum, extra(0), extra(1), sweep_.residual, points, slots,
                                values);
      if (sweep_.dmodulus) {
        kernels_.write_real(extra(1), strip.lines_of(sweep_.dmodulus), strip.scale());
      }
      break;
  }
  if (sweep_.transforms_back) line_->run(values, spare, ahead);
  if (sweep_.final_weights) {
    strip.read(sweep_.final_weights, output_slots_, extra(0));
    kernels_.multiply(values, extra(0), sweep_.final_weights.conjugate, points, nullptr, values);
  }
  strip.write_signal(values, sweep_.target, spare);
}

template <class T>
void SweepRunner<T>::run_real(const Strip& strip, T* scratch) const {
  const RealLine<T> real{sweep_.real_length, roots_.data(), static_cast<T>(sweep_.inner_weight),
                         sweep_.has_twins()};
  T* bins = scratch;
  T* spare = scratch + strip_size_;
  Lookahead ahead = strip.lookahead();
  strip.read_signal(sweep_.source, is_complex(sweep_.source.dtype) ? output_slots_ : input_slots_,
                    bins, spare);
  if (!is_complex(sweep_.source.dtype)) {
    line_->run(bins, spare, ahead);
    kernels_.to_bins(real, bins);
  }
  if (sweep_.step == Step::multiply) {
    strip.read(sweep_.factor, output_slots_, spare);
    kernels_.multiply(bins, spare, sweep_.factor.conjugate, shape_[sweep_.axis], nullptr, bins);
  }
  if (is_complex(sweep_.target.dtype)) return strip.write_signal(bins, sweep_.target, spare);

  kernels_.from_bins(real, bins, (sweep_.transforms_back ? return_slots_ : input_slots_).data(),
                     spare);
  line_->run(spare, bins, ahead);
  strip.write_signal(spare, sweep_.target, bins);
}

template class SweepRunner<float>;
template class SweepRunner<double>;

}  // namespace lamina::cpu
