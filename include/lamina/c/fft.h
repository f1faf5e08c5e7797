/* Fourier transforms, their shifts, and the fused transforms of imaging. */
#ifndef LAMINA_C_FFT_H
#define LAMINA_C_FFT_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

/* NumPy's scalings, named after the direction that divides by the number of points. */
typedef int32_t lamina_fft_norm;
enum {
  LAMINA_NORM_BACKWARD = 0,
  LAMINA_NORM_ORTHO = 1, /* both divide by its root */
  LAMINA_NORM_FORWARD = 2
};

/* y[k] = sum of x[j] * exp(-2 pi i j k / length) along each axis listed, with a plus sign in the
 * inverse. Lengths are arbitrary, and the other axes are a batch. x and y have one shape and one
 * complex type, and may be the same view. */
typedef struct lamina_fft_desc {
  size_t struct_size;
  int32_t axis_count;
  int32_t axes[LAMINA_MAX_RANK]; /* distinct; negative counts from the end */
  int32_t inverse;
  lamina_fft_norm norm;
  /* Non-zero where index length / 2 is the origin. Both together make the centred transform. */
  int32_t centered_input;  /* ifftshift before the transform */
  int32_t centered_output; /* fftshift after it */
  int32_t reserved;        /* 0 */
} lamina_fft_desc;
#define LAMINA_FFT_DESC_INIT \
  { sizeof(lamina_fft_desc), 1, {-1, 0, 0, 0, 0, 0, 0, 0}, 0, LAMINA_NORM_BACKWARD, 0, 0, 0 }

lamina_status lamina_plan_fft(lamina_device* device, const lamina_fft_desc* desc,
                              const lamina_tensor* x, const lamina_tensor* y,
                              const lamina_plan_options* options, lamina_plan** plan);

/* The same transform between a real signal and half of its spectrum. The last axis listed has n
 * points in the signal, and bins 0 to n / 2 in the spectrum. The signal has any real floating-point
 * type, and the spectrum is complex128 for float64, and otherwise complex64. x is the signal, or in
 * the inverse the spectrum, which is completed by symmetry: the part of it that no real signal has,
 * such as the imaginary part of bin 0, is ignored. */
typedef struct lamina_rfft_desc {
  size_t struct_size;
  int32_t axis_count;            /* at least 1 */
  int32_t axes[LAMINA_MAX_RANK]; /* distinct; negative counts from the end */
  int32_t inverse;
  lamina_fft_norm norm;
  int32_t reserved; /* 0 */
} lamina_rfft_desc;
#define LAMINA_RFFT_DESC_INIT \
  { sizeof(lamina_rfft_desc), 1, {-1, 0, 0, 0, 0, 0, 0, 0}, 0, LAMINA_NORM_BACKWARD, 0 }

lamina_status lamina_plan_rfft_forward(lamina_device* device, const lamina_rfft_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan);
/* The adjoint of the forward pass that has the same descriptor. */
lamina_status lamina_plan_rfft_backward(lamina_device* device, const lamina_rfft_desc* desc,
                                        const lamina_tensor* dy, const lamina_tensor* dx,
                                        const lamina_plan_options* options, lamina_plan** plan);

/* Moves element j of each axis listed to (j + length / 2) mod length, or back for the inverse. x
 * and y have one shape and any one type, and may be the same view. */
typedef struct lamina_fftshift_desc {
  size_t struct_size;
  int32_t axis_count;
  int32_t axes[LAMINA_MAX_RANK];
  int32_t inverse;
} lamina_fftshift_desc;
#define LAMINA_FFTSHIFT_DESC_INIT \
  { sizeof(lamina_fftshift_desc), 1, {-1, 0, 0, 0, 0, 0, 0, 0}, 0 }

lamina_status lamina_plan_fftshift(lamina_device* device, const lamina_fftshift_desc* desc,
                                   const lamina_tensor* x, const lamina_tensor* y,
                                   const lamina_plan_options* options, lamina_plan** plan);

/* y = ifft2(fft2(x) * h) over the last two axes. x and h broadcast to y's shape, and y may be the
 * same view as x. */
typedef struct lamina_filter2_desc {
  size_t struct_size;
  int32_t conjugate; /* non-zero: conj(h), which makes dx from dy */
  int32_t reserved;  /* 0 */
} lamina_filter2_desc;
#define LAMINA_FILTER2_DESC_INIT \
  { sizeof(lamina_filter2_desc), 0, 0 }

lamina_status lamina_plan_filter2_forward(lamina_device* device, const lamina_filter2_desc* desc,
                                          const lamina_tensor* x, const lamina_tensor* h,
                                          const lamina_tensor* y,
                                          const lamina_plan_options* options, lamina_plan** plan);
/* dh = conj(fft2(x)) * fft2(dy) / (points in a frame), summed over the axes that dh broadcasts
 * along. With conjugate, dh is conjugated too. */
lamina_status lamina_plan_filter2_backward_filter(lamina_device* device,
                                                  const lamina_filter2_desc* desc,
                                                  const lamina_tensor* x, const lamina_tensor* dy,
                                                  const lamina_tensor* dh,
                                                  const lamina_plan_options* options,
                                                  lamina_plan** plan);

/* y = irfft2(rfft2(x) * h). x and y are real, of one type, and have frames of one size. h has the
 * type of their spectra, and broadcasts to their shape; x broadcasts along the other axes. y may be
 * the same view as x. */
lamina_status lamina_plan_rfilter2_forward(lamina_device* device, const lamina_filter2_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* h,
                                           const lamina_tensor* y,
                                           const lamina_plan_options* options, lamina_plan** plan);
/* As for filter2, with rfft2, and twice as large in the bins that stand for two. */
lamina_status lamina_plan_rfilter2_backward_filter(lamina_device* device,
                                                   const lamina_filter2_desc* desc,
                                                   const lamina_tensor* x, const lamina_tensor* dy,
                                                   const lamina_tensor* dh,
                                                   const lamina_plan_options* options,
                                                   lamina_plan** plan);

/* The causal convolution y[t] = sum of w[j] * x[t - j] for j from 0 to t, along the last axis, in
 * which w has any length. Along the other axes, x and w broadcast to y's shape. x and y have one
 * real type, and may be the same view. w is float64 if they are, and otherwise of any other real
 * floating-point type. Each output reads the whole of its line. */
typedef struct lamina_fft_conv_desc {
  size_t struct_size;
} lamina_fft_conv_desc;
#define LAMINA_FFT_CONV_DESC_INIT \
  { sizeof(lamina_fft_conv_desc) }

lamina_status lamina_plan_fft_conv_forward(lamina_device* device, const lamina_fft_conv_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* w,
                                           const lamina_tensor* y,
                                           const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_fft_conv_backward_data(lamina_device* device,
                                                 const lamina_fft_conv_desc* desc,
                                                 const lamina_tensor* dy, const lamina_tensor* w,
                                                 const lamina_tensor* dx,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan);
lamina_status lamina_plan_fft_conv_backward_filter(lamina_device* device,
                                                   const lamina_fft_conv_desc* desc,
                                                   const lamina_tensor* x, const lamina_tensor* dy,
                                                   const lamina_tensor* dw,
                                                   const lamina_plan_options* options,
                                                   lamina_plan** plan);

/* The normal operator of parallel MRI, with centred transforms of the last two axes:
 *   y = sum over coils of conj(maps) * ifft2(mask * fft2(maps * x))
 * x and y are (..., 1, h, w), and maps and mask broadcast to (..., coils, h, w). mask has any real
 * or integer type, and the others one complex type. It is its own adjoint, so makes dx from dy. */
typedef struct lamina_sense_normal_desc {
  size_t struct_size;
} lamina_sense_normal_desc;
#define LAMINA_SENSE_NORMAL_DESC_INIT \
  { sizeof(lamina_sense_normal_desc) }

lamina_status lamina_plan_sense_normal(lamina_device* device, const lamina_sense_normal_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* maps,
                                       const lamina_tensor* mask, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan);

/* y = ifft2(sign(fft2(x)) * modulus) over the last two axes, where sign(0) is 0. modulus is real.
 * It and x broadcast to y's shape, and y may be the same view as x. */
typedef struct lamina_project_modulus2_desc {
  size_t struct_size;
  int32_t residual; /* non-zero: y is x less that projection */
  int32_t reserved; /* 0 */
} lamina_project_modulus2_desc;
#define LAMINA_PROJECT_MODULUS2_DESC_INIT \
  { sizeof(lamina_project_modulus2_desc), 0, 0 }

lamina_status lamina_plan_project_modulus2_forward(
    lamina_device* device, const lamina_project_modulus2_desc* desc, const lamina_tensor* x,
    const lamina_tensor* modulus, const lamina_tensor* y, const lamina_plan_options* options,
    lamina_plan** plan);
/* dx has dy's shape. So does dmodulus, a real side output that may be NULL. */
lamina_status lamina_plan_project_modulus2_backward(
    lamina_device* device, const lamina_project_modulus2_desc* desc, const lamina_tensor* x,
    const lamina_tensor* modulus, const lamina_tensor* dy, const lamina_tensor* dx,
    const lamina_tensor* dmodulus, const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
