#!/usr/bin/env bash
# Compares a header and a shared library with abi.txt, the record of the ABI on 64-bit Linux.
# Usage: check.sh HEADER LIBRARY
#
# A new line is a compatible change: add it to abi.txt. A line that changes or goes breaks compiled
# callers and needs a new soname, unless it is reserved space that is being given a meaning.
set -euo pipefail
export LC_ALL=C
header=$1 library=$2
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

sed -nE -e 's/^ +(AXN_[A-Z0-9_]+)( =.*|,.*|)$/CONSTANT(\1)/p' \
  -e 's/^AXN_API [^(]*(axn_[a-z0-9_]+)\(.*/FUNCTION(\1)/p' "$header" > "$scratch/names.inc"
"${CXX:-c++}" -std=c++17 -I "$(dirname "$header")" -DNAMES_FILE="\"$scratch/names.inc\"" \
  "$here/describe.cc" -o "$scratch/describe"

{
  "$scratch/describe"
  nm --dynamic --defined-only "$library" | awk '{print "export", $NF}'
  objdump -p "$library" | awk '$1 == "SONAME" {print "soname", $2}'
} > "$scratch/abi.txt"
diff -u "$here/abi.txt" "$scratch/abi.txt"
