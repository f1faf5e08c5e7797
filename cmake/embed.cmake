# Writes OUTPUT, a C++ table of the text of FILES, each named by its path under ROOT.
set(table "#include \"gpu/lib/embedded.hpp\"\n\nnamespace lamina::gpu {\n\n")
# A literal knows its length, where counting it would pass clang's limit on constant evaluation.
string(APPEND table "using namespace std::string_view_literals;\n\n")
string(APPEND table "static constexpr EmbeddedFile files[] = {\n")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  file(RELATIVE_PATH name ${ROOT} ${file})
  string(APPEND table "{\"${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
string(APPEND table "};\n\nstd::span<const EmbeddedFile> embedded_files() { return files; }\n\n}\n")
file(WRITE ${OUTPUT} "${table}")
