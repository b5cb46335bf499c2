#!/usr/bin/env bash
# Checks the C, C++ and shell code. ./dev python checks the Python.
source "$(dirname "$0")/common.sh"
need_for_tests
need_for_clang
need clang-format clang-tidy shellcheck libbenchmark-dev git python3-dev python3-pip

git ls-files -z '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
git grep -lz '^#!/usr/bin/env bash' -- ':!*.md' |
  xargs -0 shellcheck --check-sourced --external-sources --source-path=SCRIPTDIR

# The Python extension cannot be parsed without nanobind's headers, which Debian 12 does not have.
[[ -d build/lint/nanobind ]] || /usr/bin/python3 -m pip install --quiet --target build/lint nanobind
cmake --preset lint --log-level=WARNING
run-clang-tidy -p build/lint -quiet '^(?!.*/build/lint/)'
