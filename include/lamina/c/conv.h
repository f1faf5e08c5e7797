/* Convolution of images and volumes, and locally connected layers. */
#ifndef LAMINA_C_CONV_H
#define LAMINA_C_CONV_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

typedef int32_t lamina_activation;
enum { LAMINA_ACTIVATION_NONE = 0, LAMINA_ACTIVATION_RELU = 1 };

/* Cross-correlation with zero padding. Pairs are {height, width}.
 *
 *   x     (n, c, h, w)
 *   w     (k, c / groups, r, s), or (p, q, k, c / groups, r, s) for a locally connected layer
 *   y     (n, k, p, q)
 *   bias  NULL, or the shape of the result without n, or one value per channel of the result
 *
 * Volumes have a depth before the height: x is (n, c, d, h, w), w is (k, c / groups, t, r, s) and
 * y is (n, k, z, p, q). Their bias has one value per channel.
 *
 * All have one real floating-point type; 16-bit types accumulate in float32. */
typedef struct lamina_conv_desc {
  size_t struct_size;
  int64_t stride[2];
  int64_t pad_before[2]; /* negative padding crops */
  int64_t pad_after[2];
  int64_t dilation[2];
  int64_t groups;
  lamina_activation activation; /* applied after the bias, by the forward pass alone */
  int32_t allow_tf32;           /* float32 products may keep only 10 bits of each mantissa */
  /* For backward_filter with a dw of rank 6. The positions are cut into tiles of this size, the
   * last ones smaller, and dw[i, j] is the sum over tile (i, j) alone. 0 means 1. */
  int64_t filter_tile[2];
  /* For inference: a promise that w holds the same values in every run of the plan. The plan may
   * then pack w once, in its first run, and hold the copy until it is destroyed. Such a plan is
   * never taken from the plan cache, so keep it. backward_filter ignores this. */
  int64_t constant_filter;
  /* Lets the CPU use Winograd's transforms on 6 x 6 windows, which are often faster. A pixel's
   * rounding errors then reach outputs that do not read it, and sums of integers are not exact. */
  int64_t allow_winograd;
  /* Images ignore these. A stride or a dilation of 0 means 1. */
  int64_t depth_stride;
  int64_t depth_pad_before;
  int64_t depth_pad_after;
  int64_t depth_dilation;
} lamina_conv_desc;
#define LAMINA_CONV_DESC_INIT                                                               \
  {                                                                                         \
    sizeof(lamina_conv_desc), {1, 1}, {0, 0}, {0, 0}, {1, 1}, 1, LAMINA_ACTIVATION_NONE, 0, \
        {0, 0}, 0, 0, 0, 0, 0, 0                                                            \
  }

/* Writes as many sizes as x has axes. */
lamina_status lamina_conv_output_shape(const lamina_conv_desc* desc, const lamina_tensor* x,
                                       const lamina_tensor* w, int64_t* shape);
lamina_status lamina_plan_conv_forward(lamina_device* device, const lamina_conv_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* w,
                                       const lamina_tensor* bias, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan);
/* This is also the transposed convolution, which is what its bias is for. */
lamina_status lamina_plan_conv_backward_data(lamina_device* device, const lamina_conv_desc* desc,
                                             const lamina_tensor* dy, const lamina_tensor* w,
                                             const lamina_tensor* bias, const lamina_tensor* dx,
                                             const lamina_plan_options* options,
                                             lamina_plan** plan);
/* The bias gradient is lamina_plan_reduce of dy. */
lamina_status lamina_plan_conv_backward_filter(lamina_device* device, const lamina_conv_desc* desc,
                                               const lamina_tensor* x, const lamina_tensor* dy,
                                               const lamina_tensor* dw,
                                               const lamina_plan_options* options,
                                               lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
