/* Lamina's C interface.
 *
 * A call has two steps. A planner, such as lamina_plan_conv_forward, checks a descriptor and its
 * tensors and chooses a kernel. lamina_plan_execute then queues that kernel on a stream. Plans are
 * cached, so planning before every call costs one table look-up.
 *
 * Every function that can fail returns a status and leaves its outputs untouched when it refuses
 * its arguments; lamina_last_error gives the reason. Nothing throws, aborts or prints (unless
 * LAMINA_LOG asks). All functions are thread-safe.
 *
 * A struct that starts with struct_size may gain fields: start from its _INIT macro.
 * Dimensions are named n (batch), c, h, w (input), k, p, q (output) and r, s (filter). */
#ifndef LAMINA_LAMINA_H
#define LAMINA_LAMINA_H

#include <stddef.h>
#include <stdint.h>

#define LAMINA_VERSION_MAJOR 0
#define LAMINA_VERSION_MINOR 1
#define LAMINA_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Status ---------------------------------------------------------------------------------- */

typedef int32_t lamina_status;
enum {
  LAMINA_OK = 0,
  LAMINA_INVALID_ARGUMENT = 1,
  LAMINA_INVALID_TYPE = 2,
  LAMINA_UNSUPPORTED = 3, /* valid, but past a limit or beyond this device */
  LAMINA_OUT_OF_MEMORY = 4,
  LAMINA_DEVICE_UNAVAILABLE = 5,
  LAMINA_DEVICE_ERROR = 6,
  LAMINA_INTERNAL_ERROR = 7
};

/* The message of this thread's latest failure, valid until its next one. */
const char* lamina_last_error(void);
/* "major.minor.patch" of the loaded library. */
const char* lamina_version(void);

/* ---- Devices --------------------------------------------------------------------------------- */

/* Devices, and the strings that describe them, live as long as the process. */
typedef struct lamina_device lamina_device;

/* name is "cpu", "cuda:N" or "opencl:N"; "cuda" and "opencl" mean the first. NULL means
 * LAMINA_DEVICE or, when that is unset, the best device present. Only the back end named is
 * started. */
lamina_status lamina_device_get(const char* name, lamina_device** device);
/* Stores up to capacity devices, best first, and sets *count to the number present. */
lamina_status lamina_device_list(lamina_device** devices, size_t capacity, size_t* count);
/* Lines for people: each device found, and why each other back end is off. */
lamina_status lamina_device_report(const char** report);
const char* lamina_device_name(const lamina_device* device);
const char* lamina_device_description(const lamina_device* device);
/* The CUcontext (the primary one) or cl_context in which caller-made memory and streams must
 * live; NULL for the CPU. */
lamina_status lamina_device_native(lamina_device* device, void** context);

/* ---- Streams --------------------------------------------------------------------------------- */

/* Work on one stream runs in order. On the CPU it is complete when the call returns. */
typedef struct lamina_stream lamina_stream;

lamina_status lamina_stream_create(lamina_device* device, lamina_stream** stream);
/* Borrows a CUstream (NULL is CUDA's default stream) or an in-order cl_command_queue. */
lamina_status lamina_stream_wrap(lamina_device* device, void* native, lamina_stream** stream);
/* Queued work still completes. NULL is ignored. */
void lamina_stream_destroy(lamina_stream* stream);
lamina_status lamina_stream_synchronize(lamina_stream* stream);
/* Holds back later work on stream until all that is now queued on other, a stream of the same
 * device, is complete. The host does not wait. */
lamina_status lamina_stream_wait(lamina_stream* stream, lamina_stream* other);
void* lamina_stream_native(const lamina_stream* stream);

/* ---- Memory ---------------------------------------------------------------------------------- */

/* A place in a device's memory. base is a host pointer, a CUDA device pointer or a cl_mem; offset
 * counts bytes. */
typedef struct lamina_address {
  void* base;
  int64_t offset;
} lamina_address;

typedef struct lamina_buffer lamina_buffer;

/* The contents start undefined. */
lamina_status lamina_buffer_create(lamina_device* device, int64_t bytes, lamina_buffer** buffer);
/* Safe while queued work still uses the buffer. NULL is ignored. */
void lamina_buffer_destroy(lamina_buffer* buffer);
lamina_address lamina_buffer_address(const lamina_buffer* buffer);
/* Both are ordered with the stream's other work, and are done with the host memory on return. */
lamina_status lamina_upload(lamina_stream* stream, lamina_address destination, const void* source,
                            int64_t bytes);
lamina_status lamina_download(lamina_stream* stream, void* destination, lamina_address source,
                              int64_t bytes);

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef int32_t lamina_dtype;
enum {
  LAMINA_FLOAT32 = 0,
  LAMINA_FLOAT64 = 1,
  LAMINA_FLOAT16 = 2,
  LAMINA_BFLOAT16 = 3,
  LAMINA_COMPLEX64 = 4,
  LAMINA_COMPLEX128 = 5,
  LAMINA_UINT8 = 6,
  LAMINA_INT32 = 7,
  LAMINA_INT64 = 8
};

/* Bytes per element; 0 for an unknown type. */
int64_t lamina_dtype_size(lamina_dtype dtype);

enum { LAMINA_MAX_RANK = 8 };

/* A strided view. Shapes are always in the logical order that an operation states; the strides,
 * which count elements, say whether memory is NCHW, NHWC, CHWN or anything else. They may be
 * negative, and zero in inputs. address is that of the element at index 0 and is a multiple of
 * the element size. */
typedef struct lamina_tensor {
  lamina_address address;
  lamina_dtype dtype;
  int32_t rank;
  int64_t shape[LAMINA_MAX_RANK];
  int64_t strides[LAMINA_MAX_RANK];
} lamina_tensor;

/* Describes packed row-major memory. */
lamina_status lamina_tensor_init(lamina_tensor* tensor, lamina_address address, lamina_dtype dtype,
                                 int32_t rank, const int64_t* shape);

/* ---- Plans ----------------------------------------------------------------------------------- */

/* A kernel chosen for one device, descriptor and set of types, shapes, strides and alignments. It
 * holds no addresses, and threads and streams may share it. A planner reads addresses only for
 * their alignment; a NULL base stands for memory aligned to 16 bytes. */
typedef struct lamina_plan lamina_plan;

/* Planners take NULL for the defaults. */
typedef struct lamina_plan_options {
  size_t struct_size;
  const char* candidate;       /* force the kernel of this name; NULL picks the fastest */
  int64_t max_workspace_bytes; /* negative: no limit */
} lamina_plan_options;
#define LAMINA_PLAN_OPTIONS_INIT \
  { sizeof(lamina_plan_options), NULL, -1 }

typedef struct lamina_workspace {
  lamina_address address; /* aligned to 16 bytes */
  int64_t bytes;
} lamina_workspace;

/* Queues output = alpha * result + beta * output. With beta 0 the old contents are never read.
 * Side outputs (indices, denominators) are overwritten, unscaled.
 *
 * operands holds one address for each tensor parameter of the planner, in the same order; those
 * of absent tensors are ignored. Each must be as well aligned as the one planned. An output may
 * not overlap another operand, except where the operation says that it works in place.
 *
 * With a NULL workspace the stream supplies scratch memory, which it keeps until destroyed. Pass
 * your own while capturing a CUDA graph. */
lamina_status lamina_plan_execute(const lamina_plan* plan, lamina_stream* stream,
                                  const lamina_address* operands, size_t operand_count,
                                  double alpha, double beta, const lamina_workspace* workspace);
/* NULL is ignored. */
void lamina_plan_destroy(lamina_plan* plan);

int64_t lamina_plan_workspace_bytes(const lamina_plan* plan);
/* The name of the kernel chosen. */
const char* lamina_plan_name(const lamina_plan* plan);
/* The work that the operation needs by the direct method, with each operand moved once. */
double lamina_plan_flops(const lamina_plan* plan);
double lamina_plan_bytes(const lamina_plan* plan);

/* One of the kernels that the planner considered. The strings live as long as the plan. */
typedef struct lamina_candidate {
  size_t struct_size;
  const char* name;
  const char* refusal; /* why it does not apply; NULL when it does */
  double estimated_seconds;
  int64_t workspace_bytes;
} lamina_candidate;
#define LAMINA_CANDIDATE_INIT \
  { sizeof(lamina_candidate), NULL, NULL, 0, 0 }

size_t lamina_plan_candidate_count(const lamina_plan* plan);
lamina_status lamina_plan_candidate(const lamina_plan* plan, size_t index,
                                    lamina_candidate* candidate);

/* ---- Convolution and locally connected layers ------------------------------------------------ */

typedef int32_t lamina_activation;
enum { LAMINA_ACTIVATION_NONE = 0, LAMINA_ACTIVATION_RELU = 1 };

/* Cross-correlation with zero padding. Pairs are {height, width}.
 *
 *   x     (n, c, h, w)
 *   w     (k, c / groups, r, s), or (p, q, k, c / groups, r, s) for a locally connected layer
 *   y     (n, k, p, q)
 *   bias  NULL, or the shape of the result without n, or one value per channel of the result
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
} lamina_conv_desc;
#define LAMINA_CONV_DESC_INIT \
  { sizeof(lamina_conv_desc), {1, 1}, {0, 0}, {0, 0}, {1, 1}, 1, LAMINA_ACTIVATION_NONE, 0 }

lamina_status lamina_conv_output_shape(const lamina_conv_desc* desc, const lamina_tensor* x,
                                       const lamina_tensor* w, int64_t shape[4]);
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

/* ---- Pooling --------------------------------------------------------------------------------- */

typedef int32_t lamina_pool_mode;
enum { LAMINA_POOL_MAX = 0 /* the first of equal values wins; NaN beats numbers */ };

typedef int32_t lamina_rounding;
enum {
  LAMINA_ROUND_FLOOR = 0,
  LAMINA_ROUND_CEIL = 1,    /* less a last window that would start past the image */
  LAMINA_ROUND_EXPLICIT = 2 /* the output tensor gives the size */
};

/* x is (n, c, h, w); y and indices are (n, c, p, q). Padding never takes part in a maximum, and a
 * window with no pixel in it gives -infinity and no gradient.
 *
 * indices records each winner. As int32 or int64 it holds row * w + column in the image, or -1 for
 * none. As uint8, which is faster, it holds row * window[1] + column in the window, or 255. */
typedef struct lamina_pool_desc {
  size_t struct_size;
  int64_t window[2];
  int64_t stride[2];
  int64_t pad_before[2];
  int64_t pad_after[2];
  int64_t dilation[2];
  lamina_pool_mode mode;
  lamina_rounding rounding;
} lamina_pool_desc;
#define LAMINA_POOL_DESC_INIT                                                          \
  {                                                                                    \
    sizeof(lamina_pool_desc), {1, 1}, {1, 1}, {0, 0}, {0, 0}, {1, 1}, LAMINA_POOL_MAX, \
        LAMINA_ROUND_FLOOR                                                             \
  }

lamina_status lamina_pool_output_shape(const lamina_pool_desc* desc, const lamina_tensor* x,
                                       int64_t shape[4]);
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

/* ---- Local response normalisation across channels -------------------------------------------- */

typedef int32_t lamina_lrn_window;
enum {
  LAMINA_LRN_EXTRA_BELOW = 0, /* an even window reaches further down, as in PyTorch */
  LAMINA_LRN_EXTRA_ABOVE = 1  /* further up, as in ONNX and Torch7 */
};

/* denominator = k + alpha / size * (sum of x^2 over size channels); y = x * denominator^-beta.
 * All tensors are (n, c, h, w). */
typedef struct lamina_lrn_desc {
  size_t struct_size;
  int64_t size;
  double alpha;
  double beta;
  double k;
  lamina_lrn_window window;
  int32_t reserved; /* 0 */
} lamina_lrn_desc;
#define LAMINA_LRN_DESC_INIT \
  { sizeof(lamina_lrn_desc), 5, 1e-4, 0.75, 1.0, LAMINA_LRN_EXTRA_BELOW, 0 }

/* denominator may be NULL in both passes, which is faster: the backward pass recomputes it. */
lamina_status lamina_plan_lrn_forward(lamina_device* device, const lamina_lrn_desc* desc,
                                      const lamina_tensor* x, const lamina_tensor* y,
                                      const lamina_tensor* denominator,
                                      const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_lrn_backward(lamina_device* device, const lamina_lrn_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* denominator,
                                       const lamina_tensor* dy, const lamina_tensor* dx,
                                       const lamina_plan_options* options, lamina_plan** plan);

/* ---- Softmax --------------------------------------------------------------------------------- */

/* All tensors have one shape. The output may be the same view as an input. */
typedef struct lamina_softmax_desc {
  size_t struct_size;
  int32_t axis; /* negative counts from the end */
  int32_t log;  /* non-zero: log-softmax */
} lamina_softmax_desc;
#define LAMINA_SOFTMAX_DESC_INIT \
  { sizeof(lamina_softmax_desc), -1, 0 }

lamina_status lamina_plan_softmax_forward(lamina_device* device, const lamina_softmax_desc* desc,
                                          const lamina_tensor* x, const lamina_tensor* y,
                                          const lamina_plan_options* options, lamina_plan** plan);
lamina_status lamina_plan_softmax_backward(lamina_device* device, const lamina_softmax_desc* desc,
                                           const lamina_tensor* y, const lamina_tensor* dy,
                                           const lamina_tensor* dx,
                                           const lamina_plan_options* options, lamina_plan** plan);

/* ---- Negative log-likelihood ----------------------------------------------------------------- */

/* loss = -(sum over i of x[i, labels[i]]); alpha = 1 / n makes it a mean. x is (n, classes),
 * labels is (n) of an integer type, and loss has one element. A label that is neither a class nor
 * ignore_label makes the loss, and its row of dx, NaN. */
typedef struct lamina_nll_loss_desc {
  size_t struct_size;
  int64_t ignore_label;
} lamina_nll_loss_desc;
#define LAMINA_NLL_LOSS_DESC_INIT \
  { sizeof(lamina_nll_loss_desc), -100 }

lamina_status lamina_plan_nll_loss_forward(lamina_device* device, const lamina_nll_loss_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* labels,
                                           const lamina_tensor* loss,
                                           const lamina_plan_options* options, lamina_plan** plan);
/* A NULL dloss means 1. */
lamina_status lamina_plan_nll_loss_backward(lamina_device* device, const lamina_nll_loss_desc* desc,
                                            const lamina_tensor* labels, const lamina_tensor* dloss,
                                            const lamina_tensor* dx,
                                            const lamina_plan_options* options, lamina_plan** plan);

/* ---- Element-wise functions ------------------------------------------------------------------ */

typedef int32_t lamina_function;
enum {
  LAMINA_FILL = 0,         /* scalar */
  LAMINA_COPY = 1,         /* a, from any real type to any floating-point type or to its own */
  LAMINA_RELU = 2,         /* 0 where a < 0, else a */
  LAMINA_RELU_BACKWARD = 3 /* 0 where b <= 0, else a; a is dy, and b is x or y */
};

/* The inputs broadcast to y's shape by NumPy's rules; those that the function does not take are
 * NULL. y may be the same view as an input. With alpha and beta, LAMINA_COPY is the scaled
 * addition that optimisers are made of. An integer y takes only alpha 1 and beta 0. */
typedef struct lamina_elementwise_desc {
  size_t struct_size;
  lamina_function function;
  int32_t reserved; /* 0 */
  double scalar[2]; /* real and imaginary parts */
} lamina_elementwise_desc;
#define LAMINA_ELEMENTWISE_DESC_INIT                          \
  {                                                           \
    sizeof(lamina_elementwise_desc), LAMINA_COPY, 0, { 0, 0 } \
  }

lamina_status lamina_plan_elementwise(lamina_device* device, const lamina_elementwise_desc* desc,
                                      const lamina_tensor* a, const lamina_tensor* b,
                                      const lamina_tensor* c, const lamina_tensor* y,
                                      const lamina_plan_options* options, lamina_plan** plan);

/* ---- Reductions ------------------------------------------------------------------------------ */

typedef int32_t lamina_reduction;
enum { LAMINA_REDUCE_SUM = 0 };

/* y broadcasts to x's shape, and the axes that it broadcasts along are the ones reduced: a y of
 * (k, 1, 1) makes the bias gradient from a dy of (n, k, p, q). */
typedef struct lamina_reduce_desc {
  size_t struct_size;
  lamina_reduction reduction;
  int32_t reserved; /* 0 */
} lamina_reduce_desc;
#define LAMINA_REDUCE_DESC_INIT \
  { sizeof(lamina_reduce_desc), LAMINA_REDUCE_SUM, 0 }

lamina_status lamina_plan_reduce(lamina_device* device, const lamina_reduce_desc* desc,
                                 const lamina_tensor* x, const lamina_tensor* y,
                                 const lamina_plan_options* options, lamina_plan** plan);

/* ---- CPU threads ----------------------------------------------------------------------------- */

/* The thread count of plans made from now on, at most 1024. 0 restores the default:
 * LAMINA_NUM_THREADS, or the processors that this process may use. */
lamina_status lamina_set_num_threads(int32_t count);
lamina_status lamina_get_num_threads(int32_t* count);

/* A host's own thread pool. It must call body on ranges that cover [0, count) exactly once, on any
 * threads, and return when all are done. body does not throw. */
typedef void (*lamina_range_body)(int64_t begin, int64_t end, void* argument);
typedef void (*lamina_parallel_for)(void* context, int64_t count, lamina_range_body body,
                                    void* argument);
/* A NULL parallel_for restores Lamina's pool, which survives fork. */
void lamina_set_parallel_for(lamina_parallel_for parallel_for, void* context);

/* ---- Caches ---------------------------------------------------------------------------------- */

/* Compiled GPU kernels are kept on disk, in LAMINA_CACHE_DIR or else in lamina under the user's
 * cache folder. *directory is valid until this thread's next call of the function. */
lamina_status lamina_kernel_cache_info(const char** directory, int64_t* entries, int64_t* bytes);
lamina_status lamina_kernel_cache_clear(void);
/* Forgets the cached plans. Those that callers hold stay valid. */
void lamina_plan_cache_clear(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
