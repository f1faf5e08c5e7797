#include "cpu/epilogue/totals.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t channels_per_task = 128;

}  // namespace

template <class T>
Totals<T>::Totals(Method& method, const Operand& result, const ops::Epilogue& epilogue, BoxSize box)
    : method_(method),
      totals_(epilogue.totals),
      moments_(!epilogue.mirrored),
      has_second_(moments_ || epilogue.norm.x),
      whole_(extent_of(result)) {
  if (!totals_) return;
  boxes_ = BoxTiling(whole_, {epilogue.by_image() ? 1 : box.n, box.h, box.w, whole_.c, box.d});
  parts_ = method.reserve_shared<T>(3 * whole_.c, boxes_.count());
}

template <class T>
PartSums<T> Totals<T>::part(const Call& call, int64_t index, int64_t channel) const {
  T* const centre = parts_.in(call) + 3 * index * whole_.c + channel;
  return {centre, centre + whole_.c, centre + 2 * whole_.c};
}

template <class T>
PartSums<T> Totals<T>::start_part(const Call& call, const Box& box) const {
  const BoxSize size = boxes_.box_size();
  const int64_t frame = box.n.begin / size.n * ceil_div(whole_.d, size.d) + box.d.begin / size.d;
  const int64_t row = frame * ceil_div(whole_.h, size.h) + box.h.begin / size.h;
  const PartSums<T> sums =
      part(call, row * ceil_div(whole_.w, size.w) + box.w.begin / size.w, box.c.begin);
  for (T* array : {sums.centre, sums.first, sums.second}) std::fill_n(array, box.c.size(), T{0});
  return sums;
}

template <class T>
void Totals<T>::join(const Call& call) const {
  if (!totals_) return;
  const int64_t sets = ceil_div(whole_.c, channels_per_task);
  method_.for_each_task(totals_.shape[1] * sets, [&](int64_t task, int) {
    join(call, task / sets, share_of(whole_.c, task % sets, sets));
  });
}

template <class T>
void Totals<T>::join(const Call& call, int64_t image, Range channels) const {
  // Moments keep the mean so far, and the sum of the squares about it.
  std::array<double, channels_per_task> first{}, second{};
  double count = 0;
  const int64_t parts = boxes_.count() / totals_.shape[1];
  for (int64_t index = image * parts; index < (image + 1) * parts; ++index) {
    const PartSums<T> next = part(call, index, channels.begin);
    const auto size = static_cast<double>(boxes_[index].size().pixels());
    const double weight = size / (count + size);
    for (int64_t c = 0; c < channels.size(); ++c) {
      if (moments_) {
        const double offset = next.first[c] / size;
        const double step = next.centre[c] - first[c] + offset;
        first[c] += step * weight;
        second[c] +=
            std::max(next.second[c] - next.first[c] * offset, 0.0) + step * weight * count * step;
      } else {
        first[c] += next.first[c];
        second[c] += next.second[c];
      }
    }
    count += size;
  }
  const Dims& strides = totals_.strides;
  T* pair = pointer_to<T>(call[totals_]) + image * strides[1] + channels.begin * strides[2];
  for (int64_t c = 0; c < channels.size(); ++c, pair += strides[2]) {
    pair[0] = T(first[c]);
    pair[strides[0]] = has_second_ ? T(moments_ ? second[c] / count : second[c]) : 0;
  }
}

template class Totals<float>;
template class Totals<double>;

}  // namespace lamina::cpu
