/* Batch, instance, group, layer and RMS normalisation, with a residual and an activation. */
#ifndef LAMINA_C_NORM_H
#define LAMINA_C_NORM_H

#include <lamina/c/elementwise.h>

LAMINA_BEGIN_DECLARATIONS

/* The kinds differ in which elements share a mean and a variance.
 *
 *   kind      x                 scale, bias   mean, spread   moments, sums
 *   BATCH     (n, c, ...)       (c)           (c)            (2, c)
 *   INSTANCE  (n, c, ...)       (c)           (n, c)         (2, n, c)
 *   GROUP     (n, c, ...)       (c)           (n, groups)    (2, n, c)
 *   LAYER     (rows, features)  (features)    (rows)
 *   RMS       as LAYER, but with no mean: it counts as 0
 *
 * features stands for the last `axes` axes, and rows for the others, if any. */
typedef int32_t lamina_norm_kind;
enum {
  LAMINA_BATCH_NORM = 0,
  LAMINA_INSTANCE_NORM = 1,
  LAMINA_GROUP_NORM = 2,
  LAMINA_LAYER_NORM = 3,
  LAMINA_RMS_NORM = 4
};

/* y = activation((x - mean) / sqrt(variance + epsilon) * scale + bias + residual)
 *
 * A NULL scale is 1, and a NULL bias or residual 0. Either every floating-point tensor is float64,
 * or each is any of float32, float16 and bfloat16. moments and sums never have 16 bits. */
typedef struct lamina_norm_desc {
  size_t struct_size;
  lamina_norm_kind kind;
  int32_t groups; /* of neighbouring channels; only GROUP reads it */
  int32_t axes;   /* only LAYER and RMS read it */
  /* Non-zero: use the mean and biased variance of x. 0, for BATCH and INSTANCE: use the running
   * ones, in which case INSTANCE means BATCH. */
  int32_t training;
  lamina_function activation;  /* LAMINA_COPY for none, or one of LAMINA_EACH_ACTIVATION */
  int32_t reserved;            /* 0 */
  double activation_parameter; /* that function's scalar */
  double epsilon;
  double momentum; /* the weight of this batch in the running statistics */
} lamina_norm_desc;
#define LAMINA_NORM_DESC_INIT \
  { sizeof(lamina_norm_desc), LAMINA_BATCH_NORM, 1, 1, 1, LAMINA_COPY, 0, 0, 1e-5, 0.1 }

/* Only x and y are required.
 *
 * moments holds each channel's mean and then its biased variance, as a convolution gives them. It
 * saves the pass that would find them.
 *
 * running_mean and running_variance, a pair, are (c), for BATCH and INSTANCE. Training moves them
 * towards the mean and the unbiased variance, averaged over the images for INSTANCE, unless x is
 * empty. saved_mean and saved_inverse_std, 1 / sqrt(variance + epsilon), are a pair of side outputs
 * of training; RMS has only the second.
 *
 * mask is a side output for ReLU, ReLU6 and leaky ReLU, of the kinds that have channels, when c is
 * a multiple of 8. It is uint8 of the shape (n, c / 8, ...). Bit c % 8 of an element is set where
 * the activation passes that channel's gradient unchanged. */
lamina_status lamina_plan_norm_forward(
    lamina_device* device, const lamina_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* bias, const lamina_tensor* residual,
    const lamina_tensor* moments, const lamina_tensor* running_mean,
    const lamina_tensor* running_variance, const lamina_tensor* y, const lamina_tensor* saved_mean,
    const lamina_tensor* saved_inverse_std, const lamina_tensor* mask,
    const lamina_plan_options* options, lamina_plan** plan);

/* In training, mean and spread are saved_mean and saved_inverse_std, or NULL to recompute them.
 * Otherwise they are the running mean and variance.
 *
 * The activation's derivative is worked out again from x, scale and bias. If forward had both an
 * activation and a residual, also pass one of: that residual; mask; or y, for ReLU, ReLU6 and a
 * leaky ReLU whose slope is not negative.
 *
 * sums holds each channel's sum of dy and then that of dy * (x - mean), as a convolution's
 * backward_data gives them. It saves the pass that would find them, and goes with no activation:
 * dy has been through its derivative already.
 *
 * alpha and beta apply to dx, dscale, dbias and dresidual, each of which may be NULL. */
lamina_status lamina_plan_norm_backward(lamina_device* device, const lamina_norm_desc* desc,
                                        const lamina_tensor* x, const lamina_tensor* scale,
                                        const lamina_tensor* bias, const lamina_tensor* mean,
                                        const lamina_tensor* spread, const lamina_tensor* residual,
                                        const lamina_tensor* y, const lamina_tensor* mask,
                                        const lamina_tensor* sums, const lamina_tensor* dy,
                                        const lamina_tensor* dx, const lamina_tensor* dscale,
                                        const lamina_tensor* dbias, const lamina_tensor* dresidual,
                                        const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
