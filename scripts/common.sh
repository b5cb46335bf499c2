# shellcheck shell=bash
# What ./dev and its scripts share. Sourcing it moves to the root of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export LSAN_OPTIONS=suppressions=$PWD/scripts/leaks.supp:print_suppressions=0

is_installed() {
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2> /dev/null | grep -qx installed
}

# need PACKAGE...: installs those of these Debian packages, and of the build's own, that are missing.
need() {
  local package packages=(g++ cmake ninja-build libhwy-dev "$@") missing=() as_root=()
  if ! command -v apt-get > /dev/null; then
    echo "Not Debian or Ubuntu, so nothing is installed. This needs your system's equivalents of:"
    echo "  ${packages[*]}"
    return
  fi
  for package in "${packages[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing the missing packages: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

need_for_tests() { need catch2 pkg-config libtbb-dev libopenmpi-dev openmpi-bin; }
need_for_clang() { need catch2 clang libomp-dev libclang-rt-dev llvm; }

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING
  cmake --build "build/$preset" ${1:+--target "$@"}
}

# run_tests PRESET [CTEST_ARG...]
run_tests() {
  # Tests run side by side and ask for more threads than there are cores: idle ones must not spin.
  OMP_WAIT_POLICY=passive ctest --test-dir "build/$1" --output-on-failure --no-tests=error \
    --parallel "$(getconf _NPROCESSORS_ONLN)" "${@:2}"
}

fuzzers=(fuzz_valid fuzz_hostile)

# run_fuzzers PRESET SECONDS [LIBFUZZER_ARG...]
run_fuzzers() {
  local fuzzer status=0
  local -A pids
  trap 'jobs -p | xargs -r kill' EXIT # Background jobs do not hear Ctrl-C.
  for fuzzer in "${fuzzers[@]}"; do
    mkdir -p "build/corpus/$fuzzer"
    echo "$fuzzer: running for $2 seconds; the log is build/corpus/$fuzzer.log"
    OMP_WAIT_POLICY=passive "build/$1/fuzz/$fuzzer" -max_total_time="$2" -timeout=60 \
      -artifact_prefix="build/corpus/$fuzzer-" "${@:3}" "build/corpus/$fuzzer" \
      &> "build/corpus/$fuzzer.log" &
    pids[$fuzzer]=$!
  done
  for fuzzer in "${fuzzers[@]}"; do
    if wait "${pids[$fuzzer]}"; then
      echo "$fuzzer: $(tail -n 1 "build/corpus/$fuzzer.log")"
    else
      tail -n 80 "build/corpus/$fuzzer.log"
      status=1
    fi
  done
  return "$status"
}
