# Installs BUILD as a prefix or as a rock, moves it, and runs the manual's samples on it.
cmake_minimum_required(VERSION 3.22)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${ROOT} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(scratch ${BUILD}/lua-${WAY}-test)
file(REMOVE_RECURSE ${scratch})
if(WAY STREQUAL rock)
  set(ENV{LAMINA_BUILD_DIR} ${BUILD})
  run(${LUAROCKS} --lua-version 5.1 --tree ${scratch}/original make lua/lamina-scm-1.rockspec)
else()
  run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/original)
endif()
set(prefix ${scratch}/moved)
file(RENAME ${scratch}/original ${prefix})

set(ENV{LUA_PATH} "${prefix}/share/lua/5.1/?.lua;${prefix}/share/lua/5.1/?/init.lua")
set(ENV{LUA_CPATH} "${prefix}/lib/lua/5.1/?.so")
set(ENV{LAMINA_DEVICE} cpu)
string(REPLACE | ";" preloaded "${PRELOADED}")
set(luajit ${CMAKE_COMMAND} -E env ${preloaded} ${LUAJIT})
run(${luajit} tests/package/consumer/from_lua.lua)
run(${luajit} -e "assert(require('ccn2').C and require('cutorch') == cutorch)")
file(READ ${ROOT}/docs/lua.md manual)
string(REGEX MATCHALL "```lua\n[^`]*```" samples "${manual}")
list(JOIN samples "" samples)
string(REGEX REPLACE "```(lua)?" "" samples "${samples}")
# Nothing may still come from the build folder.
file(WRITE ${scratch}/samples.lua "${samples}
for line in io.lines('/proc/self/maps') do
  assert(not line:find('liblamina') or line:find([[/lua-${WAY}-test/moved/]], 1, true), line)
end")
run(${luajit} ${scratch}/samples.lua)
file(REMOVE_RECURSE ${scratch})
