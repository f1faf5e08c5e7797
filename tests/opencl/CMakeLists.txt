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
set(layered OpenClFaults.*:OpenClDrivers.*)
add_test_of_cases(opencl COMMAND opencl_test --gtest_filter=-${layered})
set_property(TEST opencl PROPERTY ENVIRONMENT ${test_environment})

if(EXISTS ${LAMINA_OPENCL_HEADERS}/CL/cl_layer.h)
  add_library(faulty_layer MODULE faulty_layer.cpp)
  target_include_directories(faulty_layer PRIVATE ${LAMINA_OPENCL_HEADERS})
  target_compile_definitions(faulty_layer PRIVATE CL_TARGET_OPENCL_VERSION=300)
  target_compile_options(faulty_layer PRIVATE -O0 -Wno-ignored-attributes)
  set(with_layer LAMINA_CACHE_DIR=/dev/null OPENCL_LAYERS=$<TARGET_FILE:faulty_layer>)
  add_test_of_cases(opencl_faults COMMAND opencl_test --gtest_filter=${layered})
  set_property(TEST opencl_faults PROPERTY ENVIRONMENT ${test_environment} ${with_layer})
  # The conformance cases, where no kernel can have more than 64 work-items.
  add_conformance_run(small_groups RELEASE SHARDS 1 FLAGS --device=opencl --tier=smoke
                      ENVIRONMENT ${with_layer} "LAMINA_TEST_FAULT=small groups")
endif()
