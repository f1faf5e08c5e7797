# Checks that OBJECTS, built for the instruction set SET, define no function that another object
# might define too. The linker could pick this copy, and a processor without SET would then crash.
cmake_minimum_required(VERSION 3.22)

string(REPLACE "|" ";" objects "${OBJECTS}")
execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${objects}
                OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${table}")
set(shared ${functions})
list(FILTER shared EXCLUDE REGEX "cpu::${SET}::|::built_for<|__clang_call_terminate")
if(shared OR NOT functions)
  message(SEND_ERROR "Built for ${SET}, but not private to it: ${shared}")
endif()
