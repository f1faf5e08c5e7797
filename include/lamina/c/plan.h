/* Tensors, and the plans that run on them. */
#ifndef LAMINA_C_PLAN_H
#define LAMINA_C_PLAN_H

#include <lamina/c/runtime.h>

LAMINA_BEGIN_DECLARATIONS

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
  /* For bindings: what messages should call each tensor parameter of the planner, in its order.
   * NULL, for the list or for an entry, keeps these headers' names. The plan copies them. */
  const char* const* operand_names;
} lamina_plan_options;
#define LAMINA_PLAN_OPTIONS_INIT \
  { sizeof(lamina_plan_options), NULL, -1, NULL }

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
/* The part of the plan cache's room that the plan takes, up to 1. A caller that keeps plans of its
 * own stays within the cache's bound on memory while their shares add up to at most 1. */
double lamina_plan_cache_share(const lamina_plan* plan);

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

LAMINA_END_DECLARATIONS

#endif
