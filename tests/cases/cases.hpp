// The case lists, and the types and layouts in which a case can be run.
#pragma once

#include "conformance/problem.hpp"

namespace lamina::test {

struct Type {
  const char* name;
  lamina_dtype dtype;
  bool allow_tf32 = false;
};

inline constexpr Type f64{"f64", LAMINA_FLOAT64};
inline constexpr Type f32{"f32", LAMINA_FLOAT32};
inline constexpr Type tf32{"tf32", LAMINA_FLOAT32, true};
inline constexpr Type f16{"f16", LAMINA_FLOAT16};
inline constexpr Type bf16{"bf16", LAMINA_BFLOAT16};
inline constexpr Type c64{"c64", LAMINA_COMPLEX64};
inline constexpr Type c128{"c128", LAMINA_COMPLEX128};

struct Layout {
  std::string name;
  View inputs;
  View outputs = inputs;
};

// In tensors of a lower rank, the orders skip the missing axes: batch_last transposes a matrix.
Layout planar();       // NCHW
Layout interleaved();  // NHWC
Layout batch_last();   // CHWN
Layout mixed();        // NCHW in, NHWC out
Layout misaligned();   // NCHW, one element past an aligned address
Layout misaligned_interleaved();
Layout sliced();     // NHWC with gaps that keep each pixel aligned, like a slice of the channels
Layout strided();    // gaps between all elements
Layout reversed();   // negative strides
Layout broadcast();  // inputs repeat along axes 0 and 3

// A view of images as one of (n, c, d, h, w), with the depth just outside the height.
View in_volumes(View view);

// The operand of an operation on images or volumes, with in_volumes where it has five axes.
Operand spatial(Operand operand);

struct Variant {
  Type type;
  Layout (*layout)();
  Tier tier = Tier::standard;

  Operand input(const char* name, const Shape& shape) const;
  Operand result(const char* name, const Shape& shape, const char* in_place_of = "") const;
  Operand side_output(const char* name, const Shape& shape) const;
};

using Variants = std::vector<Variant>;

Variant random_variant(Random& random);
// Every layout in float32, and every other type in NCHW and NHWC. Three of them are quick.
Variants every_variant();

// The cases of one operation.
class CaseList {
 public:
  using MakeProblem = std::function<Problem(const Variant&)>;
  struct Pass {
    const char* name;
    MakeProblem problem;
  };

  CaseList(const char* operation, std::vector<Case>& cases)
      : operation_(operation), cases_(cases) {}

  // Adds NAME_TYPE_LAYOUT/PASS for each variant and pass.
  void add(const std::string& name, const Variants& variants, const std::vector<Pass>& passes);

 private:
  const char* operation_;
  std::vector<Case>& cases_;
};

// Marks a pass's problems as ones that may overflow.
CaseList::MakeProblem overflowing(CaseList::MakeProblem make);

// A bound on the rounding error in a sum of terms, relative to the sum of their magnitudes. Errors
// of independent sign grow with the root of the count; the constant serves short sums.
double summation_error(lamina_dtype dtype, int64_t terms);
Array scaled(double factor, Array array);
// Puts NaN and both infinities at a few places.
void add_special_values(Array& array, Random& random);

void add_conv_cases(CaseList list);
void add_elementwise_cases(CaseList list);
void add_fft_cases(CaseList list);
void add_fftshift_cases(CaseList list);
void add_fused_conv_cases(CaseList list);
void add_lrn_cases(CaseList list);
void add_nll_loss_cases(CaseList list);
void add_norm_cases(CaseList list);
void add_patches_cases(CaseList list);
void add_pool_cases(CaseList list);
void add_real_fft_cases(CaseList list);
void add_reduce_cases(CaseList list);
void add_resize_cases(CaseList list);
void add_response_norm_cases(CaseList list);
void add_softmax_cases(CaseList list);

std::vector<Case> all_cases();

}  // namespace lamina::test
