// A strip is as many of a panel's slots as can go through several passes while they stay near.
#pragma once

#include <algorithm>

#include "kernels/kernels.h"

namespace axn {

// A strip of x and one of its output fill L1: half of this is 7% slower, and twice no faster. The
// 16-bit types are bound by instructions instead, and gain 5% from fewer strips.
inline int64_t strip_elements(Type type) {
  return size_of(type) == 2 ? 32768 : (16 << 10) / size_of(type);
}

// The rows of a strip: whole vectors of them, or else pairs, so that no loop has a remainder.
inline int64_t strip_rows(const Panel& panel, int64_t lanes, int64_t least) {
  if (panel.rows <= least) return least;  // spares a short call the division
  const int64_t rows = strip_elements(panel.type) / panel.cols;
  return std::max(rows & (rows > lanes ? -lanes : -2), least);
}

// The columns of a strip, in the four vectors that are summed at once.
inline int64_t strip_columns(const Panel& panel, int64_t lanes) {
  return std::max(strip_elements(panel.type) / panel.rows & -(4 * lanes), 4 * lanes);
}

}  // namespace axn
