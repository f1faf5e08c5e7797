// What finding a route works with: the problem's legs, its temporaries and the passes so far.
#pragma once

#include "gpu/fft/route.hpp"

namespace lamina::gpu::fft {

using Sizes = std::vector<int64_t>;

// Its strides are along the axes of the batch and then of the frame.
struct Tensor {
  Location location;
  Sizes strides;
  int64_t padded_width = 0;  // unless 0, each row has room for this many points
};

Tensor tensor_of(const ops::FftOperand& operand);

// A transform along one axis or two, before it is cut into passes.
struct Leg {
  std::vector<int> axes;
  std::array<Tensor, tensor_count> tensors{};
  End in{}, out{};
  Operation operation = Operation::none;
  int64_t real_length = 0;  // if its last axis is that of a real signal
};

Leg leg_between(const std::vector<int>& axes, const Tensor& from, const Tensor& to,
                bool inverse = false);

class Router {
 public:
  Router(const ops::Fft& problem, const Capabilities& device, Span span);

  const ops::Fft& problem() const { return problem_; }
  const Capabilities& device() const { return device_; }
  // Of the spectra, along the axes of the batch and then of the frame.
  const Sizes& shape() const { return shape_; }
  // Their axes, outermost first.
  const std::vector<std::vector<int>>& legs() const { return legs_; }
  Route& route() { return route_; }

  // Packed, with its axes in the order of the result's, or of dy's when the result is a sum.
  Tensor temporary(const Sizes& shape);
  // One for the source's spectrum and one for the other's, made when first needed.
  const Tensor& spectrum_of(View view);
  // Each long axis has scratch memory of its own, which all transforms along it share.
  const Tensor& scratch_along(int axis, int64_t padded_length);

  // How the points of x, dy or y enter or leave.
  End end_at(const ops::FftOperand& operand, bool conjugated) const;
  Sizes shape_of(const Leg& leg) const;
  // The whole leg as one pass.
  Pass pass_of(Leg leg) const;

  // These and the functions below return false if the device has no such tiles.
  bool add(const Pass& pass);
  // All or none.
  bool add(const std::vector<Pass>& passes);

 private:
  Tensor with_strides(const Sizes& shape) const;

  const ops::Fft& problem_;
  const Capabilities& device_;
  Span span_;
  Sizes shape_;
  std::vector<std::vector<int>> legs_;
  Tensor source_spectrum_, other_spectrum_;
  std::map<int, Tensor> scratch_;
  Route route_;
};

// ---- legs.cpp

// Of a leg along one axis, whose ends it gives the chirps if its length needs them.
Pass unsplit_pass(const Router& router, Leg& leg);
// In as many passes as its length needs.
bool add_leg(Router& router, Leg leg);
// Both in two passes, where the columns alone would take that many. Otherwise it adds nothing.
bool add_long_columns(Router& router, const Leg& columns, const Leg& rows);

// ---- fused.cpp

bool add_round_trip(Router& router, Leg turn);
bool add_fused(Router& router);

// ---- real.cpp

bool add_real(Router& router);

}  // namespace lamina::gpu::fft
