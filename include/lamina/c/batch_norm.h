/* Plain batch normalisation. norm.h has the other kinds, and fuses activations and residuals. */
#ifndef LAMINA_C_BATCH_NORM_H
#define LAMINA_C_BATCH_NORM_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

/* y = (x - mean) / sqrt(variance + epsilon) * scale + bias, for each channel.
 *
 * x, y and their gradients are (n, c, ...), and the other tensors are (c). Their types mix as in
 * norm.h. A NULL scale is 1 and a NULL bias 0. */
typedef struct lamina_batch_norm_desc {
  size_t struct_size;
  double epsilon;
  double momentum;  /* the weight of this batch in the running statistics */
  int32_t training; /* non-zero: use the batch's mean and biased variance; 0: the running ones */
  int32_t reserved; /* 0 */
} lamina_batch_norm_desc;
#define LAMINA_BATCH_NORM_DESC_INIT \
  { sizeof(lamina_batch_norm_desc), 1e-5, 0.1, 1, 0 }

/* Training updates running_mean, and running_variance with the unbiased variance, unless both are
 * NULL or the batch is empty. saved_mean and saved_inverse_std, 1 / sqrt(variance + epsilon), are
 * side outputs of training; they too are optional as a pair. */
lamina_status lamina_plan_batch_norm_forward(
    lamina_device* device, const lamina_batch_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* bias, const lamina_tensor* running_mean,
    const lamina_tensor* running_variance, const lamina_tensor* y, const lamina_tensor* saved_mean,
    const lamina_tensor* saved_inverse_std, const lamina_plan_options* options, lamina_plan** plan);
/* In training, mean and spread are saved_mean and saved_inverse_std, or NULL to recompute them.
 * Otherwise they are the running mean and variance. alpha and beta apply to dx, dscale and dbias,
 * each of which may be NULL. */
lamina_status lamina_plan_batch_norm_backward(
    lamina_device* device, const lamina_batch_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* mean, const lamina_tensor* spread,
    const lamina_tensor* dy, const lamina_tensor* dx, const lamina_tensor* dscale,
    const lamina_tensor* dbias, const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
