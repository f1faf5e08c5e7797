// What the simulated GPU offers to a kernel. Every kernel includes this, so it includes nothing.
#pragma once

#pragma GCC visibility push(default)
namespace sim {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

enum class Format { float16, bfloat16, tf32 };

struct Index {
  u32 x, y, z;
};

// Where the running thread is.
struct Place {
  Index thread, block, block_size, grid_size;
  u8* shared;  // the block's dynamic shared memory
  u32 shared_address;
  u32 shared_bytes;
};
extern const Place* here;

// What a compiled kernel exports.
struct Entry {
  void (*run)(void** arguments);
  char* static_shared_begin;
  char* static_shared_end;
  const u32* argument_bytes;  // ends with 0
};

// Ends the launch with an error.
[[noreturn, gnu::format(printf, 1, 2)]] void fault(const char* format, ...);

inline u8* shared_pointer(u32 address, u32 bytes, u32 alignment) {
  const u32 offset = address - here->shared_address;
  if (u64{offset} + bytes > here->shared_bytes || (address & (alignment - 1)) != 0) {
    fault("shared memory: %u bytes at offset %d of %u are out of range or not aligned to %u", bytes,
          static_cast<int>(offset), here->shared_bytes, alignment);
  }
  return here->shared + offset;
}

float float16_to_float(u16 bits);
u16 float_to_float16(float value);
u16 float_to_bfloat16(float value);

// threads is 0 for the whole block. Returns how many of them passed a true vote.
int block_barrier(int id, int threads, bool vote);
void cluster_barrier();
// The dynamic shared memory of a block of the cluster, which must not have ended.
u8* shared_of(int rank);
u64 shuffle(u32 mask, u64 value, int source_lane);
u32 ballot(u32 mask, bool vote);

void load_matrices(u32* registers, int count, bool transposed, u32 row);
void store_matrices(const u32* registers, int count, bool transposed, u32 row);
void mma(Format format, float* d, const u32* a, u32 b0, u32 b1);

void copy_async(u32 destination, const void* source, int bytes, bool inside);
void commit_copies();
void await_copies(int pending);

void barrier_init(u32 barrier, int arrivals);
void barrier_arrive(u32 barrier, int expected_bytes);
void barrier_wait(u32 barrier, int parity);

struct Coordinates {
  int rank;
  int at[5];
  int taps[3];
  bool im2col;
};
void tma_load(u32 destination, const void* map, u32 barrier, const Coordinates& start);
void tma_store(const void* map, u32 source, const Coordinates& start);
void commit_stores();
void await_stores(int pending);

struct Product {
  Format format;
  int columns;
  bool transposed_a, transposed_b, accumulate;
  u64 a, b;
  float* d;
  bool a_in_registers = false;
  u32 a_registers[4] = {};
};
void wgmma(const Product& product);
void wgmma_commit();
void wgmma_await(int pending);

}  // namespace sim
#pragma GCC visibility pop
