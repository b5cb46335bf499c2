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
  int64_t tasks = 1;   // on how many threads

  bool backward() const { return problem.task == Task::kBackward; }
  // Whether one kernel can take a tile through its passes, a strip at a time.
  bool in_strips() const {
    if (distributed || problem.frozen || problem.has(kMask) || !plan.one_block()) return false;
    if (backward()) return plan.slots == Along::kRuns && problem.has(kOut) && gradients_by_column();
    return problem.task == Task::kForward && !problem.has(kRunningMean) &&
           !problem.has(kRunningVar);
  }
  // Whether each column of a block has its own element of dgamma and dbeta, as in layer norm.
  bool gradients_by_column() const {
    const auto fits = [&](Operand operand) {
      return !problem.has(operand) || plan.strides(operand) == BlockShape{0, 0, 0, 1};
    };
    return (problem.has(kDgamma) || problem.has(kDbeta)) && fits(kDgamma) && fits(kDbeta);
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
