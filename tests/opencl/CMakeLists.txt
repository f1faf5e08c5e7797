# What only the OpenCL back end does. It needs the real headers, which the library does not.
find_path(LAMINA_OPENCL_HEADERS CL/cl.h)
find_library(LAMINA_OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
if(NOT LAMINA_OPENCL_HEADERS OR NOT LAMINA_OPENCL_LOADER)
  message(STATUS "No OpenCL headers or loader: opencl_test is left out")
  return()
endif()

add_executable(opencl_test declarations_test.cpp device_test.cpp)
target_include_directories(opencl_test PRIVATE ${PROJECT_SOURCE_DIR}/src ${LAMINA_OPENCL_HEADERS})
target_compile_definitions(opencl_test PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_compile_options(opencl_test PRIVATE -O0 -Wno-ignored-attributes)
target_link_libraries(opencl_test PRIVATE lamina::lamina ${LAMINA_OPENCL_LOADER} ${CMAKE_DL_LIBS}
                      GTest::gtest_main)
add_test(NAME opencl COMMAND opencl_test --gtest_filter=-OpenClFaults.*)
set_property(TEST opencl PROPERTY ENVIRONMENT ${test_environment})

if(EXISTS ${LAMINA_OPENCL_HEADERS}/CL/cl_layer.h)
  add_library(faulty_layer MODULE faulty_layer.cpp)
  target_include_directories(faulty_layer PRIVATE ${LAMINA_OPENCL_HEADERS})
  target_compile_definitions(faulty_layer PRIVATE CL_TARGET_OPENCL_VERSION=300)
  target_compile_options(faulty_layer PRIVATE -O0 -Wno-ignored-attributes)
  add_test(NAME opencl_faults COMMAND opencl_test --gtest_filter=OpenClFaults.*)
  set_property(TEST opencl_faults PROPERTY ENVIRONMENT ${test_environment} LAMINA_CACHE_DIR=/dev/null
               OPENCL_LAYERS=$<TARGET_FILE:faulty_layer>)
  # Devices are found once, so this fault must be there from the start.
  add_test(NAME opencl_warning COMMAND opencl_test --gtest_filter=OpenClFaults.ADriverNeedNot*)
  set_property(TEST opencl_warning PROPERTY ENVIRONMENT ${test_environment} LAMINA_CACHE_DIR=/dev/null
               OPENCL_LAYERS=$<TARGET_FILE:faulty_layer> "LAMINA_TEST_FAULT=PoCL 5")
  set_tests_properties(opencl_warning PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED"
                       PASS_REGULAR_EXPRESSION "warning: opencl:0: PoCL 5 and 6 miscompile.*PASSED  . 1")
endif()
