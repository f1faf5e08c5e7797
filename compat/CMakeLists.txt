# The libraries with the originals' symbols, and the Torch7 tensors that four of them share.

# Makes lib<name>.so of the sources in a list of folders. It exports the symbols that match the
# patterns after, or those that a VERSION_SCRIPT names.
function(add_compat_library name folders)
  cmake_parse_arguments(PARSE_ARGV 2 library "" VERSION_SCRIPT "")
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  add_library(${name} SHARED ${sources})
  add_library(lamina::${name} ALIAS ${name})
  target_include_directories(${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC lamina)
  # The structs of all tensor types are read as one.
  target_compile_options(${name} PRIVATE -fno-strict-aliasing -fno-semantic-interposition
                         $<$<CONFIG:Release>:-O1>)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version}
                        UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                        INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)

  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  if(library_VERSION_SCRIPT)
    configure_file(${library_VERSION_SCRIPT} ${exports})
  else()
    file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: extern \"C++\" { ${ARGN}; }; local: *; };\n")
  endif()
  # Torch7's libTH has many of the same names, and is loaded globally. Symbol versions would not keep
  # our calls from it, since the loader lets a definition without a version match any.
  target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,--no-undefined
                      -Wl,-z,nodelete -Wl,-Bsymbolic-functions)
  set_property(TARGET ${name} PROPERTY LINK_DEPENDS ${exports})
  install(TARGETS ${name} EXPORT lamina)
  add_dependencies(compat ${name})
endfunction()

add_custom_target(compat)
install(DIRECTORY include/lamina TYPE INCLUDE)

add_compat_library(THlamina runtime VERSION_SCRIPT runtime/exports.map.in)
# A thousand functions that only pass their arguments on, of which most ignore the state.
set_source_files_properties(runtime/exports.cpp thzc/tensor.cpp PROPERTIES
                            COMPILE_OPTIONS "-O0;-Wno-unused-parameter")

add_compat_library(ccn2 ccn2 conv* local* add* gradBias)
add_compat_library(THCLNN nn THNN_*)
target_compile_definitions(THCLNN PRIVATE LAMINA_CL_LAYERS)
add_compat_library(THCUNN "nn;cunn" THNN_*)

set(header include/lamina/compat/THZC.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(REGEX MATCHALL "THZ[A-Za-z]+Tensor_[A-Za-z0-9]+" declared "${text}")
add_compat_library(THZC thzc ${declared})

foreach(library IN ITEMS ccn2 THCLNN THCUNN THZC)
  target_link_libraries(${library} PUBLIC THlamina)
endforeach()

add_compat_library(hl_cudnn paddle hl_*)
