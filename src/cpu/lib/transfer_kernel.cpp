// A block whose columns are contiguous is transposed in registers, a square of vectors at a time,
// with a stop on the stack if it also changes type. Memory bandwidth is the limit.
#include "cpu/lib/transfer_kernel.hpp"

#include "cpu/simd/formats.hpp"
#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
namespace {

template <class T>
constexpr DType own_type = sizeof(T) == 4 ? DType::float32 : DType::float64;

template <class Body>
ALWAYS_INLINE void with_format(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::float32:
      return body(Native<float>{});
    case DType::float64:
      return body(Native<double>{});
    case DType::float16:
      return body(Float16{});
    case DType::bfloat16:
      return body(BFloat16{});
    case DType::uint8:
      return body(Byte{});
    case DType::int32:
      return body(Native<int32_t>{});
    default:
      return body(Native<int64_t>{});
  }
}

template <class S>
ALWAYS_INLINE void copy_elements(const S* from, int64_t from_step, S* to, int64_t to_step,
                                 int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
}

// Rows that are not contiguous pass through the stack in pieces of this many elements.
constexpr int64_t piece = 64;

// A long row is part of a stream, in which some processors fetch the lines to be written too late.
template <class S>
ALWAYS_INLINE void fetch_ahead(const S* row, int64_t i, int64_t size) {
  if (size >= 1024) __builtin_prefetch(row + i + prefetch_distance<S>);
}

template <class T, class Format, class S = typename Format::Stored>
void widen_row(const S* from, T* to, int64_t size) {
  for_each_vector<T>(size, [&](int64_t i, int count) INLINE_LAMBDA {
    fetch_ahead(from, i, size);
    fetch_ahead(to, i, size);
    store(to + i, Format::template widen<T>(load<S, lanes<T>>(from + i, count)), count);
  });
}

template <class T, class Format, class S = typename Format::Stored>
void narrow_row(const T* from, S* to, int64_t size, T alpha, T beta) {
  for_each_vector<T>(size, [&](int64_t i, int count) INLINE_LAMBDA {
    fetch_ahead(from, i, size);
    fetch_ahead(to, i, size);
    Vec<T> value = load(from + i, count);
    if (alpha != 1) value *= alpha;
    if (beta != 0) value += beta * Format::template widen<T>(load<S, lanes<T>>(to + i, count));
    store(to + i, Format::narrow(value), count);
  });
}

template <class T, class Format, class S = typename Format::Stored>
void read_row(const S* from, int64_t step, T* to, int64_t size) {
  if (step == 1) return widen_row<T, Format>(from, to, size);
  if constexpr (std::is_same_v<S, T>) {
    if (step != 0) return copy_elements(from, step, to, 1, size);
    const Vec<T> value = bits_as<Vec<T>>(Mask<T>{} + bits_as<Element<Mask<T>>>(*from));
    for_each_vector<T>(size,
                       [&](int64_t i, int count) INLINE_LAMBDA { store(to + i, value, count); });
  } else {
    for (int64_t i = 0; i < size; i += piece) {
      S gathered[piece];
      copy_elements(from + i * step, step, gathered, 1, lesser(piece, size - i));
      widen_row<T, Format>(gathered, to + i, lesser(piece, size - i));
    }
  }
}

template <class T, class Format, class S = typename Format::Stored>
void write_row(const T* from, S* to, int64_t step, int64_t size, T alpha, T beta) {
  if (step == 1) return narrow_row<T, Format>(from, to, size, alpha, beta);
  for (int64_t i = 0; i < size; i += piece) {
    const int64_t count = lesser(piece, size - i);
    S gathered[piece];
    if (beta != 0) copy_elements(to + i * step, step, gathered, 1, count);
    narrow_row<T, Format>(from + i, gathered, count, alpha, beta);
    copy_elements(gathered, 1, to + i * step, step, count);
  }
}

// Rows of a few whole vectors are too short for a call each.
template <class T>
bool has_short_rows(const Block& block) {
  return block.column_stride == 1 && block.columns % lanes<T> == 0 && block.columns <= 32;
}

// Whether each row follows the last without a gap, on both sides.
template <class T>
bool is_one_row(const Block& block, Matrix<T> matrix) {
  return block.column_stride == 1 && block.row_stride == block.columns &&
         matrix.stride == block.columns;
}

template <class T>
void read_rows(const Block& from, Matrix<T> to) {
  with_format(from.dtype, [&]<class Format>(Format) {
    const auto* data = static_cast<const typename Format::Stored*>(from.data);
    if (is_one_row(from, to)) return widen_row<T, Format>(data, to.data, from.rows * from.columns);
    if (has_short_rows<T>(from)) {
      const Block block = from;
      const Matrix<T> matrix = to;
      for (int64_t row = 0; row < block.rows; ++row, data += block.row_stride) {
        for (int64_t i = 0; i < block.columns; i += lanes<T>) {
          store(matrix.data + row * matrix.stride + i,
                Format::template widen<T>(load<typename Format::Stored, lanes<T>>(data + i)));
        }
      }
      return;
    }
    // Rows that lie far apart are no stream that the processor would foresee.
    const int64_t row_bytes = from.column_stride == 1 ? from.columns * sizeof *data : 0;
    const int64_t ahead = 1 + 4096 / (row_bytes + 1);
    for (int64_t row = 0; row < from.rows; ++row) {
      const auto* later = reinterpret_cast<const char*>(data + (row + ahead) * from.row_stride);
      for (int64_t i = 0; i < lesser(row_bytes, 1024); i += 64) __builtin_prefetch(later + i);
      read_row<T, Format>(data + row * from.row_stride, from.column_stride,
                          to.data + row * to.stride, from.columns);
    }
  });
}

template <class T>
void write_rows(Matrix<T> from, const Block& to, Scale scale) {
  with_format(to.dtype, [&]<class Format>(Format) {
    auto* data = static_cast<typename Format::Stored*>(to.data);
    if (is_one_row(to, from)) {
      return narrow_row<T, Format>(from.data, data, to.rows * to.columns,
                                   static_cast<T>(scale.alpha), static_cast<T>(scale.beta));
    }
    if (has_short_rows<T>(to) && scale.alpha == 1 && scale.beta == 0) {
      const Block block = to;
      const Matrix<T> matrix = from;
      for (int64_t row = 0; row < block.rows; ++row, data += block.row_stride) {
        for (int64_t i = 0; i < block.columns; i += lanes<T>)
          store(data + i, Format::narrow(load(matrix.data + row * matrix.stride + i)));
      }
      return;
    }
    for (int64_t row = 0; row < to.rows; ++row) {
      write_row<T, Format>(from.data + row * from.stride, data + row * to.row_stride,
                           to.column_stride, to.columns, static_cast<T>(scale.alpha),
                           static_cast<T>(scale.beta));
    }
  });
}

template <class T>
ALWAYS_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride,
                                    int rows, int columns) {
  Vec<T> square[lanes<T>];
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) {
    square[i] = i < rows ? load(from + i * from_stride, columns) : Vec<T>{};
  }
  transpose(square);
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) {
    if (i < columns) store(to + i * to_stride, square[i], rows);
  }
}

// Where a lane comes from, counted through the vectors, as pixels of a few channels are packed from
// their planes or parted into them.
constexpr int origin_of(int lane, int lanes, int channels, bool packs) {
  return packs ? lane % channels * lanes + lane / channels : lane % lanes * channels + lane / lanes;
}

// The vector `part` of the result. Each shuffle fills in the lanes that one more vector gives.
template <bool packs, int part, int next = 1, class V, int channels, int... i>
ALWAYS_INLINE V regroup(V filled, const V (&from)[channels],
                        std::integer_sequence<int, i...> each) {
  if constexpr (next == channels) {
    return filled;
  } else {
    constexpr int n = sizeof...(i);
    constexpr int origin[] = {origin_of(part * n + i, n, channels, packs)...};
    const V more = __builtin_shufflevector(filled, from[next],
                                           (origin[i] / n == next ? n + origin[i] % n
                                            : next == 1           ? origin[i] % n
                                                                  : i)...);
    return regroup<packs, part, next + 1>(more, from, each);
  }
}

// Moves whole vectors of pixels, and returns how many pixels that was.
template <bool packs, class T, int... part>
int64_t regroup_pixels(Matrix<T> from, Matrix<T> to, int64_t pixels,
                       std::integer_sequence<int, part...>) {
  constexpr int n = lanes<T>, channels = sizeof...(part);
  int64_t done = 0;
  for (; done + n <= pixels; done += n) {
    const auto place = [&](Matrix<T> matrix, bool packed, int vector) INLINE_LAMBDA {
      return matrix.data + (packed ? done * channels + vector * n : vector * matrix.stride + done);
    };
    const Vec<T> vectors[] = {load(place(from, !packs, part))...};
    (store(place(to, packs, part),
           regroup<packs, part>(vectors[0], vectors, std::make_integer_sequence<int, n>{})),
     ...);
  }
  return done;
}

// With more channels, a square takes fewer shuffles.
template <class T>
constexpr int most_regrouped = lanes<T> <= 4   ? 3
                               : lanes<T> == 8 ? 4
                                               : 8;

template <bool packs, class T, int most = most_regrouped<T>>
int64_t regroup_pixels(Matrix<T> from, Matrix<T> to, int64_t pixels, int64_t channels) {
  if (channels == most)
    return regroup_pixels<packs>(from, to, pixels, std::make_integer_sequence<int, most>{});
  if constexpr (most > 2) return regroup_pixels<packs, T, most - 1>(from, to, pixels, channels);
  return 0;
}

// from has the given rows and columns.
template <class T>
void transpose_matrix(Matrix<T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  constexpr int n = lanes<T>;
  // Packed pixels of a few channels, as a colour image has, and as a stride makes.
  if (columns <= most_regrouped<T> && from.stride == columns && rows >= n) {
    const int64_t done = regroup_pixels<false>(from, to, rows, columns);
    from.data += done * columns, to.data += done, rows -= done;
  } else if (rows <= most_regrouped<T> && to.stride == rows) {
    const int64_t done = regroup_pixels<true>(from, to, columns, rows);
    from.data += done, to.data += done * rows, columns -= done;
  }
  if (rows == 0 || columns == 0) return;

  // An edge too thin to repay a square of shuffles moves element by element.
  constexpr int thin = vector_bytes == 32 ? n / 2 : n / 4;
  if (const int64_t edge = rows % n; edge <= thin) {
    rows -= edge;
    for (int64_t i = rows; i < rows + edge; ++i) {
      copy_elements(from.data + i * from.stride, 1, to.data + i, to.stride, columns);
    }
  }
  if (const int64_t edge = columns % n; edge <= thin) {
    columns -= edge;
    for (int64_t j = columns; j < columns + edge; ++j) {
      copy_elements(from.data + j, from.stride, to.data + j * to.stride, 1, rows);
    }
  }

  // The side whose rows lie further apart is walked along its rows, for the prefetcher's sake.
  const bool along_from = from.stride > to.stride;
  // Short pieces of distant rows defeat it all the same, so the next rows are prefetched here.
  const bool far_apart = greater(from.stride, to.stride) >= 256;
  const int64_t outer_size = along_from ? rows : columns;
  const int64_t inner_size = along_from ? columns : rows;
  for (int64_t outer = 0; outer < outer_size; outer += n) {
    for (int64_t inner = 0; inner < inner_size; inner += n) {
      // A last square overlaps the one before it, which is faster than masking it.
      const int64_t i = greater(0, lesser(along_from ? outer : inner, rows - n));
      const int64_t j = greater(0, lesser(along_from ? inner : outer, columns - n));
      const T* source = from.data + i * from.stride + j;
      T* target = to.data + j * to.stride + i;
      if (far_apart && inner * sizeof(T) % 64 == 0 && outer + n < outer_size) {
        const T* next = along_from ? source + n * from.stride : target + n * to.stride;
        UNROLL for (int k = 0; k < n; ++k)
            __builtin_prefetch(next + k * greater(from.stride, to.stride), 0, 2);
      }
      if (rows >= n && columns >= n) {
        transpose_square(source, from.stride, target, to.stride, n, n);
      } else {
        transpose_square(source, from.stride, target, to.stride, static_cast<int>(lesser(n, rows)),
                         static_cast<int>(lesser(n, columns)));
      }
    }
  }
}

bool is_column_major(const Block& block) {
  return block.row_stride == 1 && block.column_stride != 1 && block.rows > 1;
}

// Calls body(part, stack, offset) on small parts of a column-major block. Each part is given
// transposed, so that its rows are contiguous; offset is its place in a matrix with this stride.
template <class T, class Body>
void for_each_transposed_part(const Block& block, int64_t stride, const Body& body) {
  constexpr int64_t room = 4096, square = 16;
  alignas(64) T stack[room];
  // Short columns stay packed, and a part takes more of them.
  const int64_t height = block.rows <= 4 * square ? block.rows : room / square;
  const int64_t width = room / height / square * square;
  const int64_t element_bytes = size_of(block.dtype);
  for (int64_t column = 0; column < block.columns; column += width) {
    for (int64_t row = 0; row < block.rows; row += height) {
      char* data =
          static_cast<char*>(block.data) + (column * block.column_stride + row) * element_bytes;
      const Block part{data,
                       block.dtype,
                       lesser(width, block.columns - column),
                       lesser(height, block.rows - row),
                       block.column_stride,
                       1};
      body(part, Matrix<T>{stack, height}, row * stride + column);
    }
  }
}

template <class T>
void read(const Block& from, Matrix<T> to) {
  if (!is_column_major(from)) return read_rows(from, to);
  if (from.dtype == own_type<T>) {
    return transpose_matrix<T>({static_cast<T*>(from.data), from.column_stride}, to, from.columns,
                               from.rows);
  }
  for_each_transposed_part<T>(
      from, to.stride, [&](const Block& part, Matrix<T> stack, int64_t offset) {
        read_rows(part, stack);
        transpose_matrix<T>(stack, {to.data + offset, to.stride}, part.rows, part.columns);
      });
}

template <class T>
void write(Matrix<T> from, const Block& to, Scale scale) {
  if (!is_column_major(to)) return write_rows(from, to, scale);
  if (to.dtype == own_type<T> && scale.alpha == 1 && scale.beta == 0) {
    return transpose_matrix<T>(from, {static_cast<T*>(to.data), to.column_stride}, to.rows,
                               to.columns);
  }
  for_each_transposed_part<T>(
      to, from.stride, [&](const Block& part, Matrix<T> stack, int64_t offset) {
        transpose_matrix<T>({from.data + offset, from.stride}, stack, part.columns, part.rows);
        write_rows(stack, part, scale);
      });
}

template <class T>
bool all_finite(const T* values, int64_t size) {
  Mask<T> spoilt{};
  for_each_vector<T>(size, [&](int64_t i, int count)
                               INLINE_LAMBDA { spoilt |= load(values + i, count) * 0 != 0; });
  return !any(spoilt);
}

}  // namespace

template <class T>
template <Isa>
TransferKernels<T> TransferKernels<T>::built_for() {
  return {cpu::read<T>, cpu::write<T>, cpu::all_finite<T>};
}
LAMINA_EMIT_KERNELS(TransferKernels);

}  // namespace lamina::cpu
