# OpenMP is on by default where the compiler has it. Asking for it makes its absence an error.

if(NOT DEFINED AXNORM_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
endif()
option(AXNORM_OPENMP "Spread work over cores with OpenMP" ${OpenMP_CXX_FOUND})

if(AXNORM_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
else()
  message(STATUS "axnorm: without OpenMP, so calls run on one thread or on the caller's pool. "
    "With a compiler that has it, pass -DAXNORM_OPENMP=ON.")
endif()
