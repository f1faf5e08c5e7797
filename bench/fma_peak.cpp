// Multiply-adds on registers alone, as fast as this processor's widest vectors can do them.
// machine.py compiles it with -march=native.
#include <array>
#include <cstdint>

namespace {

// There must be a chain for each multiply-add that can be under way, and a register for each chain.
#if defined(__AVX512F__)
constexpr int vector_bytes = 64, chains = 24;
#elif defined(__AVX__)
constexpr int vector_bytes = 32, chains = 12;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, chains = 24;
#else
constexpr int vector_bytes = 16, chains = 12;
#endif

using Vector [[gnu::vector_size(vector_bytes)]] = float;

// Being volatile, these let the compiler neither work out the chains nor drop them.
volatile float factor = 0.5F;
thread_local volatile Vector sink;

}  // namespace

// Returns the floating-point operations done.
extern "C" int64_t multiply_and_add(int64_t rounds) {
  const Vector a = Vector{} + factor;
  std::array<Vector, chains> sums;
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = sink;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * a + a;
  }
#pragma GCC unroll 24
  for (const Vector& sum : sums) sink = sum;
  return 2 * rounds * chains * (vector_bytes / 4);
}
