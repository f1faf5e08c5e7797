#include "cpu/conv/mender.hpp"

#include <cmath>

namespace lamina::cpu {
namespace {

// The pairs of a tap and a source channel that are packed at once.
constexpr int64_t packed_rows = 576;

// Calls body(pixel) in row-major order.
template <class Body>
void for_each_pixel(Pixels<float> pixels, BoxSize size, const Body& body) {
  for (int64_t n = 0; n < size.n; ++n) {
    for (int64_t h = 0; h < size.h; ++h) {
      for (int64_t w = 0; w < size.w; ++w)
        body(pixels.data + n * pixels.n + h * pixels.h + w * pixels.w);
    }
  }
}

// From the first channel that is not finite everywhere to the last.
Range spoilt_channels(Pixels<float> sums, BoxSize size) {
  Range spoilt{size.c, 0};
  for_each_pixel(sums, size, [&](const float* pixel) {
    for (int64_t c = 0; c < size.c; ++c) {
      if (!std::isfinite(pixel[c]))
        spoilt = {std::min(spoilt.begin, c), std::max(spoilt.end, c + 1)};
    }
  });
  return spoilt;
}

}  // namespace

Mender::Mender(Method& method, const Direction& direction, const Panels<float>& panels,
               BoxSize largest)
    : direction_(direction),
      panels_(panels),
      kernels_(kernels_for<ProductKernels<float>>(method.isa())),
      chunk_(even_part(direction.sources(), packed_rows / direction.conv.taps(), 16)),
      regions_(direction, false),
      source_(method, direction.source(), with_channels(direction.most_source_of(largest), chunk_),
              Access::read),
      packed_(method.reserve_per_worker<float>(panels.size(chunk_))),
      direct_(method.reserve_per_worker<float>(largest.pixels() * panels.width())) {
  regions_.reserve(method, largest);
}

void Mender::sum_directly(const Call& call, int worker, const Box& box, const Panel& panel,
                          Pixels<float> sums) const {
  float* const packed = packed_.in(call, worker);
  Box source_box = direction_.source_of(box);
  const Range group = source_box.c;
  for (int64_t first = 0; first < group.size(); first += chunk_) {
    const Range chunk{first, std::min(first + chunk_, group.size())};
    source_box.c = {group.begin + chunk.begin, group.begin + chunk.end};
    panels_.pack(call, panel, chunk, packed);
    const BoxOperands<float> operands{.box = box,
                                      .source_box = source_box,
                                      .source = source_.input(call, worker, source_box),
                                      .result = sums,
                                      .addend = {},
                                      .panel = packed,
                                      .in_panel = panels_.strides(chunk.size()),
                                      .sources = chunk.size()};
    for (const auto& region : regions_.list(call, worker, operands)) {
      Product<float> product = region.product;
      product.columns = box.c.size();
      product.accumulate = first > 0;
      kernels_.multiply(product);
    }
  }
}

void Mender::mend(const Call& call, int worker, Box box, Panel panel, Pixels<float> sums) const {
  const Range spoilt = spoilt_channels(sums, with_channels(box.size(), panel.channels.size()));
  if (spoilt.empty()) return;
  sums.data += spoilt.begin;
  box.c = panel.channels = {panel.channels.begin + spoilt.begin, panel.channels.begin + spoilt.end};
  const BoxSize size = box.size();
  float* direct = direct_.in(call, worker);
  sum_directly(call, worker, box, panel,
               {direct, size.h * size.w * size.c, size.w * size.c, size.c});
  for_each_pixel(sums, size, [&](float* pixel) {
    for (int64_t c = 0; c < size.c; ++c, ++direct) {
      if (!std::isfinite(pixel[c])) pixel[c] = *direct;
    }
  });
}

}  // namespace lamina::cpu
