// Asynchronous copies (cp.async and TMA), and the barriers in shared memory that TMA signals.
#include <algorithm>
#include <cstring>

#include "driver/threads.hpp"

namespace sim {
namespace {

u32 shared_offset(u32 address, u32 bytes, u32 alignment) {
  return shared_pointer(address, bytes, alignment) - here->shared;
}

// ---- Barriers

struct SharedBarrier {
  int32_t bytes;
  uint16_t missing;
  uint16_t arrivals : 15, parity : 1;
};
constexpr int max_arrivals = 0x4000;  // either poison is more

SharedBarrier& barrier_at(Block& block, u32 offset) {
  auto& barrier = *reinterpret_cast<SharedBarrier*>(block.shared.data() + offset);
  if (barrier.arrivals > max_arrivals) fault("the barrier at offset %u is not initialised", offset);
  return barrier;
}

void signal(Block& block, u32 offset, int arrivals, int bytes) {
  SharedBarrier& barrier = barrier_at(block, offset);
  if (barrier.missing < arrivals) fault("too many arrivals at the barrier at offset %u", offset);
  barrier.missing -= arrivals;
  barrier.bytes += bytes;
  if (barrier.missing != 0 || barrier.bytes != 0) return;
  barrier.missing = barrier.arrivals;
  barrier.parity ^= 1;
  std::erase_if(block.sleepers, [&](const auto& sleeper) {
    if (sleeper.first == offset) wake(*sleeper.second);
    return sleeper.first == offset;
  });
}

// ---- Tiles. A tile is a list of rows, each a run along the tensor's innermost axis.

using Position = std::array<int64_t, 5>;

u32 row_bytes(const TensorMap& map) { return map.box[0] * map.byte_strides[0]; }
u32 row_pitch(const TensorMap& map) { return std::max<u32>(row_bytes(map), map.swizzle_span); }

u32 taken(const TensorMap& map, int axis) {
  return (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
}

u32 row_count(const TensorMap& map) {
  if (map.im2col) return map.box[1];
  u32 count = 1;
  for (int axis = 1; axis < map.rank; ++axis) count *= taken(map, axis);
  return count;
}

int64_t last_corner(const TensorMap& map, int axis) {
  return static_cast<int64_t>(map.shape[axis]) - 1 + map.upper_corner[axis - 1];
}

// Moves from one row's position to the next's.
void advance(const Transfer& transfer, Position& at) {
  const TensorMap& map = transfer.map;
  const int outermost = map.rank - 1;
  for (int axis = 1; axis < outermost; ++axis) {
    const int64_t first = map.im2col ? map.lower_corner[axis - 1] : transfer.start.at[axis];
    const int64_t last = map.im2col ? last_corner(map, axis) : first + map.box[axis] - 1;
    at[axis] += map.steps[axis];
    if (at[axis] <= last) return;
    at[axis] = first;
  }
  at[outermost] += map.steps[outermost];
}

// Calls visit(shared, global, bytes) for each 16-byte chunk of the tile. bytes counts those that
// lie within the tensor, and global is null when none does.
template <class Visit>
void for_each_chunk(const Transfer& transfer, const Visit& visit) {
  const TensorMap& map = transfer.map;
  const Coordinates& start = transfer.start;
  const auto element_bytes = static_cast<int64_t>(map.byte_strides[0]);
  Position at = {start.at[0], start.at[1], start.at[2], start.at[3], start.at[4]};
  for (u32 row = 0, rows = row_count(map); row < rows; ++row, advance(transfer, at)) {
    bool inside = true;
    u8* line = map.base;
    for (int axis = 1; axis < map.rank; ++axis) {
      const auto index = static_cast<uint64_t>(at[axis] + (axis < 4 ? start.taps[axis - 1] : 0));
      inside = inside && index < map.shape[axis];
      if (inside) line += index * map.byte_strides[axis];
    }
    for (u32 chunk = 0; chunk < row_bytes(map); chunk += 16) {
      const int64_t first = at[0] * element_bytes + chunk;
      const int64_t left = static_cast<int64_t>(map.shape[0]) * element_bytes - first;
      const int64_t bytes = inside && first >= 0 ? std::clamp<int64_t>(left, 0, 16) : 0;
      const u32 offset = swizzled(transfer.offset + row * row_pitch(map) + chunk, map.swizzle_span);
      visit(transfer.block->shared.data() + offset, bytes > 0 ? line + first : nullptr, bytes);
    }
  }
}

Transfer checked_transfer(const void* opaque_map, u32 address, const Coordinates& start) {
  Transfer transfer{{}, start, self().owner, 0, 0};
  TensorMap& map = transfer.map;
  std::memcpy(&map, opaque_map, sizeof map);
  if (map.im2col != start.im2col) fault("TMA: the map is of the other mode");
  if (map.rank != start.rank) fault("TMA: %d coordinates for %d axes", start.rank, map.rank);
  if (start.at[0] * map.byte_strides[0] % 16 != 0) {
    fault("TMA: the innermost coordinate %d is not aligned to 16 bytes", start.at[0]);
  }
  for (int axis = 1; map.im2col && axis < map.rank - 1; ++axis) {
    if (start.at[axis] < map.lower_corner[axis - 1] || start.at[axis] > last_corner(map, axis) ||
        start.taps[axis - 1] >= map.window_values()) {
      fault("TMA: im2col start %d with tap %d is outside the corners of axis %d", start.at[axis],
            start.taps[axis - 1], axis);
    }
  }
  transfer.offset = shared_offset(address, row_count(map) * row_pitch(map), 128);
  for_each_chunk(transfer, [](u8* /*shared*/, const u8* global, int64_t bytes) {
    if (bytes > 0 && !is_allocated(global, bytes))
      fault("TMA: %p is outside every allocation", global);
  });
  return transfer;
}

u32 rounded_to_tf32(u32 bits) {
  if ((bits & 0x7fff'ffff) > 0x7f80'0000) return 0x7fff'e000;
  return (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
}

void land(const Transfer& load) {
  for_each_chunk(load, [&](u8* shared, const u8* global, int64_t bytes) {
    std::array<u32, 4> words{};
    if (bytes > 0) std::memcpy(words.data(), global, bytes);
    if (load.map.round_to_tf32) std::ranges::transform(words, words.begin(), rounded_to_tf32);
    std::memcpy(shared, words.data(), 16);
  });
  const u32 bytes = row_count(load.map) * row_bytes(load.map);
  signal(*load.block, load.barrier_offset, 0, -static_cast<int>(bytes));
}

}  // namespace

void copy_async(u32 destination, const void* source, int bytes, bool inside) {
  u8* shared = shared_pointer(destination, bytes, bytes);
  if (inside &&
      (reinterpret_cast<uintptr_t>(source) % bytes != 0 || !is_allocated(source, bytes))) {
    fault("cp.async: %d bytes at %p are misaligned or outside every allocation", bytes, source);
  }
  std::memset(shared, cluster.poison, bytes);
  self().copies.push({shared, inside ? source : nullptr, bytes});
}

void commit_copies() { self().copies.commit(); }

void await_copies(int pending) {
  static constexpr std::array<u8, 16> zeros{};
  for (const Copy& copy : self().copies.due(pending)) {
    std::memcpy(copy.destination, copy.source != nullptr ? copy.source : zeros.data(), copy.bytes);
  }
  self().copies.drop_due(pending);
}

void barrier_init(u32 barrier, int arrivals) {
  if (arrivals < 1 || arrivals > max_arrivals) fault("no barrier takes %d arrivals", arrivals);
  const auto count = static_cast<uint16_t>(arrivals);
  *reinterpret_cast<SharedBarrier*>(shared_pointer(barrier, 8, 8)) = {0, count, count, 0};
}

void barrier_arrive(u32 barrier, int expected_bytes) {
  signal(*self().owner, shared_offset(barrier, 8, 8), 1, expected_bytes);
}

void barrier_wait(u32 barrier, int parity) {
  Block& block = *self().owner;
  const u32 offset = shared_offset(barrier, 8, 8);
  if (parity != 0 && parity != 1) fault("a barrier's parity is 0 or 1, not %d", parity);
  while (barrier_at(block, offset).parity == parity) {
    block.sleepers.emplace_back(offset, &self());
    sleep("a barrier in shared memory");
  }
}

void tma_load(u32 destination, const void* map, u32 barrier, const Coordinates& start) {
  Transfer load = checked_transfer(map, destination, start);
  load.barrier_offset = shared_offset(barrier, 8, 8);
  barrier_at(*load.block, load.barrier_offset);
  for_each_chunk(load,
                 [](u8* shared, const u8*, int64_t) { std::memset(shared, cluster.poison, 16); });
  cluster.loads.push_back(load);
}

bool finish_awaited_load() {
  std::vector<Transfer>& loads = cluster.loads;
  const size_t first = loads.empty() ? 0 : random_below(loads.size());
  for (size_t i = 0; i < loads.size(); ++i) {
    const auto load = loads.begin() + (first + i) % loads.size();
    const auto awaits = [&](const auto& sleeper) { return sleeper.first == load->barrier_offset; };
    if (std::ranges::none_of(load->block->sleepers, awaits)) continue;
    land(*load);
    loads.erase(load);
    return true;
  }
  return false;
}

void tma_store(const void* map, u32 source, const Coordinates& start) {
  if (std::ranges::min(start.at) < 0) fault("TMA: a store cannot start at a negative coordinate");
  self().stores.push(checked_transfer(map, source, start));
}

void commit_stores() { self().stores.commit(); }

void await_stores(int pending) {
  for (const Transfer& store : self().stores.due(pending)) {
    for_each_chunk(store, [](const u8* shared, u8* global, int64_t bytes) {
      if (bytes > 0) std::memcpy(global, shared, 16);  // even past the end of a row
    });
  }
  self().stores.drop_due(pending);
}

}  // namespace sim
