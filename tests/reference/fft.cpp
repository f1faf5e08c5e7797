#include "reference/fft.hpp"

#include <bit>
#include <numbers>

namespace lamina::test::reference {
namespace {

// The forward transform of one length: by its definition if that is short, and otherwise by
// halving, within Bluestein's convolution unless the length is a power of two.
class LineFft {
 public:
  using Line = std::vector<Complex>;

  explicit LineFft(size_t n) : n_(n) {
    const bool convolves = n > longest_direct && !std::has_single_bit(n);
    const size_t size = convolves ? std::bit_ceil(2 * n) : n;
    for (size_t k = 0; k < size; ++k) roots_.push_back(root(k, size));
    if (!convolves) return;
    Line filter(size);
    for (size_t j = 0; j < n; ++j) {
      chirp_.push_back(root(j * j, 2 * n));
      filter[j] = filter[(size - j) % size] = std::conj(chirp_[j]);
    }
    filter_spectrum_ = by_halves(filter);
  }

  Line operator()(Line x) const {
    if (n_ <= longest_direct) return by_definition(x);
    if (chirp_.empty()) return by_halves(x);
    const size_t size = roots_.size();
    for (size_t j = 0; j < n_; ++j) x[j] *= chirp_[j];
    x.resize(size);
    x = by_halves(x);
    for (size_t k = 0; k < size; ++k) x[k] = std::conj(x[k] * filter_spectrum_[k]);
    x = by_halves(x);
    x.resize(n_);
    for (size_t k = 0; k < n_; ++k) x[k] = std::conj(x[k]) * chirp_[k] / static_cast<double>(size);
    return x;
  }

 private:
  static constexpr size_t longest_direct = 40;

  static Complex root(size_t k, size_t n) {
    const double turns = static_cast<double>(k % n) - (k % n > n / 2 ? static_cast<double>(n) : 0);
    return std::polar(1.0, -2 * std::numbers::pi * turns / static_cast<double>(n));
  }

  Line by_definition(const Line& x) const {
    Line y(n_);
    for (size_t k = 0; k < n_; ++k) {
      for (size_t j = 0; j < n_; ++j) y[k] += x[j] * roots_[j * k % n_];
    }
    return y;
  }

  // x holds `rest` interleaved transforms of `done` points, and each round joins them in pairs.
  Line by_halves(Line x) const {
    Line y(x.size());
    for (size_t done = 1, rest = x.size() / 2; rest > 0; done *= 2, rest /= 2, x.swap(y)) {
      for (size_t k = 0; k < done; ++k) {
        for (size_t i = 0; i < rest; ++i) {
          const Complex even = x[2 * k * rest + i];
          const Complex odd = x[(2 * k + 1) * rest + i] * roots_[k * rest];
          y[k * rest + i] = even + odd;
          y[(k + done) * rest + i] = even - odd;
        }
      }
    }
    return x;
  }

  size_t n_;
  Line roots_, chirp_, filter_spectrum_;
};

void transform_axis(const FftDesc& desc, size_t axis, Array& x) {
  const int64_t n = x.shape[axis];
  const Shape strides = row_major_strides(x.shape);
  Shape starts = x.shape;
  starts[axis] = 1;
  const double power = desc.norm == LAMINA_NORM_ORTHO                        ? 0.5
                       : desc.inverse == (desc.norm == LAMINA_NORM_BACKWARD) ? 1
                                                                             : 0;
  const double divisor = std::pow(static_cast<double>(n), power);
  const auto directed = [&](Complex value) { return desc.inverse ? std::conj(value) : value; };
  const LineFft transform(n);
  for_each_offset(starts, strides, [&](int64_t, int64_t start) {
    const auto place = [&](int64_t j, bool centered) {
      return start + (centered ? (j + n / 2) % n : j) * strides[axis];
    };
    LineFft::Line line(n);
    for (int64_t j = 0; j < n; ++j) line[j] = directed(x.at(place(j, desc.centered_input)));
    line = transform(line);
    for (int64_t k = 0; k < n; ++k)
      x.set(place(k, desc.centered_output), directed(line[k]) / divisor);
  });
}

Array spectrum_of(const Array& x, const Shape& shape) {
  return fft({.axes = {-2, -1}}, x.broadcast_to(shape));
}
Array from_spectrum(const Array& spectrum) { return fft({{-2, -1}, true}, spectrum); }
double frame_points(const Shape& shape) {
  return static_cast<double>(shape.back() * shape.end()[-2]);
}
Complex sign_of(Complex value) { return value == 0.0 ? 0 : value / std::abs(value); }

size_t real_axis(const Axes& axes, const Shape& shape) {
  return axes.back() < 0 ? axes.back() + shape.size() : axes.back();
}

// Cut or padded with zeros, and with the bins that stand for two multiplied by inner_weight.
Array with_bins(const Array& x, const Axes& axes, const Shape& signal, const Shape& shape,
                double inner_weight) {
  const size_t axis = real_axis(axes, signal);
  const Shape bins = bins_of(axes, signal);
  const Shape strides = row_major_strides(shape);
  const Array kept = x.gathered(bins, row_major_strides(x.shape));
  Array y = Array::complex(shape);
  for_each_offset(bins, strides, [&](int64_t i, int64_t at) {
    const int64_t bin = at / strides[axis] % shape[axis];
    y.set(at, kept.at(i) * (bin == 0 || 2 * bin == signal[axis] ? 1 : inner_weight));
  });
  return y;
}

Array to_bins(const FftDesc& desc, Array x, double inner_weight) {
  x.imag.assign(x.values.size(), 0);
  return with_bins(fft(desc, x), desc.axes, x.shape, bins_of(desc.axes, x.shape), inner_weight);
}

Array from_bins(const FftDesc& desc, Array x, const Shape& signal, double inner_weight) {
  // Only rounding would let the imaginary parts of a line's first and last bins count.
  const size_t axis = real_axis(desc.axes, signal);
  for (int64_t i = 0; desc.axes.size() == 1 && i < x.count(); ++i) {
    if (2 * unravel(i, x.shape)[axis] % signal[axis] == 0) x.imag[i] = 0;
  }
  return {signal, fft(desc, with_bins(x, desc.axes, signal, signal, inner_weight)).values};
}

// Calls visit(t, t - j, j) with those points' places in y, x and w, for every term.
template <class Visit>
void for_each_causal_term(const Shape& y, const Shape& x, const Shape& w, const Visit& visit) {
  const Shape lines(y.begin(), y.end() - 1);
  const auto starts_in = [&](const Shape& shape) {
    std::vector<int64_t> starts;
    for_each_offset(lines, broadcast_strides({shape.begin(), shape.end() - 1}, lines),
                    [&](int64_t, int64_t line) { starts.push_back(line * shape.back()); });
    return starts;
  };
  const std::vector<int64_t> in_x = starts_in(x), in_w = starts_in(w);
  for (int64_t line = 0; line < count_of(lines); ++line) {
    for (int64_t t = 0; t < y.back(); ++t) {
      for (int64_t j = 0; j <= t && j < w.back(); ++j) {
        visit(line * y.back() + t, in_x[line] + t - j, in_w[line] + j);
      }
    }
  }
}

}  // namespace

Array fft(const FftDesc& desc, Array x) {
  if (x.count() == 0) return x;
  for (const int32_t axis : desc.axes)
    transform_axis(desc, axis < 0 ? axis + x.shape.size() : axis, x);
  return x;
}

Array filter2_forward(const Filter2Desc& desc, const Array& x, const Array& h, const Shape& y) {
  Array spectrum = spectrum_of(x, y);
  for_each_offset(y, broadcast_strides(h.shape, y), [&](int64_t i, int64_t j) {
    spectrum.set(i, spectrum.at(i) * (desc.conjugate ? std::conj(h.at(j)) : h.at(j)));
  });
  return from_spectrum(spectrum);
}

Array filter2_backward_filter(const Filter2Desc& desc, const Array& x, const Array& dy,
                              const Shape& dh) {
  const Array of_x = spectrum_of(x, dy.shape);
  const Array of_dy = spectrum_of(dy, dy.shape);
  Array sums = Array::complex(dh);
  for_each_offset(dy.shape, broadcast_strides(dh, dy.shape), [&](int64_t i, int64_t j) {
    const Complex term = std::conj(of_x.at(i)) * of_dy.at(i) / frame_points(dy.shape);
    sums.set(j, sums.at(j) + (desc.conjugate ? std::conj(term) : term));
  });
  return sums;
}

Shape bins_of(const Axes& axes, Shape signal) {
  int64_t& size = signal[real_axis(axes, signal)];
  size = size / 2 + 1;
  return signal;
}

Array rfft_forward(const RfftDesc& desc, const Array& x, const Shape& signal) {
  const FftDesc whole{desc.axes, desc.inverse, desc.norm};
  return desc.inverse ? from_bins(whole, x, signal, 2) : to_bins(whole, x, 1);
}

Array rfft_backward(const RfftDesc& desc, const Array& dy, const Shape& signal) {
  const FftDesc whole{desc.axes, !desc.inverse, LAMINA_NORM_FORWARD - desc.norm};
  return desc.inverse ? to_bins(whole, dy, 2) : from_bins(whole, dy, signal, 1);
}

Array rfilter2_forward(const Filter2Desc& desc, const Array& x, const Array& h, const Shape& y) {
  Array bins = rfft_forward({{-2, -1}}, x.broadcast_to(y), y);
  for_each_offset(bins.shape, broadcast_strides(h.shape, bins.shape), [&](int64_t i, int64_t j) {
    bins.set(i, bins.at(i) * (desc.conjugate ? std::conj(h.at(j)) : h.at(j)));
  });
  return rfft_forward({{-2, -1}, true}, bins, y);
}

Array rfilter2_backward_filter(const Filter2Desc& desc, const Array& x, const Array& dy,
                               const Shape& dh) {
  const Array of_x = rfft_forward({{-2, -1}}, x.broadcast_to(dy.shape), dy.shape);
  const Array of_dy = rfft_backward({{-2, -1}, true}, dy, dy.shape);
  Array sums = Array::complex(dh);
  for_each_offset(of_x.shape, broadcast_strides(dh, of_x.shape), [&](int64_t i, int64_t j) {
    const Complex term = std::conj(of_x.at(i)) * of_dy.at(i);
    sums.set(j, sums.at(j) + (desc.conjugate ? std::conj(term) : term));
  });
  return sums;
}

Array fft_conv_forward(const Array& x, const Array& w, const Shape& shape) {
  Array y(shape);
  for_each_causal_term(shape, x.shape, w.shape,
                       [&](int64_t t, int64_t s, int64_t j) { y[t] += w[j] * x[s]; });
  return y;
}

Array fft_conv_backward_data(const Array& dy, const Array& w) {
  Array dx(dy.shape);
  for_each_causal_term(dy.shape, dy.shape, w.shape,
                       [&](int64_t t, int64_t s, int64_t j) { dx[s] += w[j] * dy[t]; });
  return dx;
}

Array fft_conv_backward_filter(const Array& x, const Array& dy, const Shape& shape) {
  Array dw(shape);
  for_each_causal_term(dy.shape, x.shape, shape,
                       [&](int64_t t, int64_t s, int64_t j) { dw[j] += x[s] * dy[t]; });
  return dw;
}

Array sense_normal(const Array& x, const Array& maps, const Array& mask, const Shape& coils) {
  const auto times = [&](Array a, const Array& b) {
    for_each_offset(coils, broadcast_strides(b.shape, coils),
                    [&](int64_t i, int64_t j) { a.set(i, a.at(i) * b.at(j)); });
    return a;
  };
  const auto centered = [](const Array& a, bool inverse) {
    return fft({{-2, -1}, inverse, LAMINA_NORM_ORTHO, true, true}, a);
  };
  const Array images =
      centered(times(centered(times(x.broadcast_to(coils), maps), false), mask), true);
  const Array each = maps.broadcast_to(coils);
  Array y = Array::complex(x.shape);
  for_each_offset(coils, broadcast_strides(x.shape, coils), [&](int64_t i, int64_t j) {
    y.set(j, y.at(j) + std::conj(each.at(i)) * images.at(i));
  });
  return y;
}

Array project_modulus2_forward(const Array& x, const Array& modulus, const Shape& y,
                               bool residual) {
  Array spectrum = spectrum_of(x, y);
  for_each_offset(y, broadcast_strides(modulus.shape, y), [&](int64_t i, int64_t j) {
    const Complex projected = sign_of(spectrum.at(i)) * modulus[j];
    spectrum.set(i, residual ? spectrum.at(i) - projected : projected);
  });
  return from_spectrum(spectrum);
}

ProjectionGradients project_modulus2_backward(const Array& x, const Array& modulus, const Array& dy,
                                              bool residual) {
  const Array of_x = spectrum_of(x, dy.shape);
  Array gradient = spectrum_of(dy, dy.shape);
  Array dmodulus(dy.shape);
  for_each_offset(dy.shape, broadcast_strides(modulus.shape, dy.shape), [&](int64_t i, int64_t j) {
    const Complex sign = sign_of(of_x.at(i));
    const double radial = std::real(std::conj(sign) * gradient.at(i));
    const double gain = sign == 0.0 ? 0 : modulus[j] / std::abs(of_x.at(i));
    dmodulus[i] = (residual ? -radial : radial) / frame_points(dy.shape);
    const Complex projected = gain * (gradient.at(i) - radial * sign);
    gradient.set(i, residual ? gradient.at(i) - projected : projected);
  });
  return {from_spectrum(gradient), dmodulus};
}

}  // namespace lamina::test::reference
