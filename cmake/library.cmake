# How the target that src/ defines is compiled and linked, and its outward face: its header, its
# soname and what it exports.

include(CheckCXXCompilerFlag)

add_library(axnorm::axnorm ALIAS axnorm)
axnorm_warnings(axnorm)
target_include_directories(axnorm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(axnorm PRIVATE Threads::Threads)
if(AXNORM_OPENMP)
  target_sources(axnorm PRIVATE ${PROJECT_SOURCE_DIR}/src/run/process.cc)
  target_link_libraries(axnorm PRIVATE ${CMAKE_DL_LIBS})
endif()

set_target_properties(axnorm PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 0 # Goes up when a line of tests/abi/abi.txt changes or goes, and only then.
  DEFINE_SYMBOL "" # The same objects serve a shared and a static library.
  POSITION_INDEPENDENT_CODE ON) # So that the static library can go into a shared one.

# The error bounds and the same-bits promise need each operation rounded as it is written, even if
# a parent project builds with -ffast-math.
if(MSVC)
  target_compile_options(axnorm PRIVATE /fp:precise /GR- /bigobj)
else()
  target_compile_options(axnorm PRIVATE -fno-fast-math -ffp-contract=off -fno-exceptions -fno-rtti)
endif()

# Adds the option if the compiler takes it without a warning.
function(axnorm_option_if_supported result option)
  check_cxx_compiler_flag("-Werror ${option}" ${result})
  if(${result})
    target_compile_options(axnorm PRIVATE ${option})
  endif()
endfunction()

# A frame of many pages must touch each, or it could step over a small stack's guard page and into
# the host's memory. Compilers for Windows always do that. GCC for Arm assumes a guard of 64 KB.
if(NOT WIN32)
  axnorm_option_if_supported(AXNORM_HAS_STACK_PROBES -fstack-clash-protection)
  axnorm_option_if_supported(AXNORM_HAS_GUARD_SIZE --param=stack-clash-protection-guard-size=12)
endif()

# GCC for x86 would clear and copy structs with string instructions, which are slow to start.
axnorm_option_if_supported(AXNORM_HAS_STRING_STRATEGY -mstringop-strategy=libcall)

# Padding before functions and the targets of jumps is 4% of the library, and gains nothing outside
# loops.
axnorm_option_if_supported(AXNORM_HAS_JUMP_ALIGNMENT -fno-align-jumps)
axnorm_option_if_supported(AXNORM_HAS_FUNCTION_ALIGNMENT -fno-align-functions)

# GCC for Windows spills AVX vectors with aligned moves, to a stack that it does not align. It also
# relies on the registers that its own copy of a template leaves alone, though the linker may keep
# another file's copy.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(axnorm PRIVATE -Wa,-muse-unaligned-vector-move -fno-ipa-ra)
endif()

# Hidden visibility alone still exports instantiations of libstdc++'s templates, and Windows does
# not know it.
if(NOT BUILD_SHARED_LIBS)
  return()
elseif(WIN32)
  set(header ${PROJECT_SOURCE_DIR}/include/axnorm.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} declarations)
  string(REGEX MATCHALL "\nAXN_API [^(]*" functions "${declarations}")
  list(TRANSFORM functions REPLACE ".*[ *]" "\n")
  list(JOIN functions "" functions)
  file(CONFIGURE OUTPUT axnorm.def CONTENT "EXPORTS${functions}\n")
  target_sources(axnorm PRIVATE ${PROJECT_BINARY_DIR}/axnorm.def)
elseif(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  set(version_script ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(axnorm PRIVATE LINKER:--version-script=${version_script})
  set_property(TARGET axnorm APPEND PROPERTY LINK_DEPENDS ${version_script})
endif()
