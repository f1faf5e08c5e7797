// Prints a digest of what each probe kernel writes on cuda:0. h100.txt is this program's output on
// an H100, which the simulator must repeat. Given a probe's name, it prints that one's words
// instead.
#include <bit>
#include <cstdio>
#include <numeric>
#include <random>

#include "checks/fixture.hpp"
#include "device/cuda/tensor_map.hpp"

namespace lamina {
namespace {

using Data = std::vector<uint32_t>;

enum Format { float16, bfloat16, tf32 };
constexpr std::array format_names = {"float16", "bfloat16", "tf32"};

std::string chosen_probe;

void probe(const std::string& name, const std::function<Data()>& run) {
  if (chosen_probe.empty()) {
    uint64_t digest = 0xcbf29ce484222325;  // FNV-1a, a word at a time
    for (const uint32_t word : run()) digest = std::rotl((digest ^ word) * 0x100000001b3, 23);
    std::printf("%016lx %s\n", digest, name.c_str());
  } else if (name == chosen_probe) {
    int count = 0;
    for (const uint32_t word : run()) std::printf("%x%c", word, ++count % 32 == 0 ? '\n' : ' ');
  }
  std::fflush(stdout);
}

gpu::Program program(const char* entry, int threads) {
  return {first_gpu(), "../tests/simulator/checks/probes.cu", entry, threads};
}

Data counting(size_t count, uint32_t first = 1) {
  Data words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

// From 2^-31 to 2^32, and often halfway between two values of a narrower type.
Data awkward_floats(size_t count) {
  std::mt19937 random(1);
  Data words(count);
  for (uint32_t& word : words) {
    const uint32_t bits = random();
    word = (bits & (bits & 1 ? 0x807ff000 : 0x807fffff)) | (96 + (bits >> 23 & 63)) << 23;
  }
  return words;
}

// Small integers, so that sums are exact in any order. tf32 has noise in the bits it must ignore.
Data small_integers(size_t count, Format format) {
  std::mt19937 random(1);
  const auto next = [&] {
    const uint32_t choice = random();
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(1 + choice % 8));
    if (format == tf32) return bits | (choice & 0x80001fff);
    return (choice >> 16 & 0x8000) | (format == bfloat16 ? bits >> 16 : (bits - (112 << 23)) >> 13);
  };
  Data words(count);
  for (uint32_t& word : words) {
    word = next();
    if (format != tf32) word |= next() << 16;
  }
  return words;
}

template <class... Values>
Data run(const gpu::Program& kernel, const Grid& grid, const Data& input, size_t output_words,
         const Values&... values) {
  const Words source(input);
  const Words output(output_words);
  (*kernel.compile())(gpu_stream(), grid, {source.address(), output.address(), values...});
  return output.read();
}

void probe_warps() {
  probe("moves", [] {
    return run(program("moves", 32), {1, 32, 4096}, awkward_floats(1024), 1024);
  });
  probe("conversions", [] {
    return run(program("conversions", 32), {1, 32}, awkward_floats(1024), 4096);
  });
  for (const Format format : {float16, bfloat16, tf32}) {
    probe(concat("mma-", format_names[format]), [&] {
      return run(program("mma", 32), {1, 32}, small_integers(192, format), 128, format);
    });
  }
}

struct Descriptor {
  const char* name;
  uint64_t span, start, leading, stride;

  uint64_t bits(uint64_t shift) const {
    const uint64_t mode = span == 0 ? 0 : 8 - std::countr_zero(span);
    return (start + shift) / 16 | leading / 16 << 16 | stride / 16 << 32 | mode << 62;
  }
};

void probe_wgmma(Format format, bool transposed, const Descriptor& matrix) {
  const std::string name =
      concat("wgmma-", format_names[format], transposed ? "-mn-major" : "-k-major", "-swizzle",
             matrix.span, "-", matrix.name);
  probe(name, [&] {
    gpu::Program kernel = program("wgmma", 128);
    kernel.wgmma_width(128).define("FORMAT", format).define("TRANSPOSED", transposed);
    return run(kernel, {1, 128, 65536}, small_integers(16384, format), 64 * 128, matrix.bits(0),
               matrix.bits(16384));
  });
}

void probe_warpgroups() {
  for (const uint64_t span : {0, 32, 64, 128}) {
    const uint64_t row = std::max<uint64_t>(span, 16);
    const Descriptor aligned{"aligned", span, 1024, 2048, 8 * row};
    for (const bool transposed : {false, true}) {
      for (const Descriptor& matrix :
           {aligned,
            {"shifted-by-rows", span, 1024 + 3 * row, 2048, 8 * row},
            {"shifted-within-a-row", span, 1024 + row + row / 32 * 16, 2048, 8 * row},
            {"uneven-strides", span, 1024 + 5 * row, 19 * row, 11 * row},
            {"overlapping", span, 1024 + row, row, 2 * row}}) {
        probe_wgmma(bfloat16, transposed, matrix);
      }
    }
    probe_wgmma(tf32, false, aligned);
    if (span < 128) continue;
    for (const bool transposed : {false, true}) probe_wgmma(float16, transposed, aligned);
  }
}

// A (c, w, h, n) tensor of 32-bit words, whose rows end within a 16-byte chunk.
cuda::MappedTensor tensor(int swizzle_bytes) {
  return {DType::float32, {38, 6, 5, 3}, {1, 40, 240, 1200}, swizzle_bytes};
}

// The tile lies `offset` bytes into shared memory.
template <class Map>
void probe_tma(const std::string& name, const Map& map, int offset, int words,
               std::array<int, 6> at) {
  probe("tma-" + name, [&] {
    const Words data(map.tensor.round_to_tf32 ? awkward_floats(3600) : counting(3600));
    const int im2col = std::is_same_v<Map, cuda::Im2colMap>;
    return run(program("tma", 32), {1, 32, 4104}, counting(1024, 0xf000), 1024,
               map.encode(data.address()), im2col, offset, 4 * words, at[0], at[1], at[2], at[3],
               at[4], at[5]);
  });
}

void probe_transfers() {
  const auto context = gpu_context();
  using cuda::Im2colMap;
  using cuda::TiledMap;
  for (const int span : {0, 32, 64, 128}) {
    const int width = span == 0 ? 12 : span / 4;
    const std::string suffix = concat("-swizzle", span);
    const TiledMap tiled{tensor(span), {width, 4, 3, 2}};
    const Im2colMap im2col{tensor(span), {-1, -2}, {-1, 0}, {1, 1}, width, 24};
    probe_tma("tile" + suffix, tiled, 0, 24 * width, {4, 1, 2, 0});
    probe_tma("tile-shifted-outside" + suffix, tiled, 384, 24 * width, {32, -1, 3, 2});
    probe_tma("im2col" + suffix, im2col, 0, 24 * width, {4, 2, 3, 0, 2, 1});
  }
  probe_tma("steps", TiledMap{tensor(0), {4, 5, 6, 3}, {1, 2, 3, 2}}, 0, 48, {4, -1, 1, 0});
  probe_tma("im2col-steps", Im2colMap{tensor(0), {-2, -1}, {-1, -1}, {2, 3}, 4, 30}, 0, 120,
            {0, 2, -1, 0, 1, 2});
  probe_tma("im2col-wide-corners", Im2colMap{tensor(0), {1, 0}, {2, 1}, {1, 1}, 4, 100}, 0, 400,
            {36, 3, 4, 1, 0, 0});
  TiledMap rounding{tensor(128), {32, 4, 3, 2}};
  rounding.tensor.round_to_tf32 = true;
  probe_tma("round-to-tf32", rounding, 0, 768, {0, 0, 0, 0});
  probe_tma("overlapping-axes",
            TiledMap{{DType::float32, {32, 50, 3, 2}, {1, 4, 240, 0}, 128}, {32, 4, 3, 2}}, 0, 768,
            {0, 7, 0, 0});
  probe_tma("rows-narrower-than-swizzle", TiledMap{tensor(128), {12, 4, 3, 2}}, 0, 288,
            {4, 1, 2, 0});
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) try {
  if (argc > 1) lamina::chosen_probe = argv[1];
  lamina::probe_warps();
  lamina::probe_warpgroups();
  lamina::probe_transfers();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
