# For `make bench-compat`, and for the test of the manual, which runs that.
add_executable(bench_compat contests.cpp main.cpp rows.cpp)
target_link_libraries(bench_compat PRIVATE ccn2 THCLNN THCUNN THZC hl_cudnn)
target_compile_options(bench_compat PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(bench_compat PROPERTIES UNITY_BUILD ON)
if(NOT BUILD_TESTING)
  set_target_properties(bench_compat PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
