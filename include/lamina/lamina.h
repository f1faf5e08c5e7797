/* Lamina's C interface. The headers that it includes are the reference for every operation.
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

#include <lamina/c/batch_norm.h>
#include <lamina/c/conv.h>
#include <lamina/c/elementwise.h>
#include <lamina/c/fft.h>
#include <lamina/c/fused_conv.h>
#include <lamina/c/lrn.h>
#include <lamina/c/nll_loss.h>
#include <lamina/c/norm.h>
#include <lamina/c/patches.h>
#include <lamina/c/plan.h>
#include <lamina/c/plan_list.h>
#include <lamina/c/pool.h>
#include <lamina/c/reduce.h>
#include <lamina/c/resize.h>
#include <lamina/c/response_norm.h>
#include <lamina/c/runtime.h>
#include <lamina/c/softmax.h>
#include <lamina/c/tuning.h>

#define LAMINA_VERSION_MAJOR 0
#define LAMINA_VERSION_MINOR 1
#define LAMINA_VERSION_PATCH 0

#endif
