#!/usr/bin/env bash
# Runs the tests on other CPUs and systems, and with other compilers and dependencies.
# Usage: cross.sh [reduced | PART...]. It needs an x86-64 machine, and for some parts micromamba.
source "$(dirname "$0")/common.sh"

all_parts=(x86 arm windows macos wasm riscv clang no-openmp newest)
parts=("$@")
(($# > 0)) || parts=("${all_parts[@]}")
# Each is qemu's name for a CPU, then the best ISA that the library must find on it.
x86_cpus=(Haswell:avx2 Nehalem:sse4 qemu64:portable)
arm_cpus=(cortex-a72:neon 'max,sve'{128,256,512}'=on:sve')
riscv_cpus=(rv64:portable 'rv64,v=true,vext_spec=v1.0,vlen='{128,512}:rvv)
# Another vendor, and CPUs that lack one feature of a target. Only the choice is tested on these.
odd_x86_cpus=(Dhyana:avx2 'Haswell,-'{f16c,fma,avx,avx2,bmi2,xsave}:sse4
  'Nehalem,-'{popcnt,sse4.2}:portable)
scale=0.1 # of the random cases: emulated vectors are tens of times slower
export emulated_tests='~[.]'
sample='[random]~*large,[worst],[activation],[bounds]' # a tenth of the time of them all
if [[ $* == reduced ]]; then
  parts=(x86 arm windows-reduced macos-reduced)
  x86_cpus=(qemu64:portable)
  arm_cpus=(cortex-a72:neon 'max,sve256=on:sve')
  scale=0.02
  emulated_tests=$sample
fi
export AXNORM_TEST_SCALE=${AXNORM_TEST_SCALE:-$scale}
# Unoptimized kernels for one ISA compile in seconds, and show most of what a port can break.
quick=(-DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-DAXNORM_STATIC_TARGET_ONLY)

fail() {
  echo "cross: $*" >&2
  exit 1
}

# emulate PRESET EMULATOR... CPU:ISA
emulate() {
  local target=${*: -1}
  local qemu=("${@:2:$#-2}" -cpu "${target%:*}")
  {
    "${qemu[@]}" "build/$1/tests/host/best_isa" "${target#*:}"
    OMP_WAIT_POLICY=passive "${qemu[@]}" "build/$1/tests/axnorm_tests" "$emulated_tests"
    OMP_WAIT_POLICY=passive "${qemu[@]}" "build/$1/tests/axnorm_engine_tests" '[loops],[masks]'
  } 2>&1 | sed "s/^/$target: /"
}
export -f emulate

# emulate_each PRESET EMULATOR...: side by side, for each CPU:ISA on the standard input.
emulate_each() {
  xargs -n 1 -P "$(nproc)" bash -euo pipefail -c 'emulate "$@"' emulate "$@"
}

# from_conda FOLDER PACKAGE...
from_conda() {
  [[ -d build/$1 ]] ||
    micromamba create --yes --prefix "$PWD/build/$1" --override-channels --channel conda-forge "${@:2}"
}

# Highway and Catch2 alone: the rest of /usr/include would mislead a compiler for another system.
need_headers() {
  need catch2
  mkdir -p build/headers/{include,lib/cmake}
  ln -sf /usr/include/{hwy,catch2} build/headers/include
  ln -sf /usr/lib/libCatch2WithMain.a build/headers/lib # never linked, but its package looks for it
  cp -R /usr/lib/cmake/Catch2 build/headers/lib/cmake
}

# build_in FOLDER PRESET CMAKE_ARG...
build_in() {
  cmake -B "build/$1" --preset "$2" --log-level=WARNING "${@:3}"
  cmake --build "build/$1"
}

# expect_exports PREFIX: the names on the standard input are the header's functions, and no others.
expect_exports() {
  diff <(sed -nE "s/^AXN_API [^(]*(axn_\w+)\(.*/$1\1/p" include/axnorm.h | sort) <(sort) ||
    fail "the library's exports differ from the header's functions"
}

x86() {
  need_for_tests
  need qemu-user
  build test axnorm_tests axnorm_engine_tests best_isa
  for target in "${odd_x86_cpus[@]}"; do
    echo -n "$target: "
    qemu-x86_64 -cpu "${target%:*}" build/test/tests/host/best_isa "${target#*:}" 2> /dev/null
  done
  emulate_each test qemu-x86_64 <<< "${x86_cpus[*]}"
}

arm() {
  local qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib)
  need catch2 qemu-user g++-aarch64-linux-gnu
  build aarch64 axnorm_tests axnorm_engine_tests axnorm_host_tests best_isa
  # SVE's longest vectors, 256 bytes.
  "${qemu[@]}" -cpu max,sve-default-vector-length=256 \
    build/aarch64/tests/host/axnorm_host_tests '[vector_length]'
  emulate_each aarch64 "${qemu[@]}" <<< "${arm_cpus[*]}"
}

# on_wine FOLDER CTEST_ARG...
on_wine() {
  local runtimes
  runtimes=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-file-name=libstdc++-6.dll)")
  export WINEPREFIX=$PWD/build/wine WINEDEBUG=-all
  export WINEPATH="$PWD/build/$1/src;$runtimes;/usr/x86_64-w64-mingw32/lib"
  mkdir -p "$WINEPREFIX"
  wineserver --persistent=30 # or a test could start just as the server leaves
  [[ -d $WINEPREFIX/drive_c ]] || wineboot --init
  run_tests "$@"
  wineserver --kill || true # it fails if the server has already left
  wineserver --wait
}

# windows_dll FOLDER CMAKE_ARG...
windows_dll() {
  need g++-mingw-w64-x86-64-posix wine wine64
  need_headers
  build_in "$1" windows -DBUILD_SHARED_LIBS=ON "${@:2}"
  x86_64-w64-mingw32-objdump -p "build/$1/src/libaxnorm.dll" |
    sed -nE '/Name Pointer\] Table/,/^$/s/^\s+\[ *[0-9]+\] //p' | expect_exports ''
  on_wine "$1"
}

windows() {
  windows_dll windows
  build_in windows windows -DBUILD_SHARED_LIBS=OFF
  on_wine windows
}

windows-reduced() {
  windows_dll windows-reduced "${quick[@]}" -DBUILD_TESTING=OFF -DAXNORM_EXAMPLES=ON
}

# macos_build FOLDER CPU CMAKE_ARG...
macos_build() {
  local tool
  need python3-pip
  from_conda highway-1.2.0 --no-deps libhwy=1.2.0 # the version that a Mac without Highway downloads
  [[ -d build/zig/ziglang ]] || /usr/bin/python3 -m pip install --quiet --target build/zig ziglang==0.17.1
  mkdir -p build/zig/wrappers
  for tool in cc c++ ar ranlib; do
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$PWD/build/zig/ziglang/zig" "$tool" \
      > "build/zig/wrappers/$tool"
    chmod +x "build/zig/wrappers/$tool"
  done
  export ZIG_GLOBAL_CACHE_DIR=$PWD/build/zig/cache ZIG_LOCAL_CACHE_DIR=$PWD/build/zig/cache
  build_in "$1" macos -DMACOS_CPU="$2" "${@:3}"
}

macos() {
  need llvm
  for cpu in aarch64 x86_64; do
    macos_build "macos-$cpu" "$cpu"
    # Zig adds its linker's symbols and its static C++ runtime's new and delete, and cannot hide them.
    llvm-nm --extern-only --defined-only --just-symbol-name "build/macos-$cpu/src/libaxnorm.dylib" |
      grep -vE '^(___dso_handle$|__mh_dylib_header$|__Z(nw|na|dl|da))' | expect_exports _
  done
}

macos-reduced() {
  macos_build macos-reduced aarch64 -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=OFF \
    -DAXNORM_EXAMPLES=OFF
}

wasm() {
  need clang-19 lld-19 wasi-libc lib{c++,c++abi,clang-rt}-19-dev-wasm32 nodejs
  need_headers
  from_conda highway-1.2.0 --no-deps libhwy=1.2.0
  build wasm
  run_tests wasm
}

riscv() {
  need clang-19 lld-19 libstdc++-12-dev-riscv64-cross qemu-user
  need_headers
  from_conda highway-1.4.0 --no-deps libhwy=1.4.0
  build riscv axnorm_tests axnorm_engine_tests best_isa
  emulated_tests=$sample AXNORM_TEST_SCALE=0.02 emulate_each riscv qemu-riscv64 \
    -L /usr/riscv64-linux-gnu -E LD_LIBRARY_PATH=/usr/riscv64-linux-gnu/lib <<< "${riscv_cpus[*]}"
}

# natively PRESET
natively() {
  need_for_tests
  need_for_clang
  build "$1"
  run_tests "$1"
}

clang() { natively clang; }
no-openmp() { natively no-openmp; }

newest() {
  from_conda newest-env libhwy catch2
  natively newest
}

for part in "${parts[@]}"; do
  [[ " ${all_parts[*]} windows-reduced macos-reduced " == *" $part "* ]] ||
    fail "expected reduced or some of: ${all_parts[*]}; got '$part'"
  "$part"
done
