# A user's project with one LANGUAGE, C or CXX. It takes axnorm from AXNORM_SOURCE if that is set,
# and otherwise finds an installed copy. It fetches a Highway of its own, before or after axnorm,
# from the folder in HIGHWAY_BEFORE or HIGHWAY_AFTER.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES ${LANGUAGE})

function(fetch_highway folder)
  include(FetchContent)
  FetchContent_Declare(highway SOURCE_DIR ${folder})
  FetchContent_MakeAvailable(highway)
  if(NOT TARGET hwy)
    message(FATAL_ERROR "axnorm took the name of its parent project's Highway")
  endif()
endfunction()

if(HIGHWAY_BEFORE)
  fetch_highway(${HIGHWAY_BEFORE})
endif()
if(AXNORM_SOURCE)
  set(BUILD_TESTING ON) # This project's own tests must not bring in axnorm's.
  add_subdirectory(${AXNORM_SOURCE} axnorm)
  if(TARGET axnorm_tests OR CMAKE_BUILD_TYPE OR BUILD_SHARED_LIBS)
    message(FATAL_ERROR "axnorm made choices that belong to its parent project")
  endif()
else()
  find_package(axnorm 0.1 REQUIRED)
endif()
if(HIGHWAY_AFTER)
  fetch_highway(${HIGHWAY_AFTER})
endif()

add_executable(consumer main.c)
set_source_files_properties(main.c PROPERTIES LANGUAGE ${LANGUAGE})
target_link_libraries(consumer PRIVATE axnorm::axnorm)
