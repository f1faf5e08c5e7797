#include "gpu/fft/tile.hpp"

#include <bit>
#include <numeric>

#include "gpu/lib/streaming.hpp"
#include "ops/fft_tables.hpp"

namespace lamina::gpu::fft {
namespace {

constexpr int max_stages = 6;  // as many as pass.cl spells out
constexpr int max_rounds = 6;
constexpr int hopper_shared_bytes = 227 << 10;
constexpr int warp = 32;
constexpr int registers_per_unit = 65536;
// A tile of this size leaves room for others, whose loads overlap its arithmetic.
constexpr int comfortable_bytes = 64 << 10;
constexpr int wanted_points = 2048;
constexpr int wanted_groups = 4;  // on a multiprocessor

// The radices, in descending order, of a transform in exactly this many stages, none above limit.
// Only a prime may pass `composite`. Of several choices, it takes the most even.
std::optional<std::vector<int>> split_into(int64_t length, int stages, int limit, int composite) {
  if (stages == 0) return length == 1 ? std::optional(std::vector<int>{}) : std::nullopt;
  for (int radix = 2; radix <= limit; ++radix) {
    if (length % radix != 0) continue;
    if (radix > composite && ops::prime_factors(radix).size() > 1) continue;
    if (auto rest = split_into(length / radix, stages - 1, radix, composite)) {
      rest->insert(rest->begin(), radix);
      return rest;
    }
  }
  return std::nullopt;
}

// Empty if there is no way.
std::vector<int> radices_of(int64_t length, int least_stages, int composite, int prime) {
  if (length == 1) return {1};
  const int primes = static_cast<int>(ops::prime_factors(length).size());
  for (int stages = std::min(least_stages, primes); stages <= max_stages; ++stages) {
    const int limit = std::max(prime, composite);
    if (auto radices = split_into(length, stages, limit, composite)) return *radices;
  }
  return {};
}

bool runs_across_lines(const std::vector<int64_t>& steps) {
  return steps.back() < *std::min_element(steps.begin(), steps.end() - 1);
}

std::vector<Digit> digits_of(const std::vector<int>& radices, int axis) {
  int span = std::accumulate(radices.begin(), radices.end(), 1, std::multiplies{});
  int weight = 1;
  std::vector<Digit> digits;
  for (const int radix : radices) {
    span /= radix;
    digits.push_back({radix, axis, span, weight});
    weight *= radix;
  }
  return digits;
}

// A larger radix costs registers. Columns have them to spare, and so has a round trip of rows,
// which saves two stages.
int largest_composite(const TileRequest& request) {
  if (request.dtype == DType::complex128) return 16;
  const bool is_light = !request.paired && !request.sums && !request.mirrors &&
                        !request.has_busy_end && request.operation_registers == 0;
  const bool gains = request.lengths.size() == 1 &&
                     (request.round_trip || runs_across_lines(request.source_steps));
  return gains && is_light ? 32 : 20;
}

// Empty if there is no way.
std::vector<Digit> choose_stages(const TileRequest& request, int cluster) {
  const int composite = largest_composite(request);
  const int axes = static_cast<int>(request.lengths.size());
  const int prime = request.largest_prime;
  // With one stage, each work-item would walk along a line of its own.
  const bool walks = !runs_across_lines(request.source_steps) && request.lengths.back() >= 8;
  std::vector<int> outer =
      radices_of(request.lengths[0], walks && axes == 1 ? 2 : 1, composite, prime);
  // Each group of a cluster holds its points' mirror images too.
  const int shares = request.mirrors && cluster > 1 ? 2 * cluster : cluster;
  const auto shared = std::ranges::find_if(outer, [&](int radix) { return radix % shares == 0; });
  if (shared == outer.end() || (cluster > 1 && axes == 1 && outer.size() == 1)) return {};
  std::rotate(outer.begin(), shared, shared + 1);
  if (axes == 1) return digits_of(outer, 0);

  std::vector<int> inner = radices_of(request.lengths[1], walks ? 2 : 1, composite, prime);
  if (inner.empty()) return {};
  std::ranges::reverse(inner);  // which leaves a padding without bank conflicts
  // The first and last stages go down the columns, so that their accesses run along whole rows.
  std::vector<Digit> digits = digits_of(outer, 0);
  const std::vector<Digit> rows = digits_of(inner, 1);
  digits.insert(digits.begin() + 1, rows.begin(), rows.end());
  return std::ssize(digits) <= max_stages ? digits : std::vector<Digit>{};
}

// For one group, with room left for padding and a bound on the code that is unrolled.
int64_t max_points(const Capabilities& device, const TileRequest& request) {
  return std::min(usable_bytes(device) * 15 / 16 / point_bytes(request),
                  int64_t{request.sums ? 16 : 32} * device.max_group_size);
}

int64_t comfortable_points(const Capabilities& device, const TileRequest& request) {
  return std::min(max_points(device, request), comfortable_bytes / point_bytes(request));
}

// 0 if too few fit.
int choose_lines(const Capabilities& device, const TileRequest& request, int64_t points) {
  const bool across =
      runs_across_lines(request.source_steps) || runs_across_lines(request.result_steps);
  const int64_t size = size_of(request.dtype);
  const int64_t all = power_of_two_above(request.lines);
  const int64_t least = std::min(all, across && points > 1 ? sector_bytes / size : 1);
  if (least * points > max_points(device, request)) return 0;

  const int64_t wanted = std::min<int64_t>(wanted_points, 256 * points);
  int64_t lines = std::max(across ? cache_line_bytes / size : 1, wanted / points);
  lines = std::min(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(lines))), all);
  while (lines > least && lines * points > comfortable_points(device, request)) lines /= 2;
  return static_cast<int>(lines);
}

int estimate_registers(const Tile& tile) {
  const int words = static_cast<int>(size_of(tile.request.dtype)) / 4;
  int most = 0;
  for (int stage = 0; stage < tile.stages(); ++stage) {
    const int radix = tile.digits[stage].radix;
    const int odd = radix >> std::countr_zero(static_cast<unsigned>(radix));
    const bool twice = tile.request.paired && stage == tile.stages() - 1;
    const int in_flight = radix > 20 && radix > odd ? 8 : 0;  // twiddles
    most = std::max(most, radix * (twice ? 2 : 1) + odd / 2 + in_flight);
  }
  const int sums = tile.request.sums ? tile.last_points() : 0;
  const bool small = tile.request.sums && tile.max_radix() <= 8;
  const int registers =
      (most + sums + (small ? 0 : 8)) * words + 16 + tile.request.operation_registers;
  return static_cast<int>(std::min<int64_t>(round_up(registers, 8), 256));
}

// One work-item for each butterfly of the stages with large radices, or a whole fraction of that.
// Groups that wait at different barriers keep a multiprocessor busier than one large group does.
std::optional<Tile> with_group(const Capabilities& device, Tile tile) {
  int radix = tile.max_radix();
  for (const Digit& digit : std::span(tile.digits).first(tile.stages())) {
    if (3 * digit.radix > 2 * tile.max_radix()) radix = std::min(radix, digit.radix);
  }
  const int held = tile.points() / tile.cluster;
  // NVIDIA's OpenCL offers a group far less than a multiprocessor has.
  const auto by_memory = static_cast<int>(std::clamp<int64_t>(
      hopper_shared_bytes / (held * point_bytes(tile.request) * 17 / 16 + 1024), 1, 16));
  Tile best{};
  for (int rounds = 1; rounds <= max_rounds; ++rounds) {
    tile.group_size = static_cast<int>(round_up(ceil_div(held / radix, rounds), warp));
    // Each quarter of a multiprocessor has its own registers.
    const int warps = std::min(32, registers_per_unit / 4 / warp / estimate_registers(tile) * 4);
    tile.resident_groups = std::min(by_memory, warps * warp / tile.group_size);
    if (tile.group_size > device.max_group_size) continue;
    if (best.resident_groups > 0 && estimate_registers(tile) > 168) break;
    if (tile.resident_groups > best.resident_groups) best = tile;
    if (best.resident_groups >= std::min(by_memory, wanted_groups)) break;
  }
  return best.resident_groups > 0 ? std::optional(best) : std::nullopt;
}

std::optional<Tile> tile_for(const Capabilities& device, const TileRequest& request, int cluster) {
  const int64_t points = std::accumulate(request.lengths.begin(), request.lengths.end(), int64_t{1},
                                         std::multiplies{});
  const int lines = choose_lines(device, request, points / cluster);
  if (lines == 0) return std::nullopt;
  Tile tile{request, choose_stages(request, cluster), cluster};
  if (tile.digits.empty()) return std::nullopt;
  tile.digits.push_back({lines, static_cast<int>(request.lengths.size()), 1, 1});
  std::optional<Tile> best = with_group(device, tile);
  // With fewer lines, a group needs fewer work-items and leaves registers for another.
  for (int& count = tile.digits.back().radix;
       count > 1 && (!best || (count > 8 && best->resident_groups == 1));) {
    count /= 2;
    best = with_group(device, tile);
  }
  // The groups of a cluster take equal shares of the first stage's butterflies.
  return best && best->points() / best->digits[0].radix % cluster == 0 ? best : std::nullopt;
}

int64_t held_bytes(const Tile& tile) {
  return tile.points() / tile.cluster * point_bytes(tile.request);
}

// The fewest groups whose shares are comfortable, or else the most. The mirror stage's barriers
// call for smaller groups, which cost little once most points go to another group anyway.
std::optional<Tile> frames_in_cluster(const Capabilities& device, const TileRequest& request) {
  if (request.lengths[0] * request.lengths[1] * point_bytes(request) <= comfortable_bytes)
    return std::nullopt;
  std::optional<Tile> best;
  for (int cluster = 2; cluster <= device.max_cluster_size(); ++cluster) {
    if (const auto tile = tile_for(device, request, cluster)) best = tile;
    const int64_t wanted = comfortable_bytes / (request.mirrors && cluster >= 4 ? 2 : 1);
    if (best && held_bytes(*best) <= wanted) break;
  }
  return best;
}

// A cluster holds enough long columns for its accesses to be whole cache lines.
std::optional<Tile> choose_line_tile(const Capabilities& device, const TileRequest& request) {
  std::optional<Tile> best = tile_for(device, request, 1);
  if (!has_clusters(device) || !runs_across_lines(request.result_steps)) return best;
  const int64_t wanted = std::min(request.lines, cache_line_bytes / size_of(request.dtype));
  for (int cluster = 2; (!best || best->lines() < wanted) && cluster <= device.max_cluster_size();
       ++cluster) {
    const std::optional<Tile> tile = tile_for(device, request, cluster);
    if (tile && (!best || tile->lines() > best->lines())) best = tile;
  }
  return best;
}

}  // namespace

// A CPU's OpenCL may offer megabytes, which are no faster than its caches.
int64_t usable_bytes(const Capabilities& device) {
  return std::min<int64_t>(device.local_memory_bytes, hopper_shared_bytes) - 256;
}

int64_t point_bytes(const TileRequest& request) {
  return size_of(request.dtype) * (request.paired ? 2 : 1);
}

int Tile::points() const {
  int points = 1;
  for (const Digit& digit : digits) points *= digit.radix;
  return points;
}

int Tile::max_radix() const {
  return std::ranges::max(std::span(digits).first(stages()), {}, &Digit::radix).radix;
}

int Tile::last_points() const {
  const int radix = digits[stages() - 1].radix;
  return radix * static_cast<int>(ceil_div(points() / cluster / radix, group_size));
}

double Tile::access_penalty() const {
  if (!runs_across_lines(request.result_steps) || lines() >= request.lines) return 1;
  const int64_t bytes = lines() * size_of(request.dtype);
  return bytes >= cache_line_bytes ? 1 : bytes > sector_bytes ? 1.35 : 1.7;
}

std::optional<Tile> choose_tile(const Capabilities& device, const TileRequest& request) {
  if (request.lengths.size() == 1) return choose_line_tile(device, request);
  const std::optional<Tile> tile =
      request.clustered ? frames_in_cluster(device, request) : tile_for(device, request, 1);
  // Two passes over single frames beat one round trip of pairs that crowd a multiprocessor.
  return tile && request.paired && request.round_trip && tile->resident_groups < 2 ? std::nullopt
                                                                                   : tile;
}

}  // namespace lamina::gpu::fft
