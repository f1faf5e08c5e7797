#include "core/temporaries.hpp"

#include <algorithm>

namespace lamina {

// Takes the lowest gap that fits.
int Temporaries::add(int64_t bytes) {
  const int64_t length = round_up(bytes, alignment);
  int64_t start = 0;
  auto next = in_use_.begin();
  for (; next != in_use_.end() && next->start - start < length; ++next) start = next->end;
  const Block block{start, start + length};
  if (length > 0) in_use_.insert(next, block);
  blocks_.push_back(block);
  bytes_ = std::max(bytes_, block.end);
  return first_slot_ + static_cast<int>(blocks_.size()) - 1;
}

void Temporaries::release(int slot) {
  const Block& released = blocks_[slot - first_slot_];
  std::erase_if(in_use_, [&](const Block& block) {
    return block.start == released.start && block.end == released.end;
  });
}

std::vector<Address> Temporaries::addresses_in(const Call& call) const {
  std::vector<Address> addresses;
  addresses.reserve(first_slot_ + blocks_.size());
  addresses.assign(call.addresses.begin(), call.addresses.begin() + first_slot_);
  for (const Block& block : blocks_) addresses.push_back(call.workspace + block.start);
  return addresses;
}

}  // namespace lamina
