# Installs BUILD, moves the prefix, and builds programs on it through CMake and through pkg-config.
cmake_minimum_required(VERSION 3.22)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(scratch ${BUILD}/install-test)
set(prefix ${scratch}/moved)
set(consumer ${CMAKE_CURRENT_LIST_DIR}/consumer)
file(REMOVE_RECURSE ${scratch})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/original)
file(RENAME ${scratch}/original ${prefix})

run(${CMAKE_COMMAND} -S ${consumer} -B ${scratch}/cmake -G ${GENERATOR}
    -DCMAKE_C_COMPILER=${C_COMPILER} -DCMAKE_CXX_COMPILER=${CXX_COMPILER} -DCMAKE_PREFIX_PATH=${prefix})
run(${CMAKE_COMMAND} --build ${scratch}/cmake)
string(REPLACE | ";" preloaded "${PRELOADED}")
if(HAS_COMPAT)
  set(from_older_libraries from_torch7 from_paddle)
endif()
foreach(program IN ITEMS from_c from_cpp ${from_older_libraries})
  run(${CMAKE_COMMAND} -E env ${preloaded} ${scratch}/cmake/${program})
endforeach()

set(ENV{PKG_CONFIG_PATH} ${prefix}/${LIBDIR}/pkgconfig)
execute_process(COMMAND pkg-config --cflags --libs lamina OUTPUT_VARIABLE flags
                COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(flags UNIX_COMMAND "${flags}")
run(${C_COMPILER} ${consumer}/from_c.c ${flags} -o ${scratch}/from_c)
run(${CXX_COMPILER} -std=c++20 ${consumer}/from_cpp.cpp ${flags} -o ${scratch}/from_cpp)
foreach(program IN ITEMS from_c from_cpp)
  run(${CMAKE_COMMAND} -E env ${preloaded} LD_LIBRARY_PATH=${prefix}/${LIBDIR} ${scratch}/${program})
endforeach()

if(HAS_PROGRAMS)
  run(${prefix}/bin/lamina --version)

  # 128 images of 4 x 4 pixels, bright above for class 1 and below for class 2.
  string(REPEAT "~~~~~~~~!!!!!!!!!!!!!!!!~~~~~~~~" 64 pixels)
  string(REPEAT "\\1\\2" 64 labels)
  foreach(part IN ITEMS train t10k)
    run(printf "\\0\\0\\10\\3\\0\\0\\0\\200\\0\\0\\0\\4\\0\\0\\0\\4${pixels}"
        OUTPUT_FILE ${scratch}/${part}-images-idx3-ubyte)
    run(printf "\\0\\0\\10\\1\\0\\0\\0\\200${labels}" OUTPUT_FILE ${scratch}/${part}-labels-idx1-ubyte)
  endforeach()
  execute_process(COMMAND ${prefix}/bin/lamina-train --device cpu --data ${scratch} --epochs 30
                  OUTPUT_VARIABLE progress COMMAND_ERROR_IS_FATAL ANY)
  if(NOT progress MATCHES "test accuracy 100")
    message(FATAL_ERROR "The installed trainer did not learn:\n${progress}")
  endif()
endif()
file(REMOVE_RECURSE ${scratch})
