// Fourier transforms and the fused passes around them, in double precision.
#pragma once

#include <lamina/cpp/fft.hpp>

#include "support/array.hpp"

namespace lamina::test::reference {

Array fft(const FftDesc& desc, Array x);

// Inputs are broadcast to the shape y, or to that of dy.
Array filter2_forward(const Filter2Desc& desc, const Array& x, const Array& h, const Shape& y);
Array filter2_backward_filter(const Filter2Desc& desc, const Array& x, const Array& dy,
                              const Shape& dh);

// The shape of the spectrum of a real signal.
Shape bins_of(const Axes& axes, Shape signal);
// The signal has the given shape, and is x or the result as the direction says.
Array rfft_forward(const RfftDesc& desc, const Array& x, const Shape& signal);
Array rfft_backward(const RfftDesc& desc, const Array& dy, const Shape& signal);
Array rfilter2_forward(const Filter2Desc& desc, const Array& x, const Array& h, const Shape& y);
Array rfilter2_backward_filter(const Filter2Desc& desc, const Array& x, const Array& dy,
                               const Shape& dh);

// By their sums, not by transforms.
Array fft_conv_forward(const Array& x, const Array& w, const Shape& y);
Array fft_conv_backward_data(const Array& dy, const Array& w);
Array fft_conv_backward_filter(const Array& x, const Array& dy, const Shape& dw);

// The coils' images have the given shape.
Array sense_normal(const Array& x, const Array& maps, const Array& mask, const Shape& coils);

Array project_modulus2_forward(const Array& x, const Array& modulus, const Shape& y, bool residual);
struct ProjectionGradients {
  Array dx;
  Array dmodulus;
};
ProjectionGradients project_modulus2_backward(const Array& x, const Array& modulus, const Array& dy,
                                              bool residual);

}  // namespace lamina::test::reference
