set(kernels
  kernels/apply.cc
  kernels/count.cc
  kernels/differentiate.cc
  kernels/gradient.cc
  kernels/measure.cc
  kernels/normalize.cc
  kernels/pipeline.cc
  kernels/pivots.cc
  kernels/sets.cc
  kernels/stage.cc
  kernels/table.cc)
# The sanitizer presets lighten their checks here, or the kernels would take a quarter of an hour to compile.
set(AXNORM_KERNEL_OPTIONS "" CACHE STRING "More compile options for the kernels alone, as a list")
mark_as_advanced(AXNORM_KERNEL_OPTIONS)
# At -O3, Clang copies loops around every flag, which takes the library past 2 MB for no speed.
set(kernel_level "$<$<AND:$<CXX_COMPILER_ID:Clang>,$<CONFIG:Release>>:-O2>")
set_source_files_properties(
  ${kernels} PROPERTIES COMPILE_OPTIONS "${kernel_level};${AXNORM_KERNEL_OPTIONS}")

# Layers, top to bottom. Each includes only those below it.
add_library(
  axnorm
  api/binder.cc
  api/calls.cc
  api/constructors.cc
  api/settings.cc
  api/shortcut.cc
  api/views.cc
  run/error.cc
  run/few_rows.cc
  run/float_mode.cc
  run/hints.cc
  run/panels.cc
  run/passes.cc
  run/ranks.cc
  run/schedule.cc
  run/stage.cc
  run/statistics.cc
  run/stream.cc
  run/team.cc
  run/transfer.cc
  run/worker.cc
  plan/grid.cc
  plan/plan.cc
  kernels/cpu.cc
  ${kernels})

target_include_directories(axnorm PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(axnorm PRIVATE AXNORM_VERSION="${PROJECT_VERSION}")
set_target_properties(axnorm PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(axnorm PRIVATE $<BUILD_INTERFACE:axnorm_highway>)
if(AXNORM_OPENMP)
  target_link_libraries(axnorm PRIVATE OpenMP::OpenMP_CXX)
endif()
