// Usage: fuzz_TARGET -runs=N [-seed=S]
// Stands in for libFuzzer in an ordinary build, with seeded random inputs.
#include "fuzz/input.hpp"
#include "support/random.hpp"

int main(int argc, char** argv) {
  long runs = 0;
  if (argc < 2 || std::sscanf(argv[1], "-runs=%ld", &runs) != 1) return 2;
  lamina::test::Random random(argv[argc - 1]);
  for (std::vector<uint8_t> bytes(768); runs > 0; --runs) {
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.integer(0, 255));
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
