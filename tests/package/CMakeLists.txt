# Checks of the tree and of what is installed, each a CMake script of the same name.
function(add_script_test name)
  list(TRANSFORM ARGN PREPEND -D)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cmake)
endfunction()

add_script_test(include_graph ROOT=${PROJECT_SOURCE_DIR})
add_script_test(exports LIBRARY=$<TARGET_FILE:lamina> NM=${CMAKE_NM} READELF=${CMAKE_READELF}
                HEADERS=${PROJECT_SOURCE_DIR}/include/lamina/c)
add_script_test(install BUILD=${PROJECT_BINARY_DIR} GENERATOR=${CMAKE_GENERATOR}
                LIBDIR=${CMAKE_INSTALL_LIBDIR} C_COMPILER=${CMAKE_C_COMPILER}
                CXX_COMPILER=${CMAKE_CXX_COMPILER} HAS_PROGRAMS=${LAMINA_BUILD_PROGRAMS}
                HAS_COMPAT=${LAMINA_BUILD_COMPAT} "PRELOADED=${preloaded_by_script}")
add_script_test(switches ROOT=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR})
if(TARGET lamina_cpu_avx512)
  add_script_test(instruction_sets SET=avx512 NM=${CMAKE_NM}
                  "OBJECTS=$<JOIN:$<TARGET_OBJECTS:lamina_cpu_avx512>,|>")
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_script_test(neon OBJDUMP=${CMAKE_OBJDUMP}
                  "OBJECTS=$<JOIN:$<TARGET_OBJECTS:lamina_cpu_baseline>,|>")
endif()
