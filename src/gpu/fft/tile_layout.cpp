#include "gpu/fft/tile_layout.hpp"

#include <numeric>

namespace lamina::gpu::fft {
namespace {

constexpr int bank_row_bytes = 128;  // 32 banks of 4 bytes

using Order = std::vector<int>;

// The digits, from the one whose neighbours are closest in a tensor with these steps.
Order order_in_memory(const Tile& tile, const std::vector<int64_t>& steps, int Digit::*value) {
  Order order(tile.digits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) {
    const Digit& digit = tile.digits[index];
    return std::array<int64_t, 3>{steps[digit.axis], -digit.axis, digit.*value};
  });
  return order;
}

Order without(Order order, int digit) {
  std::erase(order, digit);
  return order;
}

class LayoutSearch {
 public:
  LayoutSearch(const Capabilities& device, const Tile& tile)
      : tile_(tile),
        banks_(static_cast<int>(bank_row_bytes / size_of(tile.request.dtype))),
        nest_(order_in_memory(tile, tile.request.source_steps, &Digit::span)),
        pitches_(tile.digits.size()) {
    const int64_t held = tile.points() / tile.cluster;
    max_cells_ =
        std::min(held + held / 8 + banks_, usable_bytes(device) / point_bytes(tile.request));

    // The visits that touch a tensor follow it. The others may start from any digit.
    const int last = tile.stages() - 1;
    const std::vector<int64_t>& result = tile.request.result_steps;
    choices_.resize(last + 2);
    for (int stage = 1; stage <= last; ++stage) {
      Order order = without(nest_, stage);
      for (size_t i = 0; i < order.size(); ++i) {
        choices_[stage].push_back(order);
        std::rotate(order.begin(), order.begin() + 1, order.end());
      }
    }
    choices_[0] = {without(nest_, 0)};
    const Order in_spectrum = without(order_in_memory(tile, result, &Digit::weight), last);
    if (tile.request.mirrors) {
      choices_.push_back({in_spectrum});
    } else {
      choices_[last] = {in_spectrum};
    }
    choices_[last + 1] = {tile.request.round_trip
                              ? without(order_in_memory(tile, result, &Digit::span), 0)
                              : choices_[0][0]};
  }

  TileLayout best() {
    search(0, 1);
    return best_;
  }

 private:
  int count_of(int digit) const {
    return tile_.digits[digit].radix / (digit == 0 ? tile_.cluster : 1);
  }

  // How many turns the first work-items take to reach their cells.
  int turns(const Order& order) const {
    int butterflies = 1;
    for (const int digit : order) butterflies *= count_of(digit);
    const int items = std::min(butterflies, 8 * banks_);
    int total = 0;
    for (int first = 0; first < items; first += banks_) {
      std::array<int, bank_row_bytes / 8> users{};
      for (int item = first; item < std::min(items, first + banks_); ++item) {
        int64_t cell = 0;
        for (int rest = item, i = 0; rest > 0; rest /= count_of(order[i++])) {
          cell += rest % count_of(order[i]) * pitches_[order[i]];
        }
        ++users[cell & (banks_ - 1)];
      }
      total += std::ranges::max(users);
    }
    return total;
  }

  // How often a visit reads or writes each cell.
  int accesses(int visit) const {
    const int ways = tile_.request.round_trip ? 2 : 1;
    if (visit == 0) return 1;
    if (visit == tile_.stages()) return ways - 1;
    const bool is_turn = visit == tile_.stages() + (tile_.request.mirrors ? 1 : -1);
    return is_turn ? ways : 2 * ways;
  }

  void judge(int64_t cells) {
    TileLayout layout{pitches_, static_cast<int>(cells), {}};
    int total = 0;
    for (int visit = 0; visit < std::ssize(choices_); ++visit) {
      const Order order =
          std::ranges::min(choices_[visit], {}, [&](const Order& one) { return turns(one); });
      layout.orders.insert(layout.orders.end(), order.begin(), order.end());
      total += accesses(visit) * turns(order);
    }
    if (std::pair(total, layout.cells) < std::pair(best_turns_, best_.cells)) {
      best_turns_ = total;
      best_ = layout;
    }
  }

  // The digits before this level take `extent` cells.
  void search(size_t level, int64_t extent) {
    if (level == nest_.size()) {
      --patience_;
      return judge(extent);
    }
    const int digit = nest_[level];
    int64_t above = 1;
    for (size_t outer = level; outer < nest_.size(); ++outer) above *= count_of(nest_[outer]);
    const int pads = extent == 1 || count_of(digit) == 1 ? 1 : banks_;
    for (int pad = 0; pad < pads && patience_ > 0 && (extent + pad) * above <= max_cells_; ++pad) {
      pitches_[digit] = extent + pad;
      search(level + 1, pitches_[digit] * count_of(digit));
    }
  }

  const Tile& tile_;
  int banks_;
  Order nest_;
  std::vector<int64_t> pitches_;
  int64_t max_cells_;
  std::vector<std::vector<Order>> choices_;
  int patience_ = 1200;
  int best_turns_ = INT32_MAX;
  TileLayout best_{};
};

}  // namespace

TileLayout lay_out(const Capabilities& device, const Tile& tile) {
  return LayoutSearch(device, tile).best();
}

}  // namespace lamina::gpu::fft
