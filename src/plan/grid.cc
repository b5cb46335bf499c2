// Walks a grid that the planner has cut, and numbers its cells' copies of an operand.
#include "plan/plan.h"

namespace axn {

void Grid::walk_from(int depth, int64_t cell, int64_t cells_here, const Offsets& origin,
                     Visitor visitor) const {
  const Axis& axis = axes[depth];
  int64_t first = 0, end = axis.steps;
  if (axis.cuts > 1) {
    cells_here /= axis.cuts;
    first = axis.cut(cell / cells_here);
    end = axis.cut(cell / cells_here + 1);
    cell %= cells_here;
  }
  Offsets at = origin;
  if (first != 0) advance(at, *axis.dim, first * axis.step);
  for (int64_t index = first; index < end; ++index) {
    if (index != first) advance(at, *axis.dim, axis.step);
    if (depth + 1 == rank) {
      visitor.call(visitor.visit, at, axis.length(index));
    } else {
      walk_from(depth + 1, cell, cells_here, at, visitor);
    }
  }
}

int64_t Grid::copies(Operand operand) const {
  int64_t count = 1;
  for (int i = 0; i < rank; ++i) count *= axes[i].dim->stride[operand] == 0 ? axes[i].cuts : 1;
  return count;
}

int64_t Grid::copy_of(Operand operand, int64_t cell) const {
  int64_t copy = 0;
  for (int i = rank - 1; i >= 0; --i) {
    const int64_t cuts = axes[i].cuts;
    if (cuts == 1) continue;
    if (axes[i].dim->stride[operand] == 0) copy = copy * cuts + cell % cuts;
    cell /= cuts;
  }
  return copy;
}

}  // namespace axn
