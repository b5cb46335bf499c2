#include "plan/fold.h"

#include <algorithm>
#include <numeric>

#include "plan/costs.h"

namespace axn {
namespace {

// So many rows pay for a slot that folding adds.
constexpr int64_t kSlotRows = 32;
// And so many, if it only keeps vectors within cache lines.
constexpr int64_t kLineRows = 192;
// The tables of more such columns cost 16-bit backward a sixth.
constexpr int64_t kMostColsIn16Bits = 640;

// For whole groups of vectors, if that is not too wide.
int64_t fold_into_groups(int64_t lanes, Foldable shape) {
  const auto [width, rows, most_cols] = shape;
  const int64_t group = 4 * lanes;
  if (width >= 2 * group) return 1;
  int64_t fold = group / std::gcd(width, group);
  if (fold * width > kNarrowColumns) fold = 1;
  fold *= ceil_div(group, fold * width);
  const int64_t affordable = std::max(rows / kSlotRows, ceil_div(2 * lanes, width) + 1);
  return std::min({fold, most_cols / width, affordable, rows});
}

// For whole cache lines, or as near to them as is affordable. No vector then straddles two, which
// gains up to a half in 16 bits. A large output can also be streamed, if it has whole grains.
int64_t fold_into_lines(const Problem& problem, const Constraints& limits, Foldable shape) {
  const bool streams = problem.sets * problem.set_size >= kLeastStreamed;
  if (problem.has(kMask) && !streams) return 1;
  int64_t unit = kLine;
  if (size_of(limits.storage) == 2 && !problem.has(kMask)) {
    unit = std::max(2 * kLine, streams ? 4 * limits.lanes : 0);
    shape.most_cols = std::min(shape.most_cols, kMostColsIn16Bits);
  }
  const int64_t most =
      std::min(shape.most_cols / shape.width, shape.rows / (streams ? kSlotRows : kLineRows));
  int64_t fold = unit / std::gcd(shape.width, unit);
  while (fold > 1 && fold > most) fold /= 2;
  return fold;
}

}  // namespace

int64_t choose_fold(const Problem& problem, const Constraints& limits, Foldable shape) {
  const int64_t lanes = limits.lanes, width = shape.width;
  // A folded mask has to be spread over the columns, which two whole vectors do not repay.
  if (problem.has(kMask) && width >= 2 * lanes && width % lanes == 0) return 1;
  // Setting a fold up takes as long as it could save on a small tensor.
  if (width >= lanes && problem.sets * problem.set_size <= kNearBlock) return 1;
  int64_t fold = std::max(fold_into_groups(lanes, shape), fold_into_lines(problem, limits, shape));
  if (limits.storage == Type::kF64) fold = std::min(fold, kMostF64Slots);
  // What folding leaves over goes as two half rows, which must each fill a vector.
  return fold > 1 && (shape.rows % fold == 0 || fold / 2 * width >= lanes) ? fold : 1;
}

}  // namespace axn
