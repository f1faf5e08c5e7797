// The kernel sources under src/gpu, which the build compiles into the library as text.
#pragma once

#include <span>
#include <string_view>

namespace lamina::gpu {

struct EmbeddedFile {
  std::string_view path;  // as an #include names it
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace lamina::gpu
