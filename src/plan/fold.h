// Where slots are columns, a fold takes a few neighbouring rows as one. That fills whole vectors
// and cache lines, for the price of more slots.
#pragma once

#include "plan/layout.h"

namespace axn {

struct Foldable {
  int64_t width, rows;
  int64_t most_cols;  // once they are folded
};

// How many to take, which is 1 if no fold pays.
int64_t choose_fold(const Problem& problem, const Constraints& limits, Foldable shape);

}  // namespace axn
