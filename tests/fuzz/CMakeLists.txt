# Under LAMINA_SANITIZE=address these are libFuzzer's programs. Otherwise seeded.cpp drives them.
add_custom_target(fuzzers)

# `make test` gives it the quick number of inputs, and `make check-fuzz` a million.
function(add_fuzzer name quick_runs)
  set(program fuzz_${name})
  add_executable(${program} ${name}.cpp ${ARGN})
  target_link_libraries(${program} PRIVATE test_support)
  add_dependencies(fuzzers ${program})
  add_test(NAME ${program} COMMAND ${program} -runs=${quick_runs} -seed=1)
  set_tests_properties(${program} PROPERTIES ENVIRONMENT "${test_environment}")
  if(LAMINA_SANITIZE STREQUAL address)
    # -fsanitize=fuzzer would put libstdc++ before the sanitizer's runtime, which must come first.
    target_link_libraries(${program} PRIVATE
                          ${runtime_folder}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
  else()
    target_sources(${program} PRIVATE seeded.cpp)
    target_compile_options(${program} PRIVATE -O0)
    set_target_properties(${program} PROPERTIES UNITY_BUILD ON)
  endif()
endfunction()

add_fuzzer(planners 100000 calls.cpp lists.cpp small_plans.cpp ../stress/allocations.cpp)
target_link_options(fuzz_planners PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/untraced.map)
add_fuzzer(tuning_file 5000)
target_compile_definitions(fuzz_tuning_file PRIVATE STORED_FILES="${PROJECT_SOURCE_DIR}/tests/stored")
if(LAMINA_BUILD_PROGRAMS)
  add_fuzzer(idx 5000 ${PROJECT_SOURCE_DIR}/examples/train/idx.cpp
             ${PROJECT_SOURCE_DIR}/examples/train/data_files.cpp)
  target_include_directories(fuzz_idx PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(fuzz_idx PRIVATE ZLIB::ZLIB)
endif()
