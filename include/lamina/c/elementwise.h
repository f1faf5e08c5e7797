/* Element-wise functions of real and complex tensors. */
#ifndef LAMINA_C_ELEMENTWISE_H
#define LAMINA_C_ELEMENTWISE_H

#include <lamina/c/plan.h>

LAMINA_BEGIN_DECLARATIONS

typedef int32_t lamina_function;
enum {
  LAMINA_FILL = 0, /* scalar */
  /* a, from any type to its own or a complex one, and from any real type to a floating-point one */
  LAMINA_COPY = 1,

  /* Real floating-point types. In a gradient, a is dy. */
  LAMINA_RELU = 2,                     /* 0 where a < 0, else a */
  LAMINA_RELU_BACKWARD = 3,            /* 0 where b <= 0, else a; b is x or y */
  LAMINA_ELU = 4,                      /* scalar * (exp(a) - 1) where a <= 0, else a */
  LAMINA_ELU_BACKWARD = 5,             /* a * scalar * exp(b) where b <= 0, else a; b is x */
  LAMINA_ELU_BACKWARD_FROM_OUTPUT = 6, /* a * (b + scalar) where b <= 0, else a; b is y */
  LAMINA_TANH = 7,
  LAMINA_TANH_BACKWARD = 8, /* a * (1 - b^2); b is y */
  LAMINA_ABS_BACKWARD = 9,  /* a where b > 0, -a where b < 0, else scalar * a; b is x */

  /* Real values of a real or complex a. A complex y gets them with an imaginary part of 0. */
  LAMINA_ABS = 10,
  LAMINA_ABS_SQUARED = 11,
  LAMINA_ANGLE = 12,
  LAMINA_REAL = 13,
  LAMINA_IMAG = 14,
  /* 1 or -1: the sign of the imaginary part where that is not 0 and the real part is within 1e-6
   * of 0; else -1 for a negative real part, and 1 for any other. */
  LAMINA_HALF_PLANE = 15,

  LAMINA_CONJ = 16,
  LAMINA_SIGN = 17, /* a / |a|, and 0 for 0 */

  /* Real or complex operands of y's precision. scalar stands in for a or b where that is NULL. */
  LAMINA_ADD = 18,
  LAMINA_SUBTRACT = 19,
  LAMINA_MULTIPLY = 20,
  LAMINA_DIVIDE = 21,
  LAMINA_POWER = 22,     /* the principal value; 0^0 is 1, and 0^b is 0 where Re b > 0 */
  LAMINA_POLAR = 23,     /* a * exp(i * b), of real a and b */
  LAMINA_WITH_REAL = 24, /* a, with the real b for its real part */
  LAMINA_WITH_IMAG = 25, /* a, with the real b for its imaginary part */

  LAMINA_ADD_SCALED = 26,  /* a + scalar * b */
  LAMINA_ADDCMUL = 27,     /* a + scalar * b * c */
  LAMINA_ADDCDIV = 28,     /* a + scalar * b / c */
  LAMINA_MASKED_FILL = 29, /* scalar where b, of any real type, is not 0; else a */

  /* More activations of real floating-point types. */
  LAMINA_SILU = 30,        /* a * sigmoid(a) */
  LAMINA_GELU = 31,        /* a * (1 + erf(a / sqrt(2))) / 2 */
  LAMINA_GELU_TANH = 32,   /* a * (1 + tanh(sqrt(2 / pi) * (a + 0.044715 * a^3))) / 2 */
  LAMINA_SIGMOID = 33,     /* 1 / (1 + exp(-a)) */
  LAMINA_LEAKY_RELU = 34,  /* a where a > 0, else scalar * a */
  LAMINA_RELU6 = 35,       /* a, clamped to [0, 6] */
  LAMINA_HARDSWISH = 36,   /* a * relu6(a + 3) / 6 */
  LAMINA_HARDSIGMOID = 37, /* relu6(a + 3) / 6 */

  /* 1 with the probability scalar, and else 0, in float32. The draw is a hash of the bits of a and
   * b, the same on every device. A column and a row of distinct keys give independent draws. */
  LAMINA_BERNOULLI = 38,

  /* LAMINA_BACKWARD + f is the gradient of the activation f: a * f'(b), where a is dy and b is x.
   */
  LAMINA_BACKWARD = 256
};

/* The activations: the functions that have such a gradient, and that other operations can fuse. */
/* clang-format off */
#define LAMINA_EACH_ACTIVATION(f) \
  f(RELU) f(ELU) f(TANH) f(SILU) f(GELU) f(GELU_TANH) f(SIGMOID) f(LEAKY_RELU) f(RELU6) \
  f(HARDSWISH) f(HARDSIGMOID)
/* clang-format on */

/* The inputs broadcast to y's shape by NumPy's rules; those that the function does not take are
 * NULL. y may be the same view as an input. With alpha and beta, LAMINA_COPY is the scaled
 * addition that optimisers are made of. An integer y takes only alpha 1 and beta 0. */
typedef struct lamina_elementwise_desc {
  size_t struct_size;
  lamina_function function;
  int32_t reserved; /* 0 */
  double scalar[2]; /* real and imaginary parts */
} lamina_elementwise_desc;
#define LAMINA_ELEMENTWISE_DESC_INIT                          \
  {                                                           \
    sizeof(lamina_elementwise_desc), LAMINA_COPY, 0, { 0, 0 } \
  }

lamina_status lamina_plan_elementwise(lamina_device* device, const lamina_elementwise_desc* desc,
                                      const lamina_tensor* a, const lamina_tensor* b,
                                      const lamina_tensor* c, const lamina_tensor* y,
                                      const lamina_plan_options* options, lamina_plan** plan);

LAMINA_END_DECLARATIONS

#endif
