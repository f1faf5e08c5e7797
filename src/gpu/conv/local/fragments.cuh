// The filter as gather.cu reads it: left operands of 16 input channels by one instruction's worth
// of output channels, as the lanes hold them, in the order (group, p, q, k, c, r, s).
#include "gpu/conv/local/layer.cuh"

namespace {

struct Fragment {
  Vector<u32, 4> lanes[32];
};

constexpr int output_steps = GROUP_OUTPUTS / mma_length;
constexpr int input_fragments = CEIL_DIV(GROUP_INPUTS, 16);
constexpr int position_fragments = output_steps * input_fragments * taps;

FUNCTION int fragment_index(const Layer& layer, int group, int p, int q, int output_step,
                            int input_fragment) {
  return ((group * layer.y.height + p) * layer.y.width + q) * position_fragments +
         (output_step * input_fragments + input_fragment) * taps;
}

}  // namespace
