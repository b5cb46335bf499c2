# `race`, and `ranks` if there is MPI. Both load libaxnorm at run time instead of linking it.

set(AXNORM_PEERS "" CACHE PATH "A prefix with oneDNN, libtorch or both, for the benchmark")

if(NOT BUILD_SHARED_LIBS OR NOT AXNORM_OPENMP)
  message(FATAL_ERROR "AXNORM_BENCH needs BUILD_SHARED_LIBS and AXNORM_OPENMP")
endif()
find_package(benchmark REQUIRED)
find_package(TBB CONFIG QUIET)
find_package(MPI COMPONENTS C QUIET)

add_library(bench_core STATIC
  cases/buffer.cc cases/case.cc cases/classes.cc cases/problem.cc cases/suites.cc
  contestants/copy.cc contestants/library.cc contestants/ours.cc contestants/passes.cc
  contestants/unfused.cc
  harness/accuracy.cc harness/agreement.cc harness/heat.cc harness/options.cc harness/process.cc
  harness/table.cc)
target_include_directories(bench_core PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(bench_core PRIVATE BENCH_DEFAULT_LIBRARY="$<TARGET_FILE:axnorm>")
target_link_libraries(bench_core
  PUBLIC benchmark::benchmark OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
  PRIVATE axnorm_highway)
axnorm_warnings(bench_core)
# Without -fno-builtin the loop could become a memcpy, which bypasses the cache on large sizes.
set_source_files_properties(contestants/copy.cc contestants/passes.cc PROPERTIES
  COMPILE_OPTIONS "-march=native;-fno-builtin")

add_executable(race race.cc)
target_link_libraries(race PRIVATE bench_core)
add_dependencies(race axnorm)
axnorm_warnings(race)

if(TBB_FOUND)
  target_sources(race PRIVATE contestants/tbb.cc)
  target_compile_definitions(race PRIVATE BENCH_TBB)
  target_link_libraries(race PRIVATE TBB::tbb)
endif()

# Adds contestants/<name>.cc to the race if the prefix has the first of the libraries in ARGN.
function(add_peer name)
  set(library ${AXNORM_PEERS}/lib/lib${ARGV1}.so)
  if(NOT EXISTS ${library})
    message(WARNING "The race goes without ${name}: there is no ${library}")
    return()
  endif()
  add_library(bench_${name} OBJECT contestants/${name}.cc)
  target_compile_features(bench_${name} PRIVATE cxx_std_20) # for libtorch's headers
  target_include_directories(bench_${name} SYSTEM PRIVATE ${AXNORM_PEERS}/include)
  target_link_libraries(bench_${name} PRIVATE bench_core PUBLIC ${ARGN})
  axnorm_warnings(bench_${name})
  string(TOUPPER BENCH_${name} macro)
  target_compile_definitions(race PRIVATE ${macro})
  target_link_libraries(race PRIVATE bench_${name})
endfunction()

if(AXNORM_PEERS)
  add_peer(onednn dnnl)
  add_peer(pytorch torch_cpu c10)
  # The prefix's own C++ and OpenMP runtimes then serve the whole process, axnorm included.
  target_link_options(race PRIVATE -L${AXNORM_PEERS}/lib LINKER:-rpath,${AXNORM_PEERS}/lib)
endif()

if(MPI_C_FOUND)
  add_executable(ranks ranks.cc)
  target_compile_definitions(ranks PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(ranks PRIVATE bench_core MPI::MPI_C)
  add_dependencies(ranks axnorm)
  axnorm_warnings(ranks)
endif()
