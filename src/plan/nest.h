// The order in which a problem's dimensions are walked.
#pragma once

#include "plan/problem.h"

namespace axn {

// A problem's dimensions in x's memory order, outermost first, with those of extent 1 left out.
struct Nest {
  int rank = 0;
  std::array<int, kMaxDims> dims;
  // Each set is one contiguous row, which must get the same bits alone as in a batch. Whatever
  // orders its additions may then depend on the reduced dimensions only.
  bool rows_stand_alone = false;
};

inline bool varies_in_sets(const Problem& problem, const Nest& nest, Operands operands) {
  for (const Operand operand : problem.present& operands) {
    for (int place = 0; place < nest.rank; ++place) {
      const int dim = nest.dims[place];
      if (problem.is_reduced(dim) && problem.views[operand].strides[dim] != 0) return true;
    }
  }
  return false;
}

// Also merges, in the problem, the dimensions that every operand walks as one.
Nest make_nest(Problem& problem);

}  // namespace axn
