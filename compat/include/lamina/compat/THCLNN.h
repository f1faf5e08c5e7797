/* libTHCLNN: nn's layers for ClTensors. TH/layers.h lists them. */
#ifndef LAMINA_COMPAT_THCLNN_H
#define LAMINA_COMPAT_THCLNN_H

#include <lamina/compat/TH.h>

LAMINA_BEGIN_DECLARATIONS

#define TH_TEMPLATE <lamina/compat/TH/layers.h>
#define TH_NAME Cl
#define TH_STATE_TYPE THClState
#include <lamina/compat/TH/one_type.h>
#undef TH_TEMPLATE

LAMINA_END_DECLARATIONS

#endif
