// Locally connected layers: one matrix product for each position, over the whole batch. Each weight
// is used for one position alone, so filters stream through a small buffer and are never copied
// whole. With a small batch, that stream is the limit.
#include "cpu/conv/methods.hpp"
#include "cpu/conv/panels.hpp"

namespace lamina::cpu {
namespace {

// Bounds the boxes that have to be copied, unless one position's exceed it.
constexpr int64_t box_elements = 256 << 10;

double local_cycles(const ops::Conv& conv, Isa isa) {
  const auto depth = static_cast<double>(conv.taps() * conv.group_inputs());
  const auto rows = static_cast<double>(conv.batch() * conv.positions() * conv.groups);
  return product_cycles(isa, conv.dtype(), rows, conv.group_outputs(), depth, depth) +
         streaming_cycles(isa, conv.w.bytes());
}

// The taps of one output that land in a box of x, and the first one's offset in the box.
struct Patch {
  Range r, s;
  int64_t offset;

  template <class T>
  Patch(const ops::Conv& conv, int64_t p, int64_t q, const Box& box, Pixels<T> x)
      : r(taps_within(conv.rows, p, box.h)), s(taps_within(conv.columns, q, box.w)) {
    const int64_t h = p * conv.rows.stride + r.begin * conv.rows.dilation - conv.rows.pad;
    const int64_t w = q * conv.columns.stride + s.begin * conv.columns.dilation - conv.columns.pad;
    offset = empty() ? 0 : (h - box.h.begin) * x.h + (w - box.w.begin) * x.w;
  }

  bool empty() const { return r.empty() || s.empty(); }
};

int64_t filter_offset(const ops::Conv& conv, int64_t p, int64_t q) {
  return p * conv.filter_strides().p + q * conv.filter_strides().q;
}

// The forward and backward_filter passes. A task takes part of a row of outputs, a panel at a time.
template <class T>
class LocalPanels final : public Method {
 public:
  LocalPanels(const ops::Conv& conv, Isa isa)
      : Method(isa, local_cycles(conv, isa)),
        direction_(conv),
        kernels_(kernels_for<ProductKernels<T>>(isa)),
        panels_(direction_, isa, PanelOrder::like_filter),
        tasks_(cut_tasks()),
        x_(*this, conv.x, direction_.most_source_of(box_size()), Access::read),
        y_(*this, conv.y, box_size(), is_forward() ? Access::write : Access::read),
        bias_(*this, conv.bias, box_size(), Access::read),
        panel_(reserve_per_worker<T>(panels_.size())),
        dy_panel_(reserve_per_worker<T>(is_forward() ? 0 : conv.batch() * panels_.width())),
        product_rows_(reserve_per_worker<ProductRow>(
            is_forward() ? conv.batch() : conv.taps() * conv.group_inputs())) {}

  void run(const Call& call) const override {
    for_each_task(tasks_.count(), [&](int64_t task, int worker) {
      Box box = tasks_[task];
      const Range panels = std::exchange(box.c, panels_.channels_of(box.c));
      is_forward() ? forward(call, worker, box, panels)
                   : backward_filter(call, worker, box, panels);
    });
  }

 private:
  bool is_forward() const { return direction_.conv.pass == ops::ConvPass::forward; }

  // The channel axis of these boxes counts panels.
  BoxTiling cut_tasks() const {
    const ops::Conv& conv = direction_.conv;
    BoxSize whole = extent_of(conv.y);
    const int64_t per_column =
        whole.n * (most_inputs_of(conv.rows, 1) *
                       std::min(conv.columns.stride, conv.columns.input) * conv.x.shape[1] +
                   whole.c);
    const int64_t columns =
        std::min(box_elements / per_column, conv.positions() / (2 * wanted_tasks()));
    whole.c = panels_.count();
    return {whole,
            {whole.n, 1, even_part(whole.w, columns),
             ceil_div(whole.c, ceil_div(wanted_tasks(), conv.positions()))}};
  }

  BoxSize box_size() const {
    return with_channels(tasks_.box_size(), panels_.most_channels(tasks_.box_size().c));
  }

  Upcoming panel_after(const Call& call, int64_t p, int64_t q, int64_t index, Range panels) const {
    const ops::Conv& conv = direction_.conv;
    if (index + 1 < panels.end)
      return panels_.memory_of(call, panels_[index + 1], filter_offset(conv, p, q));
    if (q + 1 == conv.columns.output) return {};
    return panels_.memory_of(call, panels_[panels.begin], filter_offset(conv, p, q + 1));
  }

  void forward(const Call& call, int worker, const Box& box, Range panels) const {
    const ops::Conv& conv = direction_.conv;
    const Box x_box = direction_.source_of(box);
    const Pixels<T> x = x_.input(call, worker, x_box);
    const Pixels<T> y = y_.output(call, worker, box, scale_of(call));
    const Pixels<T> bias = conv.bias ? bias_.input(call, worker, box) : Pixels<T>{};
    ProductRow* rows = product_rows_.in(call, worker);
    for (int64_t n = 0; n < conv.batch(); ++n) rows[n] = {n * x.n, n * y.n, 0};

    T* filter = panel_.in(call, worker);
    const PanelStrides in_panel = panels_.strides();
    for (int64_t j = 0; j < box.w.size(); ++j) {
      const Patch patch(conv, box.h.begin, box.w.begin + j, x_box, x);
      for (int64_t index = panels.begin; index < panels.end; ++index) {
        const Panel panel = panels_[index];
        const int64_t channel = panel.channels.begin - box.c.begin;
        panels_.pack(call, panel, filter_offset(conv, box.h.begin, box.w.begin + j),
                     {0, conv.group_inputs()}, filter);
        kernels_.multiply(
            {.a = x.data + patch.offset + panel.group * conv.group_inputs() - x_box.c.begin,
             .b = filter + patch.r.begin * in_panel.r + patch.s.begin * in_panel.s,
             .c = y.data + j * y.w + channel,
             .bias = conv.bias ? bias.data + j * bias.w + channel : nullptr,
             .rows = rows,
             .row_count = conv.batch(),
             .columns = panel.channels.size(),
             .depth = {{patch.r.size(), conv.rows.dilation * x.h, in_panel.r},
                       {patch.s.size(), conv.columns.dilation * x.w, in_panel.s},
                       {conv.group_inputs(), 1, in_panel.c}},
             .accumulate = false,
             .relu = conv.relu,
             .upcoming = panel_after(call, box.h.begin, box.w.begin + j, index, panels)});
      }
    }
    y_.commit(call, y, box, scale_of(call));
  }

  void backward_filter(const Call& call, int worker, const Box& box, Range panels) const {
    const ops::Conv& conv = direction_.conv;
    const Box x_box = direction_.source_of(box);
    const Pixels<T> x = x_.input(call, worker, x_box);
    const Pixels<T> dy = y_.input(call, worker, box);
    const PanelStrides in_panel = panels_.strides();
    TapRows tap_rows(product_rows_.in(call, worker), conv, x.h, x.w, conv.group_inputs(), in_panel);
    T* const sums = panel_.in(call, worker);
    T* const dy_panel = dy_panel_.in(call, worker);
    std::fill_n(dy_panel, conv.batch() * panels_.width(), T{0});

    for (int64_t j = 0; j < box.w.size(); ++j) {
      const Patch patch(conv, box.h.begin, box.w.begin + j, x_box, x);
      const int64_t position = filter_offset(conv, box.h.begin, box.w.begin + j);
      const int64_t row_count = tap_rows.list(patch.r.size(), patch.s.size());
      // Taps that fall on padding have no gradient.
      if (patch.r.size() * patch.s.size() < conv.taps()) std::fill_n(sums, panels_.size(), T{0});

      for (int64_t index = panels.begin; index < panels.end; ++index) {
        const Panel panel = panels_[index];
        T* dy_columns = dy.data + j * dy.w + panel.channels.begin - box.c.begin;
        transfer_.read({dy_columns, dtype_of<T>, conv.batch(), panel.channels.size(), dy.n, 1},
                       {dy_panel, panels_.width()});
        kernels_.multiply(
            {.a = x.data + patch.offset + panel.group * conv.group_inputs() - x_box.c.begin,
             .b = dy_panel,
             .c = sums + patch.r.begin * in_panel.r + patch.s.begin * in_panel.s,
             .bias = nullptr,
             .rows = tap_rows.data(),
             .row_count = row_count,
             .columns = panel.channels.size(),
             .depth = {{1, 0, 0}, {1, 0, 0}, {conv.batch(), x.n, panels_.width()}},
             .accumulate = false,
             .relu = false,
             .upcoming = panels_.memory_of(call, panel, position)});
        panels_.unpack(call, panel, position, {0, conv.group_inputs()}, sums);
      }
    }
  }

  Direction direction_;
  ProductKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  Panels<T> panels_;
  BoxTiling tasks_;
  BoxStage<T> x_;
  BoxStage<T> y_;
  BoxStage<T> bias_;
  Scratch<T> panel_;
  Scratch<T> dy_panel_;
  Scratch<ProductRow> product_rows_;
};

// The backward_data pass. A task owns a box of dx in one group. Each position whose window reaches
// into the box adds its part, with a row of taps and their channels as the product's columns.
template <class T>
class LocalScatter final : public Method {
 public:
  LocalScatter(const ops::Conv& conv, Isa isa)
      : Method(isa, local_cycles(conv, isa)),
        direction_(conv),
        kernels_(kernels_for<ProductKernels<T>>(isa)),
        tasks_(cut_tasks()),
        dy_(*this, conv.y, dy_size(), Access::read),
        dx_(*this, conv.x, tasks_.box_size(), Access::write),
        bias_(*this, conv.bias, {}, Access::read),
        // An odd number of cache lines spreads the rows over the cache's sets.
        filter_stride_(((ceil_div(conv.taps() * conv.group_inputs(), 16) + 1) | 1) * 16),
        filter_(reserve_per_worker<T>(conv.group_outputs() * filter_stride_)),
        product_rows_(reserve_per_worker<ProductRow>(conv.batch())) {}

  void run(const Call& call) const override {
    for_each_task(tasks_.count(),
                  [&](int64_t task, int worker) { run_box(call, worker, tasks_[task]); });
  }

 private:
  // Few, tall boxes: a position near an edge is visited by both neighbours.
  BoxTiling cut_tasks() const {
    const ops::Conv& conv = direction_.conv;
    const BoxSize whole = extent_of(conv.x);
    const int64_t parts = ceil_div(ceil_div(wanted_tasks(), 2), conv.groups);
    const int64_t most_pixels = 4 * box_elements / (whole.n * conv.group_inputs());
    const int64_t rows =
        std::min(ceil_div(whole.h, parts), std::max(most_pixels / whole.w, 2 * conv.rows.span()));
    const int64_t columns = std::min(ceil_div(whole.w, ceil_div(parts, whole.h)),
                                     std::max(most_pixels / rows, 2 * conv.columns.span()));
    return {whole, {whole.n, rows, columns, conv.group_inputs()}};
  }

  // dy is taken a row at a time.
  BoxSize dy_size() const {
    const BoxSize box = tasks_.box_size();
    return {box.n, 1, most_outputs_of(direction_.conv.columns, box.w), direction_.sources()};
  }

  void run_box(const Call& call, int worker, const Box& box) const {
    const ops::Conv& conv = direction_.conv;
    const Pixels<T> dx = dx_.output(call, worker, box, scale_of(call));
    conv.bias ? bias_.read(call, box, dx) : clear(dx, box);
    T* filter = filter_.in(call, worker);
    std::fill_n(filter, conv.group_outputs() * filter_stride_, T{0});

    const Box dy_box = direction_.source_of(box);
    const int64_t group = box.c.begin / conv.group_inputs();
    ProductRow* rows = product_rows_.in(call, worker);
    for (int64_t p = dy_box.h.begin; p < dy_box.h.end; ++p) {
      const Pixels<T> dy = dy_.input(call, worker, {dy_box.n, {p, p + 1}, dy_box.w, dy_box.c});
      for (int64_t n = 0; n < conv.batch(); ++n) rows[n] = {n * dy.n, n * dx.n, 0};
      for (int64_t q = dy_box.w.begin; q < dy_box.w.end; ++q) {
        const Patch patch(conv, p, q, box, dx);
        if (patch.empty()) continue;
        const int64_t offset = filter_offset(conv, p, q) + group * direction_.filter_group_stride();
        pack(call, offset, patch, filter);
        const Upcoming next =
            q + 1 < dy_box.w.end ? filter_at(call, offset + conv.filter_strides().q) : Upcoming{};
        add_position(dy.data + (q - dy_box.w.begin) * dy.w, filter, patch, dx, rows, next);
      }
    }
    dx_.commit(call, dx, box, scale_of(call));
  }

  // One group's filter at one position, if it has no gaps.
  Upcoming filter_at(const Call& call, int64_t offset) const {
    const ops::Conv& conv = direction_.conv;
    if (conv.filter_strides().k != conv.taps() * conv.group_inputs()) return {};
    return {place_in(call, conv.w, offset).data,
            direction_.filter_group_stride() * size_of(conv.dtype())};
  }

  // As (k, r, s, c), with all the columns of the patch's rows, which are likelier to be contiguous.
  void pack(const Call& call, int64_t offset, const Patch& patch, T* filter) const {
    const ops::Conv& conv = direction_.conv;
    const ops::ConvFilterStrides strides = conv.filter_strides();
    transfer_.read(place_in(call, conv.w, offset + patch.r.begin * strides.r),
                   {{conv.group_outputs(), strides.k, filter_stride_},
                    {patch.r.size(), strides.r, conv.columns.taps * conv.group_inputs()},
                    {conv.columns.taps, strides.s, conv.group_inputs()},
                    {conv.group_inputs(), strides.c, 1}},
                   filter);
  }

  void add_position(const T* dy, const T* filter, const Patch& patch, Pixels<T> dx,
                    const ProductRow* rows, Upcoming upcoming) const {
    const ops::Conv& conv = direction_.conv;
    const int64_t channels = conv.group_inputs();
    const int64_t tap_step = conv.columns.dilation * dx.w;
    const int64_t run = tap_step == channels ? patch.s.size() : 1;
    upcoming.bytes /= patch.r.size() * patch.s.size() / run;
    for (int64_t r = 0; r < patch.r.size(); ++r) {
      for (int64_t s = 0; s < patch.s.size(); s += run) {
        kernels_.multiply(
            {.a = dy,
             .b = filter + (r * conv.columns.taps + patch.s.begin + s) * channels,
             .c = dx.data + patch.offset + r * conv.rows.dilation * dx.h + s * tap_step,
             .bias = nullptr,
             .rows = rows,
             .row_count = conv.batch(),
             .columns = run * channels,
             .depth = {{1, 0, 0}, {1, 0, 0}, {conv.group_outputs(), 1, filter_stride_}},
             .accumulate = true,
             .relu = false,
             .upcoming = upcoming});
        upcoming.data = static_cast<const char*>(upcoming.data) + upcoming.bytes;
      }
    }
  }

  Direction direction_;
  ProductKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  BoxTiling tasks_;
  BoxStage<T> dy_;
  BoxStage<T> dx_;
  BoxStage<T> bias_;
  int64_t filter_stride_;
  Scratch<T> filter_;
  Scratch<ProductRow> product_rows_;
};

}  // namespace

MethodPointer make_local(const ops::Conv& conv, Isa isa) {
  return conv.pass == ops::ConvPass::backward_data
             ? make_method<LocalScatter>(conv, isa, conv.dtype())
             : make_method<LocalPanels>(conv, isa, conv.dtype());
}

}  // namespace lamina::cpu
