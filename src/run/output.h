// Where a loop puts a block of y or dx, and the epilogue of steps that takes it from there. In the
// order in which a block meets them.
#pragma once

#include "run/workspace.h"

namespace axn {

// Sets the block's `out`, and how the loop approaches memory.
void aim_at_output(Workspace& work);
// Clearing what a mask hides costs less than the guarded loop, unless it has left the caches.
inline bool clears_hidden(const Workspace& work) {
  return work.plan.can_clear_hidden && !work.job.hints.streams;
}
// Writes zeros to one row of it.
void clear_row(const Workspace& work, int64_t r);
// The same for all its rows, from some column on.
void clear_columns(const Workspace& work, int64_t first);
// If the plan has that step.
void activate(Workspace& work);
// Raises each slot's largest |value| by those of the block in `out`.
void find_largest(Workspace& work);
// Writes y_scale, and leaves each set's largest |value| in the first row of the values.
void publish_y_scale(Workspace& work);
// Delivers the block, in the output's own type and layout.
void finish_output(Workspace& work);

}  // namespace axn
