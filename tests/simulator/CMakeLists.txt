# The stand-in driver and NVRTC go in a folder of their own, for LD_LIBRARY_PATH to name.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(STATUS "The CUDA simulator is left out: its fibers need x86-64")
  return()
endif()
set(folder ${PROJECT_BINARY_DIR}/simulator)
find_library(LAMINA_REAL_NVRTC nvrtc HINTS ${cuda_toolkits} PATH_SUFFIXES lib64 lib)
include_directories(${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(simulated_driver SHARED ${sources})
target_link_libraries(simulated_driver PRIVATE ${CMAKE_DL_LIBS})
target_link_options(simulated_driver PRIVATE -Wl,-Bsymbolic)
# Sanitizers cannot follow the fibers, and unoptimised products would take minutes.
target_compile_options(simulated_driver PRIVATE -O2 -fno-sanitize=all -fcf-protection=none
                       -fno-semantic-interposition)
set_target_properties(simulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON
                      UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(simulated_nvrtc SHARED nvrtc.cpp)
target_link_libraries(simulated_nvrtc PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(simulated_nvrtc PRIVATE -O0)
target_compile_definitions(simulated_nvrtc PRIVATE SIM_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  SIM_REAL_NVRTC="$<$<BOOL:${LAMINA_REAL_NVRTC}>:${LAMINA_REAL_NVRTC}>")
set_target_properties(simulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13
                      LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(simulated_cufft SHARED cufft.cpp)
target_compile_options(simulated_cufft PRIVATE -O0)
set_target_properties(simulated_cufft PROPERTIES OUTPUT_NAME cufft SOVERSION 12
                      LIBRARY_OUTPUT_DIRECTORY ${folder})
find_library(LAMINA_FFTW fftw3)
find_library(LAMINA_FFTWF fftw3f)
if(LAMINA_FFTW AND LAMINA_FFTWF)
  target_compile_definitions(simulated_cufft PRIVATE SIM_HAS_FFTW)
  target_link_libraries(simulated_cufft PRIVATE simulated_driver ${LAMINA_FFTW} ${LAMINA_FFTWF})
endif()

add_custom_target(simulator ALL DEPENDS simulated_driver simulated_nvrtc simulated_cufft
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:simulated_nvrtc> ${folder}/libnvrtc.so.12
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/twin ${folder}/twin)

# The checks run kernels of their own, so they link the library's lower layers directly.
file(GLOB kernels CONFIGURE_DEPENDS checks/*.cu* ${PROJECT_SOURCE_DIR}/src/gpu/lib/*.c[lu]*)
add_custom_command(
  OUTPUT check_kernels.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DROOT=${PROJECT_SOURCE_DIR}/src
          -DOUTPUT=check_kernels.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernels}
  VERBATIM)
add_library(device_layers STATIC ${CMAKE_CURRENT_BINARY_DIR}/check_kernels.cpp
  "$<FILTER:$<TARGET_OBJECTS:lamina>,INCLUDE,lamina.dir/[./]*(core|device|gpu/lib)/>")
target_link_libraries(device_layers PUBLIC pthread ${CMAKE_DL_LIBS})

add_executable(simulator_probes checks/probes.cpp)
target_link_libraries(simulator_probes PRIVATE device_layers)
add_executable(simulator_test checks/faults_test.cpp)
target_link_libraries(simulator_test PRIVATE device_layers GTest::gtest_main)
set_source_files_properties(checks/probes.cpp checks/faults_test.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_test_of_cases(simulator_faults COMMAND simulator_test)
add_test(NAME simulator_probes COMMAND sh -c "\"$0\" | diff \"$1\" -"
         $<TARGET_FILE:simulator_probes> ${CMAKE_CURRENT_SOURCE_DIR}/checks/h100.txt)
set_tests_properties(simulator_faults simulator_probes PROPERTIES
                     ENVIRONMENT "LD_LIBRARY_PATH=${folder};LAMINA_SIM_ARCH=90")
# A fault's handler leaves by switching fibers, so ThreadSanitizer thinks that it never ends.
set_tests_properties(simulator_faults PROPERTIES
                     ENVIRONMENT_MODIFICATION TSAN_OPTIONS=string_append::report_signal_unsafe=0)
