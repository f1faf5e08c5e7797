// Assertions about messages, and a fixture that runs on every device.
#pragma once

#include <gtest/gtest.h>

#include <lamina/lamina.hpp>

#include "support/array.hpp"

namespace lamina::test {

// Whether text has each of the parts.
testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts);

// Whether a call failed with the status wanted and a message that starts with the argument's name.
testing::AssertionResult refused(lamina_status status, const std::string& argument,
                                 lamina_status wanted = LAMINA_INVALID_ARGUMENT);
testing::AssertionResult refused(const std::function<void()>& call, const std::string& argument,
                                 lamina_status wanted = LAMINA_INVALID_ARGUMENT);

// The names of all devices, or LAMINA_TEST_DEVICE alone.
std::vector<std::string> test_devices();
// A device's name without the colon, which separates the patterns of --gtest_filter.
std::string test_name_of(std::string device);

class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  // These deal in packed row-major tensors.
  Tensor tensor(const Array& values, lamina_dtype dtype = LAMINA_FLOAT32);
  Tensor poisoned(const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32);
  Array array_of(const Tensor& tensor);
  std::vector<double> values_of(const Tensor& tensor) { return array_of(tensor).values; }
  std::vector<Complex> complex_values_of(const Tensor& tensor);

  // An uninitialised tensor. If the device has no room for it, the test ends as skipped.
  Tensor large_tensor(const Shape& shape, lamina_dtype dtype, const AxisOrder& order = {});

  Device device{GetParam()};
  Stream stream{device};
};

#define RUN_ON_EACH_DEVICE(Suite)                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test_devices()), \
                           [](const auto& test) { return test_name_of(test.param); })

}  // namespace lamina::test
