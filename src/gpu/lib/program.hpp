// Assembles a kernel's source: named constants, the dialect prelude, then the kernel's file.
// Only numbers and names fixed in the library can reach it.
#pragma once

#include "device/accelerator.hpp"

namespace lamina::gpu {

class Program {
 public:
  // path is an embedded file, and entry a kernel in it. Defines GROUP_SIZE.
  Program(Accelerator& device, const char* path, const char* entry, int group_size);

  Program& define(std::string_view name, int64_t value);
  // To the dialect's name of the type.
  Program& define(std::string_view name, DType dtype);
  // To a comma-separated list, for an array initialiser or a macro's arguments.
  Program& define_list(std::string_view name, std::span<const int64_t> values);
  // Sets `real`, the type of the arithmetic, to the accumulator of dtype. Unless set, it is float.
  Program& compute_as(DType dtype);
  // Sets `index_t` to 64 bits. Unless set, it has 32.
  Program& wide_indices(bool wide);
  // The width of this kernel's wgmma instructions, whose register list ptx.cuh cannot spell itself.
  Program& wgmma_width(int columns);

  std::shared_ptr<const Kernel> compile() const;

 private:
  void define_text(std::string_view name, std::string_view text);

  Accelerator& device_;
  const char* path_;
  const char* entry_;
  std::string constants_;
};

}  // namespace lamina::gpu
