#include "cpu/conv/pairing.hpp"

#include <numeric>

#include "core/loop_nest.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t words_per_task = 8192;
constexpr int64_t words_in_vector = 16;

}  // namespace

Pairing::Pairing(const Operand& halves, int axis, int64_t length)
    : halves_(halves), words_(halves), axis_(axis) {
  words_.dtype = DType::float32;
  words_.shape[axis] = length;
}

Pairing Pairing::of_neighbours(const Operand& halves, int axis, int64_t groups) {
  const int64_t count = halves.shape[axis] / groups;
  Pairing pairing(halves, axis, groups * ceil_div(count, 2));
  Layout anywhere = halves;
  anywhere.alignment = max_alignment;
  if (axis == 1 && count % 2 == 0 && anywhere.vector_width(axis) >= 2) {
    Operand& view = pairing.words_;
    for (int i = 0; i < view.rank(); ++i) view.strides[i] /= 2;
    view.strides[axis] = view.shape[axis] > 1 ? 1 : 0;
    return pairing;
  }
  pairing.pack_words();
  pairing.add_part(groups, {0, count / 2}, 0, 1, 2);
  pairing.add_part(groups, {count / 2, ceil_div(count, 2)}, count - 1, std::nullopt, 2);
  return pairing;
}

Pairing Pairing::at_distance(const Operand& halves, int axis, Range positions, int64_t distance) {
  Pairing pairing(halves, axis, positions.size());
  pairing.pack_words();
  const int64_t size = halves.shape[axis];
  const auto inside = [&](int64_t at) { return at >= 0 && at < size ? Start(at) : std::nullopt; };
  for (int64_t first = positions.begin, end = 0; first < positions.end; first = end) {
    end = positions.end;
    for (const int64_t edge : {-distance, int64_t{0}, size - distance, size}) {
      if (edge > first) end = std::min(end, edge);
    }
    pairing.add_part(1, {first - positions.begin, end - positions.begin}, inside(first),
                     inside(first + distance), 1);
  }
  return pairing;
}

void Pairing::pack_words() {
  Dims order = halves_.shape;
  std::iota(&order[0], &order[0] + order.size(), 0);
  std::stable_sort(&order[0], &order[0] + order.size(), [&](int64_t a, int64_t b) {
    return std::abs(halves_.strides[static_cast<int>(a)]) >
           std::abs(halves_.strides[static_cast<int>(b)]);
  });
  static_cast<Layout&>(words_) = Layout::packed(DType::float32, words_.shape, order);
}

void Pairing::add_part(int64_t groups, Range words, Start low, Start high, int64_t step) {
  if (words.empty()) return;
  const auto by_groups = [&](Layout view, int64_t pace) {
    view.shape.push_back(groups);
    view.strides.push_back(view.shape[axis_] / groups * view.strides[axis_]);
    view.shape[axis_] = words.size();
    view.strides[axis_] *= pace;
    return view;
  };
  const std::vector<Layout> loops =
      simplify_loops({by_groups(words_, 1), by_groups(halves_, step)});
  Tiling tiling(loops[0].shape);
  const int column = loops[0].rank() - 1;
  const int64_t columns = tiling.cut(column, words_per_task, words_in_vector);
  if (column > 0) tiling.cut(column - 1, words_per_task / columns);
  const auto offset = [&](Start at) { return at ? Start(*at * halves_.strides[axis_]) : at; };
  parts_.push_back(
      {loops[0], loops[1], words.begin * words_.strides[axis_], offset(low), offset(high), tiling});
}

bool Pairing::has_zeros() const {
  return std::ranges::any_of(
      parts_, [](const Part& part) { return !part.low_offset || !part.high_offset; });
}

int64_t Pairing::tasks() const {
  int64_t total = 0;
  for (const Part& part : parts_) total += part.tiling.count();
  return total;
}

bool Pairing::copy(const DotKernels& kernels, const Call& call, int64_t task,
                   uint32_t* words) const {
  const Part* part = parts_.data();
  for (; task >= part->tiling.count(); ++part) task -= part->tiling.count();
  const Tile tile = part->tiling[task];
  const int column = std::max(part->to.rank(), 1) - 1;
  const int row = column > 0 ? column - 1 : no_axis;
  const auto numbers_at = [&](std::optional<int64_t> offset) {
    return offset ? pointer_to<uint16_t>(call[halves_]) + *offset + tile.offset_in(part->from)
                  : nullptr;
  };
  return kernels.make_pairs({.low = numbers_at(part->low_offset),
                             .high = numbers_at(part->high_offset),
                             .to = words + part->to_offset + tile.offset_in(part->to),
                             .rows = tile.size(row),
                             .columns = tile.size(column),
                             .from_row = row == no_axis ? 0 : part->from.strides[row],
                             .from_column = part->from.strides[column],
                             .to_row = row == no_axis ? 0 : part->to.strides[row],
                             .to_column = part->to.strides[column]});
}

}  // namespace lamina::cpu
