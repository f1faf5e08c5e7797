/* A convolution in strict C99, which also expands every _INIT macro. */
#include <lamina/lamina.h>
#include <stdio.h>
#include <stdlib.h>

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "%s\n", lamina_last_error());
  exit(1);
}

static lamina_tensor square(float* values, int64_t side) {
  const int64_t shape[4] = {1, 1, side, side};
  const lamina_address address = {values, 0};
  lamina_tensor tensor;
  check(lamina_tensor_init(&tensor, address, LAMINA_FLOAT32, 4, shape));
  return tensor;
}

const lamina_candidate candidate = LAMINA_CANDIDATE_INIT;
const lamina_pool_desc pool = LAMINA_POOL_DESC_INIT;
const lamina_lrn_desc lrn = LAMINA_LRN_DESC_INIT;
const lamina_softmax_desc softmax = LAMINA_SOFTMAX_DESC_INIT;
const lamina_nll_loss_desc nll_loss = LAMINA_NLL_LOSS_DESC_INIT;
const lamina_elementwise_desc elementwise = LAMINA_ELEMENTWISE_DESC_INIT;
const lamina_reduce_desc reduce = LAMINA_REDUCE_DESC_INIT;

int main(void) {
  float image[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, filter[4] = {1, 0, 0, 10}, result[4] = {0};
  const lamina_tensor x = square(image, 3), w = square(filter, 2), y = square(result, 2);
  const lamina_address operands[4] = {x.address, w.address, {NULL, 0}, y.address};
  const lamina_conv_desc conv = LAMINA_CONV_DESC_INIT;
  const lamina_plan_options options = LAMINA_PLAN_OPTIONS_INIT;
  lamina_device* device;
  lamina_stream* stream;
  lamina_plan* plan;

  check(lamina_device_get("cpu", &device));
  check(lamina_stream_create(device, &stream));
  check(lamina_plan_conv_forward(device, &conv, &x, &w, NULL, &y, &options, &plan));
  check(lamina_plan_execute(plan, stream, operands, 4, 1, 0, NULL));
  lamina_plan_destroy(plan);
  lamina_stream_destroy(stream);
  return result[0] == 51 && result[1] == 62 && result[2] == 84 && result[3] == 95 ? 0 : 1;
}
