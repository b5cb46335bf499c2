// What all the threads of one call share.
#pragma once

#include "plan/plan.h"

namespace axn {

// Bytes from an operand to what is worth prefetching, or 0.
struct Prefetch {
  int64_t inputs = 0, out = 0;
};

// How memory is best approached. Nothing here changes a bit of any result.
struct Hints {
  Prefetch summing, writing;
  int64_t projecting = 0;  // as summing.inputs, for the sums of backward, which have no strands
  // From x to what an activation prefetches, or 0 for the next block.
  int64_t activating = 0;
  bool far = false;  // the operands are unlikely to be in cache
  // While a loop works on a staged copy, it prefetches the one stretch that the next transfer
  // needs.
  bool fetches_for_x = false, fetches_for_out = false;
  bool streams = false;         // the output may bypass the caches, where its rows are whole grains
  bool has_seams = false;       // or else through Seams
  bool rotates = false;         // or else as rotation.h says
  bool takes_turns = false;     // as in Block
  bool in_order = false;        // likewise
  bool batches_sets = false;    // backward takes a tile through its passes a few sets at a time
  bool writes_onwards = false;  // from the first chunk to the last
};

struct Job {
  const Problem& problem;
  const Kernels& kernels;
  const Plan& plan;
  Norm norm;
  Hints hints;
  // Sums for dgamma and dbeta, dense and in double, with a row for each copy.
  std::array<Table, 2> gradients;

  // Whether backward needs each set's gradient sums, for dx here or on another rank.
  bool projects() const {
    return problem.backward() && !problem.frozen && (problem.has(kOut) || problem.distributed);
  }
  bool has_gradient_sums() const { return projects() || problem.has_any(kGradients); }
};

}  // namespace axn
