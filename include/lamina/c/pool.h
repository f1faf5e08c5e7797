/* Max and average pooling, over an image or a volume, or across channels. */
#ifndef LAMINA_C_POOL_H
#define LAMINA_C_POOL_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

typedef int32_t lamina_pool_mode;
enum {
  LAMINA_POOL_MAX = 0,              /* the first of equal values wins, or else the last NaN */
  LAMINA_POOL_AVERAGE = 1,          /* over the part of the window inside the padded image */
  LAMINA_POOL_AVERAGE_UNPADDED = 2, /* over the part inside the image */
  /* Starts from desc.lowest, with no winner. Only a greater value wins, so NaN never does. */
  LAMINA_POOL_MAX_OF_NUMBERS = 3
};

typedef int32_t lamina_rounding;
enum {
  LAMINA_ROUND_FLOOR = 0,
  LAMINA_ROUND_CEIL = 1,     /* less a last window that would start past the image */
  LAMINA_ROUND_EXPLICIT = 2, /* the output tensor gives the size */
  /* It gives the windows too: number i of p is [floor(i * h / p), ceil((i + 1) * h / p)). For
   * averages, with the window's fields at their defaults. */
  LAMINA_ROUND_ADAPTIVE = 3
};

typedef int32_t lamina_pool_axes;
enum {
  LAMINA_POOL_IMAGE = 0,
  /* For images. The first of each pair applies to the channels, and the second keeps its default. y
   * is (n, p, h, w), and the channels stand for the rows of an image of width 1. */
  LAMINA_POOL_CHANNELS = 1
};

typedef int32_t lamina_pool_ties;
enum {
  LAMINA_TIES_FIRST = 0, /* a window's gradient goes to the first pixel that holds its maximum */
  LAMINA_TIES_ALL = 1    /* each of them gets all of it */
};

/* x is (n, c, h, w); y and indices are (n, c, p, q). Padding never takes part in a maximum, and a
 * window with no pixel in it gives -infinity, or an average of 0, and no gradient.
 *
 * indices records each winner. As int32 or int64 it holds row * w + column in the image, or -1 for
 * none. As uint8, which is faster, it holds row * window[1] + column in the window, or 255. As
 * float32 it holds 1 more than as int32, as in Torch7. Averages have no indices.
 *
 * A volume is (n, c, d, h, w), a stack of d frames. The pairs are then for its height and width,
 * and the last five fields for its depth. An index counts the rows of all earlier frames too. */
typedef struct lamina_pool_desc {
  size_t struct_size;
  int64_t window[2];
  int64_t stride[2];
  int64_t pad_before[2];
  int64_t pad_after[2];
  int64_t dilation[2];
  lamina_pool_mode mode;
  lamina_rounding rounding;
  lamina_pool_axes axes;
  lamina_pool_ties ties; /* for lamina_plan_pool_backward_by_value */
  double lowest;         /* for LAMINA_POOL_MAX_OF_NUMBERS */
  int32_t divisor;       /* of every average, unless 0 */
  /* Non-zero: an empty window is divided by its extent like any other, as in Torch7. That gives
   * NaN where it starts just past the image, and zero further out. */
  int32_t divide_empty;
  /* Only volumes read these. A window, stride or dilation of 0 means 1. */
  int64_t depth_window;
  int64_t depth_stride;
  int64_t depth_pad_before;
  int64_t depth_pad_after;
  int64_t depth_dilation;
} lamina_pool_desc;
#define LAMINA_POOL_DESC_INIT                                                            \
  {                                                                                      \
    sizeof(lamina_pool_desc), {1, 1}, {1, 1}, {0, 0}, {0, 0}, {1, 1}, LAMINA_POOL_MAX,   \
        LAMINA_ROUND_FLOOR, LAMINA_POOL_IMAGE, LAMINA_TIES_FIRST, 0, 0, 0, 0, 0, 0, 0, 0 \
  }

/* Writes as many sizes as x has axes. */
lamina_status lamina_pool_output_shape(const lamina_pool_desc* desc, const lamina_tensor* x,
                                       int64_t* shape);
/* indices may be NULL. */
lamina_status lamina_plan_pool_forward(lamina_device* device, const lamina_pool_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* y,
                                       const lamina_tensor* indices,
                                       const lamina_plan_options* options, lamina_plan** plan);
/* An index that lies outside its own window passes no gradient. */
lamina_status lamina_plan_pool_backward(lamina_device* device, const lamina_pool_desc* desc,
                                        const lamina_tensor* dy, const lamina_tensor* indices,
                                        const lamina_tensor* dx, const lamina_plan_options* options,
                                        lamina_plan** plan);
/* The gradient of a maximum without indices: it goes to the pixels of x that equal y. Under
 * LAMINA_POOL_MAX, NaN equals NaN. */
lamina_status lamina_plan_pool_backward_by_value(lamina_device* device,
                                                 const lamina_pool_desc* desc,
                                                 const lamina_tensor* x, const lamina_tensor* y,
                                                 const lamina_tensor* dy, const lamina_tensor* dx,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
