# The library, its headers, and relocatable CMake and pkg-config packages.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
install(TARGETS lamina EXPORT lamina)
install(DIRECTORY include/lamina TYPE INCLUDE)
install(EXPORT lamina NAMESPACE lamina:: FILE lamina-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(lamina-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/lamina-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lamina.pc.in lamina.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs a program under a name. It finds the library wherever the prefix is moved.
function(install_program target name)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN/${lib_from_bin})
  install(TARGETS ${target})
endfunction()
