# Checks that each of the kernels' OBJECTS computes on whole NEON vectors, and that those of the
# convolutions use the fused multiply-add.
cmake_minimum_required(VERSION 3.22)

string(REPLACE "|" ";" objects "${OBJECTS}")
# This one is for the bfloat16 instructions of x86, and is empty elsewhere.
list(FILTER objects EXCLUDE REGEX "/dot_kernel\\.")
if(NOT objects MATCHES "/conv/")
  message(FATAL_ERROR "There are no convolution kernels in '${OBJECTS}'")
endif()
foreach(object IN LISTS objects)
  set(instruction "f[a-z]+")
  if(object MATCHES "/conv/[^/]*$")
    set(instruction fmla)
  endif()
  execute_process(COMMAND ${OBJDUMP} --disassemble ${object} OUTPUT_VARIABLE code
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "\t${instruction}\tv[0-9]+\\.4s" found "${code}")
  list(LENGTH found count)
  message(STATUS "${count} of ${instruction} in ${object}")
  if(count EQUAL 0)
    message(SEND_ERROR "${object} is not vectorised")
  endif()
endforeach()
