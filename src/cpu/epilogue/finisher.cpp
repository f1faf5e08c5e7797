#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

template <class T>
constexpr int64_t tile_elements = (16 << 10) / sizeof(T);
constexpr int64_t most_interleaved_channels = 256;

// The centres, slopes and offsets, and room for the norm's scale.
constexpr int64_t arrays_per_set = 4;

int64_t count_line_sets(const Operand& result, const ops::Epilogue& epilogue) {
  if (epilogue.norm.varies_by_image()) return result.shape[0];
  return epilogue.scale || epilogue.shift || epilogue.norm.x ? 1 : 0;
}

using Axis = int64_t ops::Axes::*;

// One axis of a box's pixels.
struct PixelAxis {
  Axis name;
  int64_t count, sums_stride;
};

}  // namespace

// A tile: some channels of pixels that lie evenly along an axis, and perhaps on past its end.
template <class T>
struct Finisher<T>::Run {
  ops::Axes corner;
  Axis axis;
  ChannelBlock block;

  int64_t offset_in(const Operand& images) const {
    const auto [n, c, d, h, w] = ops::strides_of(images);
    return corner.n * n + corner.c * c + corner.d * d + corner.h * h + corner.w * w;
  }
  Block in(const Call& call, const Operand& images) const {
    const ops::Axes strides = ops::strides_of(images);
    return {place_in(call, images, offset_in(images)).data,
            images.dtype,
            block.rows,
            block.columns,
            block.columns_are_channels ? strides.*axis : strides.c,
            block.columns_are_channels ? strides.c : strides.*axis};
  }
  MaskBytes in_mask(const Call& call, const Operand& mask) const {
    Run bytes = *this;
    bytes.corner.c /= 8;
    return {pointer_to<uint8_t>(call[mask]) + bytes.offset_in(mask), ops::strides_of(mask).*axis,
            mask.strides[1]};
  }
};

template <class T>
Finisher<T>::Finisher(Method& method, const Operand& result, const ops::Epilogue& epilogue,
                      BoxSize box)
    : method_(method),
      result_(result),
      epilogue_(epilogue),
      images_{epilogue.residual, epilogue.saved, epilogue.norm.x},
      transfer_(method.isa()),
      kernels_(kernels_for<EpilogueKernels<T>>(method.isa())),
      sweep_(epilogue.changes_sums() || epilogue.saved || epilogue.mirrored
                 ? kernels_.sweep_for(epilogue.activation.function, epilogue.mirrored)
                 : nullptr),
      line_sets_(count_line_sets(result, epilogue)),
      lines_(method.reserve_shared<T>(arrays_per_set * result.shape[1], line_sets_)),
      totals_(method, result, epilogue, box) {
  std::erase_if(images_, std::logical_not());
}

// Spreads a vector, or one image's statistic for each group, over the channels.
template <class T>
void Finisher<T>::read_channels(const Call& call, const Operand& operand, int64_t image, T absent,
                                T* values) const {
  const int64_t channels = result_.shape[1];
  if (!operand) return std::fill(values, values + channels, absent);
  const int axis = operand.rank() == 1 ? 0 : 1;
  const int64_t groups = operand.shape[axis];
  transfer_.read(place_in(call, operand, axis == 0 ? 0 : image * operand.strides[0]),
                 {{groups, operand.strides[axis], channels / groups}, {channels / groups, 0, 1}},
                 values);
}

template <class T>
void Finisher<T>::start(const Call& call) const {
  if (line_sets_ == 0) return;
  const int64_t channels = result_.shape[1];
  const ops::EarlierNorm& norm = epilogue_.norm;
  method_.for_each_task(line_sets_, [&](int64_t image, int) {
    T* const centre = lines_.in(call) + image * arrays_per_set * channels;
    T *const slope = centre + channels, *const offset = slope + channels;
    read_channels(call, norm.x ? norm.inverse_std : epilogue_.scale, image, 1, slope);
    read_channels(call, norm.x ? norm.bias : epilogue_.shift, image, 0, offset);
    if (!norm.x) return;
    T* const scale = offset + channels;
    read_channels(call, norm.mean, image, 0, centre);
    read_channels(call, norm.scale, image, 1, scale);
    for (int64_t c = 0; c < channels; ++c) slope[c] *= scale[c];
  });
}

template <class T>
ChannelLines<T> Finisher<T>::lines_of(const Call& call, int64_t image, int64_t channel) const {
  if (line_sets_ == 0) return {};
  const int64_t channels = result_.shape[1], set = line_sets_ > 1 ? image : 0;
  const T* const centre = lines_.in(call) + set * arrays_per_set * channels + channel;
  return {centre, centre + channels, centre + 2 * channels};
}

template <class T>
void Finisher<T>::apply(const Call& call, const Box& box, Pixels<T> sums) const {
  if (!epilogue_.empty()) run_box(call, box, sums, true);
}

template <class T>
void Finisher<T>::apply_to_stored(const Call& call, const Box& box, bool interleaved) const {
  run_box(call, box, {}, interleaved);
}

template <class T>
void Finisher<T>::activate(Matrix<T> sums, int64_t rows, int64_t columns) const {
  if (sweep_ == nullptr) return;
  EpilogueTile<T> tile{};
  tile.block = sums.stride == columns ? ChannelBlock{1, rows * columns, false}
                                      : ChannelBlock{rows, columns, false};
  tile.values = sums;
  tile.parameter = T(epilogue_.activation.parameter);
  sweep_(tile);
}

template <class T>
void Finisher<T>::run_box(const Call& call, const Box& box, Pixels<T> sums,
                          bool interleaved) const {
  const int64_t images = epilogue_.by_image() ? 1 : box.n.size();
  const int64_t channels = interleaved ? even_part(box.c.size(), most_interleaved_channels, 16)
                                       : even_part(box.c.size(), tile_elements<T> / box.w.size());
  for (int64_t n = box.n.begin; n < box.n.end; n += images) {
    for (int64_t c = box.c.begin; c < box.c.end; c += channels) {
      Pixels<T> own = sums;
      if (sums.data != nullptr) own.data += (n - box.n.begin) * sums.n + c - box.c.begin;
      run_part(call, {{n, n + images}, box.h, box.w, {c, std::min(c + channels, box.c.end)}, box.d},
               own, interleaved);
    }
  }
}

template <class T>
void Finisher<T>::run_part(const Call& call, const Box& box, Pixels<T> sums,
                           bool interleaved) const {
  // Tiles lie along the result's finest axis, which takes in those that continue it everywhere.
  const BoxSize size = box.size();
  const ops::Axes strides = ops::strides_of(result_);
  std::array<PixelAxis, 4> axes{{{&ops::Axes::w, size.w, sums.w},
                                 {&ops::Axes::h, size.h, sums.h},
                                 {&ops::Axes::d, size.d, sums.d},
                                 {&ops::Axes::n, size.n, sums.n}}};
  std::ranges::sort(axes, {}, [&](const PixelAxis& axis) {
    return std::pair(axis.count == 1, std::abs(strides.*axis.name));
  });
  auto& [inner, middle, outer, outermost] = axes;
  for (PixelAxis* next : {&middle, &outer, &outermost}) {
    const auto continues = [&, along = inner](const Operand& images) {
      const ops::Axes own = ops::strides_of(images);
      return own.*next->name == along.count * own.*along.name;
    };
    if (next->count > 1 && std::ranges::all_of(images_, continues) &&
        (sums.data == nullptr ? continues(result_)
                              : next->sums_stride == inner.count * inner.sums_stride))
      inner.count *= std::exchange(next->count, 1);
  }

  const PartSums<T> part = epilogue_.totals ? totals_.start_part(call, box) : PartSums<T>{};
  const int64_t most_pixels = even_part(inner.count, tile_elements<T> / size.c);
  // Only prefetching needs this, so the result's strides may stand for everyone's.
  const int64_t step = strides.*inner.name;
  const bool goes_down = most_pixels == inner.count && middle.count > 1 && step != 0;
  const int64_t next_tile = goes_down ? strides.*middle.name / step : most_pixels;
  for (int64_t plane = 0; plane < outermost.count * outer.count; ++plane) {
    const int64_t stack = plane / outer.count, i = plane % outer.count;
    for (int64_t j = 0; j < middle.count; ++j) {
      for (int64_t k = 0; k < inner.count; k += most_pixels) {
        const int64_t pixels = std::min(most_pixels, inner.count - k);
        Run run{
            {box.n.begin, box.c.begin, box.d.begin, box.h.begin, box.w.begin},
            inner.name,
            {interleaved ? pixels : size.c, interleaved ? size.c : pixels, interleaved, next_tile}};
        run.corner.*outermost.name += stack;
        run.corner.*outer.name += i;
        run.corner.*middle.name += j;
        run.corner.*inner.name += k;
        const int64_t offset = stack * outermost.sums_stride + i * outer.sums_stride +
                               j * middle.sums_stride + k * inner.sums_stride;
        run_tile(call, run, {sums.data + offset, inner.sums_stride}, part, plane + j + k == 0);
      }
    }
  }
}

template <class T>
void Finisher<T>::run_tile(const Call& call, const Run& run, Matrix<T> sums, PartSums<T> part,
                           bool first) const {
  alignas(cache_line) std::array<T, tile_elements<T>> own, residual, saved, norm_x;
  const auto input = [&](const Operand& images, auto& buffer) {
    return images ? transfer_.input(run.in(call, images), buffer.data()) : Matrix<T>{};
  };
  const bool stored = sums.data == nullptr;
  const bool saves = epilogue_.saved && !epilogue_.has_mask() && !epilogue_.mirrored;
  EpilogueTile<T> tile{.block = run.block,
                       .values = stored ? input(result_, own) : sums,
                       .lines = lines_of(call, run.corner.n, run.corner.c),
                       .residual = input(epilogue_.residual, residual),
                       .saved = {},
                       .norm_x = input(epilogue_.norm.x, norm_x),
                       .mask = {},
                       .parameter = T(epilogue_.activation.parameter),
                       .part = part};
  if (epilogue_.has_mask()) {
    tile.mask = run.in_mask(call, epilogue_.saved);
  } else {
    tile.saved = saves ? transfer_.output(run.in(call, epilogue_.saved), saved.data(), unscaled)
                       : input(epilogue_.saved, saved);
  }
  if (sweep_ != nullptr) sweep_(tile);
  if (saves) transfer_.commit(tile.saved, run.in(call, epilogue_.saved), unscaled);
  if (stored && epilogue_.changes_sums())
    transfer_.commit(tile.values, run.in(call, result_), unscaled);

  if (!epilogue_.totals || epilogue_.mirrored) return;
  // Moments are those of the results as they are stored, which is what a norm will read.
  if (is_16_bit(result_.dtype)) {
    const int64_t columns = run.block.columns;
    const Block rounded{saved.data(), result_.dtype, run.block.rows, columns, columns, 1};
    transfer_.write(tile.values, rounded, unscaled);
    transfer_.read(rounded, tile.values);
  }
  if (first) find_centres(run.block, tile.values, part);
  kernels_.add_moments(run.block, tile.values, part);
}

// A part is summed about the mean of its first tile, and that about its first pixel.
template <class T>
void Finisher<T>::find_centres(ChannelBlock block, Matrix<T> values, PartSums<T> part) const {
  const bool interleaved = block.columns_are_channels;
  const int64_t channels = interleaved ? block.columns : block.rows;
  const T share = 1 / T(interleaved ? block.rows : block.columns);
  for (int64_t c = 0; c < channels; ++c)
    part.centre[c] = values.data[interleaved ? c : c * values.stride];
  kernels_.add_moments(block, values, part);
  for (int64_t c = 0; c < channels; ++c) {
    part.centre[c] += part.first[c] * share;
    part.first[c] = part.second[c] = 0;
  }
}

template class Finisher<float>;
template class Finisher<double>;

double finishing_cycles(const Operand& result, const ops::Epilogue& epilogue, Isa isa) {
  if (epilogue.empty()) return 0;
  const bool curved = epilogue.activation && !epilogue.activation.has_two_slopes();
  const double per_vector = (curved ? 10 : 2) + (epilogue.totals ? 2 : 0);
  const int64_t bytes = result.count() * size_of(accumulator_of(result.dtype));
  const int64_t vectors = bytes / vector_bytes_of(isa);
  return per_vector * static_cast<double>(vectors) + streaming_cycles(isa, epilogue.bytes());
}

}  // namespace lamina::cpu
