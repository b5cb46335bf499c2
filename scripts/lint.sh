#!/usr/bin/env bash
# Checks the C, C++ and shell code. ./dev python checks the Python.
source "$(dirname "$0")/common.sh"
need_for_tests
need_for_clang
need clang-format clang-tidy shellcheck libbenchmark-dev git

git ls-files -z '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
git ls-files -z dev .ci/run '*.sh' | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
cmake --preset lint --log-level=WARNING
run-clang-tidy -p build/lint -quiet
