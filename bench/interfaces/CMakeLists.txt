# For `python -m bench.interfaces`.
foreach(language IN ITEMS c cpp)
  add_executable(multiply_${language} multiply.${language})
  target_link_libraries(multiply_${language} PRIVATE lamina::lamina)
  if(NOT BUILD_TESTING)
    set_target_properties(multiply_${language} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
