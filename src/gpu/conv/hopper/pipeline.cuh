// Hopper's matrix-product pipeline: persistent blocks, TMA loads and wgmma.
//
// A tile is left (rows) times right (columns). Filters are usually the rows, which come in blocks
// of 64, so that the columns, whose count is flexible, can be fitted to the images.
//
// Tiling: two warpgroups multiply ROW_BLOCKS x 64 rows by PARTS x WGMMA_N columns each. With
// TAKE_TURNS they work on different tiles, so that one's stores hide behind the other's products.
// Otherwise they share the columns of a tile twice as tall, which halves the traffic for them. In a
// third warpgroup, one thread feeds the ring of left operands and another the ring of right ones.
// Its other two warps each serve one warpgroup's mailbox (see stores.cuh), or with TURNS_RIGHT
// transpose the right operand (see tiles.cuh).
// Shared memory: the rings, 10 KiB for each warpgroup that drains its results, and the barriers.
// Limit: the tensor cores, when a tile loads under about 60 bytes a cycle; else L2 bandwidth.
//
// A Task splits the reduction of a tile into frames, each frame into chunks, and each chunk into a
// grid of taps. It gives:
//   last_chunks         how many chunks, at the end of a frame, have only LAST_SLICES
//   unrolled_taps       a number that divides every chunk's taps_w
//   Left, Right         the operands' layouts, from tiles.cuh
//   tile(number)        with its frames, chunks and steps, and each chunk's taps_h and taps_w
//   load_left           and load_right, for one step, and right_shift
//   prefetch            which runs before the earlier kernels end
//   load_streams        with STREAMS, for one chunk of the stores
//   send_results        with STORES_BY_TMA, likewise; and beta, since TMA cannot add
//   finisher            for stores.cuh
// With RIGHT_SERVES_ALL_TAPS, a right stage is loaded once a chunk and each tap reads it shifted.
// With LEFT_STAYS, all tiles have the same left operand, and it is loaded once.
// With HALVES, a tile's 64 rows are two lots of 32 with results in different places. Its frames
// before first_shared are only for the second half, and those from end_shared only for the first.
// With a CLUSTER of several blocks, each has one tile: the same results, over its own part of the
// reduction.
#include "gpu/conv/hopper/stores.cuh"

#define PIPELINE_KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, 1)

namespace hopper {

constexpr int teams = TAKE_TURNS ? 2 : 1;
constexpr int tile_rows = 64 * ROW_BLOCKS * 2 / teams;
constexpr int rows_per_load = tile_rows > 256 ? tile_rows / 2 : tile_rows;

// If not, a tile's first product overwrites them. ptxas then keeps their registers through the
// stores, and with more sums than these it spills.
constexpr bool clears_sums = HALVES || ROW_BLOCKS * tile_columns / 2 > 128;

struct Step {
  int frame, chunk, tap_h, tap_w;
};

// The shuffle tells the compiler that the value, and all that follows from it, is the same for the
// whole warp. It also stops it from working the value out again inside loops.
FUNCTION u32 uniform(u32 value) { return __shfl_sync(~0U, value, 0); }

struct SharedMemory {
  using LeftRing = Ring<LEFT_STAGES, LEFT_BYTES>;
  using RightRing = Ring<RIGHT_STAGES, CEIL_DIV(RIGHT_BYTES, 1024) * 1024, TURNS_RIGHT ? 2 : 0>;

  u32 start = uniform(ptx::dynamic_shared());
  u32 mailboxes = start + LeftRing::bytes + RightRing::bytes;
  u32 others_sums = mailboxes + 2 * Mailbox::bytes + (STORES_BY_TMA ? 0 : 2 * staging_bytes);
  u32 turns = others_sums + (CLUSTER - 1) * tile_rows * tile_columns * sizeof(float);
  LeftRing left{start, turns + 16};
  RightRing right{start + LeftRing::bytes, turns + 16 + LeftRing::barrier_bytes};

  FUNCTION Mailbox mailbox(int warpgroup) const {
    const u32 barriers = turns + 16 + LeftRing::barrier_bytes + RightRing::barrier_bytes;
    return {mailboxes + warpgroup * Mailbox::bytes, barriers + warpgroup * Mailbox::barrier_bytes};
  }
  // A call that adds to its results drains them all, and so leaves the mailboxes free.
  FUNCTION Staging staging(int warpgroup) const {
    static_assert(!STORES_BY_TMA || Mailbox::bytes >= staging_bytes);
    return {mailboxes + (STORES_BY_TMA ? 0 : 2 * Mailbox::bytes) + warpgroup * staging_bytes};
  }
};

FUNCTION int first_block_of(int warpgroup) { return TAKE_TURNS ? 0 : warpgroup * ROW_BLOCKS; }

template <int unrolled = 1, class Tile, class Body>
FUNCTION void for_each_tap(const Tile& tile, int frame, int chunk, Body body) {
  const int taps_h = tile.taps_h(chunk), taps_w = tile.taps_w(chunk);
  NO_UNROLL for (int tap_h = 0; tap_h < taps_h; ++tap_h) {
    NO_UNROLL for (int tap_w = 0; tap_w < taps_w; tap_w += unrolled) {
      UNROLL for (int i = 0; i < unrolled; ++i) body(Step{frame, chunk, tap_h, tap_w + i});
    }
  }
}

template <bool once, bool once_a_chunk, int bytes, class Task, class AnyRing, class Load>
FUNCTION void feed(const Task& task, int tiles, AnyRing ring, Load load) {
  for (int number = blockIdx.x; number < tiles; number += gridDim.x) {
    const auto tile = task.tile(number);
    const auto fill = [&](Step step) {
      ring.claim(bytes);
      load(tile, step, ring.stage(), ring.landed());
      ring.advance();
    };
    NO_UNROLL for (int frame = 0; frame < tile.frames; ++frame) {
      NO_UNROLL for (int chunk = 0; chunk < tile.chunks; ++chunk) {
        if constexpr (once_a_chunk) {
          fill(Step{frame, chunk, 0, 0});
        } else {
          for_each_tap(tile, frame, chunk, fill);
        }
      }
    }
    if (once) break;
  }
}

template <class Task>
FUNCTION void turn_right(const Task& task, int tiles, SharedMemory::RightRing ring, int half) {
  for (int number = blockIdx.x; number < tiles; number += gridDim.x) {
    NO_UNROLL for (int steps = task.tile(number).steps(); steps > 0; --steps) {
      ring.await_landed();
      NO_UNROLL for (int quarter = 2 * half; quarter < 2 * half + 2; ++quarter) {
        turn_quarter<RIGHT_BYTES / box_bytes>(ring.stage(), quarter);
      }
      ptx::fence_async_proxy();
      arrive_as_warp(ring.full());
      ring.advance();
    }
  }
}

// Each round sends one chunk's results, and refills the stage of the chunk before, which TMA has
// had time to read.
template <class Task>
FUNCTION void serve_mailbox(const Task& task, int tiles, Mailbox incoming, int warpgroup) {
  constexpr u32 columns = 64 / sizeof(*task.result);
  constexpr u32 per_block = tile_columns / columns, per_tile = ROW_BLOCKS * per_block;
  constexpr u32 lead = STORES_BY_TMA ? MAILBOX_STAGES - 1 : 0;
  const u32 first_tile = blockIdx.x + (TAKE_TURNS ? warpgroup * gridDim.x : 0);
  const u32 tile_step = teams * gridDim.x;
  const auto number = [&](u32 chunk) { return first_tile + chunk / per_tile * tile_step; };
  const auto row = [&](u32 chunk) {
    return 64 * (first_block_of(warpgroup) + chunk % per_tile / per_block);
  };
  Mailbox outgoing = incoming;
  NO_UNROLL for (u32 chunk = 0; chunk < lead || number(chunk - lead) < tiles; ++chunk) {
    if constexpr (STORES_BY_TMA) {
      if (const u32 done = chunk - lead; chunk >= lead) {
        const auto tile = task.tile(number(done));
        outgoing.await_empty();
        ptx::fence_async_proxy();
        task.send_results(tile, row(done), done % per_block * columns, outgoing.stage());
        ptx::commit_stores();
        outgoing.advance();
        ptx::await_stores<1>();
      }
    }
    if (number(chunk) >= tiles) continue;
    incoming.claim(STREAMS * tma_chunk_bytes);
    if constexpr (STREAMS > 0) {
      task.load_streams(task.tile(number(chunk)), row(chunk), chunk % per_block * columns,
                        incoming.stage(), incoming.full());
    }
    incoming.advance();
  }
  if (STORES_BY_TMA) ptx::await_stores<0>();
}

// One warpgroup's products for one tile. A step's stages are released when the next step has been
// issued, so that the tensor cores always have work queued.
template <class Task>
class Multiplier {
 public:
  FUNCTION Multiplier(SharedMemory& shared, int first_block, bool has_left)
      : shared_(shared), first_block_(first_block), has_left_(has_left) {}

  template <class Tile>
  FUNCTION void add_frames(Sums& sums, const Tile& tile, int first, int end) {
    const int whole_chunks = LAST_SLICES == SLICES ? tile.chunks : tile.chunks - Task::last_chunks;
    NO_UNROLL for (int frame = first; frame < end; ++frame) {
      NO_UNROLL for (int chunk = 0; chunk < whole_chunks; ++chunk) {
        add_chunk<SLICES>(sums, tile, frame, chunk);
      }
      NO_UNROLL for (int chunk = whole_chunks; chunk < tile.chunks; ++chunk) {
        add_chunk<LAST_SLICES>(sums, tile, frame, chunk);
      }
    }
  }

  template <int pending>
  FUNCTION void release_when_done() {
    ptx::wgmma_await<pending>();
    if (threadIdx.x % 32 == 0) {
      if (left_in_use_ != 0) ptx::barrier_arrive(left_in_use_);
      if (right_in_use_ != 0) ptx::barrier_arrive(right_in_use_);
    }
    left_in_use_ = right_in_use_ = 0;
  }

 private:
  using Left = typename Task::Left;
  using Right = typename Task::Right;

  template <int slices, class Tile>
  FUNCTION void add_chunk(Sums& sums, const Tile& tile, int frame, int chunk) {
    if (RIGHT_SERVES_ALL_TAPS) shared_.right.await_full();
    for_each_tap<Task::unrolled_taps>(tile, frame, chunk, [&](Step step) {
      const u32 left = shared_.left.stage() + first_block_ * Left::block_bytes;
      const u64 right = Right::descriptor(shared_.right.stage() + Task::right_shift(tile, step));
      if (!has_left_) shared_.left.await_full();
      if (!RIGHT_SERVES_ALL_TAPS) shared_.right.await_full();
      multiply<slices>(sums, left, right, started_);
      started_ = true;
      ptx::wgmma_commit();
      release_when_done<1>();
      if (!LEFT_STAYS) left_in_use_ = shared_.left.empty();
      LEFT_STAYS ? shared_.left.advance_within_lap() : shared_.left.advance();
      if (!RIGHT_SERVES_ALL_TAPS) retire_right();
      if (Left::in_registers) release_when_done<0>();
    });
    if (RIGHT_SERVES_ALL_TAPS) retire_right();
  }

  template <int slices>
  static FUNCTION void multiply(Sums& sums, u32 left_address, u64 right, bool adds) {
    if constexpr (Left::in_registers) {
      u32 fragments[slices][ROW_BLOCKS][4];
      UNROLL for (int i = 0; i < slices * ROW_BLOCKS; ++i) {
        const int slice = i / ROW_BLOCKS, block = i % ROW_BLOCKS;
        Left::load(fragments[slice][block], left_address + block * Left::block_bytes, slice);
      }
      ptx::wgmma_fence();
      UNROLL for (int i = 0; i < slices * ROW_BLOCKS; ++i) {
        const int slice = i / ROW_BLOCKS, block = i % ROW_BLOCKS;
        ptx::wgmma_from_registers(sums[block][0], fragments[slice][block],
                                  moved_by(right, slice * Right::slice_step), adds || slice > 0);
      }
    } else {
      const u64 left = Left::descriptor(left_address);
      ptx::wgmma_fence();
      UNROLL for (int slice = 0; slice < slices; ++slice) {
        UNROLL for (int i = 0; i < ROW_BLOCKS * PARTS; ++i) {
          const int block = i / PARTS, part = i % PARTS;
          ptx::wgmma<format, Left::transposed, Right::transposed>(
              sums[block][part],
              moved_by(left, block * Left::block_bytes + slice * Left::slice_step),
              moved_by(right, part * Right::part_step + slice * Right::slice_step),
              adds || slice > 0);
        }
      }
    }
  }

  FUNCTION void retire_right() {
    right_in_use_ = shared_.right.empty();
    shared_.right.advance();
  }

  SharedMemory& shared_;
  int first_block_;
  bool has_left_;  // from an earlier tile
  bool started_ = clears_sums;
  u32 left_in_use_ = 0;  // the "empty" barriers of the step in flight
  u32 right_in_use_ = 0;
};

FUNCTION float& sum_at(Sums& sums, int index) {
  return sums[index / (tile_columns / 2)][index / (WGMMA_N / 2) % PARTS][index % (WGMMA_N / 2)];
}

FUNCTION void pin(Sums& sums) {
  UNROLL for (int i = 0; i < ROW_BLOCKS * tile_columns / 2; ++i) ptx::pin(sum_at(sums, i));
}

// Adds up the cluster's sums in its first block, and returns whether this is that one. The threads
// that hold no sums have ended, or will, and so count as having reached the barrier.
FUNCTION bool gather_sums(Sums& sums, u32 others_sums) {
  using Four = Vector<float, 4>;
  constexpr int threads = 256 / teams, fours = sizeof(Sums) / sizeof(Four);
  const int rank = blockIdx.x % CLUSTER;
  const auto sum = [&](int i) -> float& { return sum_at(sums, i); };
  Four* const own = &ptx::shared_at<Four>(others_sums) + threadIdx.x;
  if (rank > 0) {
    Four* const there = ptx::in_cluster_block(own, 0) + (rank - 1) * fours * threads;
    UNROLL for (int i = 0; i < fours; ++i) {
      there[i * threads] = {sum(4 * i), sum(4 * i + 1), sum(4 * i + 2), sum(4 * i + 3)};
    }
  }
  ptx::cluster_barrier();
  if (rank > 0) return false;
  UNROLL for (int i = 0; i < (CLUSTER - 1) * fours; ++i) {
    const Four four = own[i * threads];
    UNROLL for (int j = 0; j < 4; ++j) sum(i % fours * 4 + j) += four.at[j];
  }
  return true;
}

template <class Task>
FUNCTION void consume(const Task& task, int tiles, SharedMemory& shared, int warpgroup) {
  const int first_block = first_block_of(warpgroup);
  Mailbox mailbox = shared.mailbox(warpgroup);
  Staging staging = shared.staging(warpgroup);
  u32 turn_parity = 1 - warpgroup;
  int turn = 0;
  for (int number = blockIdx.x; number < tiles; number += gridDim.x, ++turn) {
    const auto tile = task.tile(number);
    if (TAKE_TURNS && turn % 2 != warpgroup) {
      shared.left.skip(tile.steps());
      shared.right.skip(RIGHT_SERVES_ALL_TAPS ? tile.frames * tile.chunks : tile.steps());
      continue;
    }

    auto finisher = task.finisher(tile, first_block);
    finisher.begin_block(64 * first_block + thread_row());
    Sums sums, first_half_sums = {};
    if (clears_sums || tile.steps() == 0) {
      UNROLL for (int i = 0; i < ROW_BLOCKS * tile_columns / 2; ++i) sum_at(sums, i) = 0;
    }
    pin(sums);
    if (HALVES) pin(first_half_sums);
    if (LEFT_STAYS) shared.left.rewind(0);
    if (TAKE_TURNS) ptx::barrier_wait(shared.turns + 8 * warpgroup, turn_parity);
    turn_parity ^= 1;
    Multiplier<Task> multiplier(shared, first_block, LEFT_STAYS && turn >= teams);
    if constexpr (HALVES) {
      // Filters of zeros would not keep a frame's infinities out of the half that has no use for
      // it.
      multiplier.add_frames(sums, tile, 0, tile.first_shared);
      multiplier.template release_when_done<0>();
      pin(sums);
      UNROLL for (int i = 0; i < tile_columns / 2; ++i) {
        if (thread_half() == 0) sum_at(sums, i) = 0;
      }
      pin(sums);
      multiplier.add_frames(sums, tile, tile.first_shared, tile.end_shared);
      multiplier.add_frames(first_half_sums, tile, tile.end_shared, tile.frames);
    } else {
      multiplier.add_frames(sums, tile, 0, tile.frames);
    }
    if (TAKE_TURNS && threadIdx.x % 32 == 0)
      ptx::barrier_arrive(shared.turns + 8 * (1 - warpgroup));
    multiplier.template release_when_done<0>();
    pin(sums);
    if constexpr (HALVES) {
      pin(first_half_sums);
      UNROLL for (int i = 0; i < tile_columns / 2; ++i) {
        if (thread_half() == 0) sum_at(sums, i) += sum_at(first_half_sums, i);
      }
    }
    if (CLUSTER > 1 && !gather_sums(sums, shared.others_sums)) return;
    store_sums(sums, finisher, 64 * first_block, mailbox, staging);
  }
}

template <class Task>
FUNCTION void run_pipeline(const Task& task, int tiles) {
  SharedMemory shared;
  const int warp = uniform(threadIdx.x / 32);
  if (warp <= 4 && ptx::elect_one()) {
    if (warp == 0) task.prefetch();
    if (warp == 1) shared.left.initialise(8 / teams);
    if (warp == 2) shared.right.initialise(8 / teams);
    if (warp >= 3) {
      shared.mailbox(warp - 3).initialise(4);
      ptx::barrier_init(shared.turns + 8 * (warp - 3), 4);
    }
    if (warp > 0) ptx::fence_async_proxy();
  }
  if (CLUSTER > 1) {
    ptx::cluster_barrier();
  } else {
    __syncthreads();
  }
  await_earlier_kernels();

  if (warp < 8) {
    ptx::grow_registers<TURNS_RIGHT ? 232 : 240>();
    consume(task, tiles, shared, warp / 4);
  } else {
    ptx::shrink_registers<TURNS_RIGHT ? 40 : 24>();
    if constexpr (TURNS_RIGHT) {
      if (warp >= 10) return turn_right(task, tiles, shared.right, warp - 10);
    }
    if (!ptx::elect_one()) return;
    if (warp == 8) {
      feed<LEFT_STAYS, false, LEFT_BYTES>(task, tiles, shared.left, [&](const auto&... arguments) {
        task.load_left(arguments...);
      });
    } else if (warp == 9) {
      feed<false, RIGHT_SERVES_ALL_TAPS, RIGHT_BYTES>(
          task, tiles, shared.right,
          [&](const auto&... arguments) { task.load_right(arguments...); });
    } else if constexpr (MAILBOX_STAGES > 0) {
      if (SCALABLE && task.beta != 0) return;
      serve_mailbox(task, tiles, shared.mailbox(warp - 10), warp - 10);
    }
  }
}

}  // namespace hopper
