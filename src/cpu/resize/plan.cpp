#include <numeric>

#include "cpu/candidates.hpp"
#include "cpu/resize/pixel_copies.hpp"
#include "cpu/resize/separable.hpp"
#include "ops/resize.hpp"

namespace lamina::cpu {
namespace {

using ops::Resize;

// One axis of a problem, as runs.
class Samples {
 public:
  Samples(const Resize& resize, const ops::ResizeAxis& axis)
      : axis_(axis), linear_(resize.linear), gradient_(resize.pass == ops::Pass::backward) {}

  Range sources_of(Range results) const {
    if (!gradient_) return {pixels_of(results.begin).begin, pixels_of(results.end - 1).end};
    return {first_output([&](Range pixels) { return pixels.end > results.begin; }),
            first_output([&](Range pixels) { return pixels.begin >= results.end; })};
  }
  int64_t longest(int64_t part) const {
    return longest_source(gradient_ ? axis_.input : axis_.output, part,
                          [&](Range results) { return sources_of(results); });
  }
  // For a box of these sizes.
  int64_t most_taps(int64_t results, int64_t sources) const {
    return (linear_ ? 2 : 1) * (gradient_ ? sources : results);
  }
  int64_t most_weights(int64_t results, int64_t sources) const {
    return most_taps(results, sources) + (gradient_ && linear_ ? sources : 0);
  }

  // Either way, it works out each output's coordinate once.
  template <class T>
  typename RunTable<T>::Entry fill(Range results, Run* runs, T* weights) const {
    const Range sources = sources_of(results);
    gradient_ ? fill_gradient(results, sources, runs, weights)
              : fill_forward(results, sources, runs, weights);
    return {results, sources, {runs, weights, results.size(), 1, 1, 0, 0}};
  }

 private:
  // An output reads pixel `first`, and the next one if its fraction is not 0.
  struct Sample {
    int64_t first;
    double fraction;
  };

  Sample sample_of(int64_t output) const {
    const double coordinate = axis_.coordinate(output);
    const auto first = static_cast<int64_t>(coordinate);
    return {first, linear_ ? coordinate - static_cast<double>(first) : 0};
  }

  Range pixels_of(int64_t output) const {
    const auto [first, fraction] = sample_of(output);
    return {first, first + (fraction > 0 ? 2 : 1)};
  }

  template <class T>
  void fill_forward(Range outputs, Range pixels, Run* runs, T* weights) const {
    int64_t taps = 0;
    for (int64_t output = outputs.begin; output < outputs.end; ++output) {
      const auto [first, fraction] = sample_of(output);
      *runs++ = {first - pixels.begin, fraction > 0 ? 2 : 1, taps};
      weights[taps++] = static_cast<T>(1 - fraction);
      if (fraction > 0) weights[taps++] = static_cast<T>(fraction);
    }
  }

  // A pixel's run is the outputs that end with it, and then those that start with it.
  template <class T>
  void fill_gradient(Range pixels, Range outputs, Run* runs, T* weights) const {
    const auto sample_or_end = [&](int64_t output) {
      return output < outputs.end ? sample_of(output) : Sample{pixels.end, 0};
    };
    int64_t taps = 0, output = outputs.begin;
    Sample sample = sample_or_end(output);
    for (; sample.first < pixels.begin; sample = sample_or_end(++output))
      weights[taps++] = static_cast<T>(sample.fraction);
    int64_t ending = taps;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      Run run{output - ending - outputs.begin, ending, taps - ending};
      // The fractions wait at the far end of the table, from where they pass to the next run.
      ending = 0;
      for (; sample.first == pixel; sample = sample_or_end(++output), ++run.count) {
        weights[taps++] = static_cast<T>(1 - sample.fraction);
        if (sample.fraction > 0)
          weights[2 * outputs.size() + ending++] = static_cast<T>(sample.fraction);
      }
      for (int64_t i = 0; i < ending; ++i) weights[taps++] = weights[2 * outputs.size() + i];
      *runs++ = run.count > 0 ? run : Run{0, 0, 0};
    }
  }

  // The first output whose pixels pass a test, which those of all later ones pass too.
  template <class Test>
  int64_t first_output(const Test& test) const {
    Range open{0, axis_.output};
    while (!open.empty()) {
      const int64_t middle = std::midpoint(open.begin, open.end);
      open = test(pixels_of(middle)) ? Range{open.begin, middle} : Range{middle + 1, open.end};
    }
    return open.begin;
  }

  ops::ResizeAxis axis_;
  bool linear_;
  bool gradient_;
};

}  // namespace

Candidates candidates(const Resize& problem) {
  const double operations = problem.linear ? (problem.has_frames() ? 8 : 4) : 2;
  const Separable<Samples> sums{problem.source(),
                                problem.result(),
                                {problem, problem.frames},
                                {problem, problem.rows},
                                {problem, problem.columns},
                                problem.has_frames(),
                                static_cast<double>(problem.y.count()) * operations};
  Candidates all;
  offer_separable(all, "channels", sums, Along::channels);
  offer_separable(all, "columns", sums, Along::columns);
  offer_pixel_copies(all, problem);
  return all;
}

}  // namespace lamina::cpu
