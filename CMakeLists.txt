cmake_minimum_required(VERSION 3.21)
project(axnorm VERSION 0.1.0 LANGUAGES C CXX)

option(AXNORM_OPENMP "Spread work over cores with OpenMP" ON)

find_package(hwy 1.0.3 REQUIRED)
add_subdirectory(src)
