// A strided backward_data is a stride-1 problem for each phase, the pixels of dx that are equal
// modulo the stride. Only every step-th tap reaches them.

// The first tap that reaches the pixel at this padded coordinate; the filter's size when none does.
FUNCTION int first_tap(int padded, int taps, int stride, int dilation, int step) {
  for (int tap = 0; tap < MIN(step, taps); ++tap) {
    if ((padded - tap * dilation) % stride == 0) return tap;
  }
  return taps;
}
