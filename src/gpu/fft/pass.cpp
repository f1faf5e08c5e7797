#include "gpu/fft/pass.hpp"

#include <bit>
#include <cmath>

#include "core/complex.hpp"
#include "core/error.hpp"
#include "core/loop_nest.hpp"
#include "gpu/fft/tile_layout.hpp"
#include "gpu/lib/numbers.hpp"

namespace lamina::gpu::fft {
namespace {

constexpr int max_unrolled_points = 16;  // for each work-item
constexpr int64_t cached_bytes = 16 << 20;

Views line_views(const Pass& pass) {
  Views views(view_count);
  for (const Axis& axis : pass.lines) {
    if (axis.size == 1) continue;
    for (int view = 0; view < view_count; ++view) {
      views[view].shape.push_back(axis.size);
      views[view].strides.push_back(axis.strides[view]);
    }
  }
  views = simplify_loops(views);
  // Rows that share a factor go together, if the cache would not keep it until its next turn.
  const Layout& factors = views[factor];
  const Axis& row = pass.points.back();
  if (factors.rank() == 2 && factors.strides[0] == 0 && row.strides[source] == 1 && !pass.split &&
      factors.shape[1] * std::abs(factors.strides[1]) * size_of(pass.factor_type) > cached_bytes) {
    for (Layout& view : views) view = view.permuted({1, 0});
  }
  return views;
}

bool needs_wide_indices(const Pass& pass) {
  constexpr int64_t limit = int64_t{1} << 30;
  for (int view = 0; view < view_count; ++view) {
    int64_t reach = (pass.terms.size - 1) * std::abs(pass.terms.strides[view]);
    for (const Axis& axis : pass.lines) reach += (axis.size - 1) * std::abs(axis.strides[view]);
    for (const Axis& axis : pass.points) {
      const int64_t step =
          std::max({int64_t{1}, axis.strides[source_index], axis.strides[result_index]});
      const int64_t extent =
          view < tensor_count ? std::max(axis.size * step, pass.length) : axis.size;
      // Padding may take a strided axis far past its tensor's end.
      reach += std::min(extent, limit) * std::min(std::abs(axis.strides[view]), limit);
    }
    if (reach >= limit) return true;
  }
  return pass.line_count() >= limit;
}

void define_digits(Program& program, const Tile& tile, const TileLayout& layout) {
  const auto define = [&](const char* name, int Digit::*field) {
    std::vector<int64_t> values;
    for (const Digit& digit : tile.digits) values.push_back(digit.*field);
    program.define_list(name, values);
  };
  define("RADICES", &Digit::radix);
  define("DIGIT_AXES", &Digit::axis);
  define("SPANS", &Digit::span);
  define("WEIGHTS", &Digit::weight);
  program.define_list("PITCHES", layout.pitches)
      .define_list("ORDERS", layout.orders)
      .define("STAGES", tile.stages())
      .define("AXES", std::ssize(tile.request.lengths))
      .define("FIRST_LENGTH", tile.request.lengths.front())
      .define("SECOND_LENGTH", tile.request.lengths.back())
      .define("TILE_POINTS", tile.points())
      .define("TILE_CELLS", layout.cells)
      .define("UNROLLS_ROUNDS",
              tile.points() / tile.cluster <= max_unrolled_points * tile.group_size &&
                  !tile.request.paired)
      .define("CLUSTER", tile.cluster)
      .define("RESIDENT_GROUPS", tile.resident_groups);
}

void define_butterflies(Program& program, const Tile& tile) {
  std::vector<int64_t> roots, first_roots, factors_of_two, first_twiddles;
  int64_t twiddles = 0;
  bool has_odd_factors = false;
  for (const Digit& digit : std::span(tile.digits).first(tile.stages())) {
    const auto radix = static_cast<unsigned>(digit.radix);
    first_roots.push_back(std::ssize(roots) / 2);
    for (const std::complex<double> root : ops::unit_roots(radix)) {
      for (const double part : {root.real(), root.imag()})
        roots.push_back(std::llround(0x1p62 * part));
    }
    factors_of_two.push_back(std::countr_zero(radix));
    has_odd_factors |= !std::has_single_bit(radix);
    first_twiddles.push_back(twiddles);
    twiddles += int64_t{digit.radix - 1} * digit.span;
  }
  program.define_list("ROOTS", roots)
      .define_list("FIRST_ROOTS", first_roots)
      .define_list("FACTORS_OF_TWO", factors_of_two)
      .define_list("FIRST_TWIDDLES", first_twiddles)
      .define("MAX_RADIX", tile.max_radix())
      .define("HAS_ODD_FACTORS", has_odd_factors);
}

void define_options(Program& program, const Pass& pass, const Tile& tile) {
  const bool convolves = !pass.convolution.empty();
  const bool holds_spectrum = (pass.round_trip && !convolves) || pass.paired || pass.sums();
  program.define("OPERATION", static_cast<int>(pass.operation))
      .define("RESIDUAL", pass.residual)
      .define("OPERATES_LAST", !holds_spectrum)
      .define("ROUND_TRIP", pass.round_trip)
      .define("CONVOLVES", convolves)
      .define("PAIRED", pass.paired)
      .define("SUMS", pass.sums() ? tile.last_points() : 0)
      .define("MIRRORS", pass.mirrors)
      .define("TWINS", pass.twinned_rows > 0)
      .define("HALVED_FACTOR", pass.halved_factor)
      .define("PADDED_ROWS", pass.columns > 0)
      .define("SPLIT", pass.split);
  define_numbers(program, "FACTOR", pass.factor_type);
  for (const auto& [name, end] : {std::pair("SOURCE", pass.in), std::pair("RESULT", pass.out)}) {
    program.define(concat("CENTERED_", name), end.centered)
        .define(concat("CHIRPS_", name), end.chirps)
        .define(concat("TWISTS_", name), end.twists)
        .define(concat("WEIGHS_", name), end.weighs)
        .define(concat("MODULATES_", name), end.modulates)
        .define(concat("HALVED_", name), end.halved)
        .define(concat("SHORT_", name), end.chirps || end.limit > 0)
        .define(concat("PACKED_", name), end.packed_pairs);
    define_numbers(program, name, end.real_type.value_or(pass.dtype));
  }
}

int64_t place_of_chirp(const Pass& pass, Tables& tables) {
  if (pass.mirrors) return tables.mirror_roots(pass.length);
  if (pass.in.modulates || pass.out.modulates) return tables.modulation(pass.length);
  return pass.in.chirps || pass.out.chirps ? tables.chirp(pass.length) : 0;
}

IndexFields geometry_of(const Pass& pass, const Tile& tile, bool backwards, Tables& tables,
                        bool wide) {
  IndexFields fields(wide);
  for (const Axis& axis : {pass.points.front(), pass.points.back()}) {
    for (const int64_t stride : axis.strides) fields.add({stride});
  }
  for (const End& end : {pass.in, pass.out}) {
    fields.add({end.limit > 0 ? end.limit : pass.length, end.pair_stride});
  }
  const int64_t last_tile = ceil_div(pass.line_count(), tile.lines()) - 1;
  fields.add({pass.length, pass.twinned_rows, pass.columns, backwards ? last_tile : 0,
              backwards ? -1 : 1, pass.terms.size, pass.terms_per_line, pass.terms.strides[source],
              pass.terms.strides[other], pass.terms.strides[weights], tables.twiddles(tile),
              place_of_chirp(pass, tables),
              pass.convolution.empty() ? 0 : tables.chirp_spectrum(pass.length, pass.convolution),
              pass.in.twists || pass.out.twists ? tables.twists(pass.twist_order) : 0,
              twist_bits(pass.twist_order)});
  return fields;
}

}  // namespace

int64_t Pass::line_count() const {
  int64_t count = 1;
  for (const Axis& axis : lines) count *= axis.size;
  return count;
}

// Beyond 47, a butterfly is no faster than Bluestein's algorithm. Beyond 31, it needs nearly all
// the registers that CUDA allows, and OpenCL does not tell how many there are.
int Pass::largest_prime(const Capabilities& device) const {
  if (dtype == DType::complex128) return 17;
  const bool is_light =
      points.size() == 1 && !paired && !sums() && operation != Operation::project_gradient;
  return is_light && device.language == Language::cuda ? 47 : 31;
}

std::optional<Tile> Pass::tile(const Capabilities& device) const {
  if (std::ranges::count_if(lines, [](const Axis& axis) { return axis.size > 1; }) > max_rank) {
    return std::nullopt;
  }
  const Views views = line_views(*this);
  const auto steps = [&](View view, View index) {
    std::vector<int64_t> all;
    for (const Axis& axis : points)
      all.push_back(axis.strides[view] * (split ? axis.strides[index] : 1));
    all.push_back(views[view].strides[views[view].rank() - 1]);
    for (int64_t& step : all) step = step == 0 ? max_elements : std::abs(step);
    return all;
  };
  std::vector<int64_t> lengths;
  for (const Axis& axis : points) lengths.push_back(axis.size);
  const bool long_operation = operation == Operation::project_gradient ||
                              (!convolution.empty() && dtype == DType::complex128);
  const int for_mirror = (operation == Operation::multiply ? 8 : 0) + (clustered ? 8 : 0);
  const int registers = long_operation ? 24 : mirrors ? for_mirror : 0;
  const bool has_busy_end = in.weighs || (twinned_rows > 0 && in.real_type);
  return choose_tile(device, {dtype, lengths, line_count(), steps(source, source_index),
                              steps(result, result_index), round_trip, paired, sums(), clustered,
                              mirrors, has_busy_end, largest_prime(device), registers});
}

PassLaunch::PassLaunch(Accelerator& device, const Pass& pass, const Tile& tile, bool backwards,
                       Tables& tables)
    : tensors_(pass.tensors),
      wide_(needs_wide_indices(pass)),
      lines_(line_views(pass), wide_),
      geometry_(geometry_of(pass, tile, backwards, tables, wide_)),
      arguments_(part_of(pass.dtype), wide_) {
  const TileLayout layout = lay_out(device.capabilities(), tile);
  Program program(device, "gpu/fft/pass.cl", "fft_pass", tile.group_size);
  program.compute_as(part_of(pass.dtype)).wide_indices(wide_);
  define_digits(program, tile, layout);
  define_butterflies(program, tile);
  define_options(program, pass, tile);
  // A bound that the compiler knows takes the branches out of most kernels.
  const int inner_loops = line_views(pass)[0].rank() - 1;
  program.define("INNER_LOOPS", inner_loops <= 1 ? inner_loops : max_rank - 1);
  kernel_ = program.compile();

  arguments_.real(pass.residual ? -pass.side_scale : pass.side_scale).real(pass.inner_weight);
  for (const bool conjugates :
       {pass.in.conjugated, pass.out.conjugated, pass.conjugate_operation}) {
    arguments_.real(conjugates ? -1 : 1);
  }
  arguments_.integer(static_cast<bool>(pass.tensors[side]));
  const int64_t tile_bytes = layout.cells * size_of(pass.dtype) * (pass.paired ? 2 : 1);
  grid_ = {.groups = ceil_div(lines_.count(), tile.lines()) * tile.cluster,
           .group_size = tile.group_size,
           .dynamic_shared_bytes = static_cast<int>(tile_bytes),
           .cluster_size = tile.cluster,
           .starts_early = device.capabilities().can_start_early()};
}

void PassLaunch::operator()(Stream& stream, const Call& call, Address tables, double alpha,
                            double beta) const {
  const auto address = [&](View view) {
    const Location& location = tensors_[view];
    if (location.workspace_offset >= 0 && (location.slot < 0 || call.beta != 0))
      return call.workspace + location.workspace_offset;
    return location ? call.addresses[location.slot] : Address{};
  };
  arguments_.launch(*kernel_, stream, grid_,
                    {address(result), address(source), address(other), address(factor),
                     address(side), address(weights), tables, lines_, geometry_},
                    alpha, beta);
}

}  // namespace lamina::gpu::fft
