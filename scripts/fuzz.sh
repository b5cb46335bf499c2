#!/usr/bin/env bash
# Runs the fuzzers side by side under ASan and UBSan. Usage: fuzz.sh [SECONDS [LIBFUZZER_ARG...]]
# The corpus grows in build/corpus from run to run, and a failing input is saved beside it.
source "$(dirname "$0")/common.sh"
need_for_clang
seconds=${1:-60}
shift || true
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "fuzz: expected a number of seconds, got '$seconds'" >&2
  exit 2
fi

build asan "${fuzzers[@]}"
run_fuzzers asan "$seconds" "$@"
