// Division of non-negative ints by a value known only at launch; the twin of divisor.hpp.

struct Divisor {
  int value;
  u32 multiplier;
  int shift;

  FUNCTION int divide(int number, int& remainder) const {
    const int quotient = (multiply_high(number, multiplier) + number) >> shift;
    remainder = number - quotient * value;
    return quotient;
  }
};
