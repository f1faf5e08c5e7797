// One axis of a resizing kernel's tensors.
typedef struct {
  index_t input;
  index_t output;
  index_t source_stride;
  index_t result_stride;
} Axis;
