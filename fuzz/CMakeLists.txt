# The library must be compiled with -fsanitize=fuzzer-no-link, as the asan preset does, for the
# fuzzers to see which of its branches an input takes.
foreach(fuzzer fuzz_valid fuzz_hostile)
  add_executable(${fuzzer} ${fuzzer}.cc)
  target_link_libraries(${fuzzer} PRIVATE axnorm_test_support)
  target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  axnorm_warnings(${fuzzer})
endforeach()
