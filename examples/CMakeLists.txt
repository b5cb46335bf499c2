# Every example checks its own result, so each is also a test.

function(axnorm_example source)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE axnorm::axnorm m ${ARGN})
  axnorm_warnings(${name})
endfunction()

function(axnorm_example_test name)
  add_test(NAME example_${name} COMMAND ${name})
  set_tests_properties(example_${name} PROPERTIES LABELS example)
endfunction()

foreach(name demo train add_rms_norm stream_statistics)
  axnorm_example(${name}.c)
  axnorm_example_test(${name})
endforeach()

target_compile_definitions(demo PRIVATE _POSIX_C_SOURCE=200112L) # For clock_gettime.
if(AXNORM_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  target_link_libraries(demo PRIVATE OpenMP::OpenMP_C) # Only to print the number of threads.
endif()

if(CMAKE_USE_PTHREADS_INIT)
  axnorm_example(engine_workers.c Threads::Threads)
  axnorm_example_test(engine_workers)
endif()

find_package(TBB CONFIG QUIET)
if(TBB_FOUND)
  axnorm_example(tbb_pool.cc TBB::tbb)
  axnorm_example_test(tbb_pool)
else()
  message(STATUS "axnorm: no oneTBB, so no thread pool example")
endif()

include(${PROJECT_SOURCE_DIR}/cmake/mpi.cmake)
if(MPI_FOUND)
  axnorm_example(sync_batch_norm.c MPI::MPI_C)
  axnorm_mpi_test(example_sync_batch_norm 3 $<TARGET_FILE:sync_batch_norm>)
endif()
