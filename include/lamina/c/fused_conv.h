/* Convolutions and linear layers, fused with the work that follows them in a network. */
#ifndef LAMINA_C_FUSED_CONV_H
#define LAMINA_C_FUSED_CONV_H

#include <lamina/c/elementwise.h>

LAMINA_BEGIN_DECLARATIONS

/* The fields that lamina_conv_desc has too, and x, w and y, mean what they do there. These plans
 * take only alpha 1 and beta 0. */
typedef struct lamina_fused_conv_desc {
  size_t struct_size;
  int64_t stride[2];
  int64_t pad_before[2];
  int64_t pad_after[2];
  int64_t dilation[2];
  int64_t groups;
  lamina_function activation; /* LAMINA_COPY for none */
  int32_t allow_tf32;
  double activation_parameter; /* leaky ReLU's slope, or ELU's alpha */
  int64_t constant_filter;
  int64_t allow_winograd;
  int64_t depth_stride;
  int64_t depth_pad_before;
  int64_t depth_pad_after;
  int64_t depth_dilation;
} lamina_fused_conv_desc;
#define LAMINA_FUSED_CONV_DESC_INIT                                                                \
  {                                                                                                \
    sizeof(lamina_fused_conv_desc), {1, 1}, {0, 0}, {0, 0}, {1, 1}, 1, LAMINA_COPY, 0, 0, 0, 0, 0, \
        0, 0, 0                                                                                    \
  }

/* y = activation(scale * conv(x, w) + shift + residual). All but x, w and y may be NULL.
 *
 *   scale, shift  (k), each of x's type or the accumulator: float32, or float64 for float64
 *   residual      like y
 *   saved         gets what the activation's gradient needs. If it is like y, that is the value
 *                 before the activation. If it is uint8 (n, k / 8, ...), it is a mask, for ReLU,
 *                 ReLU6 and leaky ReLU: bit k % 8 is 1 where the gradient passes unchanged.
 *   moments       gets the mean of y, then its biased variance, in the accumulator type: (2, k)
 *                 over all images, or (2, n, k) for each */
lamina_status lamina_plan_fused_conv_forward(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* x,
    const lamina_tensor* w, const lamina_tensor* scale, const lamina_tensor* shift,
    const lamina_tensor* residual, const lamina_tensor* y, const lamina_tensor* saved,
    const lamina_tensor* moments, const lamina_plan_options* options, lamina_plan** plan);

/* The gradient of x, carried on through the activation that made x:
 * dx = (conv_backward_data(dy, w) + other) * activation'(z). All but dy, w and dx may be NULL.
 *
 *   other         like dx: the gradient from x's other uses
 *   saved         gives z, in either form that the forward pass saves. Without it, z is a norm's
 *                 output: (norm_x - mean) * (inverse_std * norm_scale) + norm_bias
 *   norm_x        like dx
 *   mean, inverse_std      (c), or (n, g) where g divides c, in the accumulator type
 *   norm_scale, norm_bias  (c), each of dx's type or the accumulator
 *   sums          gets the sum of dx, then that of dx * (norm_x - mean), which is 0 without a
 *                 norm_x. It has the type and either shape of moments. */
lamina_status lamina_plan_fused_conv_backward_data(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan);

/* The same two for a transposed convolution. desc and w describe the convolution from y to x. */
lamina_status lamina_plan_fused_conv_transposed_forward(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* x,
    const lamina_tensor* w, const lamina_tensor* scale, const lamina_tensor* shift,
    const lamina_tensor* residual, const lamina_tensor* y, const lamina_tensor* saved,
    const lamina_tensor* moments, const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_fused_conv_transposed_backward_data(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan);

/* A linear layer is a 1 x 1 convolution whose channels are the last axis:
 *
 *   x  (..., c)
 *   w  (k, c)
 *   y  (..., k)
 *
 * The leading axes may have any strides, provided that they merge into three axes. A mask is
 * (..., k / 8). mean, inverse_std, moments and sums have their shapes without n. */
typedef struct lamina_linear_desc {
  size_t struct_size;
  lamina_function activation;
  int32_t allow_tf32;
  double activation_parameter;
  int64_t constant_filter;
} lamina_linear_desc;
#define LAMINA_LINEAR_DESC_INIT \
  { sizeof(lamina_linear_desc), LAMINA_COPY, 0, 0, 0 }

lamina_status lamina_plan_linear_forward(lamina_device* device, const lamina_linear_desc* desc,
                                         const lamina_tensor* x, const lamina_tensor* w,
                                         const lamina_tensor* scale, const lamina_tensor* shift,
                                         const lamina_tensor* residual, const lamina_tensor* y,
                                         const lamina_tensor* saved, const lamina_tensor* moments,
                                         const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_linear_backward_data(
    lamina_device* device, const lamina_linear_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan);
/* This one takes any alpha and beta, and ignores the activation. If x has a 16-bit type, dw may
 * also be float32, and then holds the sums unrounded. */
lamina_status lamina_plan_linear_backward_filter(lamina_device* device,
                                                 const lamina_linear_desc* desc,
                                                 const lamina_tensor* x, const lamina_tensor* dy,
                                                 const lamina_tensor* dw,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
