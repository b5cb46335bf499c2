// What all the threads of one call share.
#pragma once

#include "plan/plan.h"

namespace axn {

// Sums for dgamma or dbeta, dense and in double. Cells and chunks that would add to the same
// element each have a copy, so the order of additions does not depend on the threads.
struct GradientCopies {
  double* data = nullptr;
  int64_t copies = 0;
  int64_t pitch = 0;
};

struct Job {
  const Problem& problem;
  const Kernels& kernels;
  const Plan& plan;
  Norm norm;
  // Sets span ranks, so nothing may be written until the statistics have been exchanged.
  bool distributed = false;
  std::array<GradientCopies, 2> gradients;  // dgamma and dbeta

  bool split = false;  // which schedule runs it

  bool backward() const { return problem.task == Task::kBackward; }
  // Whether a tile can be normalized a strip at a time: it is one block, whose slots are sets.
  bool in_strips() const {
    return problem.task == Task::kForward && !problem.frozen && !problem.has(kMask) &&
           !problem.has(kRunningMean) && !problem.has(kRunningVar) && plan.one_block();
  }
  // Whether backward needs each set's gradient sums, for dx here or on another rank.
  bool projects() const {
    return backward() && !problem.frozen && (problem.has(kOut) || distributed);
  }
};

// Some neighbouring sets.
struct Tile {
  const Offsets& at;
  int64_t count;
  int64_t cell;
};

}  // namespace axn
