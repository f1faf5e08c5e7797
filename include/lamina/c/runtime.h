/* Errors, devices, streams, memory, threads and caches. */
#ifndef LAMINA_C_RUNTIME_H
#define LAMINA_C_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define LAMINA_BEGIN_DECLARATIONS \
  extern "C" {                    \
  _Pragma("GCC visibility push(default)")
#define LAMINA_END_DECLARATIONS \
  _Pragma("GCC visibility pop") \
  }
#else
#define LAMINA_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)")
#define LAMINA_END_DECLARATIONS _Pragma("GCC visibility pop")
#endif

LAMINA_BEGIN_DECLARATIONS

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
/* Lines for people: each device found, and why each other back end or device is off. */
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
/* The same, but the host memory is in use until the stream reaches the end of the copy. */
lamina_status lamina_upload_async(lamina_stream* stream, lamina_address destination,
                                  const void* source, int64_t bytes);
lamina_status lamina_download_async(lamina_stream* stream, void* destination, lamina_address source,
                                    int64_t bytes);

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

LAMINA_END_DECLARATIONS

#endif
