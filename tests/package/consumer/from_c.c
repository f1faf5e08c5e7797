/* A convolution and its gradients in strict C99, which also expands every _INIT macro. */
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

static void run(lamina_plan* plan, lamina_stream* stream, const lamina_address* operands,
                size_t count) {
  check(lamina_plan_execute(plan, stream, operands, count, 1, 0, NULL));
  lamina_plan_destroy(plan);
}

int main(void) {
  float image[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, filter[4] = {1, 0, 0, 10}, seed[4] = {1, 0, 0, 2};
  float results[17] = {0};
  const float expected[17] = {51, 62, 84, 95, 1, 0, 0, 0, 12, 0, 0, 0, 20, 11, 14, 20, 23};
  const lamina_tensor x = square(image, 3), w = square(filter, 2), dy = square(seed, 2);
  const lamina_tensor y = square(results, 2), dx = square(results + 4, 3);
  const lamina_tensor dw = square(results + 13, 2);
  const lamina_address no_bias = {NULL, 0};
  const lamina_conv_desc conv = LAMINA_CONV_DESC_INIT;
  const lamina_plan_options options = LAMINA_PLAN_OPTIONS_INIT;
  lamina_device* device;
  lamina_stream* stream;
  lamina_plan* plan;

  check(lamina_device_get("cpu", &device));
  check(lamina_stream_create(device, &stream));
  check(lamina_plan_conv_forward(device, &conv, &x, &w, NULL, &y, &options, &plan));
  run(plan, stream, (lamina_address[]){x.address, w.address, no_bias, y.address}, 4);
  check(lamina_plan_conv_backward_data(device, &conv, &dy, &w, NULL, &dx, &options, &plan));
  run(plan, stream, (lamina_address[]){dy.address, w.address, no_bias, dx.address}, 4);
  check(lamina_plan_conv_backward_filter(device, &conv, &x, &dy, &dw, &options, &plan));
  run(plan, stream, (lamina_address[]){x.address, dy.address, dw.address}, 3);
  lamina_stream_destroy(stream);
  for (int i = 0; i < 17; ++i) {
    if (results[i] != expected[i]) return 1;
  }
  return 0;
}
