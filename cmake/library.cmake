# The outward face of the target that src/ defines: its header, its soname and what it exports.

add_library(axnorm::axnorm ALIAS axnorm)
axnorm_warnings(axnorm)
target_include_directories(axnorm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(axnorm PRIVATE Threads::Threads)
if(AXNORM_OPENMP)
  target_sources(axnorm PRIVATE ${PROJECT_SOURCE_DIR}/src/run/process.cc)
  target_link_libraries(axnorm PRIVATE ${CMAKE_DL_LIBS})
endif()

# Adds the options in ARGN if the compiler takes them without a warning.
function(axnorm_options_if_supported result)
  include(CheckCXXCompilerFlag)
  list(JOIN ARGN " " options)
  check_cxx_compiler_flag("-Werror ${options}" ${result})
  if(${result})
    target_compile_options(axnorm PRIVATE ${ARGN})
  endif()
endfunction()

# A frame of many pages must touch each, or it could step over a small stack's guard page and into
# the host's memory. Compilers for Windows always do that. GCC for Arm assumes a guard of 64 KB.
if(NOT WIN32)
  axnorm_options_if_supported(AXNORM_HAS_STACK_PROBES -fstack-clash-protection)
  axnorm_options_if_supported(AXNORM_HAS_GUARD_SIZE --param=stack-clash-protection-guard-size=12)
endif()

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
