/* multiply_c DEVICE SIDE CALLS ROUNDS prints the seconds of each round, and then one result. */
#include <lamina/lamina.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "%s\n", lamina_last_error());
  exit(1);
}

static double now(void) {
  struct timeval time;
  gettimeofday(&time, NULL);
  return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

static lamina_tensor filled(lamina_device* device, lamina_stream* stream, int64_t side,
                            float value) {
  const int64_t shape[2] = {side, side}, bytes = side * side * (int64_t)sizeof value;
  float* values = malloc(bytes);
  lamina_buffer* buffer = NULL;
  lamina_tensor tensor;
  if (values == NULL) exit(1);
  for (int64_t i = 0; i < side * side; ++i) values[i] = value;
  check(lamina_buffer_create(device, bytes, &buffer));
  check(lamina_upload(stream, lamina_buffer_address(buffer), values, bytes));
  check(lamina_tensor_init(&tensor, lamina_buffer_address(buffer), LAMINA_FLOAT32, 2, shape));
  free(values);
  return tensor;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const long side = strtol(argv[2], NULL, 10), calls = strtol(argv[3], NULL, 10);
  lamina_device* device = NULL;
  lamina_stream* stream = NULL;
  check(lamina_device_get(argv[1], &device));
  check(lamina_stream_create(device, &stream));
  const lamina_tensor a = filled(device, stream, side, 2), b = filled(device, stream, side, 3);
  const lamina_tensor y = filled(device, stream, side, 0);

  lamina_elementwise_desc multiply = LAMINA_ELEMENTWISE_DESC_INIT;
  multiply.function = LAMINA_MULTIPLY;
  lamina_plan* plan = NULL;
  check(lamina_plan_elementwise(device, &multiply, &a, &b, NULL, &y, NULL, &plan));
  const lamina_address operands[4] = {a.address, b.address, {NULL, 0}, y.address};
  for (long rounds = strtol(argv[4], NULL, 10); rounds > 0; --rounds) {
    const double start = now();
    for (long i = 0; i < calls; ++i)
      check(lamina_plan_execute(plan, stream, operands, 4, 1, 0, NULL));
    check(lamina_stream_synchronize(stream));
    printf("%g\n", now() - start);
  }
  float first = 0;
  check(lamina_download(stream, &first, y.address, sizeof first));
  printf("%g\n", first);
  return 0;
}
