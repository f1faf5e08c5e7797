// Copies images, or filters, into lines in which each pixel has LANES values: the CHANNELS of FOLD
// consecutive filter rows, then zeros. The padding is written out, so that the S pixels under a
// window are one contiguous run.
//
// Tiling: a work-item gathers one 16-byte vector of a line.
// Limit: the scalar loads, which mostly hit L1.

#define WIDTH (16 / (int)sizeof(T))
VECTOR_TYPE(Vector, T, WIDTH);

KERNEL void conv_fold(INPUT(T, source), OUTPUT(T, lines), real alpha, real beta, index_t vectors,
                      DIVISOR(line_vectors), DIVISOR(image_lines), int height, int width, int pad_h,
                      int pad_w, index_t source_n, index_t source_c, index_t source_h,
                      index_t source_w) {
  LOCATE(source);
  LOCATE(lines);
  const index_t number = (index_t)group_id() * GROUP_SIZE + local_id();
  if (number >= vectors) return;
  const index_t line = DIVIDE(number, line_vectors);
  const index_t n = DIVIDE(line, image_lines);
  const int top = (int)(line - n * image_lines) * LINE_STEP - pad_h;
  const unsigned_index_t first = (number - line * line_vectors) * WIDTH;

  Vector vector;
  UNROLL for (int i = 0; i < WIDTH; ++i) {
    const int lane = (first + i) % LANES;
    const int h = top + lane / CHANNELS * DILATION_H;
    const int w = (int)((first + i) / LANES) - pad_w;
    const bool inside = lane < FOLD * CHANNELS && (u32)h < (u32)height && (u32)w < (u32)width;
    vector.at[i] =
        inside ? source[n * source_n + lane % CHANNELS * source_c + h * source_h + w * source_w]
               : 0;
  }
  ((GLOBAL Vector*)lines)[number] = vector;
}
