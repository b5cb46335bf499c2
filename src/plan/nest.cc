#include "plan/nest.h"

#include <cstdlib>
#include <utility>

namespace axn {
namespace {

// With fixed statistics, a stretch this long pays for finding its scales again.
constexpr int64_t kLeastFrozenRow = 256;

// An axis that x broadcasts along is outermost, and a tie keeps a reduced axis inside.
bool is_outside(const Problem& problem, int a, int b) {
  const auto reach = [&](int dim) {
    return static_cast<uint64_t>(std::abs(problem.views[kX].strides[dim])) - 1;
  };
  return reach(a) != reach(b) ? reach(a) > reach(b)
                              : !problem.is_reduced(a) && problem.is_reduced(b);
}

bool composes(const Problem& problem, int outer, int inner) {
  if (problem.is_reduced(outer) != problem.is_reduced(inner)) return false;
  for (const Operand operand : problem.present) {
    const auto& strides = problem.views[operand].strides;
    if (strides[outer] != strides[inner] * problem.extents[inner]) return false;
  }
  return true;
}

// The elements of x that are reduced, innermost and contiguous.
int64_t trailing_row(const Problem& problem, const Nest& nest) {
  int64_t length = 1;
  for (int place = nest.rank - 1; place >= 0; --place) {
    const int dim = nest.dims[place];
    if (!problem.is_reduced(dim) || problem.views[kX].strides[dim] != length) break;
    length *= problem.extents[dim];
  }
  return length;
}

}  // namespace

Nest make_nest(Problem& problem) {
  Nest nest;
  int sorted = 0;
  for (int dim = 0; dim < problem.rank; ++dim) {
    if (problem.extents[dim] == 1) continue;
    int at = sorted++;
    for (; at > 0 && is_outside(problem, dim, nest.dims[at - 1]); --at) {
      nest.dims[at] = nest.dims[at - 1];
    }
    nest.dims[at] = dim;
  }
  for (int place = 0; place < sorted; ++place) {
    const int dim = nest.dims[place];
    if (nest.rank > 0 && composes(problem, nest.dims[nest.rank - 1], dim)) {
      problem.extents[dim] *= std::exchange(problem.extents[nest.dims[--nest.rank]], 1);
    }
    nest.dims[nest.rank++] = dim;
  }

  const int64_t row = trailing_row(problem, nest);
  // With nothing to add up or to write per set, every row may as well be a set. The work then goes
  // in the order of memory, and threads get whole samples, as they do in the operators around it.
  if (problem.frozen && problem.forward() && row >= kLeastFrozenRow && !problem.grouped &&
      !problem.has_any({kSetMean, kSetSpread, kYScale})) {
    int place = nest.rank;
    for (int64_t length = 1; length < row;) length *= problem.extents[nest.dims[--place]];
    while (place > 0) problem.reduced &= ~(1U << nest.dims[--place]);
    problem.sets *= problem.set_size / row;
    problem.set_size = row;
  }
  nest.rows_stand_alone = row == problem.set_size && !problem.grouped;
  return nest;
}

}  // namespace axn
