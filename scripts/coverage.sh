#!/usr/bin/env bash
# Reports the lines of src/ that the tests and the fuzzers reach, and fails below 95% of them.
# The fuzzers start from the corpus that ./dev fuzz has built.
source "$(dirname "$0")/common.sh"
need_for_clang
build coverage

profiles=$PWD/build/coverage/profiles
rm -rf "$profiles"
export LLVM_PROFILE_FILE=$profiles/%m.profraw
run_tests coverage
run_fuzzers coverage 30

llvm-profdata merge -o "$profiles/merged" "$profiles"/*.profraw
data=(-instr-profile="$profiles/merged" build/coverage/tests/axnorm_tests src)
llvm-cov show -format=html -show-instantiations=false -output-dir=build/coverage/html "${data[@]}"
llvm-cov report -show-region-summary=false -show-branch-summary=false "${data[@]}" |
  awk '{print} $1 == "TOTAL" {lines = $NF + 0} END {exit lines < 95}'
echo "Line by line: build/coverage/html/index.html"
