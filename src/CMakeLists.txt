set(kernels
  kernels/loops/backward.cc
  kernels/loops/both_ways.cc
  kernels/loops/differentiate_rows.cc
  kernels/loops/differentiate_sets.cc
  kernels/loops/forward.cc
  kernels/loops/map_columns.cc
  kernels/loops/normalize_rows.cc
  kernels/loops/ragged.cc
  kernels/loops/sample.cc
  kernels/sets/results.cc
  kernels/sets/sets.cc
  kernels/sets/short_sets.cc
  kernels/sets/slots.cc
  kernels/steps/activate.cc
  kernels/steps/convert.cc
  kernels/steps/copy.cc
  kernels/steps/elementwise.cc
  kernels/steps/interleave.cc
  kernels/steps/transpose.cc
  kernels/table.cc)
# The sanitizer presets lighten their checks here, or the kernels would take a quarter of an hour to compile.
set(AXNORM_KERNEL_OPTIONS "" CACHE STRING "More compile options for the kernels alone, as a list")
mark_as_advanced(AXNORM_KERNEL_OPTIONS)
# At -O3, compilers copy the loops around every flag and unroll those over dimensions, for no speed.
set(level "$<$<AND:$<CXX_COMPILER_ID:GNU,Clang,AppleClang>,$<CONFIG:Release>>:-O2>")
set_source_files_properties(
  ${kernels} PROPERTIES COMPILE_OPTIONS "${level};${AXNORM_KERNEL_OPTIONS}")
set_source_files_properties(
  api/binder.cc api/views.cc plan/chooser.cc plan/cuts.cc plan/layout.cc plan/plan.cc plan/steps.cc
  run/box_copy.cc run/deviations.cc run/distances.cc run/extremes.cc run/hints.cc run/measure.cc
  run/output.cc run/panels.cc run/parameter_sums.cc run/place.cc run/project.cc run/rotation.cc
  run/schedule.cc run/slide.cc run/transfer.cc run/workspace.cc
  PROPERTIES COMPILE_OPTIONS "${level}")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # With IPA-RA, GCC 12 can return with the wide registers in use, which slows any SSE code that follows.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -fno-ipa-ra)
  # These loops span several cache lines, and are no faster for 16 kB of padding before them.
  set(loops ${kernels})
  list(FILTER loops INCLUDE REGEX "/loops/")
  set_property(SOURCE ${loops} APPEND PROPERTY COMPILE_OPTIONS -fno-align-loops)
  # Allocating registers loop by loop adds 20 kB of moves, and only forward's row kernel gains by it.
  list(REMOVE_ITEM loops kernels/loops/normalize_rows.cc)
  set_property(SOURCE ${loops} APPEND PROPERTY COMPILE_OPTIONS -fira-region=one)
  # An activation is one long chain for each vector, so those of a group have to be interleaved.
  set_property(SOURCE kernels/steps/activate.cc APPEND PROPERTY
    COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
  # Copying short segments takes loops of under 40 bytes, which lose a sixth across a cache line.
  set_property(SOURCE kernels/steps/copy.cc APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64:40)
endif()

# Layers, top to bottom. Each includes only those below it.
add_library(
  axnorm
  api/binder.cc
  api/calls.cc
  api/constructors.cc
  api/settings.cc
  api/small.cc
  api/views.cc
  run/box_copy.cc
  run/deviations.cc
  run/distances.cc
  run/error.cc
  run/extremes.cc
  run/float_mode.cc
  run/hints.cc
  run/measure.cc
  run/one_block.cc
  run/output.cc
  run/panels.cc
  run/parameter_sums.cc
  run/place.cc
  run/project.cc
  run/ranks.cc
  run/reduction.cc
  run/rotation.cc
  run/schedule.cc
  run/slide.cc
  run/stage.cc
  run/statistics.cc
  run/stream.cc
  run/strips.cc
  run/team.cc
  run/transfer.cc
  run/workspace.cc
  run/write.cc
  plan/chooser.cc
  plan/cuts.cc
  plan/fold.cc
  plan/layout.cc
  plan/nest.cc
  plan/plan.cc
  plan/steps.cc
  kernels/cpu.cc
  ${kernels})

target_include_directories(axnorm PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(axnorm PRIVATE AXNORM_VERSION="${PROJECT_VERSION}")
set_target_properties(axnorm PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(axnorm PRIVATE $<BUILD_INTERFACE:axnorm_highway>)
if(AXNORM_OPENMP)
  target_link_libraries(axnorm PRIVATE OpenMP::OpenMP_CXX)
endif()
