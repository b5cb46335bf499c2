add_subdirectory(support)

find_package(Catch2 REQUIRED)
find_package(Threads REQUIRED)

# The test files hold no hot loops, and optimizing Catch's macros would triple the build time.
add_compile_options(-O0)

add_library(axnorm_test_harness STATIC harness.cc)
target_compile_definitions(axnorm_test_harness PUBLIC AXNORM_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(axnorm_test_harness PUBLIC axnorm_test_support Threads::Threads)
if(Catch2_VERSION_MAJOR EQUAL 2)
  target_sources(axnorm_test_harness PRIVATE catch2_main.cc)
  target_link_libraries(axnorm_test_harness PUBLIC Catch2::Catch2)
else()
  target_link_libraries(axnorm_test_harness PUBLIC Catch2::Catch2WithMain)
endif()
axnorm_warnings(axnorm_test_harness)

add_executable(axnorm_tests random_test.cc reference_test.cc)
target_link_libraries(axnorm_tests PRIVATE axnorm_test_harness)
axnorm_warnings(axnorm_tests)

# One CTest entry per tag. Nothing runs at build time, so this works under an emulator too.
foreach(tag random reference)
  add_test(NAME ${tag} COMMAND axnorm_tests "[${tag}]")
endforeach()
