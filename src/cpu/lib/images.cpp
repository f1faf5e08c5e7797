#include "cpu/lib/images.hpp"

namespace lamina::cpu {
namespace {

// Pixels a multiple of this many elements apart would crowd into a few cache sets.
constexpr int64_t crowded = 128;
constexpr int64_t spread = 16;

}  // namespace

Range clip(Range range, int64_t size) {
  const int64_t begin = std::clamp<int64_t>(range.begin, 0, size);
  return {begin, std::clamp(range.end, begin, size)};
}

BoxSize box_of_pixels(BoxSize whole, int64_t pixels, int64_t channels, int64_t row_unit) {
  const int64_t columns = even_part(whole.w, pixels / std::min(whole.h, row_unit));
  const int64_t rows = even_part(whole.h, pixels / columns, row_unit);
  const bool whole_frames = rows == whole.h && columns == whole.w;
  const int64_t frames = whole_frames ? even_part(whole.d, pixels / (rows * columns)) : 1;
  const bool whole_images = whole_frames && frames == whole.d;
  return {whole_images ? even_part(whole.n, pixels / (frames * rows * columns)) : 1, rows, columns,
          channels, frames};
}

BoxTiling::BoxTiling(BoxSize whole, BoxSize box)
    : tiling_({whole.n, whole.d, whole.h, whole.w, whole.c}) {
  int axis = 0;
  for (const int64_t size : {box.n, box.d, box.h, box.w, box.c})
    tiling_.cut(axis++, size, std::max<int64_t>(size, 1));
}

BoxSize BoxTiling::box_size() const {
  return {tiling_.tile_size(0), tiling_.tile_size(2), tiling_.tile_size(3), tiling_.tile_size(4),
          tiling_.tile_size(1)};
}

Box BoxTiling::operator[](int64_t index) const {
  const Tile tile = tiling_[index];
  return {tile.ranges[0], tile.ranges[2], tile.ranges[3], tile.ranges[4], tile.ranges[1]};
}

Range inputs_of(const ops::Window& window, Range outputs) {
  const int64_t end = (outputs.end - 1) * window.stride - window.pad + window.span();
  // A last input that no window reads comes along, since whole rows are copied faster.
  return clip({outputs.begin * window.stride - window.pad, end + 1 == window.input ? end + 1 : end},
              window.input);
}

Range outputs_of(const ops::Window& window, Range inputs) {
  return clip({ceil_div(inputs.begin + window.pad - window.span() + 1, window.stride),
               floor_div(inputs.end - 1 + window.pad, window.stride) + 1},
              window.output);
}

int64_t most_inputs_of(const ops::Window& window, int64_t outputs) {
  return std::min(window.input, (outputs - 1) * window.stride + window.span() + 1);
}

int64_t most_outputs_of(const ops::Window& window, int64_t inputs) {
  return std::min(window.output, (inputs + window.span() - 2) / window.stride + 1);
}

Range taps_within(const ops::Window& window, int64_t output, Range inputs) {
  const int64_t origin = output * window.stride - window.pad;
  return clip({ceil_div(inputs.begin - origin, window.dilation),
               ceil_div(inputs.end - origin, window.dilation)},
              window.taps);
}

template <class T>
BoxStage<T>::BoxStage(Method& method, const Operand& operand, BoxSize largest, Access access)
    : operand_(operand),
      transfer_(method.isa()),
      direct_(access != Access::read_copy && is_direct(operand)),
      channel_unit_(access == Access::read_copy ? lanes_of<T>(method.isa()) : 1) {
  if (!operand || (direct_ && access == Access::read)) return;
  const int64_t padded = round_up(largest.c, channel_unit_);
  buffer_ = method.reserve_per_worker<T>(largest.pixels() *
                                         (padded >= crowded ? padded + spread : padded));
}

template <class T>
int64_t BoxStage<T>::pixel_stride(int64_t channels) const {
  const int64_t padded = round_up(channels, channel_unit_);
  return padded % crowded == 0 ? padded + spread : padded;
}

template <class T>
Place BoxStage<T>::origin(const Call& call, const Box& box) const {
  return place_in(call, operand_, offset_of(operand_, box));
}

template <class T>
Pixels<T> BoxStage<T>::in_place(const Call& call, const Box& box) const {
  const ops::Axes strides = ops::strides_of(operand_);
  return {static_cast<T*>(origin(call, box).data), strides.n, strides.h, strides.w, strides.d};
}

template <class T>
Pixels<T> BoxStage<T>::in_buffer(const Call& call, int worker, const Box& box) const {
  const int64_t pixel = pixel_stride(box.c.size());
  const int64_t row = box.w.size() * pixel;
  const int64_t frame = box.h.size() * row;
  return {buffer_.in(call, worker), box.d.size() * frame, row, pixel, frame};
}

template <class T>
void BoxStage<T>::read(const Call& call, const Box& box, Pixels<T> to) const {
  const ops::Axes strides = ops::strides_of(operand_);
  transfer_.read(origin(call, box),
                 {{box.n.size(), strides.n, to.n},
                  {box.d.size(), strides.d, to.d},
                  {box.h.size(), strides.h, to.h},
                  {box.w.size(), strides.w, to.w},
                  {box.c.size(), strides.c, 1}},
                 to.data);
}

template <class T>
void BoxStage<T>::write(const Call& call, Pixels<T> from, const Box& box, Scale scale) const {
  const ops::Axes strides = ops::strides_of(operand_);
  transfer_.write(from.data,
                  {{box.n.size(), strides.n, from.n},
                   {box.d.size(), strides.d, from.d},
                   {box.h.size(), strides.h, from.h},
                   {box.w.size(), strides.w, from.w},
                   {box.c.size(), strides.c, 1}},
                  origin(call, box), scale);
}

template <class T>
Pixels<T> BoxStage<T>::input(const Call& call, int worker, const Box& box) const {
  if (!operand_) return {};
  if (direct_) return in_place(call, box);
  // Along a broadcast axis, as a bias has, one element stands for all.
  const ops::Axes strides = ops::strides_of(operand_);
  const auto distinct = [&](Range range, int64_t stride) {
    return stride == 0 && !range.empty() ? Range{range.begin, range.begin + 1} : range;
  };
  const Box part{distinct(box.n, strides.n), distinct(box.h, strides.h), distinct(box.w, strides.w),
                 box.c, distinct(box.d, strides.d)};
  const Pixels<T> copy = in_buffer(call, worker, part);
  // A stray subnormal in a spare lane would slow arithmetic down.
  if (box.c.size() % channel_unit_ != 0) std::fill_n(copy.data, part.n.size() * copy.n, T{0});
  read(call, part, copy);
  return {copy.data, strides.n == 0 ? 0 : copy.n, strides.h == 0 ? 0 : copy.h,
          strides.w == 0 ? 0 : copy.w, strides.d == 0 ? 0 : copy.d};
}

template <class T>
Pixels<T> BoxStage<T>::output(const Call& call, int worker, const Box& box, Scale scale) const {
  return direct_ && is_unscaled(scale) ? in_place(call, box) : in_buffer(call, worker, box);
}

template <class T>
void BoxStage<T>::commit(const Call& call, Pixels<T> result, const Box& box, Scale scale) const {
  if (!direct_ || !is_unscaled(scale)) write(call, result, box, scale);
}

template class BoxStage<float>;
template class BoxStage<double>;

}  // namespace lamina::cpu
