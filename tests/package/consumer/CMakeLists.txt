# A user's project. It takes the headers as its own, so that their warnings count.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(lamina 0.1 REQUIRED)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Werror -pedantic-errors)
link_libraries(lamina::lamina)

add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_executable(from_cpp from_cpp.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_20)

if(NOT TARGET lamina::ccn2)
  return()
endif()
add_executable(from_torch7 from_torch7.c)
set_target_properties(from_torch7 PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(from_torch7 lamina::ccn2 lamina::THCLNN lamina::THCUNN lamina::THZC)
add_executable(from_paddle from_paddle.cpp)
target_link_libraries(from_paddle lamina::hl_cudnn)
