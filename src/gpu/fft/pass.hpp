// One launch of pass.cl: what it transforms, and what it does to the points on the way.
#pragma once

#include "gpu/fft/tables.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/loops.hpp"

namespace lamina::gpu::fft {

// The tensors of a pass, two views whose offsets are indices along a split axis, and one that
// counts the columns of padded rows.
enum View { result, source, other, factor, side, weights, source_index, result_index, column };
inline constexpr int tensor_count = 6;
inline constexpr int view_count = 9;

// On the spectrum z of the source. The two gradients also take the spectrum of `other`.
enum class Operation { none, multiply, project, project_gradient, correlate };

struct Axis {
  int64_t size = 1;
  std::array<int64_t, view_count> strides{};
};

// One of the call's operands, or a place in its workspace. With both, it is the result's memory
// unless the call has a beta, and so needs what that holds.
struct Location {
  int slot = -1;
  int64_t workspace_offset = -1;

  explicit operator bool() const { return slot >= 0 || workspace_offset >= 0; }
};

// What happens at the source or at the result.
struct End {
  bool conjugated = false;  // an inverse transform is a forward one between conjugates
  bool centered = false;
  bool chirps = false;  // multiplies by the chirp, and pads or cuts to the length
  bool twists = false;  // multiplies by the twiddles that lie between two passes over a split axis
  bool weighs = false;  // multiplies by `weights`, which are conjugated for the result
  bool modulates = false;
  // The tensor holds half of the spectrum of real lines, in a pass that takes those as complex.
  bool halved = false;
  int64_t limit = 0;  // unless 0, the tensor has only this many points along the last axis
  std::optional<DType> real_type{};  // of a tensor that is not complex
  // In a pass that mirrors, each point of a real tensor is two elements, this far apart.
  int64_t pair_stride = 0;
  bool packed_pairs = false;  // which one access can move
};

struct Pass {
  DType dtype;
  std::array<Location, tensor_count> tensors;
  std::vector<Axis> lines;
  std::vector<Axis> points;  // the axis of a line, or the two of a frame
  End in{}, out{};
  Operation operation = Operation::none;
  bool conjugate_operation = false;
  double side_scale = 1;
  DType factor_type = dtype;
  bool residual = false;    // of a projection or its gradient: see ops::Fft
  bool round_trip = false;  // transforms back, and leaves the conjugate unless `out` is conjugated
  bool paired = false;      // transforms `other` too, which otherwise is a spectrum already
  bool clustered = false;
  // Transforms real lines as pairs: see ops::mirror_roots. An end that is not real is the spectrum.
  bool mirrors = false;
  // Unless 0, each line is two real rows of a frame that has this many, as its real and imaginary
  // parts. result_index counts the rows, and the ends' pair strides lead from one to its twin.
  int64_t twinned_rows = 0;
  bool halved_factor = false;  // as End::halved, in a round trip
  // Unless 0, the lines are the columns of padded rows, and only this many of each row's exist.
  int64_t columns = 0;
  double inner_weight = 1;  // for the bins of a real line that stand for two

  // When the pass covers one factor of a long first axis, point j is number first + j * step of the
  // axis. The index views give both numbers; the tensors' strides along `points` are for a step
  // of 1.
  bool split = false;
  int64_t length = 0;  // of the split axis or else the last, before any padding or pairing
  int64_t twist_order = 0;
  // Not empty in the round trip of Bluestein's algorithm: the factors of the padded length.
  std::vector<int64_t> convolution{};

  // With a size above 1, each line adds up terms_per_line results along this axis, starting from
  // the one that source_index gives.
  Axis terms{};
  int64_t terms_per_line = 1;

  int64_t line_count() const;
  bool sums() const { return terms.size > 1; }
  // Lengths with a larger prime factor go through Bluestein's algorithm.
  int largest_prime(const Capabilities& device) const;
  // Nothing if the device cannot run this pass.
  std::optional<Tile> tile(const Capabilities& device) const;
};

// A compiled pass.
class PassLaunch {
 public:
  // Going backwards, it starts with the tiles that the pass before left in the cache.
  PassLaunch(Accelerator& device, const Pass& pass, const Tile& tile, bool backwards,
             Tables& tables);

  void operator()(Stream& stream, const Call& call, Address tables, double alpha,
                  double beta) const;

 private:
  std::array<Location, tensor_count> tensors_;
  bool wide_;
  Loops lines_;
  IndexFields geometry_;
  Arguments arguments_;
  Grid grid_;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace lamina::gpu::fft
