# The extension module. It is built for the stable ABI from Python 3.12 on.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN lamina ${sources})
target_link_libraries(_core PRIVATE lamina::lamina)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit__core; local: *; };\n")
target_link_options(_core PRIVATE -Wl,--version-script=${exports})
if(LAMINA_SANITIZE STREQUAL thread)
  target_compile_definitions(_core PRIVATE LAMINA_SANITIZE_THREAD)
endif()

# The build tree holds an importable package, whose Python files are links to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/lamina)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lamina lamina/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lamina/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
# torch.compile finds the back end through the entry point of pyproject.toml.
set(metadata ${package}-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Name: lamina\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
     CONTENT "[torch_dynamo_backends]\nlamina = lamina.torch._compiler:backend\n")

# A wheel cannot hold links, so the library goes in under its soname alone.
install(TARGETS _core DESTINATION lamina COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:lamina> RENAME $<TARGET_SONAME_FILE_NAME:lamina>
        DESTINATION lamina COMPONENT python EXCLUDE_FROM_ALL)
