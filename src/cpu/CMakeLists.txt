# Files named *kernel.cpp are built once per instruction set, and all others once.
file(GLOB_RECURSE planners CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *kernel.cpp)
list(REMOVE_ITEM planners ${kernels})

function(add_cpu_objects name sources)
  add_library(lamina_cpu_${name} OBJECT ${sources})
  target_include_directories(lamina_cpu_${name}
                             PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  # The kernels are vectorised and unrolled by hand, so -O3 only slows the build.
  target_compile_options(lamina_cpu_${name} PRIVATE $<$<CONFIG:Release>:-O2> ${ARGN})
  target_sources(lamina PRIVATE $<TARGET_OBJECTS:lamina_cpu_${name}>)
endfunction()

function(add_instruction_set name)
  # No psabi warning applies: vectors never cross from one set's objects to another's.
  add_cpu_objects(${name} "${kernels}" -DLAMINA_ISA=${name} -ffp-contract=fast -fno-math-errno
                  -Wno-psabi ${ARGN})
endfunction()

# On x86, g++ would leave the chains of several vectors' activations one after another.
set_source_files_properties(
  epilogue/kernel.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>;$<$<CXX_COMPILER_ID:GNU>:-fsched-pressure>")

add_cpu_objects(planners "${planners}")
precompile(lamina_cpu_planners)
add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mfma -mf16c)
  add_instruction_set(avx2 ${avx2_flags})
  add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
endif()
