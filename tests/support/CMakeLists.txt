# Buffers, the reference and the case generator. Free of Catch2, so that any program can use them.
add_library(axnorm_test_support STATIC
  activations.cc buffer.cc call.cc case.cc compare.cc data.cc generator.cc gradients.cc hard_data.cc
  model.cc numbers.cc probe.cc reference.cc sets.cc system.cc)
target_include_directories(axnorm_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_features(axnorm_test_support PUBLIC cxx_std_17)
# The reference takes most of the suite's time, so it is optimized in every build type. Without
# contraction a seed gives the same data on every CPU.
target_compile_options(axnorm_test_support PRIVATE -O2 -ffp-contract=off)
target_link_libraries(axnorm_test_support PUBLIC axnorm::axnorm)
axnorm_warnings(axnorm_test_support)
