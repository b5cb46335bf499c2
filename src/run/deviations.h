// Sums each set's deviations from its pivot over some blocks of a tile, and their squares. The
// totals are left in the sets' table.
#pragma once

#include "run/workspace.h"

namespace axn {

// Every `every`-th block from `first` on, and how it is read.
struct Reading {
  Use use;
  int64_t first, end, every = 1;
  bool samples = false;    // only about kSampleSize elements of each set in all
  bool again = false;      // so that they are in cache
  bool prescaled = false;  // some set has a prescale
};

// A set whose saved statistics will do may get sums of 0.
void sum_deviations(Workspace& work, const Reading& reading);
// Follows that and a review, which has moved some pivots to the `means` that it found.
void sum_around_means(Workspace& work, const Reading& reading, const double* means);

// Makes one row of each set's neighbouring rows, if the plan joins them.
void join_rows(const Workspace& work, Block& block);

}  // namespace axn
