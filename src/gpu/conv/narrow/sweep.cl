// The parameters and the geometry that the narrow-group kernels share. It holds no kernel itself.
// sweep.hpp explains the names and defines the constants.
#include "gpu/lib/epilogue.cl"

#define TARGET_CHANNELS (GROUPS * TARGET_GROUP)
#define TAPS (ROW_TAPS * COLUMN_TAPS)  // in one frame of the filter

// Where a target position meets a tap along an axis, FRAME, ROW or COLUMN, in units of 1 / UP
// source pixels.
#define MEETS(axis, position, tap) ((position)*axis##_DOWN + axis##_FIRST + (tap)*axis##_STEP)

// The filter element between a target channel and the i-th source channel of its group.
#define FILTER_OFFSET(target, i, r, s)                                                \
  ((target) / TARGET_GROUP * FILTER_GROUP + (target) % TARGET_GROUP * FILTER_TARGET + \
   (i)*FILTER_SOURCE + (r)*FILTER_ROW + (s)*FILTER_COLUMN)

// Partial sums of the filter gradient are laid out (part, r, s, i, target), where r counts on
// through the filter's frames.
#define GRADIENT_SIZE (FRAME_TAPS * TAPS * SOURCE_GROUP * TARGET_CHANNELS)
#define PARTIAL_OFFSET(part, target, i, r, s) \
  ((index_t)(part)*GRADIENT_SIZE +            \
   (((r)*COLUMN_TAPS + (s)) * SOURCE_GROUP + (i)) * TARGET_CHANNELS + (target))

// The size of each image, and the strides.
typedef struct {
  int depth, height, width;
  index_t n, c, d, h, w;
} Images;

#define IMAGES_PARAMETERS(name)                                                              \
  int name##_depth, int name##_height, int name##_width, index_t name##_n, index_t name##_c, \
      index_t name##_d, index_t name##_h, index_t name##_w
#define IMAGES_OF(name) \
  { name##_depth, name##_height, name##_width, name##_n, name##_c, name##_d, name##_h, name##_w }
#define PIXEL_OFFSET(images, image, channel, row, column) \
  ((image) * (images).n + (channel) * (images).c + (row) * (images).h + (column) * (images).w)

#define TILING(AS) AS(tiles_across), AS(tiles_down), AS(frames)
// Tiles are numbered across, then down, then through the frames and the batch. `splits` groups
// share them out.
#define SWEEP_PARAMETERS                                                                  \
  real alpha, real beta, int batch, IMAGES_PARAMETERS(source), IMAGES_PARAMETERS(target), \
      TILING(DIVISOR), index_t tiles, int splits, EPILOGUE_PARAMETERS(INPUT)

#define CORRELATE_PARAMETERS \
  INPUT(ELEMENT, source), INPUT(ELEMENT, filter), OUTPUT(ELEMENT, target), SWEEP_PARAMETERS
#define GRADIENT_PARAMETERS                                               \
  INPUT(ELEMENT, source), INPUT(ELEMENT, target), OUTPUT(real, partials), \
      OUTPUT(ELEMENT, gradient), SWEEP_PARAMETERS

#define BEGIN_SWEEP                      \
  LOCATE(source);                        \
  LOCATE(target);                        \
  const Images from = IMAGES_OF(source); \
  const Images to = IMAGES_OF(target)

// A tile's first target pixel.
typedef struct {
  int image, row, column;
  int frame;
} Corner;

FUNCTION Corner find_corner(index_t tile, TILING(DIVISOR)) {
  const index_t strip = DIVIDE(tile, tiles_across);
  const index_t frame = DIVIDE(strip, tiles_down);
  const index_t image = VOLUMES ? DIVIDE(frame, frames) : frame;
  const Corner corner = {(int)image * TILE_IMAGES, (int)(strip - frame * tiles_down) * TILE_ROWS,
                         (int)(tile - strip * tiles_across) * TILE_COLUMNS,
                         VOLUMES ? (int)(frame - image * frames) : 0};
  return corner;
}
#define CORNER_OF(tile) find_corner(tile, TILING(PASS_DIVISOR))
// The first source row or column that the tile at a target position reads.
#define SOURCE_START(axis, position) ((position) / axis##_UP * axis##_DOWN + axis##_LOWEST)

FUNCTION bool within(int index, int size) { return (u32)index < (u32)size; }

// The source frame that a target frame meets at tap t, or -1.
FUNCTION int source_frame(Images from, int frame, int t) {
  if (!VOLUMES) return 0;
  const int meets = MEETS(FRAME, frame, t);
  return meets % FRAME_UP == 0 && within(meets / FRAME_UP, from.depth) ? meets / FRAME_UP : -1;
}

FUNCTION Terms terms_of(Epilogue epilogue, int channel) {
  return channel_terms(epilogue, channel, channel < TARGET_CHANNELS);
}
