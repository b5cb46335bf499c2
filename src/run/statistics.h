// One tile's statistics: where they come from (moments, running or saved ones), the scales that the
// loops apply, and the outputs that have one value per set. Nothing here touches x.
#pragma once

#include "run/workspace.h"

namespace axn {

// Whether the tile's moments must be measured, or its statistics are given.
bool needs_moments(Workspace& work);
// Comes after it, and sets the forward scales: those of the sets, and then of their slots.
// `measured` says whether the moments are there.
void scale_sets(Workspace& work, bool measured);
void scale_slots(Workspace& work);
inline void set_scales(Workspace& work, bool measured) {
  scale_sets(work, measured);
  scale_slots(work);
}
// In place of all these, if the plan has short sets. Returns whether it had to measure them after
// all.
bool scale_short_sets(Workspace& work);
// Whether a mask leaves the sets that matter with different numbers of elements.
bool counts_differ(const Workspace& work);
// Sets the shares from the counts among the sets' sums. set_slopes() does that too.
void set_shares(Workspace& work);
void set_slopes(Workspace& work);
// Writes every output that has one value per set, but for y_scale.
void publish(Workspace& work);

// Writes one of them, if the call has it.
void write_sets(Workspace& work, Operand operand, const double* values);

}  // namespace axn
