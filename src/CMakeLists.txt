# liblamina. Each folder is a layer that includes only the ones before it.
find_package(Threads REQUIRED)

add_library(lamina SHARED)
add_library(lamina::lamina ALIAS lamina)
set_target_properties(lamina PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
target_include_directories(lamina
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(lamina PRIVATE LAMINA_VERSION_STRING="${PROJECT_VERSION}")
target_link_libraries(lamina PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: the pool's threads and the fork handlers outlive a dlclose.
target_link_options(lamina PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
                    -Wl,-z,nodelete)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp ops/*.cpp device/*.cpp gpu/*.cpp api/*.cpp)
target_sources(lamina PRIVATE ${sources})
# Planning code gains nothing from -O3, which only slows the build.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
precompile(lamina)

add_subdirectory(cpu)

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS gpu/*.cl gpu/*.cu gpu/*.cuh)
add_custom_command(
  OUTPUT kernel_sources.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_sources}" -DROOT=${CMAKE_CURRENT_SOURCE_DIR}
          -DOUTPUT=kernel_sources.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_sources} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  COMMENT "Embedding the GPU kernel sources"
  VERBATIM)
target_sources(lamina PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp)
