# Defines axnorm_highway: Highway's headers without its library, which axnorm never links.

if(NOT TARGET hwy AND NOT TARGET hwy::hwy AND NOT FETCHCONTENT_SOURCE_DIR_AXNORM_HIGHWAY)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()

if(TARGET hwy)
  set(highway_headers $<TARGET_PROPERTY:hwy,INTERFACE_INCLUDE_DIRECTORIES>)
  message(STATUS "axnorm: the parent project's Highway")
elseif(TARGET hwy::hwy)
  get_target_property(highway_headers hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
  message(STATUS "axnorm: Highway ${hwy_VERSION} in ${highway_headers}")
else()
  # Under a name of our own, so that a parent can still fetch and build "highway". A folder that
  # was given for that name serves us too.
  if(FETCHCONTENT_SOURCE_DIR_HIGHWAY AND NOT FETCHCONTENT_SOURCE_DIR_AXNORM_HIGHWAY)
    set(highway_headers ${FETCHCONTENT_SOURCE_DIR_HIGHWAY})
  else()
    include(FetchContent)
    FetchContent_Declare(axnorm_highway
      URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
      URL_HASH SHA256=7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
      SOURCE_SUBDIR hwy) # A folder with no CMakeLists.txt, so that nothing of Highway's is built.
    FetchContent_MakeAvailable(axnorm_highway)
    FetchContent_GetProperties(axnorm_highway SOURCE_DIR highway_headers)
  endif()
  message(STATUS "axnorm: Highway in ${highway_headers}")
endif()

add_library(axnorm_highway INTERFACE)
target_include_directories(axnorm_highway SYSTEM INTERFACE ${highway_headers})
