file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lamina_cli ${sources})
target_include_directories(lamina_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_cli PRIVATE lamina::lamina CLI11::CLI11 Threads::Threads)
target_compile_options(lamina_cli PRIVATE $<$<CONFIG:Release>:-O1>)
# Optimising the flag parser would triple the time that it takes to compile.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
precompile(lamina_cli <lamina/lamina.hpp>)

install_program(lamina_cli lamina)
