// The formula of layer and RMS norm, for the two kernels that cover their rows.
//
// CENTRED      layer norm
// SUMS         sums the parameters' gradients
// SCALE, BIAS  their types, with HAS_SCALE, SCALE_PACKED and so on as in tensors.cl
#include "gpu/norm/tensors.cl"
#include "gpu/norm/vectors.cl"

#define APPLIES (HAS_RESULT || HAS_DRESIDUAL)

// The parameters are first read once a row has come, which would be a second wait for memory.
#define PREFETCH_PARAMETERS(scale, scale_step, bias, bias_step, features)    \
  if (group_id() < 8 && local_id() * 16 < (features)) {                      \
    if (HAS_SCALE) prefetch_to_l2((scale) + local_id() * 16 * (scale_step)); \
    if (HAS_BIAS) prefetch_to_l2((bias) + local_id() * 16 * (bias_step));    \
  }

// Their strides are those between neighbouring rows.
typedef struct {
  Vector mean, spread;
} Statistics;

typedef struct {
  real mean, inverse_std;
} Spread;

// From the means of the deviations from a centre, which find what rounding it lost, and of their
// squares.
FUNCTION Spread spread_about(real centre, real shift, real square, real epsilon) {
  const real variance = square - shift * shift;
  const Spread spread = {centre + shift, rsqrt((variance < 0 ? 0 : variance) + epsilon)};
  return spread;
}

// The elements of one pack on their way through the formula.
typedef struct {
  real standard[WIDTH];  // (x - mean) * inverse_std
  real scale[WIDTH];
  real outcome[WIDTH];  // y, or g
} Elements;

FUNCTION void set_element(Elements* e, int j, const Packs* packs, Tensors t, Spread spread,
                          real scale, real bias) {
  const real deviation = UNPACK(X, packs->x, j) - spread.mean;
  e->standard[j] = deviation * spread.inverse_std;
  e->scale[j] = scale;
  // In this order a scale of 0 hides even a deviation that would overflow.
  const real z = deviation * (spread.inverse_std * scale) + bias;
  e->outcome[j] = FORWARD
                      ? activate(ACTIVATION, activation_input(packs, j, z), t.activation_parameter)
                      : gated_dy(t, packs, j, z);
}

// Backward, a row sums scale * g as `plain`, and its products with the standardised x.
FUNCTION void add_element(real* plain, real* products, const Elements* e, int j) {
  if (CENTRED) *plain += e->outcome[j] * e->scale[j];
  *products += e->outcome[j] * e->scale[j] * e->standard[j];
}

// y, or dx from the means of those two.
FUNCTION real result_of(const Elements* e, int j, Spread spread, real plain, real product) {
  if (FORWARD) return e->outcome[j];
  return spread.inverse_std * (e->outcome[j] * e->scale[j] - (plain + e->standard[j] * product));
}
