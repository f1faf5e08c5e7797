// Copies images, or filters, into lines in which each pixel has LANES values: the CHANNELS of FOLD
// consecutive filter rows in each of FRAMES frames, then zeros. The padding is written out, so that
// the S pixels under a window are one contiguous run.
//
// Tiling: a work-item gathers a pixel in each of BURST rounds, all before it stores any. Pixels of
// several vectors pass through local memory, so that the stores are coalesced too.
// Limit: memory.

#define VECTORS (LANES / WIDTH)
VECTOR_TYPE(Vector, T, WIDTH);

KERNEL void conv_fold(INPUT(T, source), OUTPUT(T, lines), real alpha, real beta, index_t pixels,
                      DIVISOR(line_pixels), DIVISOR(frame_lines), DIVISOR(frames), int depth,
                      int height, int width, int pad_d, int pad_h, int pad_w, index_t source_n,
                      index_t source_c, index_t source_d, index_t source_h, index_t source_w) {
  SHARED Vector staged[VECTORS > 1 ? GROUP_SIZE * BURST * VECTORS : 1];
  LOCATE(source);
  LOCATE(lines);
  const index_t first = (index_t)group_id() * (GROUP_SIZE * BURST);

  Vector vectors[BURST * VECTORS];
  UNROLL for (int round = 0; round < BURST; ++round) {
    const index_t number = MIN(first + round * GROUP_SIZE + local_id(), pixels - 1);
    const index_t line = DIVIDE(number, line_pixels);
    const index_t frame = DIVIDE(line, frame_lines);
    const index_t n = VOLUMES ? DIVIDE(frame, frames) : frame;
    const int front = VOLUMES ? (int)(frame - n * frames) * FRAME_STEP - pad_d : 0;
    const int top = (int)(line - frame * frame_lines) * LINE_STEP - pad_h;
    const int w = (int)(number - line * line_pixels) - pad_w;
    UNROLL for (int lane = 0; lane < LANES; ++lane) {
      const int d = front + lane / CHANNELS / FOLD * DILATION_D;
      const int h = top + lane / CHANNELS % FOLD * DILATION_H;
      const bool inside = lane < FRAMES * FOLD * CHANNELS && (!VOLUMES || (u32)d < (u32)depth) &&
                          (u32)h < (u32)height && (u32)w < (u32)width;
      vectors[round * VECTORS + lane / WIDTH].at[lane % WIDTH] =
          inside ? source[n * source_n + lane % CHANNELS * source_c + d * source_d + h * source_h +
                          w * source_w]
                 : 0;
    }
  }
  if (VECTORS > 1) {
    UNROLL for (int i = 0; i < BURST * VECTORS; ++i) {
      staged[(i / VECTORS * GROUP_SIZE + local_id()) * VECTORS + i % VECTORS] = vectors[i];
    }
    group_barrier();
    UNROLL for (int i = 0; i < BURST * VECTORS; ++i) vectors[i] =
        staged[i * GROUP_SIZE + local_id()];
  }
  UNROLL for (int i = 0; i < BURST * VECTORS; ++i) {
    const index_t number = first * VECTORS + i * GROUP_SIZE + local_id();
    if (number < pixels * VECTORS) ((GLOBAL Vector*)lines)[number] = vectors[i];
  }
}
