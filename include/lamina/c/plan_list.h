/* Lists of plans, which run in one call and keep what passes between them in one workspace. */
#ifndef LAMINA_C_PLAN_LIST_H
#define LAMINA_C_PLAN_LIST_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

/* Where a step finds one of its tensors: offset bytes after the address in a slot. The slots below
 * the list's operand_count hold the addresses that each call brings. Any higher number names a
 * temporary, whose address is aligned to 16 bytes and whose size follows from the steps that use
 * it. Once the last of them is done, its memory serves other temporaries. */
typedef struct lamina_place {
  int64_t slot;
  int64_t offset;
} lamina_place;

/* The arguments of one lamina_plan_execute. The places of absent tensors are ignored. */
typedef struct lamina_step {
  const lamina_plan* plan;
  const lamina_place* operands;
  size_t operand_count;
  double alpha;
  double beta;
} lamina_step;

/* It holds no addresses of the caller's, and threads and streams may share it. */
typedef struct lamina_plan_list lamina_plan_list;

/* steps holds at least one, and their plans are all for one device. The list keeps what it needs,
 * so the plans may be destroyed. A temporary starts undefined at each call: the first step to use
 * it must write to it, with beta 0. */
lamina_status lamina_plan_list_create(const lamina_step* steps, size_t step_count,
                                      size_t operand_count, lamina_plan_list** list);
/* Queued work still completes. NULL is ignored. */
void lamina_plan_list_destroy(lamina_plan_list* list);

/* For the temporaries, and for the steps' own scratch memory. */
int64_t lamina_plan_list_workspace_bytes(const lamina_plan_list* list);

/* Has the effect of executing the steps in order, bit for bit. It checks the addresses of all steps
 * before it queues any, and a message names the step, as in "steps[2].y: overlaps x". workspace is
 * as for lamina_plan_execute.
 *
 * On CUDA, a call that repeats the addresses of an earlier one is a single launch, in which steps
 * that do not depend on each other run side by side. */
lamina_status lamina_plan_list_execute(const lamina_plan_list* list, lamina_stream* stream,
                                       const lamina_address* operands, size_t operand_count,
                                       const lamina_workspace* workspace);

LAMINA_END_DECLARATIONS

#endif
