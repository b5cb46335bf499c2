// A strip is as many of a panel's slots as can go through several passes while they stay in L2.
#pragma once

#include <algorithm>

#include "kernels/kernels.h"

namespace axn {

// Of x. A quarter of this would fit L1, but loses 5% to the waits between one pass and the next.
inline constexpr int64_t kStripBytes = 64 << 10;

// The rows of a strip: whole vectors of them, or else pairs, so that no loop has a remainder.
inline int64_t strip_rows(const Panel& panel, int64_t lanes, int64_t least) {
  if (panel.rows <= least) return least;  // spares a short call the division
  const int64_t rows = kStripBytes / (panel.cols * size_of(panel.type));
  return std::max(rows & (rows > lanes ? -lanes : -2), least);
}

// The columns of a strip, in whole stripes.
inline int64_t strip_columns(const Panel& panel, int64_t lanes) {
  const int64_t stripe = kStripeVectors * lanes;
  return std::max(kStripBytes / (panel.rows * size_of(panel.type)) & -stripe, stripe);
}

}  // namespace axn
