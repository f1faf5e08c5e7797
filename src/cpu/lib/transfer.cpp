#include "cpu/lib/transfer.hpp"

#include <cstdlib>
#include <utility>

namespace lamina::cpu {
namespace {

// A copy as loops around a block. The block's columns are the buffer's contiguous axis, and its
// rows are the finest of the tensor's other axes.
class CopyLoops {
 public:
  explicit CopyLoops(CopyAxes axes) {
    for (const CopyAxis& axis : axes) {
      if (axis.count != 1) axes_[rank_++] = axis;
    }
    while (merge_one_pair()) {
    }
    for (int i = 0; i < rank_; ++i) {
      if (axes_[i].buffer_stride == 1) columns_ = take(i);
    }
    int finest = 0;
    for (int i = 1; i < rank_; ++i) {
      if (std::abs(axes_[i].tensor_stride) < std::abs(axes_[finest].tensor_stride)) finest = i;
    }
    if (rank_ > 0) rows_ = take(finest);
    // The first loop is the innermost, so that the tensor is walked in its own order.
    for (int i = 1; i < rank_; ++i) {
      for (int j = i; j > 0 && axes_[j].tensor_stride < axes_[j - 1].tensor_stride; --j) {
        std::swap(axes_[j], axes_[j - 1]);
      }
    }
  }

  template <class T, class Body>
  void for_each_block(Place tensor, T* buffer, const Body& body) const {
    int64_t blocks = 1;
    for (int i = 0; i < rank_; ++i) blocks *= axes_[i].count;
    const int64_t element_bytes = size_of(tensor.dtype);
    std::array<int64_t, max_rank> index{};
    for (int64_t block = 0; block < blocks; ++block) {
      int64_t tensor_offset = 0;
      int64_t buffer_offset = 0;
      for (int i = 0; i < rank_; ++i) {
        tensor_offset += index[i] * axes_[i].tensor_stride;
        buffer_offset += index[i] * axes_[i].buffer_stride;
      }
      body(Block{static_cast<char*>(tensor.data) + tensor_offset * element_bytes, tensor.dtype,
                 rows_.count, columns_.count, rows_.tensor_stride, columns_.tensor_stride},
           Matrix<T>{buffer + buffer_offset, rows_.buffer_stride});
      for (int i = 0; i < rank_ && ++index[i] == axes_[i].count; ++i) index[i] = 0;
    }
  }

 private:
  CopyAxis take(int i) { return std::exchange(axes_[i], axes_[--rank_]); }

  bool merge_one_pair() {
    for (int inner = 0; inner < rank_; ++inner) {
      for (int outer = 0; outer < rank_; ++outer) {
        CopyAxis& a = axes_[inner];
        const CopyAxis& b = axes_[outer];
        if (inner != outer && b.tensor_stride == a.count * a.tensor_stride &&
            b.buffer_stride == a.count * a.buffer_stride) {
          a.count *= b.count;
          take(outer);
          return true;
        }
      }
    }
    return false;
  }

  std::array<CopyAxis, max_rank> axes_;
  int rank_ = 0;
  CopyAxis rows_{1, 0, 0};
  CopyAxis columns_{1, 0, 0};
};

bool is_empty(CopyAxes axes) {
  return std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.count <= 0; });
}

}  // namespace

template <class T>
void Transfer<T>::read(Place from, CopyAxes axes, T* to) const {
  if (is_empty(axes)) return;
  CopyLoops(axes).for_each_block(from, to, kernels_.read);
}

template <class T>
void Transfer<T>::write(T* from, CopyAxes axes, Place to, Scale scale) const {
  if (is_empty(axes)) return;
  CopyLoops(axes).for_each_block(
      to, from, [&](const Block& block, Matrix<T> matrix) { write(matrix, block, scale); });
}

template <class T>
Matrix<T> Transfer<T>::input(const Block& block, T* buffer) const {
  if (is_direct(block)) return {static_cast<T*>(block.data), block.row_stride};
  read(block, {buffer, block.columns});
  return {buffer, block.columns};
}

template <class T>
Matrix<T> Transfer<T>::output(const Block& block, T* buffer, Scale scale) const {
  if (is_direct(block) && is_unscaled(scale))
    return {static_cast<T*>(block.data), block.row_stride};
  return {buffer, block.columns};
}

template class Transfer<float>;
template class Transfer<double>;

}  // namespace lamina::cpu
