// The small tensors of a normalisation: parameters, their gradients and statistics. Their types are
// known only at launch, so that they never cost a compilation.

enum { absent, holds_reals, holds_float16, holds_bfloat16 };
typedef struct {
  index_t format;
  index_t sample_stride, stride;
} Vector;

// Whatever its type, such a tensor arrives as IN_PLACE(u16, name).
FUNCTION real read_vector(GLOBAL const u16* data, Vector vector, index_t at, real otherwise) {
  if (vector.format == absent) return otherwise;
  if (vector.format == holds_reals) return ((GLOBAL const real*)data)[at];
  return vector.format == holds_float16 ? TO_REAL(float16_element, data[at])
                                        : TO_REAL(bfloat16_element, data[at]);
}

// As with STORE_SCALED, an old value whose weight is 0 may be NaN.
FUNCTION void write_vector(GLOBAL u16* data, Vector vector, index_t at, real value, real old,
                           real old_weight) {
  if (old_weight != 0) value += old_weight * old;
  if (vector.format == holds_reals) ((GLOBAL real*)data)[at] = value;
  if (vector.format == holds_float16) data[at] = to_float16_element((float)value);
  if (vector.format == holds_bfloat16) data[at] = to_bfloat16_element((float)value);
}

FUNCTION index_t place_in(Vector vector, index_t sample, index_t index) {
  return sample * vector.sample_stride + index * vector.stride;
}
