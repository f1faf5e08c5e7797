#include "cpu/conv/local_operands.hpp"

namespace lamina::cpu {
namespace {

// Pixels a multiple of this many elements apart would crowd into a few cache sets.
constexpr int64_t crowded = 128;
constexpr int64_t spread = 16;

Range overlap(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

}  // namespace

template <class T>
int64_t BatchLast<T>::size(BoxSize box) const {
  const int64_t pixel = box.c * width_ + (box.c * width_ >= crowded ? spread : 0);
  return ceil_div(box.n, width_) * (box.h * box.w * pixel + width_);
}

template <class T>
Pixels<T> BatchLast<T>::lay_out(T* data, BoxSize box) const {
  const int64_t pixel = box.c * width_ + (box.c * width_ % crowded == 0 ? spread : 0);
  return {data, box.h * box.w * pixel + width_, box.w * pixel, pixel};
}

template <class T>
Pixels<T> BatchLast<T>::read(const Call& call, const Operand& images, const Box& box,
                             T* data) const {
  const Pixels<T> to = lay_out(data, box.size());
  for (Box chunk = box; chunk.n.begin < box.n.end; chunk.n.begin += width_, data += to.n) {
    const int64_t samples = std::min(width_, chunk.n.size());
    // A stray subnormal in a spare lane would slow arithmetic down.
    std::fill(data + (images && samples == width_ ? spare_channel(to) : 0), data + to.n, T{0});
    if (!images) continue;
    transfer_.read(place_in(call, images, offset_of(images, chunk)),
                   {{samples, images.strides[0], 1},
                    {box.c.size(), images.strides[1], width_},
                    {box.h.size(), images.strides[2], to.h},
                    {box.w.size(), images.strides[3], to.w}},
                   data);
  }
  return to;
}

template <class T>
void BatchLast<T>::write(const Call& call, Pixels<T> from, const Operand& images,
                         const Box& box) const {
  for (Box chunk = box; chunk.n.begin < box.n.end; chunk.n.begin += width_, from.data += from.n) {
    transfer_.write(from.data,
                    {{std::min(width_, chunk.n.size()), images.strides[0], 1},
                     {box.c.size(), images.strides[1], width_},
                     {box.h.size(), images.strides[2], from.h},
                     {box.w.size(), images.strides[3], from.w}},
                    place_in(call, images, offset_of(images, chunk)), scale_of(call));
  }
}

template <class T>
void BatchLast<T>::add(Pixels<T> from, const Box& from_box, Pixels<T> to, const Box& to_box) const {
  const Range rows = overlap(from_box.h, to_box.h);
  const Range columns = overlap(from_box.w, to_box.w);
  const Range channels = overlap(from_box.c, to_box.c);
  if (columns.empty() || channels.empty()) return;
  for (int64_t chunk = 0; chunk * width_ < to_box.n.size(); ++chunk) {
    for (int64_t h = rows.begin; h < rows.end; ++h) {
      const auto row_in = [&](Pixels<T> pixels, const Box& box) {
        return pixels.data + chunk * pixels.n + (h - box.h.begin) * pixels.h +
               (columns.begin - box.w.begin) * pixels.w + (channels.begin - box.c.begin) * width_;
      };
      transfer_.write(
          {row_in(from, from_box), from.w},
          {row_in(to, to_box), dtype_of<T>, columns.size(), channels.size() * width_, to.w, 1},
          {1, 1});
    }
  }
}

template <class T>
LocalFilter<T>::LocalFilter(Method& method, const ops::Conv& conv, int64_t most_rows)
    : w_(conv.w), transfer_(method.isa()) {
  std::array axes = {3, 4, 5};
  std::ranges::stable_sort(axes, {}, [&](int axis) { return std::abs(w_.strides[axis]); });
  for (const int axis : axes) {
    if (weights_ == 1) step_ = w_.shape[axis] == 1 ? 1 : w_.strides[axis];
    if (w_.shape[axis] > 1 && w_.strides[axis] != weights_ * step_) step_ = 0;
    in_row_[axis - 3] = weights_;
    weights_ *= w_.shape[axis];
  }
  const bool is_result = conv.pass == ops::ConvPass::backward_filter;
  reduction_ = std::max(weights_, is_result ? local_strip_vectors * lanes_of<T>(method.isa()) : 1);
  direct_ = w_.dtype == dtype_of<T> && reduction_ == weights_ &&
            (step_ == 1 || (step_ != 0 && w_.strides[2] == 1 && !is_result));
  buffer_ = method.reserve_per_worker<T>(direct_ && !is_result ? 0 : most_rows * reduction_);
}

template <class T>
Place LocalFilter<T>::origin(const Call& call, const FilterPart& part) const {
  return place_in(
      call, w_,
      part.p * w_.strides[0] + part.q * w_.strides[1] + part.channels.begin * w_.strides[2]);
}

template <class T>
FilterRows<T> LocalFilter<T>::input(const Call& call, int worker, const FilterPart& part) const {
  if (direct_) return in_place(call, part);
  transfer_.read(origin(call, part),
                 {{part.channels.size(), w_.strides[2], reduction_},
                  {w_.shape[3], w_.strides[3], in_row_[0]},
                  {w_.shape[4], w_.strides[4], in_row_[1]},
                  {w_.shape[5], w_.strides[5], in_row_[2]}},
                 buffer_.in(call, worker));
  return {buffer_.in(call, worker), reduction_, 1};
}

template <class T>
FilterRows<T> LocalFilter<T>::output(const Call& call, int worker, const FilterPart& part) const {
  if (direct_ && is_unscaled(scale_of(call))) return in_place(call, part);
  return {buffer_.in(call, worker), reduction_, 1};
}

template <class T>
void LocalFilter<T>::commit(const Call& call, FilterRows<T> result, const FilterPart& part) const {
  if (direct_ && is_unscaled(scale_of(call))) return;
  transfer_.write(result.data,
                  {{part.channels.size(), w_.strides[2], reduction_},
                   {w_.shape[3], w_.strides[3], in_row_[0]},
                   {w_.shape[4], w_.strides[4], in_row_[1]},
                   {w_.shape[5], w_.strides[5], in_row_[2]}},
                  origin(call, part), scale_of(call));
}

template <class T>
Upcoming LocalFilter<T>::memory_of(const Call& call, const FilterPart& part) const {
  const bool gapless =
      step_ == 1 ? w_.strides[2] == weights_ : w_.strides[2] == 1 && step_ == part.channels.size();
  return {origin(call, part).data,
          gapless ? part.channels.size() * weights_ * size_of(w_.dtype) : 0};
}

template class BatchLast<float>;
template class BatchLast<double>;
template class LocalFilter<float>;
template class LocalFilter<double>;

}  // namespace lamina::cpu
