#include "ops/fft.hpp"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "core/loop_nest.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::ops {
namespace {

Fft unarranged(FftPass pass, const Operand& x, const Operand& factor, const Operand& dy,
               const Operand& y, const Operand& dmodulus = {}) {
  const auto bare = [](const Operand& operand) { return FftOperand{operand, {}, {}}; };
  return {pass, {}, {}, bare(x), bare(factor), bare(dy), bare(y), bare(dmodulus), {}, 1};
}

Fft of_complex_signals(Fft problem) {
  require_complex(problem.x);
  for (const Operand* other : {&problem.dy, &problem.y}) require_type_of(*other, problem.x);
  return problem;
}

// Sorts the axes of model into batch and frame axes. Unless the signal is complex, its axis is the
// last one listed, and the operands may have other sizes along it.
void arrange(Fft& problem, const Operand& model, std::vector<int> frame_axes) {
  const Dims& shape = model.shape;
  const std::array operands = {&problem.y,  &problem.x,        &problem.factor,
                               &problem.dy, &problem.dmodulus, &problem.weights};
  const int ragged = problem.signal == FftSignal::complex ? -1 : frame_axes.back();
  std::vector<Layout> views;
  for (FftOperand* operand : operands) {
    Layout view = *operand;
    if (const int own = ragged + view.rank() - model.rank(); ragged >= 0 && own >= 0) {
      operand->length = std::min(shape[ragged], std::exchange(view.shape[own], shape[ragged]));
    }
    require(view.broadcasts_to(shape), operand->name, ": the shape ", operand->shape,
            " does not broadcast to ", shape, ", the shape of ", model.name);
    views.push_back(view.broadcast_to(shape));
  }

  std::erase_if(frame_axes, [&](int axis) { return shape[axis] == 1 || axis == ragged; });
  std::ranges::stable_sort(frame_axes, std::greater{}, [&](int axis) {
    const int64_t stride = views.front().strides[axis];
    return stride == 0 ? max_elements : std::abs(stride);
  });
  if (ragged >= 0) frame_axes.push_back(ragged);
  for (const int axis : frame_axes) {
    if (shape[axis] > max_fft_length) {
      fail(LAMINA_UNSUPPORTED, model.name, ": a transform of length ", shape[axis],
           " is longer than the limit of ", max_fft_length);
    }
    problem.lengths.push_back(shape[axis]);
    for (size_t i = 0; i < views.size(); ++i) {
      operands[i]->frame_strides.push_back(views[i].strides[axis]);
      views[i].shape[axis] = 1;
    }
  }
  if (frame_axes.empty()) problem.lengths = {1};

  const std::vector<Layout> loops = simplify_loops(views);
  problem.batch = loops.front().shape;
  for (size_t i = 0; i < loops.size(); ++i) {
    operands[i]->batch_strides = loops[i].strides;
    if (frame_axes.empty()) operands[i]->frame_strides = {0};
  }
}

double points(const Fft& problem) {
  return static_cast<double>(std::max<int64_t>(1, problem.lengths.product()));
}

void arrange_fused(Fft& problem, const Operand& model) {
  require_frames(model);
  arrange(problem, model, {model.rank() - 2, model.rank() - 1});
  problem.scale = 1 / points(problem);
}

template <class Descriptor>
std::vector<int> axes_of(const Descriptor& desc, int least, int rank) {
  require_in_range("axis_count", desc.axis_count, least, rank);
  require_in_range("norm", desc.norm, LAMINA_NORM_BACKWARD, LAMINA_NORM_FORWARD);
  require_in_range("reserved", desc.reserved, 0, 0);
  std::vector<int> axes;
  for (const int given : std::span(desc.axes, desc.axis_count)) {
    require_in_range("axes", given, -rank, rank - 1);
    const int axis = given < 0 ? given + rank : given;
    require(std::ranges::count(axes, axis) == 0, "axes: axis ", axis, " is listed twice");
    axes.push_back(axis);
  }
  return axes;
}

double scale_of(const Fft& problem, lamina_fft_norm norm, bool inverse) {
  if (norm == LAMINA_NORM_ORTHO) return 1 / std::sqrt(points(problem));
  return inverse == (norm == LAMINA_NORM_BACKWARD) ? 1 / points(problem) : 1;
}

}  // namespace

void require_complex(const Operand& operand) {
  if (is_complex(operand.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected complex64 or complex128, got ",
       operand.dtype);
}

void require_frames(const Operand& operand) {
  require(operand.rank() >= 2, operand.name, ": expected at least two axes, got the shape ",
          operand.shape);
}

void require_spectrum_type(const Operand& spectrum, const Operand& signal) {
  require_floating(signal);
  if (spectrum.dtype == complex_of(signal.dtype)) return;
  fail(LAMINA_INVALID_TYPE, spectrum.name, ": expected ", complex_of(signal.dtype), " for ",
       signal.dtype, " ", signal.name, ", got ", spectrum.dtype);
}

void require_last_axes_of(const Operand& operand, const Operand& model, int axes) {
  require(std::min(operand.rank(), model.rank()) >= axes &&
              std::equal(model.shape.end() - axes, model.shape.end(), operand.shape.end() - axes),
          operand.name, ": expected its last ", axes == 1 ? "axis" : "axes", " to be as in ",
          model.name, ", which is ", model.shape, ", got the shape ", operand.shape);
}

Dims with_last(Dims shape, int64_t size) {
  shape[shape.size() - 1] = size;
  return shape;
}

Dims Fft::bins() const {
  if (signal != FftSignal::real) return lengths;
  return with_last(lengths, lengths[lengths.size() - 1] / 2 + 1);
}

bool Fft::sums() const {
  const auto repeats = [](const Dims& shape, const Dims& strides) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && strides[axis] == 0) return true;
    }
    return false;
  };
  return repeats(batch, y.batch_strides) ||
         (pass == FftPass::filter_gradient && repeats(lengths, y.frame_strides));
}

int Fft::transforms() const {
  if (pass == FftPass::transform) return 1;
  return pass == FftPass::project_gradient ? 3 : 2;
}

double Fft::flops() const {
  const double elements = static_cast<double>(batch.product() * bins().product());
  return 5 * elements * std::log2(points(*this)) * transforms();
}

int64_t Fft::table_bytes() const {
  int64_t elements = 0;
  for (const int64_t length : lengths) {
    // Bluestein's algorithm has several tables of twice the length.
    const bool smooth = length < 2 || prime_factors(length).back() <= 13;
    elements += length * (smooth ? 3 : 12);
  }
  return elements * size_of(complex_type());
}

Fft describe_fft(const lamina_fft_desc& desc, const Operand& x, const Operand& y) {
  Fft problem = of_complex_signals(unarranged(FftPass::transform, x, {}, {}, y));
  require_like(y, x);
  arrange(problem, x, axes_of(desc, 0, x.rank()));
  problem.inverse = desc.inverse != 0;
  problem.centered_input = desc.centered_input != 0;
  problem.centered_output = desc.centered_output != 0;
  problem.scale = scale_of(problem, desc.norm, problem.inverse);
  return problem;
}

Fft describe_rfft(const lamina_rfft_desc& desc, bool adjoint, const Operand& x, const Operand& y) {
  Fft problem = unarranged(FftPass::transform, x, {}, {}, y);
  problem.signal = FftSignal::real;
  problem.inverse = (desc.inverse != 0) != adjoint;
  const Operand& signal = problem.inverse ? y : x;
  const Operand& spectrum = problem.inverse ? x : y;
  require_spectrum_type(spectrum, signal);
  const std::vector<int> axes = axes_of(desc, 1, signal.rank());
  Dims bins = signal.shape;
  bins[axes.back()] = bins[axes.back()] / 2 + 1;
  require_shape(spectrum, bins);
  arrange(problem, signal, axes);
  problem.scale = scale_of(problem, desc.norm, desc.inverse != 0);
  if (adjoint) problem.inner_weight = problem.inverse ? 0.5 : 2;
  return problem;
}

Fft describe_rfilter2(const lamina_filter2_desc& desc, const Operand& x, const Operand& h,
                      const Operand& y) {
  Fft problem = unarranged(FftPass::filter, x, h, {}, y);
  problem.signal = FftSignal::real;
  require_spectrum_type(h, x);
  require_type_of(y, x);
  require_in_range("reserved", desc.reserved, 0, 0);
  require_frames(y);
  require_last_axes_of(x, y, 2);
  const Dims bins = with_last(y.shape, y.shape[y.rank() - 1] / 2 + 1);
  require(h.broadcasts_to(bins), h.name, ": the shape ", h.shape, " does not broadcast to ", bins,
          ", the shape of the spectra");
  arrange_fused(problem, y);
  problem.conjugate = desc.conjugate != 0;
  return problem;
}

Fft describe_modulated(FftPass pass, int64_t bins, const Operand& x, const Operand& factor,
                       const Operand& dy, const Operand& y) {
  Fft problem = unarranged(pass, x, factor, dy, y);
  problem.signal = FftSignal::modulated;
  problem.inverse = is_complex(x.dtype);
  Operand model = dy ? dy : y;
  model.shape = with_last(model.shape, bins);
  arrange(problem, model, {model.rank() - 1});
  if (pass != FftPass::transform) problem.scale = 1 / points(problem);
  return problem;
}

Fft describe_weighted_filter2(const Dims& shape, const Operand& x, const Operand& weights,
                              const Operand& h, const Operand& y) {
  Fft problem = unarranged(FftPass::filter, x, h, {}, y);
  problem.weights = {weights, {}, {}};
  Operand model = y;
  model.shape = shape;
  arrange_fused(problem, model);
  return problem;
}

Fft describe_filter2(const lamina_filter2_desc& desc, const Operand& x, const Operand& h,
                     const Operand& y) {
  Fft problem = of_complex_signals(unarranged(FftPass::filter, x, h, {}, y));
  require_type_of(h, x);
  require_in_range("reserved", desc.reserved, 0, 0);
  arrange_fused(problem, y);
  problem.conjugate = desc.conjugate != 0;
  return problem;
}

Fft describe_filter2_gradient(const lamina_filter2_desc& desc, const Operand& x, const Operand& dy,
                              const Operand& dh) {
  Fft problem = of_complex_signals(unarranged(FftPass::filter_gradient, x, {}, dy, dh));
  require_in_range("reserved", desc.reserved, 0, 0);
  arrange_fused(problem, dy);
  problem.conjugate = desc.conjugate != 0;
  return problem;
}

Fft describe_project_modulus2(const lamina_project_modulus2_desc& desc, const Operand& x,
                              const Operand& modulus, const Operand& dy, const Operand& y,
                              const Operand& dmodulus) {
  Fft problem = of_complex_signals(
      unarranged(dy ? FftPass::project_gradient : FftPass::project, x, modulus, dy, y, dmodulus));
  if (modulus.dtype != problem.real_type()) {
    fail(LAMINA_INVALID_TYPE, modulus.name, ": expected ", problem.real_type(), " for ", x.dtype,
         " ", x.name, ", got ", modulus.dtype);
  }
  require_type_of(dmodulus, modulus);
  if (dy) require_shape(y, dy.shape);
  if (dmodulus) require_shape(dmodulus, dy.shape);
  require_in_range("reserved", desc.reserved, 0, 0);
  arrange_fused(problem, y);
  problem.residual = desc.residual != 0;
  return problem;
}

}  // namespace lamina::ops
