/* Cutting patches from an image and adding them back, as ptychography does. */
#ifndef LAMINA_C_PATCHES_H
#define LAMINA_C_PATCHES_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

/* patches is (..., n, p, q), and probe broadcasts to that shape. image is (..., h, w), and its
 * leading axes broadcast to those of patches. All three have one type: float32, float64 or complex.
 * corners is (n, 2), int32 or int64: the row and column of each patch's first pixel. Any values are
 * valid, since pixels outside the image read as zero and are not written. */
typedef struct lamina_patches_desc {
  size_t struct_size;
} lamina_patches_desc;
#define LAMINA_PATCHES_DESC_INIT \
  { sizeof(lamina_patches_desc) }

/* patches[k, i, j] = probe[k, i, j] * image[corners[k, 0] + i, corners[k, 1] + j] */
lamina_status lamina_plan_gather_patches(lamina_device* device, const lamina_patches_desc* desc,
                                         const lamina_tensor* image, const lamina_tensor* corners,
                                         const lamina_tensor* probe, const lamina_tensor* patches,
                                         const lamina_plan_options* options, lamina_plan** plan);
/* The adjoint: each pixel is the sum of conj(probe) * patches over the patches that cover it, taken
 * in a fixed order. So each of the two makes the gradient of the other's first input. */
lamina_status lamina_plan_scatter_patches(lamina_device* device, const lamina_patches_desc* desc,
                                          const lamina_tensor* patches,
                                          const lamina_tensor* corners, const lamina_tensor* probe,
                                          const lamina_tensor* image,
                                          const lamina_plan_options* options, lamina_plan** plan);
/* dprobe = conj(the image's pixels) * patches, summed over the axes that dprobe broadcasts along.
 * For gathering, pass the gradient of the patches; for scattering, that of the image. */
lamina_status lamina_plan_patches_backward_probe(
    lamina_device* device, const lamina_patches_desc* desc, const lamina_tensor* image,
    const lamina_tensor* corners, const lamina_tensor* patches, const lamina_tensor* dprobe,
    const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
