// Puts the direct formula's sum in the place of each result of a transform that is not finite. The
// others keep their bits, so an infinity or an overflow changes no output that does not read it.
#pragma once

#include "cpu/conv/regions.hpp"

namespace lamina::cpu {

class Mender {
 public:
  // For boxes of images, up to this many pixels.
  Mender(Method& method, const Direction& direction, const Panels<float>& panels, BoxSize largest);

  // sums has the box's pixels, for the panel's channels.
  void mend(const Call& call, int worker, Box box, Panel panel, Pixels<float> sums) const;

 private:
  void sum_directly(const Call& call, int worker, const Box& box, const Panel& panel,
                    Pixels<float> sums) const;

  Direction direction_;
  Panels<float> panels_;
  ProductKernels<float> kernels_;
  int64_t chunk_;  // of source channels
  Regions<float> regions_;
  BoxStage<float> source_;
  Scratch<float> packed_, direct_;
};

}  // namespace lamina::cpu
