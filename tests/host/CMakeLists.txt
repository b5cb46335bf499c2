# The library in hosts that are hard on it: plug-ins, small stacks and odd CPUs.

add_executable(best_isa best_isa.c)
target_link_libraries(best_isa PRIVATE axnorm::axnorm)
axnorm_warnings(best_isa)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "wasm32")
  add_executable(beats_plain_loop beats_plain_loop.c)
  target_link_libraries(beats_plain_loop PRIVATE axnorm::axnorm)
  target_compile_definitions(beats_plain_loop PRIVATE _POSIX_C_SOURCE=200112L) # For clock_gettime.
  axnorm_warnings(beats_plain_loop)
  add_test(NAME host_simd128 COMMAND best_isa simd128)
  add_test(NAME host_beats_plain_loop COMMAND beats_plain_loop)
  set_tests_properties(host_beats_plain_loop PROPERTIES RUN_SERIAL ON)
endif()

add_executable(axnorm_host_tests idle_test.cc vector_length_test.cc)
target_compile_options(axnorm_host_tests PRIVATE -O0) # Catch's macros are slow to optimize.
target_link_libraries(axnorm_host_tests PRIVATE axnorm_test_harness)
axnorm_warnings(axnorm_host_tests)

function(axnorm_host_test tag)
  add_test(NAME host_${tag} COMMAND axnorm_host_tests "[${tag}]")
  set_tests_properties(host_${tag} PROPERTIES LABELS host TIMEOUT 120)
endfunction()
axnorm_host_test(idle)
axnorm_host_test(vector_length)

# Sanitizers take over the heap, the stack and the loader.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CMAKE_CROSSCOMPILING
   OR "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}" MATCHES "sanitize")
  return()
endif()

target_sources(axnorm_host_tests PRIVATE stack_test.cc)
if(CMAKE_BUILD_TYPE MATCHES "Rel") # Unoptimized frames are far larger.
  axnorm_host_test(stack_need)
endif()
if(AXNORM_HAS_STACK_PROBES)
  axnorm_host_test(stack_guard)
endif()

add_library(plugin MODULE plugin.c)
target_link_libraries(plugin PRIVATE axnorm::axnorm)
axnorm_warnings(plugin)

add_executable(plugin_host plugin_host.c)
target_include_directories(plugin_host PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(plugin_host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
axnorm_warnings(plugin_host)

set(scenarios reload reload_after_errors fork_after_unloading full_heap)
set(gnu_openmp 0)
if(AXNORM_OPENMP AND "gomp" IN_LIST OpenMP_CXX_LIB_NAMES)
  set(gnu_openmp 1)
  list(APPEND scenarios fork_after_openmp fork_before_openmp)
endif()
target_compile_definitions(plugin_host PRIVATE _GNU_SOURCE GNU_OPENMP=${gnu_openmp})

foreach(scenario IN LISTS scenarios)
  add_test(NAME host_${scenario} COMMAND plugin_host $<TARGET_FILE:plugin> ${scenario})
  # Only workers that spin run into code that has been unloaded.
  set_tests_properties(host_${scenario} PROPERTIES
    LABELS host ENVIRONMENT "OMP_NUM_THREADS=2" ENVIRONMENT_MODIFICATION OMP_WAIT_POLICY=unset:)
endforeach()
