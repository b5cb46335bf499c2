#!/usr/bin/env bash
# Uses axnorm the ways a user would. CC, CXX and VERSION come from the environment.
#   check.sh installed BUILD_DIR              install that build, move it, and link to it
#   check.sh subdirectory HEADERS [ARG...]    build it statically inside a project that has its own
#                                             copy of Highway's HEADERS, then as above
#   check.sh bare HEADERS                     configure it on a system without Highway and OpenMP
#   check.sh shared LIBRARY                   its exports, its dependencies and its size
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

run_consumer() {
  local output
  output=$("$1")
  [[ $output == "$VERSION: -1.0000 1.0000" ]] || fail "$1 printed '$output'"
}

# with_cmake BUILD_DIR CMAKE_ARG...
with_cmake() {
  cmake -S "$here/consumer" -B "$@"
  cmake --build "$1"
  run_consumer "$1/consumer"
}

# with_pkg_config COMPILER FLAG...
with_pkg_config() {
  local flags
  read -ra flags <<< "$(pkg-config --cflags --libs "axnorm = $VERSION")"
  "$@" -Wall -Wextra -Wpedantic -Werror "$here/consumer/main.c" -x none "${flags[@]}" \
    -o "$scratch/program"
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir axnorm) run_consumer "$scratch/program"
}

installed() {
  local prefix=$scratch/moved
  cmake --install "$1" --prefix "$scratch/original"
  mv "$scratch/original" "$prefix"
  [[ -f $prefix/include/axnorm_mpi.h ]] || fail "the MPI adapter is not installed"
  [[ -f $prefix/share/doc/axnorm/notices/highway.txt ]] || fail "Highway's notice is not installed"
  if grep -rIF -e "$scratch/original" -e "$1" -e "${here%/tests/install}/include" "$prefix"; then
    fail "an installed file holds a path of the build"
  fi

  PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name axnorm.pc)")
  export PKG_CONFIG_PATH
  with_pkg_config "$CC" -x c -std=c99
  with_pkg_config "$CXX" -x c++ -std=c++11
  with_cmake "$scratch/c" -DLANGUAGE=C -DCMAKE_PREFIX_PATH="$prefix"
  with_cmake "$scratch/cxx" -DLANGUAGE=CXX -DCMAKE_PREFIX_PATH="$prefix"
}

# copy_highway HEADERS: stands in for Highway's source tree, with the target that it defines.
copy_highway() {
  mkdir "$scratch/highway"
  cp -RL "$1/hwy" "$scratch/highway"
  cp "$here/consumer/highway.cmake" "$scratch/highway/CMakeLists.txt"
}

subdirectory() {
  copy_highway "$1"
  # Linking is the subject here, so unoptimized kernels for one ISA will do, and compile quickly.
  with_cmake "$scratch/parent" -DLANGUAGE=CXX -DAXNORM_SOURCE="$here/../.." -DAXNORM_INSTALL=ON \
    -DCMAKE_CXX_FLAGS=-DAXNORM_STATIC_TARGET_ONLY -DHIGHWAY_BEFORE="$scratch/highway" \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}"
  grep -qF "$scratch/highway" "$scratch/parent/compile_commands.json" ||
    fail "it does not use its parent's Highway"
  [[ -f $scratch/parent/axnorm/src/libaxnorm.a ]] || fail "a subproject should be static by default"
  installed "$scratch/parent"
}

bare() {
  copy_highway "$1"
  # The first folder stands in for axnorm's download.
  local configure=(cmake -S "$here/consumer" -B "$scratch/parent" -DLANGUAGE=CXX
    -DFETCHCONTENT_SOURCE_DIR_AXNORM_HIGHWAY="$scratch/highway" -DHIGHWAY_AFTER="$scratch/highway"
    -DAXNORM_SOURCE="$here/../.." -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON)
  "${configure[@]}" | tee "$scratch/log"
  grep -q 'axnorm: without OpenMP' "$scratch/log" || fail "it does not say that it has no OpenMP"
  if "${configure[@]}" -DAXNORM_OPENMP=ON &> /dev/null; then fail "it ignores AXNORM_OPENMP=ON"; fi
}

shared() {
  local size
  nm --dynamic --defined-only "$1" > "$scratch/exports"
  if grep -v ' axn_' "$scratch/exports"; then fail "it exports more than axn_*"; fi
  objdump -p "$1" > "$scratch/headers"
  if grep -E 'NEEDED.*(hwy|mpi|tbb)' "$scratch/headers"; then fail "it links too much"; fi
  strip -o "$scratch/stripped.so" "$1"
  size=$(wc -c < "$scratch/stripped.so")
  echo "stripped size: $size bytes"
  ((size <= 2500000)) || fail "it is over 2.5 MB"
  # A compiler may drop prefetches, which no result would show.
  if [[ $(uname -m) == x86_64 ]]; then
    objdump --disassemble "$1" > "$scratch/code"
    grep -q prefetcht1 "$scratch/code" || fail "its loops do not prefetch"
  fi
}

"$@"
