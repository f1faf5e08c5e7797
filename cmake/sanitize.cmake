# Builds everything under clang's sanitizers: see scripts/sanitize.
set(LAMINA_SANITIZE "" CACHE STRING "address (with undefined behaviour and fuzzing), or thread")
if(NOT LAMINA_SANITIZE)
  return()
elseif(LAMINA_SANITIZE STREQUAL address)
  set(runtime asan)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  # The fuzzers are guided by the code that checks, parses and plans. Elsewhere, counting only slows.
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unguided.txt)
elseif(LAMINA_SANITIZE STREQUAL thread)
  set(runtime tsan)
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "LAMINA_SANITIZE must be address or thread")
endif()

# The runtime is a shared library, so that Python and LuaJIT can preload it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(sanitizer_runtime ${runtime_folder}/libclang_rt.${runtime}-${CMAKE_SYSTEM_PROCESSOR}.so)
add_compile_options(${sanitizers} -gline-tables-only)
add_link_options(${sanitizers} -shared-libsan -Wl,-rpath,${runtime_folder})

file(STRINGS /proc/cpuinfo features REGEX "^(flags|Features)" LIMIT_COUNT 1)
set(LAMINA_SANITIZE_FEATURES ${features} CACHE STRING "Of the processor that will run the tests")

# Instrumented as they stand, the unrolled kernels would take ten times as long to compile.
function(sanitize_kernels target needed_feature)
  if(NOT LAMINA_SANITIZE_FEATURES MATCHES "${needed_feature}")
    target_compile_options(${target} PRIVATE -O0 -fno-sanitize=all -w) # they will not run
    return()
  endif()
  target_compile_options(${target} PRIVATE "SHELL:-mllvm -pragma-unroll-threshold=0" -Wno-pass-failed)
  if(LAMINA_SANITIZE STREQUAL address)
    # AddressSanitizer catches what these two checks would.
    target_compile_options(${target} PRIVATE -fno-sanitize=null,object-size
      -fno-sanitize-address-use-after-scope -fsanitize-address-outline-instrumentation)
  endif()
endfunction()

function(sanitize_each_instruction_set)
  get_directory_property(targets DIRECTORY src/cpu BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets lamina_cpu_planners)
  foreach(target IN LISTS targets)
    string(REGEX MATCH "avx[0-9]+" feature ${target})
    sanitize_kernels(${target} "${feature}")
  endforeach()
endfunction()
cmake_language(DEFER CALL sanitize_each_instruction_set)
