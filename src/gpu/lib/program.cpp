#include "gpu/lib/program.hpp"

#include <set>

#include "core/error.hpp"
#include "gpu/lib/embedded.hpp"

namespace lamina::gpu {
namespace {

// OpenCL 1.2 compilers take headers unevenly, so includes are expanded here, each file once.
void append_file(std::string& source, std::string_view path, std::set<std::string_view>& seen) {
  if (!seen.insert(path).second) return;
  const auto files = embedded_files();
  const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
  if (file == files.end()) fail(LAMINA_INTERNAL_ERROR, "no kernel source is named ", path);

  constexpr std::string_view directive = "#include \"";
  const auto mark = [&](int64_t line) { source += concat("#line ", line, " \"", path, "\"\n"); };
  mark(1);
  std::string_view rest = file->text;
  for (int64_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.starts_with(directive)) {
      const std::string_view quoted = line.substr(directive.size());
      append_file(source, quoted.substr(0, quoted.find('"')), seen);
      mark(number + 1);
    } else {
      source.append(line).push_back('\n');
    }
  }
}

}  // namespace

Program::Program(Accelerator& device, const char* path, const char* entry, int group_size)
    : device_(device), path_(path), entry_(entry) {
  define("GROUP_SIZE", group_size);
}

void Program::define_text(std::string_view name, std::string_view text) {
  constants_ += concat("#define ", name, " ", text, "\n");
}

Program& Program::define(std::string_view name, int64_t value) {
  // A later value replaces an earlier one.
  constants_ += concat("#undef ", name, "\n");
  define_text(name, value < 0 ? concat("(", value, ")") : concat(value));
  return *this;
}

Program& Program::define(std::string_view name, DType dtype) {
  define_text(name, concat(dtype, "_element"));
  return *this;
}

Program& Program::define_list(std::string_view name, std::span<const int64_t> values) {
  std::string list;
  for (const int64_t value : values) list += concat(list.empty() ? "" : ", ", value);
  define_text(name, list);
  return *this;
}

Program& Program::compute_as(DType dtype) {
  if (dtype != DType::float64) return *this;
  if (!device_.capabilities().has_float64) {
    fail(LAMINA_UNSUPPORTED, "dtype: ", device_.name(), " has no float64 arithmetic");
  }
  return define("WIDE_REALS", 1);
}

Program& Program::wide_indices(bool wide) { return wide ? define("WIDE_INDICES", 1) : *this; }

Program& Program::wgmma_width(int columns) {
  const int count = columns / 2;
  std::string placeholders;
  std::string operands;
  for (int i = 0; i < count; ++i) {
    placeholders += concat(i > 0 ? "," : "", "%", i);
    operands += concat(i > 0 ? "," : "", "\"+f\"(d[", i, "])");
  }
  define("WGMMA_N", columns);
  define_text("WGMMA_PLACEHOLDERS", concat("\"", placeholders, "\""));
  define_text("WGMMA_OPERANDS(d)", operands);
  for (int i = 0; i < 6; ++i) define_text(concat("WGMMA_IN", i), concat("\"%", count + i, "\""));
  return *this;
}

std::shared_ptr<const Kernel> Program::compile() const {
  const bool cuda = device_.capabilities().language == Language::cuda;
  KernelSource source{entry_, constants_};
  std::set<std::string_view> seen;
  append_file(source.text, cuda ? "gpu/lib/prelude_cuda.cuh" : "gpu/lib/prelude_opencl.cl", seen);
  append_file(source.text, "gpu/lib/dialect.cl", seen);
  append_file(source.text, path_, seen);
  return device_.kernel(source);
}

}  // namespace lamina::gpu
