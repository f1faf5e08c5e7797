/* Includes the file TH_TEMPLATE for the type that these macros describe, and then forgets them.
 *
 *   TH_NAME        Float for THFloatTensor
 *   TH_REAL        an element
 *   TH_SUM         a sum of elements; integer types have none, and no arithmetic
 *   TH_STATE_TYPE  for a type that lives on a device
 *   TH_IS_COMPLEX, TH_IS_CL */

#define TH_PASTE(a, b, c, d) a##b##c##d
#define TH_JOIN(a, b, c, d) TH_PASTE(a, b, c, d)
#define THTensor TH_JOIN(TH, TH_NAME, Tensor, )
#define THStorage TH_JOIN(TH, TH_NAME, Storage, )
#define THTensor_(function) TH_JOIN(TH, TH_NAME, Tensor_, function)
#define THStorage_(function) TH_JOIN(TH, TH_NAME, Storage_, function)
#define THNN_(function) TH_JOIN(THNN_, TH_NAME, function, )

/* A function takes a state first if one of its tensors lives on a device. */
#ifdef TH_STATE_TYPE
#define TH_STATE TH_STATE_TYPE *state,
#define TH_ONLY_STATE TH_STATE_TYPE* state
#define TH_STATE_OR(Other) TH_STATE_TYPE* state
#else
#define TH_STATE
#define TH_ONLY_STATE void
#define TH_STATE_OR(Other) Other* state
#endif

/* A norm, and its p. */
#ifdef TH_IS_COMPLEX
#define TH_NORM float
#define TH_ORDER float
#else
#define TH_NORM TH_SUM
#define TH_ORDER TH_REAL
#endif

#include TH_TEMPLATE

#undef TH_PASTE
#undef TH_JOIN
#undef THTensor
#undef THStorage
#undef THTensor_
#undef THStorage_
#undef THNN_
#undef TH_STATE
#undef TH_ONLY_STATE
#undef TH_STATE_OR
#undef TH_NORM
#undef TH_ORDER
#undef TH_NAME
#undef TH_REAL
#undef TH_SUM
#undef TH_STATE_TYPE
#undef TH_IS_COMPLEX
#undef TH_IS_CL
