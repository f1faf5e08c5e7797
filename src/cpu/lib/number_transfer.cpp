#include "cpu/lib/number_transfer.hpp"

#include <cstring>

namespace lamina::cpu {
namespace {

bool has_contiguous_rows(const Block& block) {
  return block.column_stride == 1 || block.columns == 1;
}

// For a complex block with contiguous rows.
Block as_parts(const Block& block) {
  return {block.data, part_of(block.dtype), block.rows, 2 * block.columns, 2 * block.row_stride, 1};
}

// Calls visit(the element in a complex block, its place in a matrix).
template <class T, class Visit>
void for_each_element(const Block& block, Numbers<T> matrix, const Visit& visit) {
  const auto walk = [&](auto* data) {
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        visit(data + 2 * (row * block.row_stride + column * block.column_stride),
              matrix.data + row * matrix.stride + 2 * column);
      }
    }
  };
  if (block.dtype == DType::complex64) return walk(static_cast<float*>(block.data));
  walk(static_cast<double*>(block.data));
}

// The two may be the same block.
void copy_rows(const Block& from, const Block& to) {
  const int64_t size = size_of(to.dtype);
  for (int64_t row = 0; row < to.rows; ++row) {
    std::memmove(static_cast<char*>(to.data) + row * to.row_stride * size,
                 static_cast<const char*>(from.data) + row * from.row_stride * size,
                 to.columns * size);
  }
}

template <class T>
bool is_direct(const Block& block) {
  return part_of(block.dtype) == dtype_of<T> && has_contiguous_rows(block);
}

template <class T>
Numbers<T> where_it_lies(const Block& block) {
  const int parts = parts_in(block.dtype);
  return {static_cast<T*>(block.data), block.row_stride * parts, parts,
          block.dtype == DType::bfloat16};
}

}  // namespace

template <class T>
void NumberTransfer<T>::read(const Block& from, Numbers<T> to) const {
  if (to.parts == 1) return parts_.read(from, {to.data, to.stride});
  if (has_contiguous_rows(from)) return parts_.read(as_parts(from), {to.data, to.stride});
  if (from.dtype == DType::complex64 && dtype_of<T> == DType::float32) {
    Block pairs = from;
    pairs.dtype = DType::float64;
    return pairs_.read(pairs, {reinterpret_cast<double*>(to.data), to.stride / 2});
  }
  for_each_element(from, to, [](const auto* element, T* value) {
    const T re = static_cast<T>(element[0]), im = static_cast<T>(element[1]);
    value[0] = re;
    value[1] = im;
  });
}

template <class T>
void NumberTransfer<T>::write(Numbers<T> from, const Block& to, Scale scale) const {
  if (from.parts == 1) return parts_.write({from.data, from.stride}, to, scale);
  if (has_contiguous_rows(to)) return parts_.write({from.data, from.stride}, as_parts(to), scale);
  const auto alpha = static_cast<T>(scale.alpha), beta = static_cast<T>(scale.beta);
  for_each_element(to, from, [=]<class S>(S* element, const T* value) {
    for (int part = 0; part < 2; ++part) {
      const T scaled = alpha * value[part];
      element[part] = static_cast<S>(beta == 0 ? scaled : scaled + beta * element[part]);
    }
  });
}

template <class T>
void NumberTransfer<T>::copy(const Block& from, const Block& to, T* buffer, Scale scale) const {
  const bool are_alike =
      from.dtype == to.dtype && has_contiguous_rows(from) && has_contiguous_rows(to);
  if (are_alike && is_16_bit(to.dtype) && is_unscaled(scale)) return copy_rows(from, to);
  if (is_direct<T>(to) && is_unscaled(scale)) return read(from, where_it_lies<T>(to));
  const Numbers<T> values = is_direct<T>(from) ? where_it_lies<T>(from) : packed_like(from, buffer);
  if (values.data == buffer) read(from, values);
  write(values, to, scale);
}

template <class T>
bool NumberTransfer<T>::stays(const Block& block) const {
  return is_direct<T>(block) ||
         (leaves_bfloat16_ && block.dtype == DType::bfloat16 && has_contiguous_rows(block));
}

template <class T>
Numbers<T> NumberTransfer<T>::input(const Block& block, T* buffer) const {
  if (stays(block)) return where_it_lies<T>(block);
  read(block, packed_like(block, buffer));
  return packed_like(block, buffer);
}

template <class T>
Numbers<T> NumberTransfer<T>::output(const Block& block, T* buffer, Scale scale) const {
  return stays(block) && is_unscaled(scale) ? where_it_lies<T>(block) : packed_like(block, buffer);
}

template class NumberTransfer<float>;
template class NumberTransfer<double>;

}  // namespace lamina::cpu
