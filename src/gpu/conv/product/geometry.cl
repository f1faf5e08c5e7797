// Every pass as a set of matrix products, result[row][column] = sum of a[row][d] * b[d][column],
// whose operands are gathered straight from the tensors.
//
//   pass              rows           columns   reduction      a    b    one product per group and
//   forward           pixels of y    k         taps and c     x    w    position, if local
//   backward_data     pixels of dx   c         taps and k     dy   w    stride phase, or pixel
//   backward_filter   taps and c     k         pixels of y    x    dy   position, if local
//
// In a locally connected layer, the "pixels" of one product are the batch, at one position or at
// FILTER_TILE_H x FILTER_TILE_W of them. The place of an element is the sum of two Sites, one for
// each of its indices, so that each is worked out once per tile.
#include "gpu/conv/phases.cl"
#include "gpu/lib/epilogue.cl"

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
#define TAPS_H CEIL_DIV(FILTER_H, TAP_STEP_H)
#define TAPS_W CEIL_DIV(FILTER_W, TAP_STEP_W)

// In the order of Product::arguments. A grid is the pixels of one image that one product covers.
// clang-format off
#define GEOMETRY_FIELDS(X)                                                          \
  X(height) X(width) X(out_height) X(out_width) X(pad_h) X(pad_w)                   \
  X(x_n) X(x_c) X(x_h) X(x_w) X(y_n) X(y_k) X(y_p) X(y_q)                           \
  X(w_p) X(w_q) X(w_k) X(w_c) X(w_r) X(w_s)                                         \
  X(pixels) X(products_across) X(products) X(splits)
// clang-format on
#define AS_MEMBER(name) index_t name;
#define AS_PARAMETER(name) index_t name,
#define AS_VALUE(name) name,

typedef struct {
  GEOMETRY_FIELDS(AS_MEMBER)
  // A pixel's number has the digits (n, row, column), or (row, column, n) if BATCH_FASTEST.
  index_t low_digit;
  u32 low_digit_multiplier;
  int low_digit_shift;
  index_t middle_digit;
  u32 middle_digit_multiplier;
  int middle_digit_shift;
} Geometry;

// READ and PARTIALS are kinds of tensor parameter.
#define PRODUCT_PARAMETERS_WITH(READ, PARTIALS)                                           \
  INPUT(T, a), INPUT(T, b), OUTPUT(RESULT, result), PARTIALS(real, partials), real alpha, \
      real beta, GEOMETRY_FIELDS(AS_PARAMETER) DIVISOR(low_digit), DIVISOR(middle_digit), \
      EPILOGUE_PARAMETERS(READ)
#define PRODUCT_PARAMETERS PRODUCT_PARAMETERS_WITH(INPUT, OUTPUT)

#define BEGIN_PRODUCT_KERNEL(g) \
  LOCATE(a);                    \
  LOCATE(b);                    \
  LOCATE(result);               \
  LOCATE(partials);             \
  BEGIN_EPILOGUE;               \
  const Geometry g = {GEOMETRY_FIELDS(AS_VALUE) PASS_DIVISOR(low_digit), PASS_DIVISOR(middle_digit)}

// An offset in elements, and image coordinates that say whether it may be touched.
typedef struct {
  index_t offset;
  int h, w;
} Site;

// Stays negative, without overflow, when any coordinate is added to it.
#define OUTSIDE (-(1 << 30))

FUNCTION Site make_site(bool valid, index_t offset, int h, int w) {
  Site site;
  site.offset = offset;
  site.h = valid ? h : OUTSIDE;
  site.w = w;
  return site;
}

// ---- One product

typedef struct {
  index_t rows, reduction;
  int group;
  int h, w;                    // its first pixel
  int first_r, first_s;        // the first tap that reaches that pixel, or that clip_taps leaves
  u32 taps_w, inverse_taps_w;  // set by clip_taps; the inverse has 20 binary places
} Product;

FUNCTION Product make_product(const Geometry* g, index_t number) {
  Product product;
  product.group = number % GROUPS;
  product.h = ONE_PRODUCT_PER_GROUP ? 0 : number / GROUPS / g->products_across;
  product.w = ONE_PRODUCT_PER_GROUP ? 0 : number / GROUPS % g->products_across;
  product.first_r = product.first_s = 0;
  index_t taps = (index_t)TAPS_H * TAPS_W * TAP_CHANNELS;
#if PASS == BACKWARD_DATA
  product.first_r = first_tap(product.h + g->pad_h, FILTER_H, STRIDE_H, DILATION_H, TAP_STEP_H);
  product.first_s = first_tap(product.w + g->pad_w, FILTER_W, STRIDE_W, DILATION_W, TAP_STEP_W);
  taps = (index_t)CEIL_DIV(FILTER_H - product.first_r, TAP_STEP_H) * TAPS_W * TAP_CHANNELS;
  if (product.first_s == FILTER_W) taps = 0;
#endif
  product.rows = PASS == BACKWARD_FILTER ? taps : g->pixels;
  product.reduction = PASS == BACKWARD_FILTER ? g->pixels : taps;
  return product;
}

// ---- The two compound indices

typedef struct {
  bool valid;
  int n, row, column;  // on the product's grid
} Pixel;

FUNCTION Pixel make_pixel(const Geometry* g, index_t number) {
  Pixel pixel;
  pixel.valid = number < g->pixels;
#if LOCAL_FILTERS && !TILED
  pixel.n = number;
  pixel.row = pixel.column = 0;
#else
  const index_t upper = DIVIDE(number, g->low_digit);
  const int high = DIVIDE(upper, g->middle_digit);
  const int middle = upper - high * g->middle_digit;
  const int low = number - upper * g->low_digit;
  pixel.n = BATCH_FASTEST ? low : high;
  pixel.row = BATCH_FASTEST ? high : middle;
  pixel.column = BATCH_FASTEST ? middle : low;
#endif
  return pixel;
}

typedef struct {
  bool valid;
  int channel, r, s;
} Tap;

FUNCTION Tap make_tap(const Product* product, index_t number) {
  const unsigned_index_t i = number;
  const unsigned_index_t spatial = CHANNELS_FASTEST ? i / TAP_CHANNELS : i % (TAPS_H * TAPS_W);
  Tap tap;
  tap.channel = CHANNELS_FASTEST ? i % TAP_CHANNELS : i / (TAPS_H * TAPS_W);
  const unsigned_index_t down =
      CLIP_TAPS ? spatial * product->inverse_taps_w >> 20 : spatial / TAPS_W;
  tap.r = product->first_r + down * TAP_STEP_H;
  tap.s = product->first_s + (spatial - down * (CLIP_TAPS ? product->taps_w : TAPS_W)) * TAP_STEP_W;
  tap.valid = number < (PASS == BACKWARD_FILTER ? product->rows : product->reduction) &&
              (TAP_STEP_W == 1 || CLIP_TAPS || tap.s < FILTER_W);
  return tap;
}

// ---- Sites in the tensors

#if PASS == BACKWARD_DATA

FUNCTION Site a_row(const Geometry* g, const Product* product, index_t row) {
  const Pixel pixel = make_pixel(g, row);
  const index_t offset = pixel.n * g->y_n + product->group * GROUP_OUTPUTS * g->y_k +
                         pixel.row * g->y_p + pixel.column * g->y_q;
  return make_site(pixel.valid, offset, pixel.row, pixel.column);
}

// The output position whose tap lands on the product's first pixel.
FUNCTION Site a_term(const Geometry* g, const Product* product, index_t d) {
  const Tap tap = make_tap(product, d);
  const int p = (product->h + (int)g->pad_h - tap.r * DILATION_H) / STRIDE_H;
  const int q = (product->w + (int)g->pad_w - tap.s * DILATION_W) / STRIDE_W;
  return make_site(tap.valid, tap.channel * g->y_k + p * g->y_p + q * g->y_q, p, q);
}

FUNCTION bool in_a(const Geometry* g, int h, int w) {
  return (u32)h < (u32)g->out_height && (u32)w < (u32)g->out_width;
}

FUNCTION Site b_column(const Geometry* g, const Product* product, int c) {
  return make_site(c < COLUMNS, product->group * GROUP_OUTPUTS * g->w_k + c * g->w_c, 0, 0);
}

FUNCTION Site b_term(const Geometry* g, const Product* product, index_t d) {
  const Tap tap = make_tap(product, d);
  const index_t offset = tap.channel * g->w_k + tap.r * g->w_r + tap.s * g->w_s;
  if (!LOCAL_FILTERS) return make_site(tap.valid, offset, 0, 0);
  const Site at = a_term(g, product, d);
  const bool valid = in_a(g, at.h, at.w);
  return make_site(valid, valid ? offset + at.h * g->w_p + at.w * g->w_q : 0, 0, 0);
}

FUNCTION Site result_row(const Geometry* g, const Product* product, index_t row) {
  const Pixel pixel = make_pixel(g, row);
  const int h = product->h + pixel.row * STRIDE_H;
  const int w = product->w + pixel.column * STRIDE_W;
  return make_site(pixel.valid && h < g->height && w < g->width,
                   pixel.n * g->x_n + h * g->x_h + w * g->x_w, h, w);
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
  const int h = pixel.row * STRIDE_H - g->pad_h;
  const int w = pixel.column * STRIDE_W - g->pad_w;
  return make_site(pixel.valid, pixel.n * g->x_n + h * g->x_h + w * g->x_w, h, w);
}

FUNCTION Site x_tap(const Geometry* g, const Product* product, index_t number) {
  const Tap tap = make_tap(product, number);
  const int h = tap.r * DILATION_H;
  const int w = tap.s * DILATION_W;
  const int c = product->group * GROUP_INPUTS + tap.channel;
  return make_site(tap.valid, c * g->x_c + h * g->x_h + w * g->x_w, h, w);
}

FUNCTION Site y_pixel(const Geometry* g, const Product* product, index_t number) {
  const Pixel pixel = make_position(g, product, number);
  const int p = pixel.row, q = pixel.column;
  return make_site(pixel.valid, pixel.n * g->y_n + p * g->y_p + q * g->y_q, p, q);
}

FUNCTION Site w_tap(const Geometry* g, const Product* product, index_t number) {
  const Tap tap = make_tap(product, number);
  const index_t filter = product->h * g->w_p + product->w * g->w_q;
  return make_site(tap.valid, filter + tap.channel * g->w_c + tap.r * g->w_r + tap.s * g->w_s, 0,
                   0);
}

FUNCTION bool in_a(const Geometry* g, int h, int w) {
  return (u32)h < (u32)g->height && (u32)w < (u32)g->width;
}

FUNCTION Site b_column(const Geometry* g, const Product* product, int k) {
  const index_t stride = PASS == FORWARD ? g->w_k : g->y_k;
  return make_site(k < COLUMNS, (product->group * GROUP_OUTPUTS + k) * stride, 0, 0);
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
#define PRODUCT_ROWS(g) \
  (PASS == BACKWARD_FILTER ? (index_t)TAPS_H * TAPS_W * TAP_CHANNELS : (g)->pixels)

FUNCTION index_t partial_offset(const Geometry* g, index_t matrix, index_t row, int column) {
  const index_t rows = PRODUCT_ROWS(g);
  return matrix * rows * COLUMNS +
         (RESULT_ALONG_ROWS ? column * rows + row : row * COLUMNS + column);
}
