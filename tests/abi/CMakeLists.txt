# Never built from here, since check.sh does that; the target shows the file to the linters.
add_executable(abi_describe EXCLUDE_FROM_ALL describe.cc)
target_link_libraries(abi_describe PRIVATE axnorm::axnorm)
axnorm_warnings(abi_describe)

# abi.txt records the shared library on 64-bit Linux.
if(NOT BUILD_SHARED_LIBS OR CMAKE_CROSSCOMPILING
   OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  return()
endif()

foreach(script check check_notices_changes)
  add_test(NAME abi_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh
    ${PROJECT_SOURCE_DIR}/include/axnorm.h $<TARGET_FILE:axnorm>)
  set_tests_properties(abi_${script} PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER} LABELS package)
endforeach()
