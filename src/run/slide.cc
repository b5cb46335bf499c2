#include "run/slide.h"

namespace axn {

void slide(const Workspace& work, Block& block, int64_t blocks) {
  const int dim = work.plan.blocks.axes[0].dim;
  const auto move = [&](Rows& rows, Operand data) {
    const View& view = work.problem.views[data];
    if (rows.data != nullptr) rows.data += blocks * view.strides[dim] * size_of(view.type);
  };
  move(block.x, kX), move(block.dy, kDy), move(block.out, kOut);
  move(block.addend, work.problem.forward() ? kPostAdd : kDsum);
}

}  // namespace axn
