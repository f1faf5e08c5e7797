# The LuaJIT package. Each test is listed as disabled where its program is missing.
find_program(LAMINA_LUAJIT luajit)
find_program(LAMINA_LUAROCKS luarocks)

set(built ${PROJECT_BINARY_DIR}/lua)
# Semicolons separate Lua's paths, so those reach run.lua as an argument.
set(run ${LAMINA_LUAJIT} ${CMAKE_CURRENT_SOURCE_DIR}/run.lua ${built})
set(suites tensor nn ccn2 zcuda errors memory)

function(add_lua_test name device)
  cmake_parse_arguments(PARSE_ARGV 2 test RELEASE "" "")
  set(environment ${test_environment})
  if(test_RELEASE)
    set(only_for CONFIGURATIONS release)
    set(environment ${release_environment})
  endif()
  add_test(NAME lua_${name} ${only_for} COMMAND ${run} ${test_UNPARSED_ARGUMENTS})
  set_property(TEST lua_${name} PROPERTY ENVIRONMENT ${environment} ${preloaded_sanitizer}
               LAMINA_DEVICE=${device})
  set_tests_properties(lua_${name} PROPERTIES SKIP_RETURN_CODE 77)
  if(test_RELEASE)
    set_tests_properties(lua_${name} PROPERTIES LABELS release)
  endif()
  if(NOT LAMINA_LUAJIT)
    set_tests_properties(lua_${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

# The originals' Lua files must work whether they are loaded last or first.
add_lua_test(cpu cpu ${suites} examples originals)
add_lua_test(originals_first cpu originals zcuda)
add_lua_test(opencl opencl --slice ${suites} originals)
# These need a real Torch7, and the last the original packages too. Without them they are skipped.
add_lua_test(torch7 cpu --torch7 torch7 training ccn2)
add_lua_test(torch7_opencl opencl --torch7 --slice torch7 training)
foreach(device IN ITEMS cpu opencl cuda)
  add_lua_test(torch7_${device}_full ${device} RELEASE --torch7 torch7 training original_suites)
endforeach()
foreach(device IN ITEMS opencl cuda)
  add_lua_test(${device}_full ${device} RELEASE ${suites} examples originals)
endforeach()

foreach(way IN ITEMS prefix rock)
  add_test(NAME lua_${way} COMMAND ${CMAKE_COMMAND} -DWAY=${way} -DROOT=${PROJECT_SOURCE_DIR}
           -DBUILD=${PROJECT_BINARY_DIR} -DLUAJIT=${LAMINA_LUAJIT} -DLUAROCKS=${LAMINA_LUAROCKS}
           "-DPRELOADED=${preloaded_by_script}" -P ${CMAKE_CURRENT_SOURCE_DIR}/installed.cmake)
  # Both write in the build folder.
  set_tests_properties(lua_${way} PROPERTIES RUN_SERIAL ON)
  if(NOT LAMINA_LUAJIT OR (way STREQUAL rock AND NOT LAMINA_LUAROCKS))
    set_tests_properties(lua_${way} PROPERTIES DISABLED ON)
  endif()
endforeach()
