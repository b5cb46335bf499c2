#!/usr/bin/env bash
# Makes one breaking change of each kind to a copy, and expects check.sh to point it out.
# Usage: check_notices_changes.sh HEADER LIBRARY
set -euo pipefail
header=$1 library=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# expect_complaint TEXT HEADER_EDIT [LIBRARY]
expect_complaint() {
  sed -e "$2" "$header" > "$scratch/axnorm.h"
  if "$(dirname "$0")/check.sh" "$scratch/axnorm.h" "${3:-$library}" > "$scratch/log" 2>&1; then
    echo "the check passed, but should have said: $1"
    exit 1
  fi
  grep -F -- "$1" "$scratch/log" || { cat "$scratch/log" && exit 1; }
}

expect_complaint '+constant AXN_RMS = 209' 's/AXN_RMS = 202/AXN_RMS = 209/'
expect_complaint '+field axn_moments.m2 at 16' 's/double mean_lo;/double m2;/;t;s/double m2;/double mean_lo;/'
expect_complaint 'axn_op has padding' 's/int64_t count; /int32_t count; /'
expect_complaint '+function axn_isa_name: char const* (long)' 's/axn_isa_name(int32_t/axn_isa_name(int64_t/'

# A name of the same length leaves the rest of the file as it is.
LC_ALL=C sed 's/axn_merge/axn_marge/g' "$library" > "$scratch/renamed.so"
expect_complaint '-export axn_merge' '' "$scratch/renamed.so"
