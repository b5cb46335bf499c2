// Sets near the ends of a type's range, one at a time. They are rare, and powers of two do it all.
#pragma once

#include "axnorm.h"
#include "kernels/kernels.h"

namespace axn {

// Makes n sets of an arena's table empty, and the rest of their last vector.
void clear_moments(Table moments, int64_t n, int64_t lanes);

// Gives every set a unit of 1. Its M2 may overflow or underflow.
void drop_units(Table moments, int64_t n);
// Gives each set the same unit in both tables: that of its larger values.
void align_units(Table a, Table b, int64_t n);

// Writes a set's stats, and its scales with the prescale and the gain that they need.
void scale_extreme(const Norm& norm, const Sets& sets, int64_t set);

// A set's moments as callers hold them, with a unit that leaves room for merging.
void load_moments(const axn_moments& from, Table to, int64_t set);
axn_moments stored_moments(Table from, int64_t set);

}  // namespace axn
