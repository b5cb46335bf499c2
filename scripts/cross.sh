#!/usr/bin/env bash
# Runs the tests on other CPUs under qemu, and with other compilers and dependencies.
# Usage: cross.sh [reduced | PART...], where a PART is x86, arm, clang, no-openmp or newest.
# It needs an x86-64 machine, and micromamba for `newest`.
source "$(dirname "$0")/common.sh"

parts=("$@")
(($# > 0)) || parts=(x86 arm clang no-openmp newest)
x86_cpus=(Haswell Nehalem qemu64)
arm_cpus=(cortex-a72 'max,sve128=on' 'max,sve256=on' 'max,sve512=on')
scale=0.1 # of the random cases: emulated vectors are tens of times slower
if [[ $* == reduced ]]; then
  parts=(x86 arm)
  x86_cpus=(qemu64)
  arm_cpus=(cortex-a72 'max,sve256=on')
  scale=0.02
fi

# emulate PRESET CPU EMULATOR...
emulate() {
  echo "== $2"
  AXNORM_TEST_SCALE=${AXNORM_TEST_SCALE:-$scale} OMP_WAIT_POLICY=passive \
    "${@:3}" -cpu "$2" "build/$1/tests/axnorm_tests"
}

for part in "${parts[@]}"; do
  case $part in
    x86)
      need_for_tests
      need qemu-user
      build test axnorm_tests
      for cpu in "${x86_cpus[@]}"; do emulate test "$cpu" qemu-x86_64; done
      ;;
    arm)
      need catch2 qemu-user g++-aarch64-linux-gnu
      build aarch64 axnorm_tests
      root=/usr/aarch64-linux-gnu
      for cpu in "${arm_cpus[@]}"; do
        emulate aarch64 "$cpu" qemu-aarch64 -L $root -E LD_LIBRARY_PATH=$root/lib
      done
      ;;
    clang | no-openmp | newest)
      need_for_tests
      need_for_clang
      if [[ $part == newest && ! -d build/newest-env ]]; then
        micromamba create --yes --prefix "$PWD/build/newest-env" --channel conda-forge libhwy catch2
      fi
      build "$part"
      run_tests "$part"
      ;;
    *)
      echo "cross: expected reduced, x86, arm, clang, no-openmp or newest, got '$part'" >&2
      exit 2
      ;;
  esac
done
