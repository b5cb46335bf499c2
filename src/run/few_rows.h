// Token decoding normalizes one short row at a time, and planning it would take longer than the
// arithmetic. Such a call is a single block, so this hands it straight to the kernels. They are the
// planned path's kernels, and give its bits.
#pragma once

#include "plan/problem.h"

namespace axn {

// Dense rows, with parameters that are absent or dense along them.
struct FewRows {
  static constexpr int64_t kMaxRows = 8;
  // One block in any plan, too little for a second thread, and parameters that fit the stack.
  static constexpr int64_t kMaxElements = 16384;
  static constexpr int64_t kMaxConverted = 4096;

  int64_t rows;
  int64_t cols;
  Type type;  // of x and y; not f64
  std::byte* x;
  std::byte* y;
  Buffer gamma, beta;
};

// cols must be at least the kernels' lanes, and at most kMaxConverted if a parameter is not f32.
void normalize_few_rows(const Kernels& kernels, const Norm& norm, const FewRows& call);

}  // namespace axn
