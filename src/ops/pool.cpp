#include "ops/pool.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "core/loop_nest.hpp"
#include "ops/planes.hpp"

namespace lamina::ops {
namespace {

constexpr int channel_axis = 1;

bool is_average(const lamina_pool_desc& desc) {
  return desc.mode == LAMINA_POOL_AVERAGE || desc.mode == LAMINA_POOL_AVERAGE_UNPADDED;
}
bool across_channels(const lamina_pool_desc& desc) { return desc.axes == LAMINA_POOL_CHANNELS; }

// The descriptor's fields for one axis.
struct Slide {
  int axis;            // of the caller's tensors
  const char* prefix;  // of the fields' names
  int64_t window, stride, pad_before, pad_after, dilation;
};

Slide half_of(const lamina_pool_desc& desc, int half, int axis) {
  return {axis,
          "",
          desc.window[half],
          desc.stride[half],
          desc.pad_before[half],
          desc.pad_after[half],
          desc.dilation[half]};
}

// From the outermost.
std::vector<Slide> slides_of(const lamina_pool_desc& desc, const Operand& x) {
  if (across_channels(desc)) return {half_of(desc, 0, channel_axis)};
  if (!is_volume(x)) return {half_of(desc, 0, 2), half_of(desc, 1, 3)};
  const auto or_one = [](int64_t value) { return value == 0 ? 1 : value; };
  const Slide depth{frame_axis,
                    "depth_",
                    or_one(desc.depth_window),
                    or_one(desc.depth_stride),
                    desc.depth_pad_before,
                    desc.depth_pad_after,
                    or_one(desc.depth_dilation)};
  return {depth, half_of(desc, 0, row_axis), half_of(desc, 1, column_axis)};
}

void require_defaults(const Slide& slide, const char* reason) {
  const auto require_default = [&](const char* name, int64_t value, int64_t wanted) {
    require(value == wanted, slide.prefix, name, ": must be ", wanted, reason, ", got ", value);
  };
  require_default("window", slide.window, 1);
  require_default("stride", slide.stride, 1);
  require_default("pad_before", slide.pad_before, 0);
  require_default("pad_after", slide.pad_after, 0);
  require_default("dilation", slide.dilation, 1);
}

void check_descriptor(const lamina_pool_desc& desc, const Operand& x,
                      lamina_rounding last_rounding) {
  require_in_range("mode", desc.mode, LAMINA_POOL_MAX, LAMINA_POOL_MAX_OF_NUMBERS);
  require_in_range("rounding", desc.rounding, LAMINA_ROUND_FLOOR, last_rounding);
  require_in_range("axes", desc.axes, LAMINA_POOL_IMAGE, LAMINA_POOL_CHANNELS);
  require_in_range("ties", desc.ties, LAMINA_TIES_FIRST, LAMINA_TIES_ALL);
  require(!std::isnan(desc.lowest), "lowest: must not be NaN");
  if (across_channels(desc)) {
    require_images(x);
    require_defaults(half_of(desc, 1, 0), " in its second element when pooling across channels");
  }
  if (desc.rounding != LAMINA_ROUND_ADAPTIVE) return;
  require(is_average(desc), "rounding: only averages can be adaptive");
  for (const Slide& slide : slides_of(desc, x)) require_defaults(slide, " in adaptive pooling");
}

// output counts only where the output tensor gives the size.
PoolAxis pooled_axis(const lamina_pool_desc& desc, const Slide& slide, int64_t input,
                     int64_t output = 0) {
  PoolAxis axis{{input, output, slide.window, slide.stride, slide.dilation, slide.pad_before}};
  if (desc.rounding == LAMINA_ROUND_ADAPTIVE) {
    axis.adaptive = input % output != 0;
    axis.taps = axis.stride = ceil_div(input, output);
  } else {
    static_cast<Window&>(axis) =
        slide_window(axis, slide.pad_after, concat(slide.prefix, "window").c_str(), desc.rounding);
  }
  if (axis.is_trivial()) axis.stride = axis.dilation = 1;
  axis.numbered = true;
  const bool counts_padding = desc.mode == LAMINA_POOL_AVERAGE;
  axis.counted_begin = counts_padding ? std::min<int64_t>(-axis.pad, 0) : 0;
  axis.counted_end = input + (counts_padding ? std::max<int64_t>(slide.pad_after, 0) : 0);
  if (axis.has_whole_windows()) axis.fixed_extent = axis.taps;
  return axis;
}

void number_winners(Pool& pool) {
  int64_t step = 1;
  for (PoolAxis* axis : {&pool.columns, &pool.rows, &pool.frames}) {
    if (!axis->numbered) continue;
    axis->index_step = step;
    step *= pool.indexes_taps() ? axis->taps : axis->input;
  }
}

void check_indices(const Pool& pool) {
  const DType dtype = pool.indices.dtype;
  if (!is_integer(dtype) && dtype != DType::float32) {
    fail(LAMINA_INVALID_TYPE, "indices: expected an integer type or float32, got ", dtype);
  }
  require_shape(pool.indices, pool.y.shape);
  if (dtype == DType::uint8) {
    require(pool.taps() <= no_winner_in_window, "indices: uint8 serves windows of at most ",
            no_winner_in_window, " pixels");
  } else if (dtype != DType::int64) {
    const int64_t most = dtype == DType::int32 ? std::numeric_limits<int32_t>::max() : 1 << 24;
    require(pool.pixels_indexed() <= most, "indices: ", dtype,
            " cannot number the pixels of an image this large");
  }
}

// The other three axes are merged where they allow it. The channels become the columns if they are
// the finest axis, and otherwise the rows.
void slide_over_channels(Pool& pool, std::initializer_list<Operand*> operands) {
  std::vector<Layout> others;
  for (const Operand* operand : operands) {
    if (*operand) others.emplace_back(*operand).shape[channel_axis] = 1;
  }
  others = simplify_loops(others);
  const int merged = others.front().rank();
  const int64_t finest = std::abs(others.front().strides[merged - 1]);
  const bool as_columns = finest == 0 || std::abs(pool.x.strides[channel_axis]) < finest;

  auto other = others.begin();
  for (Operand* operand : operands) {
    if (!*operand) continue;
    Layout view = *operand;
    for (int axis = 0; axis < 3; ++axis) {
      const int from = axis + merged - 3;
      view.shape[axis] = from < 0 ? 1 : other->shape[from];
      view.strides[axis] = from < 0 ? 0 : other->strides[from];
    }
    view.shape[3] = operand->shape[channel_axis];
    view.strides[3] = operand->strides[channel_axis];
    static_cast<Layout&>(*operand) = as_columns ? view : view.permuted({1, 2, 3, 0});
    ++other;
  }
  pool.rows = PoolAxis::unpooled(pool.x.shape[as_columns ? 2 : 3]);
  if (!as_columns) std::swap(pool.rows, pool.columns);
}

// Checks the operands against the descriptor, and brings them to the common form.
Pool complete(Pool pool, const lamina_pool_desc& desc) {
  require_images_or_volumes(pool.x);
  require_type_of(pool.y, pool.x);
  require_rank_of(pool.y, pool.x);
  require_images_or_volumes(pool.y);
  check_descriptor(desc, pool.x, LAMINA_ROUND_ADAPTIVE);

  Dims shape = pool.x.shape;
  pool.frames = pool.rows = pool.columns = PoolAxis::unpooled(1);
  for (const Slide& slide : slides_of(desc, pool.x)) {
    pool.frames = pool.rows;
    pool.rows = std::exchange(
        pool.columns, pooled_axis(desc, slide, shape[slide.axis], pool.y.shape[slide.axis]));
    shape[slide.axis] = pool.columns.output;
  }
  require_shape(pool.y, shape);
  require_like(pool.x_values, pool.x);
  require_like(pool.y_values, pool.y);
  require(!pool.indices || !is_average(desc), "indices: averages have none");
  require(pool.indices || pool.task != PoolTask::to_winners,
          "indices: the gradient of max pooling needs them");
  if (pool.indices) check_indices(pool);
  if (desc.divisor != 0) {
    pool.frames.fixed_extent = pool.rows.fixed_extent = 1;
    pool.columns.fixed_extent = desc.divisor;
  }

  pool.nan_wins = desc.mode == LAMINA_POOL_MAX;
  pool.lowest = pool.nan_wins ? -std::numeric_limits<double>::infinity() : desc.lowest;
  pool.divide_empty = desc.divide_empty != 0;
  if (pool.x.empty()) return pool;
  const auto operands = {&pool.x, &pool.y, &pool.indices, &pool.x_values, &pool.y_values};
  if (across_channels(desc)) slide_over_channels(pool, operands);
  make_volumes(operands);
  if (!across_channels(desc)) make_channels_finer(operands);
  if (pool.indices) number_winners(pool);
  return pool;
}

}  // namespace

int64_t Pool::pixels_indexed() const {
  int64_t pixels = 1;
  for (const PoolAxis& axis : axes()) pixels *= axis.numbered ? axis.input : 1;
  return pixels;
}

double Pool::taps() const {
  return static_cast<double>(frames.taps) * static_cast<double>(rows.taps * columns.taps);
}

double Pool::flops() const { return static_cast<double>(y.count()) * taps(); }

Dims pool_output_shape(const lamina_pool_desc& desc, const Operand& x) {
  require_images_or_volumes(x);
  check_descriptor(desc, x, LAMINA_ROUND_CEIL);
  Dims shape = x.shape;
  for (const Slide& slide : slides_of(desc, x))
    shape[slide.axis] = pooled_axis(desc, slide, shape[slide.axis]).output;
  return shape;
}

Pool describe_pool(Pass pass, const lamina_pool_desc& desc, const Operand& x, const Operand& y,
                   const Operand& indices) {
  const PoolTask forward = is_average(desc) ? PoolTask::average : PoolTask::maximum;
  const PoolTask backward = is_average(desc) ? PoolTask::to_all : PoolTask::to_winners;
  return complete({pass == Pass::forward ? forward : backward, x, y, indices, {}, {}}, desc);
}

Pool describe_pool_by_value(const lamina_pool_desc& desc, const Operand& x, const Operand& y,
                            const Operand& dy, const Operand& dx) {
  require(!is_average(desc), "mode: only the gradient of a maximum goes by value");
  Pool pool = complete({PoolTask::to_equals, dx, dy, {}, x, y}, desc);
  pool.first_equal_only = desc.ties == LAMINA_TIES_FIRST;
  return pool;
}

std::pair<Pool, Pool> through_indices(const Pool& pool, int slot) {
  Dims order{0, 1, 2, 3, 4};
  std::stable_sort(&order[0], &order[0] + order.size(), [&](int64_t a, int64_t b) {
    return std::abs(pool.y.strides[static_cast<int>(a)]) >
           std::abs(pool.y.strides[static_cast<int>(b)]);
  });
  const bool fits_byte = pool.taps() <= no_winner_in_window;
  const Layout indices =
      Layout::packed(fits_byte ? DType::uint8 : DType::int64, pool.y.shape, order);

  Pool gradient = pool;
  gradient.task = PoolTask::to_winners;
  gradient.indices = {indices, "indices", slot};
  gradient.x_values = gradient.y_values = {};
  gradient.first_equal_only = false;
  number_winners(gradient);

  Pool search = gradient;
  search.task = PoolTask::find_winners;
  search.x = pool.x_values;
  search.y = pool.y_values;
  return {search, gradient};
}

}  // namespace lamina::ops
