# Programs written for version 0.1.0, compiled against its header and run on today's library.
# axnorm.h and moments.bin come from that version. Nothing here is edited to follow a change.

foreach(name every_call stored_moments)
  add_executable(released_${name} ${name}.c)
  target_link_libraries(released_${name} PRIVATE axnorm::axnorm m)
  axnorm_warnings(released_${name})
  add_test(NAME released_${name} COMMAND released_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR})
  set_tests_properties(released_${name} PROPERTIES LABELS released)
endforeach()
