file(GLOB cases CONFIGURE_DEPENDS ../cases/*.cpp)
add_executable(conformance main.cpp ${cases})
target_link_libraries(conformance PRIVATE test_support)
# The cases work out their error bounds element by element, which unoptimised takes half of a run.
target_compile_options(conformance PRIVATE -O1)
precompile(conformance <lamina/lamina.hpp> <gtest/gtest.h> <random>)

# Adds a run of the conformance program, in shards. A RELEASE run is left to `make check-release`.
# A run whose NEEDS is false is listed as disabled. ONE_IN takes a sample, of other cases in each
# version. It is a prime above 3, so as not to keep step with the passes of a case.
function(add_conformance_run name)
  cmake_parse_arguments(PARSE_ARGV 1 run "RELEASE;OPTIMISED" "SHARDS;NEEDS;ONE_IN" "LAUNCHER;FLAGS;ENVIRONMENT")
  set(oclgrind_report "Invalid (read|write)|[Dd]ata race|divergence|exceeds static array|OCLGRIND FATAL")
  set(nothing_ran "Running 0 tests") # as when a filter's cases have been renamed
  set(environment ${test_environment})
  if(run_RELEASE)
    set(only_for CONFIGURATIONS release)
  endif()
  if(run_OPTIMISED)
    set(environment ${release_environment})
  endif()
  if(LAMINA_SANITIZE STREQUAL address)
    list(APPEND run_FLAGS --no-guards) # they would hide a read past the tensor
    set(run_ONE_IN 11)
  elseif(LAMINA_SANITIZE STREQUAL thread)
    set(run_ONE_IN 13)
  elseif(NOT run_ONE_IN)
    set(run_ONE_IN 1)
  endif()
  math(EXPR total "${run_SHARDS} * ${run_ONE_IN}")
  math(EXPR first "(${PROJECT_VERSION_MINOR} + ${PROJECT_VERSION_PATCH}) % ${run_ONE_IN}")
  foreach(shard RANGE 1 ${run_SHARDS})
    math(EXPR index "${first} + (${shard} - 1) * ${run_ONE_IN}")
    set(test conformance_${name}_${shard})
    add_test_of_cases(${test} ${only_for} COMMAND ${run_LAUNCHER} $<TARGET_FILE:conformance> ${run_FLAGS})
    set_property(TEST ${test} PROPERTY ENVIRONMENT ${environment} ${run_ENVIRONMENT}
                 GTEST_TOTAL_SHARDS=${total} GTEST_SHARD_INDEX=${index})
    set_tests_properties(${test} PROPERTIES TIMEOUT 7200 COST 100
                         FAIL_REGULAR_EXPRESSION "${oclgrind_report}|${nothing_ran}")
    if(run_RELEASE)
      set_tests_properties(${test} PROPERTIES LABELS release)
    endif()
    if(DEFINED run_NEEDS AND NOT run_NEEDS)
      set_tests_properties(${test} PROPERTIES DISABLED ON)
    endif()
  endforeach()
endfunction()

# A filter of these patterns, each after the prefix.
function(set_filter name prefix)
  list(TRANSFORM ARGN PREPEND ${prefix})
  list(JOIN ARGN : filter)
  set(${name} ${filter} PARENT_SCOPE)
endfunction()

# PoCL takes seconds to compile a kernel, so it skips the cases whose kernels others reach too.
# Without its optimiser, the private arrays of frame_192's large groups also overflow its stack.
set_filter(repeats opencl*/ conv.narrow_* conv.*_tf32_* conv.*_f16_* conv.local_5x5_*
           fft.prime_columns* fft.columns_1536* norm.shares_* fused_conv.*_f16_*
           fused_conv.pointwise* fused_conv.linear* conv.volume_32* conv.volume_wide*
           conv.volume_first* conv.volume_depthwise_bf16* *.frame_192*
           norm.layer_768_* norm.recomputed_* rfft.padded_rows_* fused_conv.shortcut_depthwise_*)
add_conformance_run(devices SHARDS 4 FLAGS --gtest_filter=-${repeats})
# Many threads cut the CPU's work differently, and split its sums. Layouts do not change how.
set_filter(threaded */ conv.*_f32_n* fused_conv.*_f32_n* norm.*_f32_n* reduce.*)
add_conformance_run(cpu_threads SHARDS 1 ENVIRONMENT LAMINA_NUM_THREADS=13
                    FLAGS --device=cpu --gtest_filter=${threaded}-*70001*)

# Large layers reach no kernel that small ones miss, and their references take seconds. PoCL and the
# simulator compile for each case, so only a real GPU gets them all.
set(large_layers --tier=full --above=standard)
set(edge_cases --tier=standard --above=quick)
add_conformance_run(cpu_large RELEASE SHARDS 2 ONE_IN 13 FLAGS --device=cpu ${large_layers})
add_conformance_run(opencl_edges RELEASE SHARDS 2 ONE_IN 37
                    FLAGS --device=opencl ${edge_cases} --gtest_filter=-*.frame_*)
add_conformance_run(opencl_optimised RELEASE OPTIMISED SHARDS 2 FLAGS --device=opencl --tier=smoke)
add_conformance_run(opencl_large RELEASE OPTIMISED SHARDS 1 ONE_IN 61 FLAGS --device=opencl ${large_layers})
if(EXISTS /dev/nvidiactl)
  add_conformance_run(cuda RELEASE SHARDS 16 FLAGS --device=cuda --tier=full --above=quick)
endif()

if(CMAKE_CROSSCOMPILING_EMULATOR)
  add_conformance_run(emulated SHARDS 2 LAUNCHER ${CMAKE_CROSSCOMPILING_EMULATOR}
                      FLAGS --device=cpu --tier=quick)
endif()

# Oclgrind plays the smallest device that Lamina accepts, and refuses a kernel that does not fit it.
find_program(LAMINA_OCLGRIND oclgrind)
set(small_device ${LAMINA_OCLGRIND} --data-races --max-wgsize 64 --local-mem-size 16384)
add_conformance_run(oclgrind SHARDS 1 NEEDS ${LAMINA_OCLGRIND}
  LAUNCHER ${small_device}
  FLAGS --device=opencl --tier=smoke --no-guards --gtest_filter=-*/conv.large_tiles*/backward*
  ENVIRONMENT LAMINA_CACHE_DIR=/dev/null)
set_filter(small_layers */conv. 3x3_f32_nchw* 3x3_f64* depthwise_f32_n*)
add_conformance_run(oclgrind_layers RELEASE SHARDS 2 NEEDS ${LAMINA_OCLGRIND} LAUNCHER ${small_device}
  FLAGS --device=opencl --tier=standard --no-guards --gtest_filter=${small_layers}
  ENVIRONMENT LAMINA_CACHE_DIR=/dev/null)

if(TARGET simulator)
  # The cache cannot tell that the simulator itself has changed.
  set(simulated LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator LAMINA_CACHE_DIR=/dev/null)
  # Between them, these reach each convolution kernel.
  set_filter(covering */conv. wide_bf16* wide_tf32* 1x1_float_planes* odd_counts_f32* patches_f16* rgb_stride2_f16*
             long_reduction_bf16* narrow_16_tf32* narrow_1_13x13_f16* local_5x5_bf16* local_rgb_tf32* volume_32_bf16*)
  set_filter(fused */fused_conv. pointwise_bf16* patches_f16* depthwise_bf16* linear_bf16*)
  string(APPEND covering :${fused})
  # Only convolution and FFT have kernels for CUDA alone. PoCL runs the very kernels of the others.
  add_conformance_run(simulator SHARDS 2
    FLAGS --device=cuda --gtest_filter=${covering}:*/fft.*:*/rfft.* ENVIRONMENT ${simulated})
  add_conformance_run(nvrtc SHARDS 2 NEEDS ${LAMINA_REAL_NVRTC}
    FLAGS --device=cuda --compile-only --gtest_filter=-*conv.*
    ENVIRONMENT ${simulated} LAMINA_SIM_MODE=compile)
  add_conformance_run(simulator_edges RELEASE SHARDS 2 ONE_IN 17
    FLAGS --device=cuda ${edge_cases} ENVIRONMENT ${simulated})
  add_conformance_run(simulator_sm80 RELEASE SHARDS 2
    FLAGS --device=cuda --gtest_filter=${covering} ENVIRONMENT ${simulated} LAMINA_SIM_ARCH=80)

  # NVRTC is not sanitized, and the runs above reach the planners.
  function(add_compile_run suffix architecture filter)
    if(NOT LAMINA_SANITIZE)
      add_conformance_run(nvrtc_sm${architecture}${suffix} ${ARGN} SHARDS 1 NEEDS ${LAMINA_REAL_NVRTC}
        FLAGS --device=cuda --compile-only --gtest_filter=${filter}
        ENVIRONMENT ${simulated} LAMINA_SIM_MODE=compile LAMINA_SIM_ARCH=${architecture})
    endif()
  endfunction()
  foreach(architecture 80 90)
    add_compile_run("" ${architecture} ${covering}:*/fft.prime_in_place*)
    add_compile_run(_rest ${architecture} *conv.*-${covering} RELEASE)
  endforeach()
  # The cases are too small for the largest tiles, which have the fewest registers to spare.
  if(LAMINA_REAL_NVRTC AND TARGET lamina_cli AND NOT LAMINA_SANITIZE)
    add_test(NAME large_tiles_spill_nothing
             COMMAND lamina_cli bench conv --device=cuda --type=bf16 --within=1 --compile-only --pass=forward
                     --n=128 --c=384 --hw=14 --k=1536 --r=1 --fuse=shift,gelu)
    set_property(TEST large_tiles_spill_nothing PROPERTY ENVIRONMENT ${test_environment} ${simulated}
                 LAMINA_SIM_MODE=compile LAMINA_SIM_SMS=132)
    set_tests_properties(large_tiles_spill_nothing PROPERTIES PASS_REGULAR_EXPRESSION "wgmma/[^ ]+ +compiled"
                         FAIL_REGULAR_EXPRESSION FAILED)
  endif()
  # Blackwell gets Ampere's kernels. Before Ampere, a GPU has only the dialect's, and less of ptx.cuh.
  add_compile_run("" 100 */conv.wide_bf16*:*/conv.narrow_1_13x13_f16*:*/fft.prime_in_place*)
  add_compile_run(_rest 100 ${covering} RELEASE)
  add_compile_run("" 75 */fft.frames*:*/fft.centered*)
  add_compile_run(_rest 75 * RELEASE ONE_IN 5)
endif()
