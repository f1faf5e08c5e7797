/* Nearest and linear resizing of images and volumes. */
#ifndef LAMINA_C_RESIZE_H
#define LAMINA_C_RESIZE_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

typedef int32_t lamina_resize_mode;
enum {
  LAMINA_RESIZE_NEAREST = 0,
  LAMINA_RESIZE_BILINEAR = 1 /* linear along each axis, and so trilinear in a volume */
};

/* Where output t of p reads an axis of h pixels. Coordinates are clamped to the image, and
 * LAMINA_RESIZE_NEAREST takes the pixel that they fall in. */
typedef int32_t lamina_resize_grid;
enum {
  /* PyTorch's defaults: t * step for nearest, and (t + 0.5) * step - 0.5 for bilinear. */
  LAMINA_GRID_DEFAULT = 0,
  LAMINA_GRID_ALIGN_CORNERS = 1, /* bilinear: t * (h - 1) / (p - 1) */
  LAMINA_GRID_EXACT = 2,         /* nearest: (t + 0.5) * step */
  /* Bilinear, as in cuda-convnet2: t * step + (h - p * step) / 2, and at most h - 1.01. */
  LAMINA_GRID_CENTERED = 3
};

/* x is (n, c, h, w), and y, which gives the new size, is (n, c, p, q). Volumes have a depth before
 * the height in both. */
typedef struct lamina_resize_desc {
  size_t struct_size;
  lamina_resize_mode mode;
  lamina_resize_grid grid;
  double step[2];    /* input pixels for each output pixel; 0 means h / p and w / q */
  double depth_step; /* the same, for the depth of a volume */
} lamina_resize_desc;
#define LAMINA_RESIZE_DESC_INIT \
  { sizeof(lamina_resize_desc), LAMINA_RESIZE_NEAREST, LAMINA_GRID_DEFAULT, {0, 0}, 0 }

lamina_status lamina_plan_resize_forward(lamina_device* device, const lamina_resize_desc* desc,
                                         const lamina_tensor* x, const lamina_tensor* y,
                                         const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_resize_backward(lamina_device* device, const lamina_resize_desc* desc,
                                          const lamina_tensor* dy, const lamina_tensor* dx,
                                          const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
