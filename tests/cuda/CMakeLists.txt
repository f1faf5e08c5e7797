# What only the CUDA back end does.
add_test_program(cuda_test device_test.cpp limits_test.cpp declarations_test.cpp)
target_include_directories(cuda_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_test PRIVATE ${CMAKE_DL_LIBS})
# It sees the library's own classes, whose names the C++ wrapper has too.
set_source_files_properties(declarations_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_path(LAMINA_CUDA_HEADERS nvrtc.h HINTS ${cuda_toolkits} PATH_SUFFIXES include)
if(LAMINA_CUDA_HEADERS)
  target_include_directories(cuda_test SYSTEM PRIVATE ${LAMINA_CUDA_HEADERS})
endif()
if(NOT TARGET simulator)
  return()
endif()

# The arguments after the filter are the simulator's settings, less their LAMINA_SIM_.
function(add_simulated_test name program filter)
  list(TRANSFORM ARGN PREPEND LAMINA_SIM_)
  add_test_of_cases(${name} COMMAND ${program} --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "cuda is absent|Running 0 tests")
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${no_tuning} LAMINA_CACHE_DIR=/dev/null
               LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator ${ARGN})
endfunction()

add_simulated_test(cuda_simulated cuda_test Cuda.* GPUS=2)
# The simulator flushes what the special-function unit does, and PoCL does not.
add_simulated_test(cuda_subnormals api_test Subnormals.*/cuda0)
add_simulated_test(cuda_plan_lists api_test PlanLists.*/cuda0)
add_simulated_test(cuda_plan_lists_old_driver api_test PlanLists.Reads*/cuda0 DRIVER=12020)
add_simulated_test(cuda_limits_volta cuda_test CudaLimits.* MODE=dry ARCH=70 SMS=80)
add_simulated_test(cuda_limits_turing cuda_test CudaLimits.* MODE=dry ARCH=75 SMS=40)
add_simulated_test(cuda_limits_ada cuda_test CudaLimits.* MODE=dry ARCH=89 SMS=128)
add_simulated_test(cuda_limits_hopper cuda_test CudaLimits.* MODE=dry SMS=132)
add_simulated_test(cuda_limits_hopper_slice cuda_test CudaLimits.* MODE=dry SMS=16 CLUSTER=2 DRIVER=12020)
add_simulated_test(cuda_limits_blackwell cuda_test CudaLimits.* MODE=dry ARCH=120 SMS=170 DRIVER=12080)
