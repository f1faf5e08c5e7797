#include "cpu/conv/depthwise_filter.hpp"

#include <cstring>

namespace lamina::cpu {

template <class T>
BundledFilter<T>::BundledFilter(Method& method, const Direction& direction, const Spans& columns)
    : direction_(direction),
      transfer_(method.isa()),
      lanes_(lanes_of<T>(method.isa())),
      flat_(method.reserve_per_worker<T>(size())) {
  const int64_t pace = columns.source_tap_step;
  const int64_t longest = longest_column_run<T>(direction.sources());
  // The taps in one step of the source's columns, or 0 if that is no whole number.
  const int64_t per_step =
      columns.source_step % pace == 0 ? columns.source_step / std::abs(pace) : 0;
  for (const Span& phase : columns.list) {
    std::vector<ColumnRun>& runs = runs_.emplace_back();
    // Without a stride, all phases have the same taps.
    if (direction.conv.columns.stride == 1 && runs_.size() > 1) {
      runs = runs_.front();
      continue;
    }
    const bool spaced =
        per_step == 2 && phase.taps % 2 == 1 && phase.taps > 1 && phase.taps <= longest;
    // A chain takes every skip-th tap, in the order that moves along the source.
    const int64_t skip = spaced ? 1 : per_step > 0 ? per_step : phase.taps;
    for (int64_t start = 0; start < std::min(skip, phase.taps); ++start) {
      const auto tap_at = [&](int64_t link) {
        return pace > 0 ? start + link * skip : phase.taps - 1 - start - link * skip;
      };
      const int64_t chain = ceil_div(phase.taps - start, skip);
      const int64_t count = ceil_div(chain, longest);
      for (int64_t run = 0; run < count; ++run) {
        const Range links = share_of(chain, run, count);
        runs.push_back({tap_at(links.begin) * pace, std::ssize(columns_),
                        static_cast<int>(links.size()), spaced ? 2 : 1});
        for (int64_t link = links.begin; link < links.end; ++link)
          columns_.push_back(phase.tap + tap_at(link) * columns.tap_step);
      }
    }
    if (runs.empty()) runs.push_back({0, 0, 0, 1});
  }
}

template <class T>
template <class Move>
void BundledFilter<T>::pair_up(T* packed, T* flat, const Move& move) const {
  constexpr int64_t bundle = bundle_channels<T>;
  const int64_t group = direction_.sources();
  const int64_t group_vectors = ceil_div(group, lanes_);
  for (int64_t plane = 0; plane < group; ++plane) {
    const int64_t turn = plane / group_vectors;
    const int64_t first_source = plane % group_vectors * lanes_;
    std::array<int64_t, bundle> in_flat{};
    for (int64_t i = 0; i < bundle; ++i) {
      const int64_t source = (first_source + (i & (lanes_ - 1))) & (group - 1);
      in_flat[i] = source * plane_size() + (i ^ turn ^ (turn >> 1));
    }
    for (int64_t row = 0; row < plane_size(); row += row_size()) {
      T* to = packed + plane * plane_size() + row;
      for (const int64_t column : columns_) {
        T* const tap = flat + row + column * bundle;
        if (group == 1) {
          move(to, tap, bundle);
        } else {
          for (int64_t i = 0; i < bundle; ++i) move(to + i, tap + in_flat[i], 1);
        }
        to += bundle;
      }
    }
  }
}

template <class T>
Place BundledFilter<T>::origin(const Call& call, Range channels) const {
  return place_in(call, direction_.conv.w, channels.begin * direction_.conv.filter_strides().k);
}

template <class T>
void BundledFilter<T>::pack(const Call& call, int worker, Range channels, T* packed) const {
  const ops::Conv& conv = direction_.conv;
  const int64_t group = direction_.sources();
  T* const flat = flat_.in(call, worker);
  if (channels.size() < bundle_channels<T>) std::fill_n(flat, size(), T{0});
  transfer_.read(origin(call, channels),
                 {{channels.size() / group, direction_.filter_group_stride(), group},
                  {group, direction_.filter_result_stride(), 1},
                  {group, direction_.filter_source_stride(), plane_size()},
                  {conv.frames.taps, conv.filter_strides().t, frame_size()},
                  {conv.rows.taps, conv.filter_strides().r, row_size()},
                  {conv.columns.taps, conv.filter_strides().s, bundle_channels<T>}},
                 flat);
  pair_up(packed, flat,
          [](T* to, const T* from, size_t count) { std::memcpy(to, from, count * sizeof(T)); });
}

template <class T>
void BundledFilter<T>::unpack(const Call& call, int worker, Range channels, T* packed) const {
  const ops::Conv& conv = direction_.conv;
  const ops::ConvFilterStrides strides = conv.filter_strides();
  T* const flat = flat_.in(call, worker);
  pair_up(packed, flat,
          [](const T* from, T* to, size_t count) { std::memcpy(to, from, count * sizeof(T)); });
  transfer_.write(flat,
                  {{channels.size(), strides.k, 1},
                   {conv.group_inputs(), strides.c, plane_size()},
                   {conv.frames.taps, strides.t, frame_size()},
                   {conv.rows.taps, strides.r, row_size()},
                   {conv.columns.taps, strides.s, bundle_channels<T>}},
                  origin(call, channels), scale_of(call));
}

template class BundledFilter<float>;
template class BundledFilter<double>;

}  // namespace lamina::cpu
