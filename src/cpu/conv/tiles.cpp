// backward_filter with one sum for each tile of positions. A tile is an ordinary layer on a view of
// x and dy, and all the tiles that meet the image's edges alike share one method.
#include <map>

#include "cpu/conv/methods.hpp"

namespace lamina::cpu {
namespace {

// One tile's part of an axis.
struct Piece {
  ops::Window window;
  int64_t first_input;
  int64_t first_output;

  std::array<int64_t, 3> kind() const { return {window.input, window.output, window.pad}; }
};

std::vector<Piece> pieces_of(const ops::Window& whole, int64_t tile) {
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < whole.output; first += tile) {
    ops::Window window = whole;
    window.output = std::min(tile, whole.output - first);
    const int64_t begin = first * whole.stride - whole.pad;
    const int64_t end = begin + (window.output - 1) * whole.stride + whole.span();
    // A tile that lies in the padding keeps a pixel that it never reads.
    const int64_t first_input = std::clamp<int64_t>(begin, 0, whole.input - 1);
    window.input = std::clamp(end, first_input + 1, whole.input) - first_input;
    window.pad = first_input - begin;
    pieces.push_back({window, first_input, first});
  }
  return pieces;
}

ops::Conv layer_of(ops::Conv conv, const Piece& row, const Piece& column) {
  conv.rows = row.window;
  conv.columns = column.window;
  conv.x.shape = {conv.batch(), conv.x.shape[1], conv.rows.input, conv.columns.input};
  conv.y.shape = {conv.batch(), conv.y.shape[1], conv.rows.output, conv.columns.output};
  for (const int axis : {0, 1}) {
    conv.w.shape[axis] = 1;
    conv.w.strides[axis] = 0;
    conv.filter_tile[axis] = 1;
  }
  return conv;
}

class TileSums final : public Method {
 public:
  TileSums(const ops::Conv& conv, Isa isa)
      : Method(isa, conv.flops() / static_cast<double>(vector_bytes_of(isa))),
        conv_(conv),
        rows_(pieces_of(conv.rows, conv.filter_tile[0])),
        columns_(pieces_of(conv.columns, conv.filter_tile[1])) {
    for (const Piece& row : rows_) {
      for (const Piece& column : columns_) {
        MethodPointer& method = methods_[{row.kind(), column.kind()}];
        if (!method) method = make_gemm(layer_of(conv, row, column), isa);
        workspace_bytes_ = std::max(workspace_bytes_, method->workspace_bytes());
      }
    }
  }

  void run(const Call& call) const override {
    std::vector<Address> addresses(call.addresses.begin(), call.addresses.end());
    const auto move = [&](const Operand& operand, int axis, int64_t down, int64_t across) {
      const int64_t offset = down * operand.strides[axis] + across * operand.strides[axis + 1];
      addresses[operand.slot] = call[operand] + offset * size_of(operand.dtype);
    };
    for (int64_t i = 0; i < std::ssize(rows_); ++i) {
      for (int64_t j = 0; j < std::ssize(columns_); ++j) {
        move(conv_.x, 2, rows_[i].first_input, columns_[j].first_input);
        move(conv_.y, 2, rows_[i].first_output, columns_[j].first_output);
        move(conv_.w, 0, i, j);
        methods_.at({rows_[i].kind(), columns_[j].kind()})
            ->run({addresses, call.workspace, call.alpha, call.beta});
      }
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

 private:
  ops::Conv conv_;
  std::vector<Piece> rows_;
  std::vector<Piece> columns_;
  std::map<std::array<std::array<int64_t, 3>, 2>, MethodPointer> methods_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

MethodPointer make_tile_sums(const ops::Conv& conv, Isa isa) {
  return std::make_shared<TileSums>(conv, isa);
}

}  // namespace lamina::cpu
