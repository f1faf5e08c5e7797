// The step of channels.cl that has one work-item for each unit: from its parameters and its
// group's sums to the statistics, the gradients, and the line that maps its values.
//
// GROUPED     several channels share statistics
// SPREAD      and also their parameters: they are the pixels of one of the caller's channels
// ONE_SAMPLE  a unit's sums are its channel's, so this step completes the tensors of shape (c)
#include "gpu/norm/vectors.cl"
#include "gpu/norm/walk.cl"

// first_total and second_total are the running mean and variance, or dbias and dscale. mean and
// spread are the saved statistics, or outside training the running ones.
#define EACH_VECTOR(f) f(scale), f(bias), f(mean), f(spread), f(first_total), f(second_total)
typedef struct {
  Vector scale, bias, mean, spread, first_total, second_total;
} Vectors;

typedef struct {
  GLOBAL u16 *scale, *bias, *mean, *spread, *first_total, *second_total;
  Vectors vectors;
  index_t number, sample, channel, group;
  index_t member;  // its place in its group
  bool writes;     // many compute a group's statistics, and one of them writes the outputs
} Unit;

// A total becomes its weight times the unit's, plus `kept` times its old value.
typedef struct {
  real epsilon, per_value, first_weight, second_weight, kept;
} Factors;

#define READ(unit, name, index, otherwise)      \
  read_vector((unit).name, (unit).vectors.name, \
              place_in((unit).vectors.name, (unit).sample, index), otherwise)
#define WRITE(unit, name, index, value, old, old_weight) \
  write_vector((unit).name, (unit).vectors.name,         \
               place_in((unit).vectors.name, (unit).sample, index), value, old, old_weight)

#define MIXES_SCALES (GROUPED && !SPREAD)
#define CALLERS_CHANNEL(unit) (SPREAD ? (unit).group : (unit).channel)
#define WRITES_TOTALS (FINISHES && ONE_SAMPLE && !MIXES_SCALES && (TRAINING || !FORWARD))

// All that a unit reads of the vectors. It is loaded early, and at once, to hide the wait.
typedef struct {
  real scale, bias, mean, spread, first_total, second_total;
} Parameters;

FUNCTION Parameters read_parameters(Unit unit, Factors factors) {
  Parameters own = {READ(unit, scale, CALLERS_CHANNEL(unit), 1),
                    READ(unit, bias, CALLERS_CHANNEL(unit), 0),
                    0,
                    0,
                    0,
                    0};
  if (WRITES_TOTALS && unit.writes && factors.kept != 0) {
    own.first_total = READ(unit, first_total, CALLERS_CHANNEL(unit), 0);
    own.second_total = READ(unit, second_total, CALLERS_CHANNEL(unit), 0);
  }
  if (FORWARD && TRAINING) return own;
  own.mean = READ(unit, mean, unit.group, 0);
  own.spread = READ(unit, spread, unit.group, 0);
  return own;
}

FUNCTION real inverse_std_of(Parameters own, Factors factors) {
  return TRAINING ? own.spread : rsqrt(own.spread + factors.epsilon);
}

// Complete but for the terms of dx that the sums give.
FUNCTION Line line_of(Parameters own, Factors factors) {
  const Line line = {own.mean, inverse_std_of(own, factors) * own.scale, own.bias, 0, 0};
  return line;
}

// Backward, a group's sums weigh each channel by its scale.
FUNCTION Part weighted(Part part, real scale) {
  if (FORWARD || !MIXES_SCALES) return part;
  part.first *= scale;
  part.second *= scale;
  return part;
}

FUNCTION Line finish_unit(Unit unit, Parameters own, Part sums, Factors factors) {
#if FORWARD
  if (!TRAINING) return line_of(own, factors);
  const real first = own.mean = mean_of(sums), second = variance_of(sums);
  own.spread = rsqrt(second + factors.epsilon);
  if (unit.writes) {
    WRITE(unit, mean, unit.group, own.mean, 0, 0);
    WRITE(unit, spread, unit.group, own.spread, 0, 0);
  }
  const Line line = line_of(own, factors);
#else
  const real inverse_std = inverse_std_of(own, factors);
  const real first = sums.first, second = sums.second * inverse_std;
  Line line = line_of(own, factors);
  const real gain = MIXES_SCALES ? inverse_std : line.gain;
  line.offset = -gain * (first * factors.per_value);
  line.slope = -gain * (second * factors.per_value) * inverse_std;
#endif
  if (WRITES_TOTALS && unit.writes) {
    WRITE(unit, first_total, CALLERS_CHANNEL(unit), factors.first_weight * first, own.first_total,
          factors.kept);
    WRITE(unit, second_total, CALLERS_CHANNEL(unit), factors.second_weight * second,
          own.second_total, factors.kept);
  }
  return line;
}
