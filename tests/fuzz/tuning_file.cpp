// A damaged tuning file is refused with its name and changes nothing, or else it is read, planned
// with and saved again without loss.
#include <lamina/lamina.hpp>

#include "fuzz/input.hpp"
#include "support/process.hpp"

namespace lamina::test {
namespace {

int64_t choices_in_force() {
  const char* path = nullptr;
  int64_t count = 0;
  check(lamina_tuning_info(&path, &count));
  return count;
}

Plan small_convolution() {
  const Tensor image = Tensor::wrap(nullptr, {1, 1, 1, 1});
  return {Device("cpu"), conv_forward({}, image, image, {}, image)};
}

// The stored sample, with a choice that holds on this machine.
std::string sample(const std::filesystem::path& file) {
  write_file(file, read_file(STORED_FILES "/tuning-1.txt"));
  lamina_tuning_clear();
  check(lamina_tuning_record(small_convolution().handle()));
  check(lamina_tuning_save(file.c_str()));
  return read_file(file);
}

void fuzz(Input input) {
  static const ScratchFolder folder;
  static const std::filesystem::path file = folder.path() / "tuning.txt";
  static const std::string sound = sample(file);

  const bool saves = input.one_in(8);
  const std::string text = input.damaged(sound, 4);
  write_file(file, text);
  lamina_tuning_clear();
  if (const lamina_status status = lamina_tuning_load(file.c_str()); status != LAMINA_OK) {
    const std::string message = lamina_last_error();
    expect(text != sound, "a sound file is read", message.c_str());
    expect(status == LAMINA_INVALID_ARGUMENT && message.find(file) != std::string::npos,
           "a refusal names the file", message.c_str());
    expect(choices_in_force() == 0, "a refused file adds no choices");
    expect(!saves || (lamina_tuning_save(file.c_str()) != LAMINA_OK && read_file(file) == text),
           "a refused file is not overwritten");
  } else if (saves) {
    const int64_t choices = choices_in_force();
    small_convolution();
    check(lamina_tuning_save(file.c_str()));
    lamina_tuning_clear();
    check(lamina_tuning_load(file.c_str()));
    expect(choices_in_force() == choices, "saving keeps every choice");
  }
}

}  // namespace
}  // namespace lamina::test

int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  lamina::test::fuzz({bytes, count});
  return 0;
}
