# The LuaJIT package. Building it needs no Lua.
set(libraries ccn2 THCLNN THCUNN THZC)
set(replaced_packages cutorch cunn cltorch clnn ccn2 zcutorch)
set(package ${CMAKE_CURRENT_BINARY_DIR}/lamina)

add_library(lua_native MODULE native.c)
target_link_libraries(lua_native PRIVATE lamina::THlamina ${CMAKE_DL_LIBS})
# A rock keeps the libraries beside the module.
set(module_dir lib/lua/5.1/lamina)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_PREFIX}/${module_dir} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lua_native PROPERTIES OUTPUT_NAME native PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_libraries}")

set(includes ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/compat/include)
file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/compat/include/*.h)
add_custom_command(OUTPUT ${package}/headers.lua VERBATIM
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} "-DINCLUDES=${includes}"
          -DOUTPUT=${package}/headers.lua -P ${CMAKE_CURRENT_SOURCE_DIR}/headers.cmake
  DEPENDS headers.cmake ${headers} ${PROJECT_SOURCE_DIR}/include/lamina/c/runtime.h)

add_custom_target(lua_package ALL DEPENDS ${package}/headers.lua)
add_dependencies(lua_package lua_native ${libraries})

# The build tree holds a usable package, whose other files are links to the sources.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lamina lamina/*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lamina/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
foreach(name IN LISTS replaced_packages)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/stand_in.lua ${CMAKE_CURRENT_BINARY_DIR}/${name}.lua
       SYMBOLIC)
endforeach()

function(install_package scripts module)
  install(DIRECTORY lamina DESTINATION ${scripts} ${ARGN})
  install(FILES ${package}/headers.lua DESTINATION ${scripts}/lamina ${ARGN})
  foreach(name IN LISTS replaced_packages)
    install(FILES stand_in.lua RENAME ${name}.lua DESTINATION ${scripts} ${ARGN})
  endforeach()
  install(TARGETS lua_native DESTINATION ${module} ${ARGN})
endfunction()

install_package(share/lua/5.1 ${module_dir})

# The layout that luarocks deploys. A rock cannot hold links, so each library has one name: the
# soname if others link to it, and else the name that Lua looks for.
set(rock COMPONENT rock EXCLUDE_FROM_ALL)
install_package(lua lib/lamina ${rock})
foreach(library IN LISTS libraries)
  install(PROGRAMS $<TARGET_FILE:${library}> RENAME lib${library}.so DESTINATION lib/lamina ${rock})
endforeach()
foreach(library IN ITEMS lamina THlamina)
  install(PROGRAMS $<TARGET_FILE:${library}> RENAME $<TARGET_SONAME_FILE_NAME:${library}>
          DESTINATION lib/lamina ${rock})
endforeach()
