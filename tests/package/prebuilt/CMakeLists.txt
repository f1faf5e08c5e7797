# Stands in for the project when a test makes a wheel of the binaries that BUILD already has.
cmake_minimum_required(VERSION 3.22)
project(prebuilt LANGUAGES NONE)

add_custom_target(_core)
install(SCRIPT ${BUILD}/python/cmake_install.cmake COMPONENT python)
