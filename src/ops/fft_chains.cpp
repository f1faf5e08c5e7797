#include "ops/chain.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::ops {
namespace {

int64_t last_size(const Operand& operand) { return operand.shape[operand.rank() - 1]; }

// y stands for whichever of y, dy and dx has the whole shape.
void check_fft_conv(const Operand& x, const Operand& w, const Operand& y) {
  require_floating(x);
  require_floating(w);
  require_type_of(y, x);
  if (complex_of(w.dtype) != complex_of(x.dtype)) {
    fail(LAMINA_INVALID_TYPE, w.name, ": must be float64 if ", x.name, " is, and only then, got ",
         w.dtype);
  }
  for (const Operand* operand : {&x, &w, &y}) {
    require(operand->rank() > 0, operand->name, ": must have at least one axis");
    if (last_size(*operand) > max_fft_length) {
      fail(LAMINA_UNSUPPORTED, operand->name, ": a length of ", last_size(*operand),
           " is longer than the limit of ", max_fft_length);
    }
  }
  require_last_axes_of(x, y, 1);
  for (const Operand* operand : {&x, &w}) {
    require(operand->broadcasts_to(with_last(y.shape, last_size(*operand))), operand->name,
            ": the leading axes of ", operand->shape, " do not broadcast to those of ", y.name,
            ", which is ", y.shape);
  }
}

Operand spectrum_of_kernel(Chain& chain, const Operand& w, int64_t points) {
  const int64_t bins = next_smooth_length(std::max<int64_t>(points, 1));
  return chain.steps.temporary(complex_of(w.dtype), with_last(w.shape, bins));
}

}  // namespace

Operand distinct_part(Operand operand) {
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.strides[axis] == 0) operand.shape[axis] = std::min<int64_t>(operand.shape[axis], 1);
  }
  return operand;
}

Chain with_packed_factor(Fft problem, DType dtype) {
  Chain chain(
      {problem.x, problem.factor, problem.dy, problem.dmodulus, problem.weights, problem.y});
  FftOperand& factor = problem.factor;
  Dims shape = problem.batch;
  Dims strides = factor.batch_strides;
  for (const int64_t size : problem.bins()) shape.push_back(size);
  for (const int64_t stride : factor.frame_strides) strides.push_back(stride);
  const Operand given = distinct_part(viewed_as(factor, shape, strides));
  const Operand packed = chain.steps.temporary(dtype, given.shape);

  const int64_t* frame_strides = packed.strides.begin() + problem.batch.size();
  factor = {packed,
            {packed.strides.begin(), frame_strides},
            {frame_strides, packed.strides.end()},
            factor.length};
  chain.links = {describe_copy(given, packed), problem};
  return chain;
}

Chain describe_rfilter2_gradient(const lamina_filter2_desc& desc, const Operand& x,
                                 const Operand& dy, const Operand& dh) {
  describe_rfilter2(desc, x, dh, dy);  // which makes the same checks
  Chain chain({x, dy, dh});
  const auto transformed = [&](const Operand& signal, bool as_gradient) {
    const Operand spectrum =
        chain.steps.temporary(dh.dtype, with_last(signal.shape, last_size(signal) / 2 + 1));
    const lamina_rfft_desc frames{sizeof frames,        2, {-2, -1}, as_gradient ? 1 : 0,
                                  LAMINA_NORM_BACKWARD, 0};
    chain.links.emplace_back(describe_rfft(frames, as_gradient, signal, spectrum));
    return spectrum;
  };
  Operand conjugated = transformed(x, false);
  Operand plain = transformed(dy, true);
  if (desc.conjugate != 0) std::swap(conjugated, plain);
  chain.close_with(describe_dot(LAMINA_DOT_DESC_INIT, conjugated, plain, dh));
  return chain;
}

Chain describe_fft_conv(bool backward, const Operand& x, const Operand& w, const Operand& y) {
  check_fft_conv(x, w, y);
  Chain chain({x, w, y});
  const Operand h = spectrum_of_kernel(chain, w, last_size(y));
  Fft filter = describe_modulated(FftPass::filter, last_size(h), x, h, {}, y);
  filter.conjugate = backward;
  chain.links = {describe_modulated(FftPass::transform, last_size(h), w, {}, {}, h), filter};
  return chain;
}

Chain describe_fft_conv_gradient(const Operand& x, const Operand& dy, const Operand& dw) {
  check_fft_conv(x, dw, dy);
  Chain chain({x, dy, dw});
  const Operand dh = spectrum_of_kernel(chain, dw, std::max(last_size(dy), last_size(dw)));
  chain.links = {describe_modulated(FftPass::filter_gradient, last_size(dh), x, {}, dy, dh)};
  chain.close_with(describe_modulated(FftPass::transform, last_size(dh), dh, {}, {}, dw));
  return chain;
}

// A filter commutes with shifts, so of the four only the mask's is left.
Chain describe_sense_normal(const Operand& x, const Operand& maps, const Operand& mask,
                            const Operand& y) {
  require_complex(x);
  require_type_of(maps, x);
  require_like(y, x);
  if (is_complex(mask.dtype)) {
    fail(LAMINA_INVALID_TYPE, mask.name, ": expected a real or integer type, got ", mask.dtype);
  }
  const int coils = x.rank() - 3;
  require(coils >= 0 && x.shape[coils] == 1, x.name, ": expected the shape (..., 1, h, w), got ",
          x.shape);
  Dims shape = x.shape;
  if (maps.rank() >= 3) shape[coils] = maps.shape[maps.rank() - 3];
  for (const Operand* operand : {&maps, &mask}) {
    require(operand->broadcasts_to(shape), operand->name, ": the shape ", operand->shape,
            " does not broadcast to ", shape, ", that of the coils' images");
  }

  Chain chain({x, maps, mask, y});
  Operand distinct = mask;
  static_cast<Layout&>(distinct) = mask.broadcast_to(shape);
  distinct = distinct_part(distinct);
  const Operand h = chain.steps.temporary(mask.dtype, distinct.shape);
  chain.links = {describe_fftshift({sizeof(lamina_fftshift_desc), 2, {-2, -1}, 1}, distinct, h),
                 describe_weighted_filter2(shape, x, maps, h, y)};
  return chain;
}

}  // namespace lamina::ops
