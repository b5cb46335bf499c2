if(AXNORM_FUZZ)
  # Only the library's branches should guide the fuzzers, and tracing the reference's is slow.
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

add_subdirectory(support)

find_package(Catch2 REQUIRED)

# The test files hold no hot loops, and optimizing Catch's macros would triple the build time.
add_compile_options(-O0)

add_library(axnorm_test_harness STATIC answers.cc harness.cc)
target_compile_definitions(axnorm_test_harness PUBLIC AXNORM_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(axnorm_test_harness PUBLIC axnorm_test_support Threads::Threads)
# Version 2 need not come compiled, and a cross build finds the one for the build machine.
if(Catch2_VERSION_MAJOR EQUAL 2 AND (CMAKE_CROSSCOMPILING OR NOT TARGET Catch2::Catch2WithMain))
  target_sources(axnorm_test_harness PRIVATE catch2_main.cc)
  target_link_libraries(axnorm_test_harness PUBLIC Catch2::Catch2)
else()
  target_link_libraries(axnorm_test_harness PUBLIC Catch2::Catch2WithMain)
endif()
if(AXNORM_OPENMP)
  target_link_libraries(axnorm_test_harness PUBLIC OpenMP::OpenMP_CXX)
endif()
axnorm_warnings(axnorm_test_harness)

add_executable(axnorm_tests
  activation_test.cc api_test.cc bounds_test.cc conversion_test.cc fusion_test.cc guest_test.cc
  known_answers_test.cc large_output_test.cc quantized_test.cc random_test.cc
  range_test.cc ranks_test.cc real_data_test.cc reference_test.cc refusal_test.cc same_bits_test.cc
  size_test.cc streaming_test.cc worst_inputs_test.cc)
set_property(SOURCE api_test.cc
  PROPERTY COMPILE_DEFINITIONS AXNORM_EXPECTED_VERSION="${PROJECT_VERSION}")
set_property(SOURCE guest_test.cc
  PROPERTY COMPILE_DEFINITIONS AXNORM_RELEASE_BUILD=$<CONFIG:Release>)
target_link_libraries(axnorm_tests PRIVATE axnorm_test_harness)
target_precompile_headers(axnorm_tests PRIVATE harness.h) # Catch is a third of each file's time.
axnorm_warnings(axnorm_tests)

# These look below the C API, and so take the library's objects.
add_executable(axnorm_engine_tests $<TARGET_OBJECTS:axnorm>
  engine/batched_sets_test.cc engine/copies_test.cc engine/loops_test.cc engine/masks_test.cc
  engine/pivots_test.cc engine/plan_test.cc engine/planned.cc engine/slide_test.cc
  engine/steps_test.cc engine/stores_test.cc engine/strips_test.cc engine/unzip_test.cc)
target_include_directories(axnorm_engine_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(axnorm_engine_tests PRIVATE axnorm_test_harness ${CMAKE_DL_LIBS})
axnorm_warnings(axnorm_engine_tests)
foreach(tag loops masks pivots plan steps stores unzip)
  add_test(NAME ${tag} COMMAND axnorm_engine_tests "[${tag}]")
endforeach()

# ThreadSanitizer's operator new cannot be replaced, and these tests give it nothing to watch.
# Nor can a DLL's.
if(NOT "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}" MATCHES "sanitize=thread"
   AND NOT (WIN32 AND BUILD_SHARED_LIBS))
  add_executable(axnorm_resource_tests resource_test.cc)
  target_link_libraries(axnorm_resource_tests PRIVATE axnorm_test_harness)
  axnorm_warnings(axnorm_resource_tests)
  add_test(NAME resources COMMAND axnorm_resource_tests)
endif()

# A search like the fuzzers', but it wants an optimized build and no particular compiler.
add_executable(axnorm_hunt ../fuzz/hunt.cc)
target_link_libraries(axnorm_hunt PRIVATE axnorm_test_support)
axnorm_warnings(axnorm_hunt)

# One CTest entry per tag. Nothing runs at build time, so this works under an emulator too.
foreach(tag activation api bounds conversion fusion guest known large_output pool quantized
    random range ranks real_data reference refusal same_bits size streaming unknown_isa worst)
  add_test(NAME ${tag} COMMAND axnorm_tests "[${tag}]")
endforeach()
set_tests_properties(unknown_isa PROPERTIES ENVIRONMENT AXNORM_ISA=Z80)
if(AXNORM_OPENMP)
  add_test(NAME fewer_threads COMMAND axnorm_tests "[fewer_threads]")
  set_tests_properties(fewer_threads PROPERTIES ENVIRONMENT OMP_THREAD_LIMIT=3)
endif()

# WASI has no threads, floating-point modes or 64-bit addresses.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "wasm32")
  set_source_files_properties(guest_test.cc ranks_test.cc size_test.cc PROPERTIES HEADER_FILE_ONLY ON)
  set_tests_properties(guest ranks size PROPERTIES DISABLED ON)
endif()
