# Configures the project with each switch off, and looks at what it would compile.
cmake_minimum_required(VERSION 3.22)

set(scratch ${BUILD}/switches-test)

function(expect_folders expected)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${ROOT} -B ${scratch} ${ARGN} OUTPUT_QUIET
                  COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${scratch}/compile_commands.json commands)
  foreach(folder IN ITEMS src compat lua)
    string(FIND "${commands}" "\"${ROOT}/${folder}/" place)
    if(place GREATER -1)
      list(APPEND found ${folder})
    endif()
  endforeach()
  if(NOT found STREQUAL expected)
    message(FATAL_ERROR "With '${ARGN}', expected to compile ${expected}, not ${found}")
  endif()
endfunction()

file(REMOVE_RECURSE ${scratch})
expect_folders("src;compat;lua")
expect_folders("src" -DLAMINA_BUILD_COMPAT=OFF)
expect_folders("src;compat" -DLAMINA_BUILD_COMPAT=ON -DLAMINA_BUILD_LUA=OFF)
file(REMOVE_RECURSE ${scratch})
