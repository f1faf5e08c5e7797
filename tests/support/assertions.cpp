#include "support/assertions.hpp"

#include <cstdlib>

#include "support/numbers.hpp"

namespace lamina::test {
namespace {

testing::AssertionResult judge_refusal(lamina_status status, const std::string& message,
                                       const std::string& argument, lamina_status wanted) {
  if (status == wanted && message.starts_with(argument + ": ")) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected status " << wanted << " about " << argument
                                     << ", got " << status << ": " << message;
}

}  // namespace

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << "'" << part << "' is not in: " << text;
  }
  return testing::AssertionSuccess() << text;
}

testing::AssertionResult refused(lamina_status status, const std::string& argument,
                                 lamina_status wanted) {
  return judge_refusal(status, status == LAMINA_OK ? "" : lamina_last_error(), argument, wanted);
}

testing::AssertionResult refused(const std::function<void()>& call, const std::string& argument,
                                 lamina_status wanted) {
  try {
    call();
  } catch (const Error& error) {
    return judge_refusal(error.status(), error.what(), argument, wanted);
  }
  return refused(LAMINA_OK, argument, wanted);
}

std::vector<std::string> test_devices() {
  const char* only = std::getenv("LAMINA_TEST_DEVICE");
  if (only != nullptr && *only != '\0') return {only};
  std::vector<std::string> names;
  for (const Device& device : devices()) names.push_back(device.name());
  return names;
}

std::string test_name_of(std::string device) {
  std::erase(device, ':');
  return device;
}

Tensor OnEachDevice::tensor(const Array& values, lamina_dtype dtype) {
  Tensor result = Tensor::empty(device, values.shape, dtype);
  const int64_t size = lamina_dtype_size(dtype);
  std::vector<std::byte> bytes(result.bytes());
  for (int64_t i = 0; i < values.count(); ++i) store_element(dtype, values.at(i), &bytes[i * size]);
  stream.upload(result, bytes);
  return result;
}

Tensor OnEachDevice::poisoned(const Shape& shape, lamina_dtype dtype) {
  Array poison(shape, is_integer(dtype) ? 99 : not_a_number);
  if (is_complex(dtype)) poison.imag = poison.values;
  return tensor(poison, dtype);
}

Array OnEachDevice::array_of(const Tensor& tensor) {
  const int64_t size = lamina_dtype_size(tensor.dtype());
  std::vector<std::byte> bytes(tensor.bytes());
  check(lamina_download(stream.handle(), bytes.data(), tensor.view().address, tensor.bytes()));
  Array values = zeros_of(tensor.dtype(), tensor.shape());
  for (int64_t i = 0; i < tensor.count(); ++i)
    values.set(i, load_element(tensor.dtype(), &bytes[i * size]));
  return values;
}

std::vector<Complex> OnEachDevice::complex_values_of(const Tensor& tensor) {
  const Array array = array_of(tensor);
  std::vector<Complex> values(array.count());
  for (int64_t i = 0; i < array.count(); ++i) values[i] = array.at(i);
  return values;
}

Tensor OnEachDevice::large_tensor(const Shape& shape, lamina_dtype dtype, const AxisOrder& order) {
  try {
    return Tensor::empty(device, shape, dtype, order);
  } catch (const Error& error) {
    if (error.status() != LAMINA_OUT_OF_MEMORY) throw;
    [&] { GTEST_SKIP() << error.what(); }();
    // GoogleTest takes this for an outcome that is already on record.
    throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
  }
}

}  // namespace lamina::test
