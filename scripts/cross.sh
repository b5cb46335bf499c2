#!/usr/bin/env bash
# Runs the tests on other CPUs under qemu, and with other compilers and dependencies.
# Usage: cross.sh [reduced | PART...], where a PART is x86, arm, clang, no-openmp or newest.
# It needs an x86-64 machine, and micromamba for `newest`.
source "$(dirname "$0")/common.sh"

parts=("$@")
(($# > 0)) || parts=(x86 arm clang no-openmp newest)
# Each is qemu's name for a CPU, then the best ISA that the library must find on it.
x86_cpus=(Haswell:avx2 Nehalem:sse4 qemu64:portable)
# Another vendor, and CPUs that lack one feature of a target. Only the choice is tested on these.
odd_x86_cpus=(Dhyana:avx2 'Haswell,-'{f16c,fma,avx,avx2,bmi2,xsave}:sse4
  'Nehalem,-'{popcnt,sse4.2}:portable)
arm_cpus=(cortex-a72:neon 'max,sve128=on:sve' 'max,sve256=on:sve' 'max,sve512=on:sve')
scale=0.1 # of the random cases: emulated vectors are tens of times slower
if [[ $* == reduced ]]; then
  parts=(x86 arm)
  x86_cpus=(qemu64:portable)
  arm_cpus=(cortex-a72:neon 'max,sve256=on:sve')
  scale=0.02
fi
export AXNORM_TEST_SCALE=${AXNORM_TEST_SCALE:-$scale}

# emulate PRESET EMULATOR... CPU:ISA
emulate() {
  local target=${*: -1}
  local qemu=("${@:2:$#-2}" -cpu "${target%:*}")
  # The suite tests the ISAs that are offered. This call is refused if the expected one is not.
  AXNORM_ISA=${target#*:} "${qemu[@]}" "build/$1/examples/add_rms_norm" > /dev/null
  OMP_WAIT_POLICY=passive "${qemu[@]}" "build/$1/tests/axnorm_tests" 2>&1 | sed "s/^/$target: /"
}
export -f emulate

# emulate_each PRESET EMULATOR...: side by side, for each CPU:ISA on the standard input.
emulate_each() {
  xargs -n 1 -P "$(nproc)" bash -euo pipefail -c 'emulate "$@"' emulate "$@"
}

for part in "${parts[@]}"; do
  case $part in
    x86)
      need_for_tests
      need qemu-user
      build test axnorm_tests add_rms_norm best_isa
      for target in "${odd_x86_cpus[@]}"; do
        echo -n "$target: "
        qemu-x86_64 -cpu "${target%:*}" build/test/tests/host/best_isa "${target#*:}" 2> /dev/null
      done
      emulate_each test qemu-x86_64 <<< "${x86_cpus[*]}"
      ;;
    arm)
      need catch2 qemu-user g++-aarch64-linux-gnu
      build aarch64 axnorm_tests axnorm_host_tests add_rms_norm
      root=/usr/aarch64-linux-gnu
      # SVE's longest vectors, 256 bytes.
      qemu-aarch64 -L $root -E LD_LIBRARY_PATH=$root/lib -cpu max,sve-default-vector-length=256 \
        build/aarch64/tests/host/axnorm_host_tests '[vector_length]'
      emulate_each aarch64 qemu-aarch64 -L $root -E LD_LIBRARY_PATH=$root/lib <<< "${arm_cpus[*]}"
      ;;
    clang | no-openmp | newest)
      need_for_tests
      need_for_clang
      if [[ $part == newest && ! -d build/newest-env ]]; then
        micromamba create --yes --prefix "$PWD/build/newest-env" \
          --override-channels --channel conda-forge libhwy catch2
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
