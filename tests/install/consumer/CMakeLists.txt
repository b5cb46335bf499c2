# A user's project with one LANGUAGE, C or CXX. It takes axnorm from AXNORM_SOURCE if that is set,
# and otherwise finds an installed copy.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES ${LANGUAGE})

if(AXNORM_SOURCE)
  set(BUILD_TESTING ON) # This project's own tests must not bring in axnorm's.
  add_subdirectory(${AXNORM_SOURCE} axnorm)
  if(TARGET axnorm_tests OR CMAKE_BUILD_TYPE OR BUILD_SHARED_LIBS)
    message(FATAL_ERROR "axnorm made choices that belong to its parent project")
  endif()
else()
  find_package(axnorm 0.1 REQUIRED)
endif()

add_executable(consumer main.c)
set_source_files_properties(main.c PROPERTIES LANGUAGE ${LANGUAGE})
target_link_libraries(consumer PRIVATE axnorm::axnorm)
