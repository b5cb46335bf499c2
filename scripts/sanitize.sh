#!/usr/bin/env bash
# Runs the tests under sanitizers. Usage: sanitize.sh [asan|tsan]; both by default.
# AXNORM_ASAN_KERNEL_OPTIONS is a CMake list of more compile options for the kernels under ASan.
source "$(dirname "$0")/common.sh"
need_for_clang
(($# > 0)) || set -- asan tsan

export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
for preset in "$@"; do
  build "$preset"
  run_tests "$preset"
done
