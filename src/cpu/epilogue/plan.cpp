// An epilogue as a pass of its own, after a method that could not apply it. Memory is the limit.
#include "cpu/candidates.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t box_elements = 64 << 10;
constexpr int64_t most_pixels = 2048;

template <class T>
class SecondPass final : public Method {
 public:
  SecondPass(const ops::EpiloguePass& pass, Isa isa)
      : Method(isa, streaming_cycles(isa, pass.result.bytes()) +
                        finishing_cycles(pass.result, pass.epilogue, isa)),
        interleaved_(pass.interleaved() || pass.epilogue.has_mask()),
        boxes_(cut_boxes(extent_of(pass.result), pass.interleaved())),
        finisher_(*this, pass.result, pass.epilogue, boxes_.box_size()) {}

  void run(const Call& call) const override {
    finisher_.start(call);
    for_each_task(boxes_.count(), [&](int64_t task, int) {
      finisher_.apply_to_stored(call, boxes_[task], interleaved_);
    });
    finisher_.end(call);
  }

 private:
  // Boxes are long where memory runs, and hold whole bytes of a mask.
  BoxTiling cut_boxes(BoxSize whole, bool along_channels) const {
    const int64_t elements = std::min(box_elements, whole.pixels() * whole.c / wanted_tasks());
    const int64_t wanted = along_channels ? 256 : elements / std::min(whole.pixels(), most_pixels);
    const int64_t channels = even_part(whole.c, wanted, 16);
    const int64_t pixels = std::clamp<int64_t>(elements / channels, 1, most_pixels);
    return {whole, box_of_pixels(whole, pixels, channels, 1)};
  }

  bool interleaved_;
  BoxTiling boxes_;
  Finisher<T> finisher_;
};

}  // namespace

Candidates candidates(const ops::EpiloguePass& problem) {
  Candidates all;
  offer<SecondPass>(all, "tiled", problem, problem.result.dtype);
  return all;
}

}  // namespace lamina::cpu
