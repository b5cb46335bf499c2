// The passes over the tile that a workspace is at. Each walks a chunk's blocks in a fixed order,
// and calls kernels. Which thread runs it, and when, is the schedule's business.
#pragma once

#include "run/parameter_sums.h"
#include "run/workspace.h"

namespace axn {

// measure.cc

// The moments of one chunk. `sum_stored` says that forward's sum has been written already.
void measure(Workspace& work, int64_t chunk, Table moments, bool sum_stored = false);
// Chan's formula, whatever the units. It may change `from`.
void merge_moments(Workspace& work, Table into, Table from);

// project.cc

// One chunk's sum(g), sum(g * xhat) and n for each set, and its share of dgamma and dbeta.
void project(Workspace& work, int64_t cell, int64_t chunk, Table sums);
// All of backward for a tile whose scales are set, if the hints take it in batches. Returns false,
// having written only dx, if its sums need more care.
bool project_and_write(Workspace& work, int64_t cell);

// write.cc

// y, or dx and dpost_add, in chunks [first, end).
void write(Workspace& work, int64_t first, int64_t end);
// Loads a block for dx, and writes its dpost_add.
void load_backward(Workspace& work, int64_t index);

// one_block.cc

// For a run of Route::kRows: all of forward, and all of backward once the scales are set.
void normalize_rows(Workspace& work);
void differentiate_rows(Workspace& work, ParameterSums& parameter_sums);
// Likewise all of backward, if the plan has short sets. `measured` is from scale_short_sets().
void differentiate_short_sets(Workspace& work, bool measured, ParameterSums& parameter_sums);

}  // namespace axn
