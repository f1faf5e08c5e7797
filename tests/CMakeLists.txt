# Tests use only the public API, apart from the few that package/include_graph.cmake excuses.
set(LAMINA_GOOGLETEST_SOURCE "" CACHE PATH "GoogleTest's source, for a target without its library")
if(LAMINA_GOOGLETEST_SOURCE)
  add_subdirectory(${LAMINA_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  target_compile_options(gtest PRIVATE -O0)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp reference/*.cpp conformance/runner.cpp
     conformance/trial.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC lamina::lamina GTest::gtest)
target_compile_options(test_support PRIVATE $<$<CONFIG:Release>:-O2>)
set_target_properties(test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Tests leave the user's caches and tuning alone.
set(no_tuning LAMINA_TUNING_FILE=${PROJECT_BINARY_DIR}/caches/no-tuning.txt)
set(release_environment ${no_tuning} LAMINA_CACHE_DIR=${PROJECT_BINARY_DIR}/caches/release
                        POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/caches/release-pocl)
# PoCL compiles four times faster without its optimiser, which only the release tests then use.
set(test_environment ${no_tuning} LAMINA_CACHE_DIR=${PROJECT_BINARY_DIR}/caches/test
                     POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/caches/test-pocl
                     POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable POCL_WORK_GROUP_SPECIALIZATION=0)

# For tests that load the library from a program built without the sanitizer. Those keep their
# memory to the end, and may need libstdc++ before the runtime looks for its functions.
if(LAMINA_SANITIZE)
  set(preloaded_sanitizer "LD_PRELOAD=${sanitizer_runtime} libstdc++.so.6" LSAN_OPTIONS=detect_leaks=0)
  # For scripts to set around such a program. CMake itself hangs under ThreadSanitizer.
  list(JOIN preloaded_sanitizer | preloaded_by_script)
endif()

# A run of a GoogleTest program, whose command comes last. Its cases go in a report, for .ci/run.
set(case_reports ${PROJECT_BINARY_DIR}/reports/cases)
function(add_test_of_cases name)
  add_test(NAME ${name} ${ARGN} --gtest_output=xml:${case_reports}/${name}.xml)
endfunction()

# A GoogleTest program. Its files compile as one, which saves parsing the headers for each.
function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test_of_cases(${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment}")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS api/*.cpp)
add_test_program(api_test ${sources} conformance/runner_test.cpp)
target_compile_definitions(api_test PRIVATE FORMULAS_PAGE="${PROJECT_SOURCE_DIR}/docs/formulas.md")
add_test(NAME api_test_large CONFIGURATIONS release
         COMMAND api_test --gtest_also_run_disabled_tests --gtest_filter=*DISABLED_*)
set_tests_properties(api_test_large PROPERTIES LABELS release ENVIRONMENT "${release_environment}")

if(LAMINA_BUILD_PROGRAMS)
  find_package(ZLIB REQUIRED)
  add_test_program(programs_test programs/command_test.cpp programs/train_test.cpp
                   programs/tune_test.cpp)
  target_link_libraries(programs_test PRIVATE ZLIB::ZLIB)
  target_compile_definitions(programs_test PRIVATE LAMINA_PROGRAM="$<TARGET_FILE:lamina_cli>"
                                                   TRAIN_PROGRAM="$<TARGET_FILE:train>"
                                                   STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/stored")
  add_dependencies(programs_test lamina_cli train)

  # PyTorch gives this answer for the same weights and image.
  add_test(NAME run_resnet COMMAND run_resnet)
  set_tests_properties(run_resnet PROPERTIES ENVIRONMENT "${test_environment};LAMINA_DEVICE=cpu"
                       PASS_REGULAR_EXPRESSION "class 317, with probability 0\\.0438")

  # The main job, on the real data and the best device.
  add_test(NAME fashion_mnist CONFIGURATIONS release COMMAND train)
  set_tests_properties(fashion_mnist PROPERTIES LABELS release RUN_SERIAL ON
                       ENVIRONMENT "${release_environment}" PASS_REGULAR_EXPRESSION "test accuracy 9[0-9]\\.")
endif()

set(cuda_toolkits ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
add_subdirectory(simulator)
add_subdirectory(cuda)
add_subdirectory(conformance)
add_subdirectory(opencl)
add_subdirectory(package)
if(LAMINA_BUILD_LUA)
  add_subdirectory(lua)
endif()
add_subdirectory(stress)
add_subdirectory(fuzz)
