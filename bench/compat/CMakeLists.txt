# Built on request: make bench-compat
add_executable(bench_compat EXCLUDE_FROM_ALL contests.cpp main.cpp rows.cpp)
target_link_libraries(bench_compat PRIVATE ccn2 THCLNN THCUNN THZC hl_cudnn)
target_compile_options(bench_compat PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(bench_compat PROPERTIES UNITY_BUILD ON)
