// Fourier transforms, their shifts, and the fused transforms of imaging.
#pragma once

#include <lamina/c/fft.h>

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

using Axes = std::vector<int32_t>;

namespace detail {
// The planner refuses a count that is too large.
template <class Descriptor>
void set_axes(Descriptor& desc, const Axes& axes) {
  desc.axis_count = static_cast<int32_t>(axes.size());
  std::copy_n(axes.begin(), std::min<size_t>(axes.size(), LAMINA_MAX_RANK), desc.axes);
}
}  // namespace detail

struct FftDesc {
  Axes axes = {-1};
  bool inverse = false;
  lamina_fft_norm norm = LAMINA_NORM_BACKWARD;
  bool centered_input = false;
  bool centered_output = false;

  lamina_fft_desc to_c() const {
    lamina_fft_desc desc{sizeof(lamina_fft_desc), 0,    {},
                         inverse ? 1 : 0,         norm, centered_input ? 1 : 0,
                         centered_output ? 1 : 0, 0};
    detail::set_axes(desc, axes);
    return desc;
  }
};

inline Operation fft(const FftDesc& desc, const Tensor& x, const Tensor& y) {
  return {lamina_plan_fft, desc.to_c(), x, y};
}
inline Operation centered_fft2(const Tensor& x, const Tensor& y) {
  return fft({{-2, -1}, false, LAMINA_NORM_ORTHO, true, true}, x, y);
}
inline Operation centered_ifft2(const Tensor& x, const Tensor& y) {
  return fft({{-2, -1}, true, LAMINA_NORM_ORTHO, true, true}, x, y);
}

struct RfftDesc {
  Axes axes = {-1};
  bool inverse = false;
  lamina_fft_norm norm = LAMINA_NORM_BACKWARD;

  lamina_rfft_desc to_c() const {
    lamina_rfft_desc desc{sizeof(lamina_rfft_desc), 0, {}, inverse ? 1 : 0, norm, 0};
    detail::set_axes(desc, axes);
    return desc;
  }
};

inline Operation rfft_forward(const RfftDesc& desc, const Tensor& x, const Tensor& y) {
  return {lamina_plan_rfft_forward, desc.to_c(), x, y};
}
inline Operation rfft_backward(const RfftDesc& desc, const Tensor& dy, const Tensor& dx) {
  return {lamina_plan_rfft_backward, desc.to_c(), dy, dx};
}

struct FftShiftDesc {
  Axes axes = {-1};
  bool inverse = false;

  lamina_fftshift_desc to_c() const {
    lamina_fftshift_desc desc{sizeof(lamina_fftshift_desc), 0, {}, inverse ? 1 : 0};
    detail::set_axes(desc, axes);
    return desc;
  }
};

inline Operation fftshift(const FftShiftDesc& desc, const Tensor& x, const Tensor& y) {
  return {lamina_plan_fftshift, desc.to_c(), x, y};
}

struct Filter2Desc {
  bool conjugate = false;

  lamina_filter2_desc to_c() const { return {sizeof(lamina_filter2_desc), conjugate ? 1 : 0, 0}; }
};

inline Operation filter2_forward(const Filter2Desc& desc, const Tensor& x, const Tensor& h,
                                 const Tensor& y) {
  return {lamina_plan_filter2_forward, desc.to_c(), x, h, y};
}
inline Operation filter2_backward_filter(const Filter2Desc& desc, const Tensor& x, const Tensor& dy,
                                         const Tensor& dh) {
  return {lamina_plan_filter2_backward_filter, desc.to_c(), x, dy, dh};
}

inline Operation rfilter2_forward(const Filter2Desc& desc, const Tensor& x, const Tensor& h,
                                  const Tensor& y) {
  return {lamina_plan_rfilter2_forward, desc.to_c(), x, h, y};
}
inline Operation rfilter2_backward_filter(const Filter2Desc& desc, const Tensor& x,
                                          const Tensor& dy, const Tensor& dh) {
  return {lamina_plan_rfilter2_backward_filter, desc.to_c(), x, dy, dh};
}

inline Operation fft_conv_forward(const Tensor& x, const Tensor& w, const Tensor& y) {
  return {lamina_plan_fft_conv_forward, lamina_fft_conv_desc LAMINA_FFT_CONV_DESC_INIT, x, w, y};
}
inline Operation fft_conv_backward_data(const Tensor& dy, const Tensor& w, const Tensor& dx) {
  return {lamina_plan_fft_conv_backward_data, lamina_fft_conv_desc LAMINA_FFT_CONV_DESC_INIT, dy, w,
          dx};
}
inline Operation fft_conv_backward_filter(const Tensor& x, const Tensor& dy, const Tensor& dw) {
  return {lamina_plan_fft_conv_backward_filter, lamina_fft_conv_desc LAMINA_FFT_CONV_DESC_INIT, x,
          dy, dw};
}

inline Operation sense_normal(const Tensor& x, const Tensor& maps, const Tensor& mask,
                              const Tensor& y) {
  const lamina_sense_normal_desc desc = LAMINA_SENSE_NORMAL_DESC_INIT;
  return {lamina_plan_sense_normal, desc, x, maps, mask, y};
}

struct ProjectModulus2Desc {
  bool residual = false;

  lamina_project_modulus2_desc to_c() const {
    return {sizeof(lamina_project_modulus2_desc), residual ? 1 : 0, 0};
  }
};

inline Operation project_modulus2_forward(const Tensor& x, const Tensor& modulus, const Tensor& y,
                                          const ProjectModulus2Desc& desc = {}) {
  return {lamina_plan_project_modulus2_forward, desc.to_c(), x, modulus, y};
}
inline Operation project_modulus2_backward(const Tensor& x, const Tensor& modulus, const Tensor& dy,
                                           const Tensor& dx,
                                           const OptionalTensor& dmodulus = std::nullopt,
                                           const ProjectModulus2Desc& desc = {}) {
  return {lamina_plan_project_modulus2_backward, desc.to_c(), x, modulus, dy, dx, dmodulus};
}

}  // namespace v1
}  // namespace lamina
