# Apart from the simulator's own checks, every test uses the public interface alone.
find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp reference/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC lamina::lamina GTest::gtest)
set_target_properties(test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Tests leave the user's caches alone.
set(test_environment LAMINA_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache
                     POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl-cache)

add_subdirectory(simulator)
add_subdirectory(conformance)
add_subdirectory(package)
