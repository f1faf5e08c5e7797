add_executable(stress_worker worker.cpp)
target_link_libraries(stress_worker PRIVATE lamina::lamina)
target_compile_options(stress_worker PRIVATE -O0)

add_test_program(stress_test host_test.cpp kernel_cache_test.cpp allocations.cpp
                 cpu_quota_test.cpp ${PROJECT_SOURCE_DIR}/src/core/cpu_quota.cpp)
target_include_directories(stress_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stress_test PRIVATE WORKER_PROGRAM="$<TARGET_FILE:stress_worker>")
add_dependencies(stress_test stress_worker)
