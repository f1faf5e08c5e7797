// Every pass as a set of matrix products, result[row][column] = sum of a[row][i] * b[i][column],
// whose operands are gathered straight from the tensors.
//
//   pass              rows           columns   reduction      a    b    one product per group and
//   forward           pixels of y    k         taps and c     x    w    position, if local
//   backward_data     pixels of dx   c         taps and k     dy   w    stride phase, or pixel
//   backward_filter   taps and c     k         pixels of y    x    dy   position, if local
//
// In a locally connected layer, the "pixels" of one product are the batch, at one position or at
// FILTER_TILE_H x FILTER_TILE_W of them. The place of an element is the sum of two Sites, one for
// each of its indices, so that each is worked out once per tile. Without VOLUMES, every coordinate
// along the depth is a constant 0.
#include "gpu/conv/phases.cl"
#include "gpu/lib/fusion.cl"

#define FORWARD 0
#define BACKWARD_DATA 1
#define BACKWARD_FILTER 2

#if PASS == BACKWARD_DATA
#define COLUMNS GROUP_INPUTS
#define TAP_CHANNELS GROUP_OUTPUTS
#else
#define COLUMNS GROUP_OUTPUTS
#define TAP_CHANNELS GROUP_INPUTS
#endif

#define TILED (FILTER_TILE_H > 1 || FILTER_TILE_W > 1)
#define TAPS_D CEIL_DIV(FILTER_D, TAP_STEP_D)
#define TAPS_H CEIL_DIV(FILTER_H, TAP_STEP_H)
#define TAPS_W CEIL_DIV(FILTER_W, TAP_STEP_W)
#define FRAME_TAPS ((index_t)TAPS_H * TAPS_W)
#define TAPS (TAPS_D * FRAME_TAPS)

// In the order of Product::arguments. A grid is the pixels of one image that one product covers.
// clang-format off
#define GEOMETRY_FIELDS(X)                                                                     \
  X(depth) X(height) X(width) X(out_depth) X(out_height) X(out_width) X(pad_d) X(pad_h) X(pad_w) \
  X(x_n) X(x_c) X(x_d) X(x_h) X(x_w) X(y_n) X(y_k) X(y_z) X(y_p) X(y_q)                        \
  X(w_p) X(w_q) X(w_k) X(w_c) X(w_t) X(w_r) X(w_s)                                             \
  X(pixels) X(products_down) X(products_across) X(products) X(splits)
// clang-format on
#define AS_MEMBER(name) index_t name;
#define AS_PARAMETER(name) index_t name,
#define AS_VALUE(name) name,

typedef struct {
  GEOMETRY_FIELDS(AS_MEMBER)
  // A pixel's number has the digits (n, frame, row, column), with n last if BATCH_FASTEST.
  index_t low_digit;
  u32 low_digit_multiplier;
  int low_digit_shift;
  index_t middle_digit;
  u32 middle_digit_multiplier;
  int middle_digit_shift;
  index_t high_digit;
  u32 high_digit_multiplier;
  int high_digit_shift;
} Geometry;

// READ and PARTIALS are kinds of tensor parameter.
#define PRODUCT_PARAMETERS_WITH(READ, PARTIALS)                                                    \
  READ(T, a), READ(T, b), OUTPUT(RESULT, result), PARTIALS(real, partials), real alpha, real beta, \
      GEOMETRY_FIELDS(AS_PARAMETER) DIVISOR(low_digit), DIVISOR(middle_digit),                     \
      DIVISOR(high_digit), EPILOGUE_PARAMETERS(READ)
#define PRODUCT_PARAMETERS PRODUCT_PARAMETERS_WITH(INPUT, OUTPUT)

#define BEGIN_PRODUCT_KERNEL(g)                                          \
  LOCATE(a);                                                             \
  LOCATE(b);                                                             \
  LOCATE(result);                                                        \
  LOCATE(partials);                                                      \
  BEGIN_EPILOGUE;                                                        \
  const Geometry g = {GEOMETRY_FIELDS(AS_VALUE) PASS_DIVISOR(low_digit), \
                      PASS_DIVISOR(middle_digit), PASS_DIVISOR(high_digit)}

// An offset in elements, and image coordinates that say whether it may be touched.
typedef struct {
  index_t offset;
  int d, h, w;
} Site;

// Stays negative, without overflow, when any coordinate is added to it.
#define OUTSIDE (-(1 << 30))

FUNCTION Site make_site(bool valid, index_t offset, int d, int h, int w) {
  Site site;
  site.offset = offset;
  site.d = d;
  site.h = valid ? h : OUTSIDE;
  site.w = w;
  return site;
}

// Whether the sum of two sites lies in images of this size.
FUNCTION bool lie_within(Site a, Site b, u32 depth, u32 height, u32 width) {
  return (!VOLUMES || (u32)(a.d + b.d) < depth) && (u32)(a.h + b.h) < height &&
         (u32)(a.w + b.w) < width;
}

// A place in the filter, or among the channels.
FUNCTION Site site_at(bool valid, index_t offset) { return make_site(valid, offset, 0, 0, 0); }

// ---- One product

typedef struct {
  index_t rows, reduction;
  int group;
  int d, h, w;                    // its first pixel
  int first_t, first_r, first_s;  // the first tap that reaches it, or that clip_taps leaves
  u32 taps_w, inverse_taps_w;     // set by clip_taps; the inverse has 20 binary places
} Product;

FUNCTION Product make_product(const Geometry* g, index_t number) {
  Product product;
  product.group = number % GROUPS;
  const index_t line = ONE_PRODUCT_PER_GROUP ? 0 : number / GROUPS / g->products_across;
  product.d = VOLUMES ? line / g->products_down : 0;
  product.h = line - product.d * g->products_down;
  product.w = ONE_PRODUCT_PER_GROUP ? 0 : number / GROUPS % g->products_across;
  product.first_t = product.first_r = product.first_s = 0;
  index_t taps = TAPS * TAP_CHANNELS;
#if PASS == BACKWARD_DATA
  product.first_r = first_tap(product.h + g->pad_h, FILTER_H, STRIDE_H, DILATION_H, TAP_STEP_H);
  product.first_s = first_tap(product.w + g->pad_w, FILTER_W, STRIDE_W, DILATION_W, TAP_STEP_W);
  // Only the outermost axis counts its taps exactly. make_tap masks those that the others lack.
  if (VOLUMES) {
    product.first_t = first_tap(product.d + g->pad_d, FILTER_D, STRIDE_D, DILATION_D, TAP_STEP_D);
    taps = CEIL_DIV(FILTER_D - product.first_t, TAP_STEP_D) * FRAME_TAPS * TAP_CHANNELS;
  } else {
    taps = (index_t)CEIL_DIV(FILTER_H - product.first_r, TAP_STEP_H) * TAPS_W * TAP_CHANNELS;
  }
  if (product.first_r == FILTER_H || product.first_s == FILTER_W) taps = 0;
#endif
  product.rows = PASS == BACKWARD_FILTER ? taps : g->pixels;
  product.reduction = PASS == BACKWARD_FILTER ? g->pixels : taps;
  return product;
}

// ---- The two compound indices

typedef struct {
  bool valid;
  int n, frame, row, column;  // on the product's grid
} Pixel;

FUNCTION Pixel make_pixel(const Geometry* g, index_t number) {
  Pixel pixel;
  pixel.valid = number < g->pixels;
#if LOCAL_FILTERS && !TILED
  pixel.n = number;
  pixel.frame = pixel.row = pixel.column = 0;
#else
  const index_t upper = DIVIDE(number, g->low_digit);
  const index_t uppermost = DIVIDE(upper, g->middle_digit);
  const int top = VOLUMES ? DIVIDE(uppermost, g->high_digit) : 0;
  const int high = uppermost - top * g->high_digit;
  const int middle = upper - uppermost * g->middle_digit;
  const int low = number - upper * g->low_digit;
  pixel.n = BATCH_FASTEST ? low : VOLUMES ? top : high;
  pixel.frame = BATCH_FASTEST || !VOLUMES ? top : high;
  pixel.row = BATCH_FASTEST ? high : middle;
  pixel.column = BATCH_FASTEST ? middle : low;
#endif
  return pixel;
}

typedef struct {
  bool valid;
  int channel, t, r, s;
} Tap;

FUNCTION Tap make_tap(const Product* product, index_t number) {
  const unsigned_index_t i = number;
  const unsigned_index_t place = CHANNELS_FASTEST ? i / TAP_CHANNELS : i % TAPS;
  const unsigned_index_t frame = VOLUMES ? place / FRAME_TAPS : 0;
  const unsigned_index_t spatial = place - frame * FRAME_TAPS;
  Tap tap;
  tap.channel = CHANNELS_FASTEST ? i % TAP_CHANNELS : i / TAPS;
  tap.t = product->first_t + frame * TAP_STEP_D;
  const unsigned_index_t down =
      CLIP_TAPS ? spatial * product->inverse_taps_w >> 20 : spatial / TAPS_W;
  tap.r = product->first_r + down * TAP_STEP_H;
  tap.s = product->first_s + (spatial - down * (CLIP_TAPS ? product->taps_w : TAPS_W)) * TAP_STEP_W;
  tap.valid = number < (PASS == BACKWARD_FILTER ? product->rows : product->reduction) &&
              (TAP_STEP_H == 1 || !VOLUMES || tap.r < FILTER_H) &&
              (TAP_STEP_W == 1 || CLIP_TAPS || tap.s < FILTER_W);
  return tap;
}

// ---- Sites in the tensors

#if PASS == BACKWARD_DATA

FUNCTION Site a_row(const Geometry* g, const Product* product, index_t row) {
  const Pixel pixel = make_pixel(g, row);
  const index_t offset = pixel.n * g->y_n + product->group * GROUP_OUTPUTS * g->y_k +
                         pixel.frame * g->y_z + pixel.row * g->y_p + pixel.column * g->y_q;
  return make_site(pixel.valid, offset, pixel.frame, pixel.row, pixel.column);
}

// The output position whose tap lands on the product's first pixel.
FUNCTION Site a_term(const Geometry* g, const Product* product, index_t term) {
  const Tap tap = make_tap(product, term);
  const int z = VOLUMES ? (product->d + (int)g->pad_d - tap.t * DILATION_D) / STRIDE_D : 0;
  const int p = (product->h + (int)g->pad_h - tap.r * DILATION_H) / STRIDE_H;
  const int q = (product->w + (int)g->pad_w - tap.s * DILATION_W) / STRIDE_W;
  return make_site(tap.valid, tap.channel * g->y_k + z * g->y_z + p * g->y_p + q * g->y_q, z, p, q);
}

FUNCTION bool in_a(const Geometry* g, Site row, Site term) {
  return lie_within(row, term, g->out_depth, g->out_height, g->out_width);
}

FUNCTION Site b_column(const Geometry* g, const Product* product, int c) {
  return site_at(c < COLUMNS, product->group * GROUP_OUTPUTS * g->w_k + c * g->w_c);
}

FUNCTION Site b_term(const Geometry* g, const Product* product, index_t term) {
  const Tap tap = make_tap(product, term);
  const index_t offset = tap.channel * g->w_k + tap.t * g->w_t + tap.r * g->w_r + tap.s * g->w_s;
  if (!LOCAL_FILTERS) return site_at(tap.valid, offset);
  const Site at = a_term(g, product, term);
  const bool valid = in_a(g, site_at(true, 0), at);
  return site_at(valid, valid ? offset + at.h * g->w_p + at.w * g->w_q : 0);
}

FUNCTION Site result_row(const Geometry* g, const Product* product, index_t row) {
  const Pixel pixel = make_pixel(g, row);
  const int d = product->d + pixel.frame * STRIDE_D;
  const int h = product->h + pixel.row * STRIDE_H;
  const int w = product->w + pixel.column * STRIDE_W;
  return make_site(pixel.valid && (!VOLUMES || d < g->depth) && h < g->height && w < g->width,
                   pixel.n * g->x_n + d * g->x_d + h * g->x_h + w * g->x_w, d, h, w);
}

#define RESULT_COLUMN_STRIDE(g) (g)->x_c

#else

// A pixel of y. The last tiles of positions may overhang it.
FUNCTION Pixel make_position(const Geometry* g, const Product* product, index_t number) {
  Pixel pixel = make_pixel(g, number);
  pixel.row += product->h * FILTER_TILE_H;
  pixel.column += product->w * FILTER_TILE_W;
  if (TILED) pixel.valid &= pixel.row < g->out_height && pixel.column < g->out_width;
  return pixel;
}

FUNCTION Site x_pixel(const Geometry* g, const Product* product, index_t number) {
  const Pixel pixel = make_position(g, product, number);
  const int d = VOLUMES ? pixel.frame * STRIDE_D - g->pad_d : 0;
  const int h = pixel.row * STRIDE_H - g->pad_h;
  const int w = pixel.column * STRIDE_W - g->pad_w;
  return make_site(pixel.valid, pixel.n * g->x_n + d * g->x_d + h * g->x_h + w * g->x_w, d, h, w);
}

FUNCTION Site x_tap(const Geometry* g, const Product* product, index_t number) {
  const Tap tap = make_tap(product, number);
  const int d = tap.t * DILATION_D;
  const int h = tap.r * DILATION_H;
  const int w = tap.s * DILATION_W;
  const int c = product->group * GROUP_INPUTS + tap.channel;
  return make_site(tap.valid, c * g->x_c + d * g->x_d + h * g->x_h + w * g->x_w, d, h, w);
}

FUNCTION Site y_pixel(const Geometry* g, const Product* product, index_t number) {
  const Pixel pixel = make_position(g, product, number);
  const int z = pixel.frame, p = pixel.row, q = pixel.column;
  return make_site(pixel.valid, pixel.n * g->y_n + z * g->y_z + p * g->y_p + q * g->y_q, z, p, q);
}

FUNCTION Site w_tap(const Geometry* g, const Product* product, index_t number) {
  const Tap tap = make_tap(product, number);
  const index_t filter = product->h * g->w_p + product->w * g->w_q;
  return site_at(tap.valid,
                 filter + tap.channel * g->w_c + tap.t * g->w_t + tap.r * g->w_r + tap.s * g->w_s);
}

FUNCTION bool in_a(const Geometry* g, Site row, Site term) {
  return lie_within(row, term, g->depth, g->height, g->width);
}

FUNCTION Site b_column(const Geometry* g, const Product* product, int k) {
  const index_t stride = PASS == FORWARD ? g->w_k : g->y_k;
  return site_at(k < COLUMNS, (product->group * GROUP_OUTPUTS + k) * stride);
}

#if PASS == FORWARD
#define a_row x_pixel
#define a_term x_tap
#define b_term w_tap
#define result_row y_pixel
#define RESULT_COLUMN_STRIDE(g) (g)->y_k
#else
#define a_row x_tap
#define a_term x_pixel
#define b_term y_pixel
#define result_row w_tap
#define RESULT_COLUMN_STRIDE(g) (g)->w_k
#endif

#endif

FUNCTION bool in_b(Site column, Site reduction) { return (column.h | reduction.h) >= 0; }

// ---- Results

FUNCTION index_t result_index(const Geometry* g, const Product* product, Site row, int column) {
  return row.offset + (product->group * COLUMNS + column) * RESULT_COLUMN_STRIDE(g);
}

FUNCTION real finish_at(Epilogue epilogue, const Product* product, Site row, int column, real sum) {
  return finish_sum(sum, terms_at(epilogue, product->group * COLUMNS + column, row.h, row.w));
}

// A product whose reduction is split leaves one whole matrix of partial sums for each split,
// ordered like the result.
#define PRODUCT_ROWS(g) (PASS == BACKWARD_FILTER ? TAPS * TAP_CHANNELS : (g)->pixels)

FUNCTION index_t partial_offset(const Geometry* g, index_t matrix, index_t row, int column) {
  const index_t rows = PRODUCT_ROWS(g);
  return matrix * rows * COLUMNS +
         (RESULT_ALONG_ROWS ? column * rows + row : row * COLUMNS + column);
}
