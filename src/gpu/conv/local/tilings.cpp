#include "gpu/conv/local/tilings.hpp"

#include <numeric>

#include "core/error.hpp"
#include "gpu/conv/local/timing.hpp"

namespace lamina::gpu::local {
namespace {

constexpr int64_t max_warps = 24;
constexpr int64_t max_copies = 48;
constexpr int64_t max_chunk_length = 1024;
constexpr int64_t slice_size = 32;
constexpr int64_t fragment_rows = 16;
constexpr size_t kept_tilings = 6;

class Search {
 public:
  Search(Form form, const ops::Conv& conv, const Capabilities& device)
      : form_(form),
        conv_(conv),
        device_(device),
        size_(size_of(conv.dtype())),
        mma_length_(32 / size_) {}

  std::vector<Tiling> run() {
    const int64_t inputs = conv_.group_inputs();
    if (form_ == Form::gather) {
      tile_for_teams(Chunk(conv_, inputs));
      return std::move(best_);
    }
    for (int64_t channels = 1; channels <= std::min(inputs, max_chunk_length / conv_.taps());
         ++channels) {
      if (inputs % channels != 0) continue;
      const Chunk chunk(conv_, channels);
      form_ == Form::scatter ? tile_for_scatter(chunk) : tile_for_teams(chunk);
    }
    return std::move(best_);
  }

 private:
  // Powers of two from `least` that are not needlessly larger than `needed`.
  static std::vector<int64_t> doublings(int64_t least, int64_t most, int64_t needed) {
    std::vector<int64_t> sizes = {least};
    while (sizes.back() < std::min(most, needed)) sizes.push_back(2 * sizes.back());
    return sizes;
  }
  std::vector<int64_t> batch_tiles() const {
    return doublings(bank_bytes / size_, 128, conv_.batch());
  }
  // For each limit, the least size that cuts an extent into no more tiles.
  static std::vector<int64_t> even_cuts(int64_t extent, std::initializer_list<int> limits) {
    std::vector<int64_t> sizes;
    for (const int64_t limit : limits) {
      const int64_t size = ceil_div(extent, ceil_div(extent, limit));
      if (sizes.empty() || size != sizes.back()) sizes.push_back(size);
    }
    return sizes;
  }

  // For the kernels that give each pixel of a tile to a few warps.
  void tile_for_teams(const Chunk& chunk) {
    const Dims& shape = tiled_images(conv_).shape;
    const int64_t group_channels = shape[1] / conv_.groups;
    const auto batches = form_ == Form::backward_filter
                             ? std::vector{doublings(bank_bytes / size_, 512, conv_.batch()).back()}
                             : batch_tiles();
    const auto widths = even_cuts(shape[3], {1, 2, 3, 4, 5, 6, 8, 16});
    const auto channel_tiles = doublings(fragment_rows, 64, group_channels);
    for (const int64_t height : even_cuts(shape[2], {1, 2, 3, 4})) {
      for (const int64_t width : widths) {
        if (height * width > max_warps) break;
        for (const int64_t batch : batches) {
          for (const int64_t channels : channel_tiles) {
            for (int64_t fragments = 1; fragments * fragment_rows <= channels; fragments *= 2) {
              const Tiling tiling{.form = form_,
                                  .chunk = chunk,
                                  .height = height,
                                  .width = width,
                                  .batch = batch,
                                  .channels = channels,
                                  .warp_fragments = fragments,
                                  .parts = ceil_div(group_channels, channels)};
              form_ == Form::forward  ? try_forward(tiling)
              : form_ == Form::gather ? try_gather(tiling)
                                      : try_backward_filter(tiling);
            }
          }
        }
      }
    }
  }

  void tile_for_scatter(const Chunk& chunk) {
    const auto limits = {1, 2, 3, 4, 6, 8, 11, 13, 16, 19, 22, 26, 32};
    const auto widths = even_cuts(conv_.columns.input, limits);
    const auto batches = batch_tiles();
    for (const int64_t height : even_cuts(conv_.rows.input, limits)) {
      for (const int64_t width : widths) {
        for (const int64_t batch : batches) {
          for (const int64_t fragments : {1, 2, 3}) {
            try_scatter({.form = form_,
                         .chunk = chunk,
                         .height = height,
                         .width = width,
                         .batch = batch,
                         .warp_fragments = fragments,
                         .parts = chunk.count});
          }
        }
      }
    }
  }

  int64_t patch_pixels(const Tiling& t) const {
    return ((t.height - 1) * conv_.rows.stride + conv_.rows.span()) *
           ((t.width - 1) * conv_.columns.stride + conv_.columns.span());
  }
  int64_t patch_bytes(const Tiling& t) const {
    return t.chunk.channels * patch_pixels(t) * t.batch * size_;
  }
  // The positions that reach an average tile of `size` pixels along one axis.
  static double visits(const ops::Window& window, int64_t size) {
    const double tiles = real(ceil_div(window.input, size));
    return real(window.output) / tiles * std::min(tiles, 1 + real(window.span() - 1) / real(size));
  }
  // Of Sums in sums.cuh, at most.
  static int64_t sums_bytes(const Tiling& t, int64_t cells) {
    return t.batch / 16 * (cells * 64 + 16);
  }
  // Of shared memory, for one left operand.
  int64_t fragment_cycles(const Chunk& chunk) const {
    return chunk.equal_shifts || size_ == 4 ? 4 : 10;
  }
  int64_t line_bytes(const Tiling& t) const { return t.batch * size_; }
  static int64_t warps_across(const Tiling& t) { return t.batch / slice_size / t.warp_slices; }
  static int64_t warps_down(const Tiling& t) {
    return t.channels / fragment_rows / t.warp_fragments;
  }
  static int64_t team_results_bytes(const Tiling& t) {
    return sums_bytes(t, t.height * t.width * (fragment_rows * warps_down(t) + 1));
  }
  static int64_t copies(const Tiling& t, int64_t bytes) {
    return ceil_div(bytes, t.warps * 32 * max_alignment);
  }
  // A warp's products, and its cycles of shared memory, for one instruction's reduction.
  static int64_t products(const Tiling& t) { return 4 * t.warp_fragments * t.warp_slices; }
  int64_t loads(const Tiling& t) const {
    return t.warp_fragments * fragment_cycles(t.chunk) + 8 * t.warp_slices;
  }

  void try_forward(Tiling t) {
    constexpr int64_t overrun = 32;  // of the last row's last fragment
    const int64_t positions = t.height * t.width;
    const int64_t stage =
        patch_bytes(t) +
        round_up(positions * t.channels * t.chunk.row_pitch + overrun, line_bytes(t));
    const int64_t stretches = ceil_div(t.chunk.padded_length, mma_length_);
    const int64_t line_addresses =
        std::min<int64_t>(stretches, 10) * size_ / 2;  // kept in registers
    for (t.warp_slices = 1; t.warp_slices * slice_size <= t.batch; t.warp_slices *= 2) {
      t.warps = positions * warps_down(t) * warps_across(t);
      const Work work{.steps = real(t.chunk.count),
                      .copies = copies(t, stage),
                      .fetched_bytes = real(stage),
                      .shared_cycles = real(t.warps * stretches * loads(t)),
                      .products = real(t.warps * stretches * products(t)),
                      .serial_cycles = stretches * (40 + 8 * products(t)),
                      .store_cycles = store_cycles(conv_, t, t.channels)};
      for (t.stages = std::min<int64_t>(2, t.chunk.count);
           t.stages <= std::min<int64_t>(4, t.chunk.count); ++t.stages) {
        t.shared_bytes = std::max(line_bytes(t) + t.stages * stage, team_results_bytes(t));
        consider(t, work, 4 * products(t) + 4 * t.warp_fragments + line_addresses + 40);
      }
    }
  }

  void try_gather(Tiling t) {
    const ops::Window& columns = conv_.columns;
    const int64_t stretches = conv_.group_outputs() / mma_length_;
    const double rows = visits(conv_.rows, t.height);
    const double pixel_taps =
        real(conv_.positions() * conv_.taps()) / real(conv_.rows.input * columns.input);
    for (t.step_stretches = 1; t.step_stretches <= 8 && stretches % t.step_stretches == 0;
         t.step_stretches *= 2) {
      const int64_t stage = ceil_div(t.width + columns.taps - 1, columns.stride) *
                            t.step_stretches * mma_length_ * line_bytes(t);
      // The stretches that a warp takes in a step: at most, and on average.
      const int64_t most = t.step_stretches * ceil_div(columns.taps, columns.stride);
      const double mean = real(t.step_stretches) * pixel_taps / rows;
      for (t.warp_slices = 1; t.warp_slices * slice_size <= t.batch; t.warp_slices *= 2) {
        t.warps = t.height * t.width * warps_down(t) * warps_across(t);
        const Work work{
            .steps = rows * real(stretches / t.step_stretches),
            .copies = copies(t, stage),
            .fetched_bytes = real(stage) + mean * real(t.warps * t.warp_fragments * fragment_bytes),
            .shared_cycles = mean * real(t.warps * 8 * t.warp_slices),
            .products = mean * real(t.warps * products(t)),
            .serial_cycles = 400 + most * (40 + 8 * products(t)),
            .store_cycles = store_cycles(conv_, t, t.channels)};
        for (t.stages = 2; t.stages <= 3; ++t.stages) {
          t.shared_bytes = std::max(t.stages * stage, team_results_bytes(t));
          consider(
              t, work,
              4 * products(t) + 4 * t.warp_fragments * most + (t.step_stretches > 1 ? 58 : 48));
        }
      }
    }
  }

  void try_backward_filter(Tiling t) {
    const int64_t warp_rows = fragment_rows * t.warp_fragments;
    const int64_t tray =
        round_up(warp_rows * std::max(t.chunk.row_pitch, line_bytes(t)), line_bytes(t));
    const int64_t columns = ceil_div(t.chunk.padded_length, 8);
    const int64_t stretches = t.batch / mma_length_;
    const int64_t batch_masks = conv_.batch() * size_ % max_alignment != 0 ? 2 * stretches : 0;
    const int64_t channel_tiles = t.parts;
    const int64_t tray_cycles = columns * t.warp_fragments * (t.chunk.equal_shifts ? 4 : 8) +
                                (t.chunk.max_shift > 0 ? 3 * warp_rows : 0);
    t.warps = t.height * t.width * warps_down(t);
    const int64_t rows = t.warps * warp_rows;
    for (const int64_t splits : {1, 2, 3, 4, 8}) {
      if (t.chunk.count % splits != 0) continue;
      t.block_chunks = t.chunk.count / splits;
      t.parts = channel_tiles * splits;
      t.stages = std::min<int64_t>(2, t.block_chunks);
      t.shared_bytes = t.stages * patch_bytes(t) + t.warps * tray;
      const Work work{.steps = real(t.block_chunks),
                      .copies = copies(t, patch_bytes(t)),
                      .fetched_bytes = real(patch_bytes(t) + rows * line_bytes(t) / t.block_chunks),
                      .shared_cycles = real(t.warps * (2 * columns * stretches + tray_cycles)),
                      .products = real(t.warps * columns * stretches * t.warp_fragments),
                      .serial_cycles = columns * t.warp_fragments *
                                       (8 * stretches + (t.chunk.equal_shifts ? 40 : 140)),
                      .store_cycles = store_cycles(t.block_chunks * rows *
                                                   (t.chunk.row_vectors + 1) * max_alignment)};
      consider(t, work,
               (4 * stretches + 16) * t.warp_fragments + batch_masks + (size_ == 4 ? 60 : 52));
    }
  }

  void try_scatter(Tiling t) {
    const int64_t stretches = ceil_div(conv_.group_outputs(), mma_length_);
    const int64_t outputs = stretches * mma_length_;
    const int64_t overrun = t.warp_fragments * fragment_rows * size_;
    const int64_t stage =
        outputs * line_bytes(t) + round_up(outputs * t.chunk.row_pitch + overrun, line_bytes(t));
    const int64_t row_pitch = t.width + (t.width + conv_.columns.taps) % 2;
    const int64_t results = sums_bytes(t, t.chunk.channels * (t.height * row_pitch + 1));
    if (results + 2 * stage > device_.local_memory_bytes) return;
    const double steps = visits(conv_.rows, t.height) * visits(conv_.columns, t.width);
    const Dims tiles = t.tiles(conv_);
    const double terms = real(conv_.positions() * conv_.taps() * t.chunk.channels * t.batch) /
                         real(tiles[1] * tiles[2]);
    const double adding_cycles = terms / steps * 2 * sizeof(float) / bank_bytes;
    for (t.warp_slices = 1; t.warp_slices <= std::min<int64_t>(2, t.batch / slice_size);
         ++t.warp_slices) {
      t.warps = ceil_div(t.chunk.padded_length, fragment_rows * t.warp_fragments) * warps_across(t);
      const Work work{.steps = steps,
                      .copies = copies(t, stage),
                      .fetched_bytes = real(stage),
                      .shared_cycles = real(t.warps * stretches * loads(t)) + adding_cycles,
                      .products = real(t.warps * stretches * products(t)),
                      .serial_cycles = 150 + stretches * (30 + 8 * products(t)) + 20 * products(t),
                      .store_cycles = store_cycles(conv_, t, t.chunk.channels)};
      for (t.stages = 2; t.stages <= 4; ++t.stages) {
        t.shared_bytes = t.stages * stage + results;
        consider(t, work, 4 * products(t) + 10 * t.warp_fragments + 16 * t.warp_slices + 42);
      }
    }
  }

  // registers leaves out the one that a thread needs for each of its copies.
  void consider(Tiling& t, const Work& work, int64_t registers) {
    registers = round_up(registers + work.copies, 8);
    if (t.warps > max_warps || work.copies > max_copies || registers > 255) return;
    const int64_t blocks = t.blocks(conv_);
    // Each of a multiprocessor's four schedulers has 512 registers for a lane. The count is an
    // estimate, so a second block is only let in with some to spare.
    const auto by_registers = [&](int64_t spare) {
      return 4 * (512 / (registers + spare)) / t.warps;
    };
    // Each block takes 1 KiB of shared memory besides its own.
    t.resident_groups = std::min({(device_.local_memory_bytes + 1024) / (t.shared_bytes + 1024),
                                  by_registers(0), std::clamp<int64_t>(by_registers(8), 1, 8),
                                  ceil_div(blocks, device_.compute_units)});
    if (t.resident_groups == 0 || blocks > ops::max_extent) return;
    t.seconds = seconds(conv_, t, work, device_);
    keep(t);
  }

  // Tilings of one name differ only within a block, and are not worth keeping side by side.
  void keep(const Tiling& t) {
    if (best_.size() == kept_tilings && t.seconds >= best_.back().seconds) return;
    if (const auto twin = std::ranges::find(best_, t.name(), &Tiling::name); twin != best_.end()) {
      if (twin->seconds <= t.seconds) return;
      best_.erase(twin);
    }
    best_.insert(std::ranges::upper_bound(best_, t.seconds, {}, &Tiling::seconds), t);
    if (best_.size() > kept_tilings) best_.pop_back();
  }

  Form form_;
  const ops::Conv& conv_;
  const Capabilities& device_;
  int64_t size_;
  int64_t mma_length_;
  std::vector<Tiling> best_;
};

}  // namespace

Chunk::Chunk(const ops::Conv& conv, int64_t channels)
    : channels(channels), count(conv.group_inputs() / channels) {
  const int64_t vector = max_alignment / size_of(conv.dtype());
  const int64_t length = channels * conv.taps();
  const ops::ConvFilterStrides strides = conv.filter_strides();
  const int64_t row_grain = std::gcd(std::gcd(vector, strides.k), std::gcd(strides.p, strides.q));
  equal_shifts = row_grain == vector;
  max_shift = vector - (count > 1 ? std::gcd(row_grain, length) : row_grain);
  padded_length = length + (equal_shifts ? max_shift : 0);
  row_vectors = ceil_div(length + max_shift, vector);
  // A fragment reads one vector from each of 8 rows, or transposed in tf32, two from each of 4.
  const bool by_pairs = conv.pass == ops::ConvPass::backward_data && vector == 4;
  row_pitch = max_alignment * (by_pairs ? round_up(row_vectors + 2, 4) - 2 : row_vectors | 1);
}

Dims Tiling::tiles(const ops::Conv& conv) const {
  const Dims& shape = tiled_images(conv).shape;
  return {ceil_div(shape[0], batch), ceil_div(shape[2], height), ceil_div(shape[3], width)};
}

int64_t Tiling::blocks(const ops::Conv& conv) const {
  return conv.groups * parts * tiles(conv).product();
}

std::string Tiling::name() const {
  const std::string tile =
      concat(height, "x", width, "n", batch, "c", form == Form::gather ? channels : chunk.channels);
  return form == Form::scatter || form == Form::gather ? tile : concat(tile, "k", channels);
}

std::vector<Tiling> best_tilings(Form form, const ops::Conv& conv, const Capabilities& device) {
  return Search(form, conv, device).run();
}

}  // namespace lamina::gpu::local
