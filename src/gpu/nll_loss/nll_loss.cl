// Negative log-likelihood and its gradient. At a usual batch, the launch is all that they cost.
//
// T, LABEL  element types of x and of the labels
// LOSS      that of the loss, or of the parts that a sum then makes it from
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/real_math.cl"
#include "gpu/lib/team.cl"

enum { x_view, label_view, class_view };

// Arguments has no 64-bit integer but index_t.
FUNCTION i64 from_words(u32 low, u32 high) { return (i64)((u64)high << 32 | low); }

#if FORWARD

// The groups take turns at the rows, GROUP_SIZE at a time, and each writes one sum.
KERNEL void nll_loss(INPUT(T, x), INPUT(LABEL, labels), OUTPUT(LOSS, loss), Loops rows, real alpha,
                     real beta, index_t classes, u32 ignored_low, u32 ignored_high,
                     index_t class_stride, int group_size_log2) {
  LOCATE(x);
  LOCATE(labels);
  LOCATE(loss);
  SHARED real scratch[GROUP_SIZE];
  real sum = 0;
  for (index_t row = global_id(); row < rows.count; row += group_count() * GROUP_SIZE) {
    const Offsets at = offsets_at(rows, row);
    const i64 label = labels[at.of[label_view]];
    if (label == from_words(ignored_low, ignored_high)) continue;
    const bool is_class = label >= 0 && label < classes;
    sum -= is_class ? TO_REAL(T, x[at.of[x_view] + (index_t)label * class_stride]) : REAL_NAN;
  }
  const Team team = join_team(group_size_log2, true);
  COMBINE_IN_TEAM(COMBINE_SUM, team, &sum, 1, scratch);
  if (team.member == 0) STORE_SCALED(LOSS, loss + group_id(), sum, alpha, beta);
}

#else

// One work-item for each element of dx.
KERNEL void nll_loss(OUTPUT(T, dx), INPUT(LABEL, labels), INPUT(LOSS, dloss), Loops elements,
                     real alpha, real beta, index_t classes, u32 ignored_low, u32 ignored_high,
                     int has_dloss) {
  LOCATE(dx);
  LOCATE(labels);
  LOCATE(dloss);
  if (global_id() >= elements.count) return;
  const Offsets at = offsets_at(elements, global_id());
  const i64 label = labels[at.of[label_view]];
  const real slope = has_dloss ? -TO_REAL(LOSS, *dloss) : -1;
  real gradient = label == at.of[class_view] ? slope : 0;
  if (label < 0 || label >= classes) gradient = REAL_NAN;
  if (label == from_words(ignored_low, ignored_high)) gradient = 0;
  STORE_SCALED(T, dx + at.of[x_view], gradient, alpha, beta);
}

#endif
