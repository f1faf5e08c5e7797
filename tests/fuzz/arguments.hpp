// The arguments of planners, made from a fuzzer's bytes. Random bytes would never pass the first
// check, so a call is built to be valid, and some are then made vast or spoilt.
#pragma once

#include <lamina/cpp/plan.hpp>

#include <cmath>
#include <cstring>

#include "fuzz/input.hpp"

namespace lamina::test {

class Arguments : public Input {
 public:
  explicit Arguments(const Input& input) : Input(input) {}

  // A side, a count, a stride or a window.
  int64_t size(int64_t usual_most = 6) {
    if (vast_ && one_in(vast_odds_)) return near_power_of_two(30);
    if (!one_in(8)) return integer(1, usual_most);
    return pick({7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 37, 48, 64, 65, 130});
  }
  int64_t mostly_one() { return one_in(3) ? size(3) : 1; }
  int64_t padding() { return one_in(2) ? 0 : size(3) * (one_in(8) ? -1 : 1); }
  int64_t batch() { return one_in(32) ? 0 : size(3); }
  int32_t option(int32_t last) { return static_cast<int32_t>(integer(0, last)); }
  double real(double usual) {
    if (!one_in(4)) return usual;
    return pick<double>({0, 1, 2, 0.5, -1, 2.75, 1e-300, 1e30, 1e300, INFINITY, -INFINITY, NAN});
  }
  lamina_dtype real_type() { return option(LAMINA_BFLOAT16); }
  lamina_dtype complex_type() { return LAMINA_COMPLEX64 + option(1); }
  lamina_dtype any_type() { return option(LAMINA_INT64); }

  Shape images() { return {batch(), size(), size(), size()}; }
  Shape shape(int64_t least_rank = 0) {
    Shape sizes(integer(least_rank, one_in(8) ? LAMINA_MAX_RANK : 3));
    for (int64_t& one : sizes) one = sizes.size() > 4 ? mostly_one() : size();
    if (!sizes.empty()) sizes[0] = one_in(32) ? 0 : sizes[0];
    if (!sizes.empty() && vast_ && one_in(4)) sizes[0] = near_power_of_two(48);
    return sizes;
  }
  // A shape that broadcasts to the one given.
  Shape narrowed(Shape sizes) {
    if (one_in(2)) return sizes;
    for (int64_t& one : sizes) one = one_in(2) ? 1 : one;
    if (!sizes.empty() && sizes[0] == 1) sizes.erase(sizes.begin());
    return sizes;
  }

  // A view with no memory yet.
  Tensor tensor(const Shape& sizes, lamina_dtype dtype) {
    lamina_tensor view{{}, dtype, static_cast<int32_t>(sizes.size()), {}, {}};
    std::ranges::copy(sizes, view.shape);
    AxisOrder order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    const bool odd = odd_views_ && one_in(2);
    if (channels_last_ && view.rank > 2) std::rotate(&order[1], &order[2], &order[0] + view.rank);
    for (int i = 1; odd && i < view.rank; ++i) std::swap(order[i], order[integer(0, i)]);
    uint64_t stride = 1;  // may wrap, which the library must notice
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (odd && one_in(4)) stride = stride * mostly_one() + size();
      const int direction = odd && one_in(4) ? pick({-1, -1, 0}) : 1;
      view.strides[*axis] = static_cast<int64_t>(stride * direction);
      stride *= sizes[*axis];
    }
    if (odd) view.address.offset = integer(0, 3) * lamina_dtype_size(dtype);
    if (spoils()) spoil(view, offsetof(lamina_tensor, dtype));
    return Tensor(view);
  }
  OptionalTensor optional(const Shape& sizes, lamina_dtype dtype) {
    return one_in(2) ? OptionalTensor(tensor(sizes, dtype)) : std::nullopt;
  }

  // Taking the tensors in braces fixes the order in which they are made.
  template <class Descriptor, class... Parameters>
  Operation call(lamina_status (*planner)(lamina_device*, const Descriptor*, Parameters...),
                 Descriptor descriptor,
                 std::array<OptionalTensor, sizeof...(Parameters) - 2> tensors) {
    // A larger struct_size would promise bytes that are not there.
    if (spoils()) descriptor.struct_size = integer(0, sizeof descriptor);
    if (sizeof descriptor > sizeof(size_t) && spoilt_) spoil(descriptor, sizeof(size_t));
    if (spoils()) tensors.at(integer(0, std::ssize(tensors) - 1)).reset();
    return std::apply([&](const auto&... all) { return Operation(planner, descriptor, all...); },
                      tensors);
  }

 private:
  int64_t near_power_of_two(int64_t most_bits) {
    const int64_t power = int64_t{1} << (one_in(4) ? most_bits : integer(8, most_bits));
    return power + integer(-3, 1);
  }

  bool spoils() { return spoilt_ && one_in(6); }

  // Overwrites one field, or two that share eight bytes.
  template <class Struct>
  void spoil(Struct& target, int64_t first_byte) {
    const auto value = pick<int64_t>({integer(-2, 40), near_power_of_two(62), INT64_MAX, INT64_MIN,
                                      -near_power_of_two(62), INT32_MIN, INT32_MAX});
    const int64_t width = pick({4, 8});
    const int64_t place = integer(first_byte / width, int64_t{sizeof target} / width - 1) * width;
    std::memcpy(reinterpret_cast<char*>(&target) + place, &value, width);
  }

  bool vast_ = one_in(3);
  int64_t vast_odds_ = integer(2, 6);
  bool spoilt_ = one_in(5);
  bool odd_views_ = one_in(2);
  bool channels_last_ = one_in(2);
};

// A call of any planner.
Operation any_call(Arguments& in);

}  // namespace lamina::test
