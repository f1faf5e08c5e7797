// Scratch folders, and programs run in processes of their own.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace lamina::test {

class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, const std::string& contents);

struct Finished {
  int status;  // the exit code, or minus the signal
  std::string out;
  std::string err;
};

// environment holds NAME=VALUE settings to add.
Finished run_program(const std::vector<std::string>& command,
                     const std::vector<std::string>& environment = {});

// Whether the check holds in a forked child, whose limits are its own.
bool holds_in_a_child(const std::function<bool()>& check);

}  // namespace lamina::test
