# The outward face of the target that src/ defines: its header, its soname and what it exports.

add_library(axnorm::axnorm ALIAS axnorm)
axnorm_warnings(axnorm)
target_include_directories(axnorm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(axnorm PRIVATE Threads::Threads)

set_target_properties(axnorm PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 0 # Goes up when a line of tests/abi/abi.txt changes or goes, and only then.
  POSITION_INDEPENDENT_CODE ON) # So that the static library can go into a shared one.

# Hidden visibility alone still exports instantiations of the standard library's templates.
if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  set(version_script ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(axnorm PRIVATE LINKER:--version-script=${version_script})
  set_property(TARGET axnorm APPEND PROPERTY LINK_DEPENDS ${version_script})
endif()
