if(CMAKE_CROSSCOMPILING OR NOT AXNORM_INSTALL OR AXNORM_PYTHON)
  return()
endif()

function(axnorm_install_test check)
  add_test(NAME install_${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${ARGN})
  set(environment CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
    CMAKE_GENERATOR=${CMAKE_GENERATOR} VERSION=${PROJECT_VERSION})
  set_tests_properties(install_${check} PROPERTIES ENVIRONMENT "${environment}" LABELS package)
endfunction()

axnorm_install_test(installed ${PROJECT_BINARY_DIR})
axnorm_install_test(subdirectory ${highway_headers} -DAXNORM_OPENMP=${AXNORM_OPENMP})
axnorm_install_test(bare ${highway_headers})
if(BUILD_SHARED_LIBS AND CMAKE_BUILD_TYPE STREQUAL "Release")
  axnorm_install_test(shared $<TARGET_FILE:axnorm>)
endif()
