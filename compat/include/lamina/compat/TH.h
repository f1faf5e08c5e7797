/* libTHlamina: the tensors that libccn2, libTHCLNN, libTHZC and libTHCUNN take.
 *
 * Struct layouts, names and signatures are Torch7's, but the tensors are Lamina's own: they cannot
 * be shared with a real cutorch or cltorch. TH/declarations.h lists the functions of each type.
 * Torch7's libTH may be in the same process: each library's own calls reach its own functions.
 *
 *   on the host    Byte, Char, Short, Int, Long, Float, Double, ZFloat
 *   on a device    Cuda, CudaHalf, CudaDouble, ZCuda (with a THCState), Cl (with a THClState)
 *
 * Indices and dimensions count from 0. Host tensors, host storages and lists of sizes may be
 * structs that the caller built. So may a Cuda or ZCuda storage, on memory of the default state's
 * device; it is then never resized or freed. */
#ifndef LAMINA_COMPAT_TH_H
#define LAMINA_COMPAT_TH_H

#include <lamina/c/runtime.h>
#include <stdbool.h>

LAMINA_BEGIN_DECLARATIONS

/* ---- Errors ---------------------------------------------------------------------------------- */

/* A call that fails has changed nothing and holds nothing when it calls the handler, which may
 * therefore longjmp, throw or raise a Lua error. If the handler returns, so does the call, with 0
 * or NULL. A bad argument goes to the argument handler, or to the other where there is none. With
 * neither, the message goes to standard output and the process exits with status 255. */
typedef void (*THErrorHandlerFunction)(const char* message, void* data);
typedef void (*THArgErrorHandlerFunction)(int argNumber, const char* message, void* data);

/* For the calling thread. NULL removes the handler. */
void THSetErrorHandler(THErrorHandlerFunction handler, void* data);
void THSetArgErrorHandler(THArgErrorHandlerFunction handler, void* data);
/* For threads that have none of their own. */
void THSetDefaultErrorHandler(THErrorHandlerFunction handler, void* data);
void THSetDefaultArgErrorHandler(THArgErrorHandlerFunction handler, void* data);

void _THError(const char* file, int line, const char* format, ...);
void _THArgCheck(const char* file, int line, int condition, int argNumber, const char* format, ...);

/* ---- States ---------------------------------------------------------------------------------- */

/* A device, and the stream on it that calls queue their work on. NULL is the default state. Its
 * device is LAMINA_DEVICE; if that is unset, the best device, or for a THClState the best OpenCL
 * device where there is one. */
typedef struct THCState THCState;
typedef struct THClState THClState;

THCState* THCState_alloc(void);
/* device is a name such as "cuda:1", or NULL for that of the default state. */
THCState* THCState_allocOnDevice(const char* device);
void THCState_free(THCState* state);
/* These start the device, and wait for it. Neither is needed. */
void THCudaInit(THCState* state);
void THCudaShutdown(THCState* state);

/* Stream 0 is shared by all states of the device; on CUDA it is the default stream. Streams 1 to
 * count, at most 1024, are the state's own, and never wait for stream 0. */
void THCState_reserveStreams(THCState* state, int count, int nonBlocking);
int THCState_getNumStreams(THCState* state);
void THCState_setCurrentStreamIndex(THCState* state, int index);
int THCState_getCurrentStreamIndex(THCState* state);
/* A cudaStream_t or a cl_command_queue; NULL on the CPU. */
void* THCState_getCurrentStream(THCState* state);
/* Waits for all of the state's streams. */
void THCState_synchronize(THCState* state);
/* For mixing these calls with those of lamina.h. */
lamina_device* THCState_laminaDevice(THCState* state);
lamina_stream* THCState_laminaStream(THCState* state);

THClState* THClState_allocOnDevice(const char* device);
void THClState_free(THClState* state);
void THClState_synchronize(THClState* state);
lamina_device* THClState_laminaDevice(THClState* state);
lamina_stream* THClState_laminaStream(THClState* state);

/* ---- Half precision -------------------------------------------------------------------------- */

/* IEEE binary16, which cutorch calls half. It is passed by value, as an integer would be. */
typedef struct THHalf {
  unsigned short x;
} THHalf;

THHalf THC_float2half(float value);
float THC_half2float(THHalf value);

/* ---- Storages and tensors -------------------------------------------------------------------- */

typedef struct THAllocator {
  void* (*malloc)(void* context, ptrdiff_t bytes);
  void* (*realloc)(void* context, void* data, ptrdiff_t bytes);
  void (*free)(void* context, void* data);
} THAllocator;

enum { TH_STORAGE_REFCOUNTED = 1, TH_STORAGE_RESIZABLE = 2, TH_STORAGE_FREEMEM = 4 };
enum { TH_TENSOR_REFCOUNTED = 1, TH_MAX_DIMENSIONS = 25 };

/* What the storages of this library own, on the host and on all devices. A garbage collector can
 * watch it. */
ptrdiff_t THStorage_bytesInUse(void);

#define TH_TEMPLATE <lamina/compat/TH/structs.h>
#include <lamina/compat/TH/each_type.h>
#define TH_TEMPLATE <lamina/compat/TH/declarations.h>
#include <lamina/compat/TH/each_type.h>

LAMINA_END_DECLARATIONS

#endif
