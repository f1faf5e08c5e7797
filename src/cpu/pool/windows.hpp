// One axis of a pooling problem, as runs.
#pragma once

#include <numeric>

#include "cpu/lib/runs.hpp"
#include "ops/pool.hpp"

namespace lamina::cpu {

class Windows {
 public:
  Windows(const ops::Pool& pool, const ops::PoolAxis& axis, int64_t first_index)
      : axis_(axis),
        gradient_(pool.is_gradient()),
        averages_(pool.averages()),
        indexes_taps_(pool.indexes_taps()),
        divide_empty_(pool.divide_empty && !gradient_),
        first_index_(first_index),
        common_(std::gcd(axis.stride, axis.dilation)) {}

  int64_t results() const { return gradient_ ? axis_.input : axis_.output; }

  Range sources_of(Range results) const {
    if (!axis_.adaptive) return gradient_ ? outputs_of(axis_, results) : inputs_of(axis_, results);
    const int64_t sources = gradient_ ? axis_.output : axis_.input;
    return {results.begin * sources / this->results(),
            ceil_div(results.end * sources, this->results())};
  }

  // The most sources that a box of this many results has.
  int64_t longest(int64_t part) const {
    return longest_source(results(), part, [&](Range results) { return sources_of(results); });
  }

  // In the gradient of an average, for a box of these sizes.
  int64_t most_taps(int64_t results, int64_t sources) const {
    return axis_.adaptive ? results + 2 * sources
                          : results * std::min(ceil_div(axis_.taps, axis_.stride), sources);
  }
  static int64_t most_weights(int64_t /*results*/, int64_t sources) { return sources; }

  // The results whose runs are whole.
  Range regular() const {
    if (gradient_)
      return {axis_.span() - axis_.stride - axis_.pad, axis_.output * axis_.stride - axis_.pad};
    return {ceil_div(axis_.pad, axis_.stride),
            floor_div(axis_.input + axis_.pad - axis_.span(), axis_.stride) + 1};
  }

  template <class T>
  typename RunTable<T>::Entry fill(Range results, Run* runs, T* weights) const {
    const Range sources = sources_of(results);
    const int64_t begin = std::clamp(regular().begin, results.begin, results.end);
    const int64_t end = std::clamp(regular().end, begin, results.end);
    // Regular runs repeat, which spares a long row most of its divisions.
    const int64_t period = gradient_ ? axis_.stride : 1, advance = gradient_ ? 1 : axis_.stride;
    const int64_t index_advance = averages_       ? advance
                                  : indexes_taps_ ? 0
                                                  : axis_.stride * axis_.index_step;
    for (int64_t result = results.begin; result < results.end; ++result) {
      Run* const run = runs + (result - results.begin);
      if (!axis_.adaptive && result >= begin + period && result < end) {
        const auto [first, count, index] = run[-period];
        *run = count > 0 ? Run{first + advance, count, index + index_advance} : run[-period];
        continue;
      }
      *run = gradient_ ? windows_over(result) : window(result);
      run->first = run->count > 0 ? run->first - sources.begin : 0;
      run->index = averages_ ? run->first : run->index * axis_.index_step + first_index_;
    }
    const Range outputs = gradient_ ? sources : results;
    for (int64_t i = 0; averages_ && i < outputs.size(); ++i) {
      const auto extent = static_cast<T>(extent_of(outputs.begin + i));
      weights[i] = gradient_ ? 1 / extent : extent;
    }

    const int64_t step = gradient_ ? axis_.dilation / common_ : axis_.dilation;
    const int64_t per_tap = indexes_taps_ ? (gradient_ ? -axis_.stride / common_ : 1)
                                          : (gradient_ ? 0 : axis_.dilation);
    return {results,
            sources,
            {runs, weights, results.size(), step, averages_ ? step : per_tap * axis_.index_step,
             begin - results.begin, end - results.begin}};
  }

 private:
  // These two give runs in the whole source, with the first tap's or pixel's number as the index.
  Run window(int64_t output) const {
    if (axis_.adaptive) {
      const Range pixels = sources_of({output, output + 1});
      return {pixels.begin, pixels.size(), 0};
    }
    const Range taps = whole_ ? Range{0, axis_.taps} : taps_within(axis_, output, {0, axis_.input});
    const int64_t first = output * axis_.stride - axis_.pad + taps.begin * axis_.dilation;
    return {first, taps.size(), indexes_taps_ ? taps.begin : first};
  }

  Run windows_over(int64_t input) const {
    Range outputs = sources_of({input, input + 1});
    const auto distance = [&] { return input + axis_.pad - outputs.begin * axis_.stride; };
    if (axis_.dilation == 1)
      return {outputs.begin, outputs.size(), indexes_taps_ ? distance() : input};
    while (!outputs.empty() && distance() % axis_.dilation != 0) ++outputs.begin;
    return {outputs.begin, ceil_div(outputs.size(), axis_.dilation / common_),
            indexes_taps_ ? distance() / axis_.dilation : input};
  }

  int64_t extent_of(int64_t output) const {
    if (axis_.fixed_extent != 0) return axis_.fixed_extent;
    if (axis_.adaptive) {
      return ceil_div((output + 1) * axis_.input, axis_.output) -
             output * axis_.input / axis_.output;
    }
    const int64_t start = output * axis_.stride - axis_.pad;
    if (start >= 0 && start + axis_.span() <= axis_.input) return axis_.taps;
    const int64_t extent =
        std::min(axis_.taps, ceil_div(axis_.counted_end - start, axis_.dilation)) -
        std::max<int64_t>(0, ceil_div(axis_.counted_begin - start, axis_.dilation));
    return divide_empty_ ? extent : std::max<int64_t>(extent, 1);
  }

  ops::PoolAxis axis_;
  bool gradient_;
  bool averages_;
  bool indexes_taps_;
  bool divide_empty_;
  bool whole_ = axis_.has_whole_windows();
  int64_t first_index_;
  int64_t common_;
};

}  // namespace lamina::cpu
