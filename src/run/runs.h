// Cuts a tile of whole rows at the gaps that a mask leaves in it, so that no loop reads those, and
// the rows between them can take the plain loops.
#pragma once

#include "run/workspace.h"

namespace axn {

// Calls visit() with the place narrowed to each run of the tile's rows: a gap, or what lies between
// two, which may still have a few hidden rows.
template <class Visit>
void for_each_run(Workspace& work, const Visit& visit) {
  if (!work.plan.masks_rows) return visit();
  // So many elements take as long as starting two more runs.
  constexpr int64_t kLeastGap = 4096;
  const RowMask mask = work.row_mask();
  const int64_t rows = work.place.rows(), least = ceil_div(kLeastGap, work.place.cols());
  const int64_t before = work.place.first_row();
  const auto take = [&](int64_t first, int64_t end) {
    if (first == end) return;
    work.keep_rows(before + first, end - first);
    visit();
  };
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    int64_t gap = first;  // the rows from here to `end` are hidden
    for (; end < rows && (end - gap < least || mask.hides(end)); ++end)
      gap = mask.hides(end) ? gap : end + 1;
    if (end - gap < least) gap = end;
    take(first, gap), take(gap, end);
  }
}

}  // namespace axn
