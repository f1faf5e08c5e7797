# Every test uses the public interface alone.
find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp reference/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC lamina::lamina GTest::gtest)
set_target_properties(test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_executable(conformance conformance/main.cpp conformance/runner.cpp ${cases})
target_link_libraries(conformance PRIVATE test_support)
# Lists of cases take longer to optimise than to run.
set_source_files_properties(${cases} conformance/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(conformance/runner.cpp PROPERTIES COMPILE_OPTIONS -O1)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/simulator/CMakeLists.txt)
  add_subdirectory(simulator)
endif()
